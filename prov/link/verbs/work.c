/* work.c: the send queue: posting requests in chains, and retiring them as they complete. */
#include "base/log.h"
#include "link/verbs/connection.h"

/* Each request of a piece completes by itself, which shows that a slow path still moves. */
#define CHUNK (256U << 10)
#define SOFTWARE_CHUNK (64U << 10)
/* A processor pays for each request, so there a chunk grows to what the path moves in this time. */
#define SOFTWARE_CHUNK_MILLISECONDS 20
/* Frames share the queue, and wait behind so many chunks and one more piece at most. */
#define CHUNKS_IN_FLIGHT 8

static struct rs_verbs_work *work_at(struct rs_verbs_connection *connection, uint32_t number)
{
	return &connection->work[number % RS_VERBS_DEPTH];
}

/* Gives @work its place in the queue. Returns its request's flags. */
RS_INLINE unsigned int enter(struct rs_verbs_connection *connection, struct rs_verbs_work work)
{
	struct rs_verbs_adapter *adapter = connection->adapter;
	uint32_t unsignalled = connection->posted - connection->last_signalled;

	/* Room comes back only with a completion, so one must be on its way before it runs out. */
	work.signalled |= unsignalled >= connection->depth / 2 ||
			  unsignalled + 1 == connection->depth ||
			  adapter->send_room <= (adapter->send_depth + 1) / 2;
	/* No probe could complete it later. */
	work.signalled |= !connection->peer_has_admitted;
	*work_at(connection, connection->posted++) = work;
	adapter->send_room--;
	if (!work.signalled)
		return 0;
	connection->last_signalled = connection->posted;
	adapter->signalled++;
	return IBV_SEND_SIGNALED;
}

RS_INLINE void post(struct rs_verbs_connection *connection, struct ibv_send_wr *requests)
{
	struct ibv_send_wr *refused;
	int error = ibv_post_send(connection->qp, requests, &refused);

	if (rs_unlikely(error)) {
		rs_log_info("%s: cannot post: %s", connection->adapter->device->name,
			    strerror(abs(error)));
		rs_verbs_fail(connection, EIO);
	}
}

void rs_verbs_post_inline(struct rs_verbs_connection *connection, const void *message,
			  uint32_t length)
{
	struct rs_verbs_work work = { .length = length, .opcode = IBV_WR_SEND };
	struct ibv_sge part = { (uintptr_t)message, length, 0 };
	struct ibv_send_wr request;

	/* Clearing the fields that a send does not have would cost as much as all the rest. */
	request.send_flags = enter(connection, work) | IBV_SEND_INLINE;
	request.wr_id = connection->posted;
	request.next = NULL;
	request.sg_list = &part;
	request.num_sge = 1;
	request.opcode = IBV_WR_SEND;
	post(connection, &request);
}

struct ibv_send_wr *rs_verbs_chain_add(struct rs_verbs_connection *connection,
				       struct rs_verbs_chain *chain, struct rs_verbs_work work,
				       const void *bytes, uint32_t key)
{
	struct ibv_send_wr *request = &chain->requests[chain->count];
	struct ibv_sge *part = &chain->parts[chain->count++];
	unsigned int flags = enter(connection, work);

	*part = (struct ibv_sge){ (uintptr_t)bytes, work.length, key };
	*request = (struct ibv_send_wr){
		.wr_id = connection->posted,
		.next = request + 1,
		.sg_list = part,
		/* To some devices a part of length 0 is one of 2 GiB. */
		.num_sge = !!work.length,
		.opcode = work.opcode,
		.send_flags = flags,
	};
	return request;
}

void rs_verbs_chain_post(struct rs_verbs_connection *connection, struct rs_verbs_chain *chain)
{
	if (!chain->count)
		return;
	chain->requests[chain->count - 1].next = NULL;
	chain->count = 0;
	post(connection, chain->requests);
}

