/* intake.c: receive buffers, the credits that stand for them, and the messages that fill them. */
#include "link/verbs/connection.h"

#define REFILL_BATCH 32
/* The most credits that a device lends to busy peers, beyond their floors. */
#define LEND_LIMIT 1024
#define RECALL_PERIOD (100 * RS_MILLISECOND)

static struct rs_verbs_intake *intake_of(struct rs_verbs_connection *connection)
{
	return connection->adapter->srq ? &connection->adapter->intake : &connection->own;
}

/*
 * A queue pair that is destroyed in the middle of a message may take its buffer along with no
 * completion. Buffers are taken in turn, so one that so many have overtaken no longer counts.
 */
static void write_off_strays(struct rs_verbs_adapter *adapter)
{
	struct rs_verbs_intake *intake = &adapter->intake;
	struct rs_mr_buffer *oldest = rs_list_first(&intake->posted, struct rs_mr_buffer, node);

	if (!oldest || intake->serial - (uintptr_t)oldest->owner <= 2 * (uintptr_t)intake->depth)
		return;
	oldest->owner = NULL;
	rs_list_unlink(&oldest->node);
	rs_list_append(&adapter->strays, &oldest->node);
	intake->stock--;
}

/*
 * A doubt ends once each buffer that was posted before it has completed or is written off. They end
 * in rounds, or paths that keep coming and going would keep them all alive.
 */
static void review_doubts(struct rs_verbs_intake *intake)
{
	struct rs_mr_buffer *oldest = rs_list_first(&intake->posted, struct rs_mr_buffer, node);

	if (oldest && (intptr_t)((uintptr_t)oldest->owner - intake->old_serial) <= 0)
		return;
	intake->doubts -= intake->old_doubts;
	intake->old_doubts = intake->doubts;
	intake->old_serial = intake->serial;
}

/* Returns whether it posted a whole batch. @qp is NULL for the shared queue. */
static bool post_batch(struct rs_verbs_adapter *adapter, struct rs_verbs_intake *intake,
		       struct ibv_qp *qp, uint32_t wanted)
{
	struct ibv_recv_wr requests[REFILL_BATCH], *refused;
	struct ibv_sge parts[REFILL_BATCH];
	struct rs_mr_pool *pool = &adapter->receive_pool;
	struct rs_mr_buffer *slot;
	uint32_t count = 0;

	while (count < wanted && pool->in_use < adapter->slot_limit &&
	       (slot = rs_verbs_adapter_take(adapter, pool))) {
		slot->owner = (void *)++intake->serial;
		rs_list_append(&intake->posted, &slot->node);
		parts[count] =
			(struct ibv_sge){ (uintptr_t)slot->bytes, slot->size, slot->local_key };
		requests[count] = (struct ibv_recv_wr){ (uintptr_t)slot, &requests[count + 1],
							&parts[count], 1 };
		count++;
	}
	if (!count)
		return false;
	requests[count - 1].next = NULL;
	intake->stock += count;
	if (qp ? ibv_post_recv(qp, requests, &refused)
	       : ibv_post_srq_recv(adapter->srq, requests, &refused)) {
		if (qp)
			rs_verbs_fail(qp->qp_context, EIO);
		else
			adapter->error = EIO;
		return false;
	}
	return count == wanted;
}

/*
 * Brings the stock to @needed, if it can, and the doubts and a batch beyond. Returns how far it
 * got. Doubts do not lessen that: only traffic ends them, so they must not keep peers out.
 */
static uint32_t refill(struct rs_verbs_adapter *adapter, struct rs_verbs_intake *intake,
		       struct ibv_qp *qp, uint32_t needed)
{
	uint32_t spare = qp ? rs_min(needed / 4, REFILL_BATCH - 1) : REFILL_BATCH / 2;
	uint32_t target = rs_min(needed + intake->doubts + spare, intake->depth);

	if (intake->stock >= needed + intake->doubts)
		return needed;
	if (!qp) {
		write_off_strays(adapter);
		review_doubts(intake);
	}
	while (intake->stock < target &&
	       post_batch(adapter, intake, qp, rs_min(target - intake->stock, REFILL_BATCH)))
		;
	return rs_min(intake->stock, needed);
}

void rs_verbs_top_up(struct rs_verbs_adapter *adapter)
{
	struct rs_verbs_intake *intake = &adapter->intake;
	/* It is not worth a registration. */
	uint32_t spare = adapter->receive_pool.total - adapter->receive_pool.in_use;
	uint32_t target =
		rs_min(intake->promised + intake->doubts + REFILL_BATCH / 2, intake->depth);

	adapter->runs_low = false;
	write_off_strays(adapter);
	review_doubts(intake);
	if (intake->stock < target)
		post_batch(adapter, intake, NULL,
			   rs_min(rs_min(target - intake->stock, REFILL_BATCH), spare));
}