static uint32_t chunk_of(const struct rs_verbs_connection *connection)
{
	uint64_t moves = connection->examined.per_millisecond * SOFTWARE_CHUNK_MILLISECONDS;

	if (!connection->adapter->software)
		return CHUNK;
	return rs_round_up(rs_min(moves + 1, RS_VERBS_PIECE_SIZE), SOFTWARE_CHUNK);
}

uint32_t rs_verbs_flight_limit(const struct rs_verbs_connection *connection)
{
	return CHUNKS_IN_FLIGHT * (connection->adapter->software ? SOFTWARE_CHUNK : CHUNK);
}

void rs_verbs_post_segment(struct rs_verbs_connection *connection,
			   const struct rs_verbs_segment *segment, uint32_t room)
{
	uint32_t most = rs_min(room, RS_VERBS_CHAIN_LIMIT);
	uint32_t chunk = rs_max(chunk_of(connection), (segment->length + most - 1) / most);
	uint32_t key = segment->pin ? segment->pin->entry->registration.local_key
				    : segment->buffer->local_key;
	bool reads = segment->opcode == IBV_WR_RDMA_READ;
	struct rs_verbs_chain chain;

	chain.count = 0;
	if (segment->pin)
		segment->pin->users++;
	for (uint32_t at = 0; at < segment->length; at += chunk) {
		struct rs_verbs_work work = {
			.length = rs_min(chunk, segment->length - at),
			.opcode = reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
			.signalled = true,
		};
		struct ibv_send_wr *request;

		if (at + work.length == segment->length) {
			work.opcode = segment->opcode;
			work.buffer = segment->buffer;
			work.pin = segment->pin;
			work.segment = segment->length;
			work.landing = segment->tag;
		}
		request = rs_verbs_chain_add(connection, &chain, work, segment->bytes + at, key);
		request->wr.rdma.remote_addr = segment->remote_address + at;
		request->wr.rdma.rkey = segment->remote_key;
		if (work.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
			request->imm_data = htonl(segment->tag);
		connection->bulk->reads += reads;
	}
	*(reads ? &connection->bulk->read_bytes : &connection->bulk->write_bytes) +=
		segment->length;
	rs_verbs_chain_post(connection, &chain);
}

/* A write of no bytes needs neither a key nor a receive buffer. */
void rs_verbs_probe(struct rs_verbs_connection *connection)
{
	struct rs_verbs_work work = { .opcode = IBV_WR_RDMA_WRITE, .signalled = true };
	struct rs_verbs_chain chain;

	if (!connection->peer_has_admitted || !rs_verbs_room(connection))
		return;
	chain.count = 0;
	rs_verbs_chain_add(connection, &chain, work, NULL, 0);
	rs_verbs_chain_post(connection, &chain);
}

static struct rs_verbs_work *take_oldest(struct rs_verbs_connection *connection)
{
	struct rs_verbs_work *work = work_at(connection, connection->completed++);

	connection->adapter->send_room++;
	connection->adapter->signalled -= work->signalled;
	return work;
}

static void retire_bulk(struct rs_verbs_connection *connection, const struct rs_verbs_work *work)
{
	struct rs_verbs_bulk *bulk = connection->bulk;

	if (work->opcode == IBV_WR_LOCAL_INV) {
		rs_verbs_window_invalidated(connection, work->window);
		return;
	}
	if (work->opcode == IBV_WR_RDMA_READ) {
		bulk->reads--;
		bulk->read_bytes -= work->length;
		if (work->segment)
			rs_verbs_segment_read(connection, work);
	} else if (work->length) {
		bulk->write_bytes -= work->length;
	}
	if (work->pin)
		rs_verbs_unpin(connection, work->pin);
}

static void retire(struct rs_verbs_connection *connection, uint32_t last)
{
	while ((int32_t)(last - connection->completed) > 0) {
		const struct rs_verbs_work *work = take_oldest(connection);

		/* The two requests that concern a window complete with no word from the peer. */
		if (work->opcode != IBV_WR_BIND_MW && work->opcode != IBV_WR_LOCAL_INV)
			connection->delivered += rs_max(work->length, 1);
		if (work->opcode != IBV_WR_SEND)
			retire_bulk(connection, work);
		if (work->buffer)
			rs_mr_pool_put(work->buffer->owner, work->buffer);
	}
	rs_verbs_attend_soon(connection);
}

static void wake_the_cramped(struct rs_verbs_adapter *adapter)
{
	if (rs_likely(!adapter->cramped))
		return;
	adapter->cramped = false;
	rs_list_for_each(connection, &adapter->connections, struct rs_verbs_connection,
			 adapter_node)
		rs_verbs_attend_soon(connection);
}

void rs_verbs_abandon_work(struct rs_verbs_connection *connection)
{
	struct rs_verbs_adapter *adapter = connection->adapter;

	while (connection->completed != connection->posted) {
		const struct rs_verbs_work *work = take_oldest(connection);

		/* The peer's answer to a read may have been on its way into it. */
		if (work->buffer && work->buffer->owner == &adapter->large_pool)
			rs_mr_pool_spoil(&adapter->large_pool, work->buffer);
		else if (work->buffer)
			rs_mr_pool_put(&adapter->send_pool, work->buffer);
	}
	wake_the_cramped(adapter);
}

static void give_up_windows(struct rs_verbs_adapter *adapter)
{
	if (adapter->device->can_guard)
		rs_log_user("%s cannot bind a memory window, so peers get the keys of whole "
			    "regions: see ripstop-rdma(7)",
			    adapter->device->name);
	else
		rs_log_info("%s cannot bind a memory window or withhold remote access, so no "
			    "memory is opened to peers",
			    adapter->device->name);
	adapter->has_windows = false;
	/* These were made with no guard, and a stranger could guess such a key. */
	rs_list_for_each(other, &adapter->connections, struct rs_verbs_connection, adapter_node) {
		if (!other->admitted)
			rs_verbs_fail(other, EIO);
	}
}

static void take_failure(struct rs_verbs_connection *connection, const struct ibv_wc *completion)
{
	struct rs_verbs_adapter *adapter = connection->adapter;

	rs_log_info("%s: %s (vendor's code %#x)", adapter->device->name,
		    rs_ibv.wc_status_str(completion->status), completion->vendor_err);
	/* Otherwise every later path would break in the same way. */
	if (completion->status == IBV_WC_MW_BIND_ERR && adapter->has_windows)
		give_up_windows(adapter);
	rs_verbs_fail(connection, completion->status == IBV_WC_RETRY_EXC_ERR ? ETIMEDOUT : EIO);
}

bool rs_verbs_reap(struct rs_verbs_adapter *adapter)
{
	struct ibv_wc completions[RS_VERBS_COMPLETIONS_PER_POLL];
	int count = RS_VERBS_COMPLETIONS_PER_POLL;
	bool any = false;

	while (count == RS_VERBS_COMPLETIONS_PER_POLL && !adapter->error) {
		count = ibv_poll_cq(adapter->send_queue, RS_VERBS_COMPLETIONS_PER_POLL,
				    completions);
		if (rs_unlikely(count < 0))
			adapter->error = EIO;
		for (int i = 0; i < count; i++) {
			struct rs_verbs_connection *connection =
				rs_verbs_find(adapter, completions[i].qp_num);

			any = true;
			/* What a failed connection holds is freed when it is severed. */
			if (rs_unlikely(!connection || connection->error))
				continue;
			if (rs_unlikely(completions[i].status))
				take_failure(connection, &completions[i]);
			else
				retire(connection, (uint32_t)completions[i].wr_id);
		}
	}
	if (any)
		wake_the_cramped(adapter);
	return any;
}