/* Returns by how many credits it could widen the window. */
static uint32_t widen(struct rs_verbs_connection *connection, uint32_t count)
{
	struct rs_verbs_adapter *adapter = connection->adapter;
	struct rs_verbs_intake *intake = intake_of(connection);
	uint32_t stock = refill(adapter, intake, adapter->srq ? NULL : connection->qp,
				intake->promised + count);

	count = stock - rs_min(stock, intake->promised);
	intake->promised += count;
	connection->window += count;
	return count;
}

static void recall_credits(struct rs_verbs_adapter *adapter,
			   const struct rs_verbs_connection *starved)
{
	uint64_t now = adapter->shared->agenda->now;

	if (now < adapter->recall_at)
		return;
	adapter->recall_at = now + RECALL_PERIOD;
	rs_list_for_each(other, &adapter->connections, struct rs_verbs_connection, adapter_node) {
		if (other->window > RS_VERBS_CREDIT_FLOOR && other->window >= 2 * starved->window) {
			other->head.flags |= RS_VERBS_RECALL;
			other->head_due = true;
			rs_verbs_attend_soon(other);
		}
	}
}

bool rs_verbs_intake_join(struct rs_verbs_connection *connection)
{
	struct rs_verbs_adapter *adapter = connection->adapter;

	if (widen(connection, RS_VERBS_CREDIT_FLOOR) == RS_VERBS_CREDIT_FLOOR)
		return !connection->error && !adapter->error;
	rs_registrar_warn(&adapter->registrar);
	recall_credits(adapter, connection);
	return false;
}

void rs_verbs_intake_leave(struct rs_verbs_connection *connection)
{
	struct rs_verbs_adapter *adapter = connection->adapter;

	adapter->intake.doubts += adapter->srq && connection->could_receive;
	intake_of(connection)->promised -= connection->window;
	adapter->lent -= connection->window - rs_min(connection->window, RS_VERBS_CREDIT_FLOOR);
	connection->window = 0;
	rs_list_for_each_safe(slot, &connection->own.posted, struct rs_mr_buffer, node)
		rs_mr_pool_put(&adapter->receive_pool, slot);
	rs_list_init(&connection->own.posted);
}

static void lend_credits(struct rs_verbs_connection *connection)
{
	struct rs_verbs_adapter *adapter = connection->adapter;
	uint32_t wanted = rs_min(connection->window, RS_VERBS_CREDIT_LIMIT - connection->window);
	uint32_t budget = rs_min(LEND_LIMIT, adapter->slot_limit / 2) - adapter->lent;
	uint32_t count = widen(connection, rs_min(wanted, budget));

	adapter->lent += count;
	connection->head.credits += count;
	connection->head_due |= count;
	if (count < wanted)
		recall_credits(adapter, connection);
}

static void give_credits_back(struct rs_verbs_connection *connection)
{
	if (connection->credits <= RS_VERBS_CREDIT_FLOOR)
		return;
	connection->head.returned += connection->credits - RS_VERBS_CREDIT_FLOOR;
	connection->credits = RS_VERBS_CREDIT_FLOOR;
	connection->head_due = true;
}

static bool take_head(struct rs_verbs_connection *connection, struct rs_verbs_head head)
{
	connection->credits += head.credits;
	if (connection->credits + connection->head.returned > RS_VERBS_CREDIT_LIMIT)
		return false;
	if (rs_likely(!(head.returned | head.landed | head.flags)))
		return true;
	if (head.returned + rs_max(connection->head.credits + 1, RS_VERBS_CREDIT_FLOOR) >
	    connection->window)
		return false;
	connection->window -= head.returned;
	intake_of(connection)->promised -= head.returned;
	connection->adapter->lent -= head.returned;
	if ((head.flags & RS_VERBS_STARVED) && connection->admitted)
		lend_credits(connection);
	connection->peer_has_admitted |= head.flags & RS_VERBS_ADMITTED;
	if (head.flags & RS_VERBS_RECALL)
		give_credits_back(connection);
	return !head.landed || rs_verbs_take_landed(connection, head.landed);
}

static bool take_arrival(const struct rs_verbs_arrival *arrival)
{
	struct rs_verbs_connection *connection = arrival->connection;
	const char *bytes = (const char *)arrival->slot->bytes;
	struct rs_verbs_head head;

	/* The last word of the connection manager may come later, or get lost. */
	connection->connected = true;
	if (!connection->error && connection->head.credits >= connection->window)
		return false;
	if (arrival->written)
		return !rs_verbs_is_live(connection) ||
		       rs_verbs_take_write(connection, arrival->value);
	if (arrival->value < sizeof(head) || arrival->value > arrival->slot->size)
		return false;
	memcpy(&head, bytes, sizeof(head));
	if (!connection->error && !take_head(connection, head))
		return false;
	rs_verbs_take_records(connection, bytes + sizeof(head), arrival->value - sizeof(head));
	return true;
}

static void renew_credit(struct rs_verbs_connection *connection)
{
	struct rs_verbs_adapter *adapter = connection->adapter;

	if (!adapter->srq)
		refill(adapter, &connection->own, connection->qp, connection->own.promised);
	/*
	 * A message that only brings credits uses one up. Were two enough to send it, each would
	 * cause the next in a ping-pong.
	 */
	if (++connection->head.credits >= rs_max(connection->window / 2, RS_VERBS_CREDIT_FLOOR - 1))
		connection->head_due = true;
	if (connection->head_due || connection->out.block || connection->refused ||
	    (connection->bulk && connection->bulk->leaving.left))
		rs_verbs_attend_soon(connection);
}

static void recycle(struct rs_verbs_adapter *adapter, const struct rs_verbs_arrival *arrival)
{
	struct rs_verbs_connection *connection = arrival->connection;

	if (adapter->srq)
		adapter->intake.stock -= !!arrival->slot->owner;
	else if (connection)
		connection->own.stock--;
	rs_mr_pool_put(&adapter->receive_pool, arrival->slot);
	if (adapter->srq &&
	    adapter->intake.stock <= adapter->intake.promised + adapter->intake.doubts) {
		adapter->runs_low = true;
		refill(adapter, &adapter->intake, NULL, adapter->intake.promised);
	}
	if (connection && !connection->error && !adapter->error)
		renew_credit(connection);
}

static struct rs_verbs_arrival *arrival_at(struct rs_verbs_adapter *adapter, uint32_t index)
{
	index += adapter->first_arrival;
	return &adapter->arrivals[index < adapter->slot_limit ? index
							      : index - adapter->slot_limit];
}

void rs_verbs_deliver(struct rs_verbs_adapter *adapter)
{
	while (adapter->arrival_count) {
		struct rs_verbs_arrival arrival = *arrival_at(adapter, 0);
		struct rs_verbs_connection *connection = arrival.connection;

		if (!--adapter->arrival_count || ++adapter->first_arrival == adapter->slot_limit)
			adapter->first_arrival = 0;
		if (connection) {
			connection->arrivals--;
			if (connection->error != EPROTO && !take_arrival(&arrival)) {
				rs_verbs_fail(connection, EPROTO);
				rs_verbs_forget_arrivals(connection);
			}
		}
		recycle(adapter, &arrival);
	}
}

void rs_verbs_forget_arrivals(struct rs_verbs_connection *connection)
{
	for (uint32_t i = 0; connection->arrivals; i++) {
		struct rs_verbs_arrival *arrival = arrival_at(connection->adapter, i);

		if (arrival->connection == connection) {
			arrival->connection = NULL;
			connection->arrivals--;
		}
	}
}

static void note_arrival(struct rs_verbs_adapter *adapter, const struct ibv_wc *completion)
{
	struct rs_verbs_arrival *arrival = arrival_at(adapter, adapter->arrival_count++);
	struct rs_verbs_connection *connection = rs_verbs_find(adapter, completion->qp_num);

	*arrival = (struct rs_verbs_arrival){ .slot = (void *)(uintptr_t)completion->wr_id };
	rs_list_unlink(&arrival->slot->node);
	if (rs_unlikely(!connection))
		return;
	if (rs_unlikely(completion->status)) {
		rs_verbs_fail(connection, completion->status == IBV_WC_LOC_LEN_ERR ? EPROTO : EIO);
		return;
	}
	arrival->connection = connection;
	connection->arrivals++;
	/* Not every provider sets the opcode for a write. */
	arrival->written = completion->wc_flags & IBV_WC_WITH_IMM;
	arrival->value = arrival->written ? ntohl(completion->imm_data) : completion->byte_len;
}

bool rs_verbs_harvest(struct rs_verbs_adapter *adapter)
{
	struct ibv_wc completions[RS_VERBS_COMPLETIONS_PER_POLL];
	int count;

	if (rs_unlikely(adapter->error))
		return false;
	count = ibv_poll_cq(adapter->receive_queue, RS_VERBS_COMPLETIONS_PER_POLL, completions);
	if (rs_unlikely(count < 0))
		adapter->error = EIO;
	for (int i = 0; i < count; i++)
		note_arrival(adapter, &completions[i]);
	return count == RS_VERBS_COMPLETIONS_PER_POLL;
}
