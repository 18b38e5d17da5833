/* program.c: the calls that a node's program makes. All of them are valid. */
#include "mem/arithmetic.h"
#include "node.h"
#include "xfer/send.h"

#define LENGTH_LIMIT 140000

static struct ticket *issue(struct node *node)
{
	return node->ticket_count < NODE_TICKETS ? &node->tickets[node->ticket_count++] : NULL;
}

static struct rs_vector lend(struct loan **loan, size_t length, bool writable, bool split)
{
	size_t first = split ? length / 2 : length;

	*loan = loan_make(length, writable);
	return (struct rs_vector){ 1 + split,
				   length,
				   { { (*loan)->bytes, first },
				     { (*loan)->bytes + first, length - first } } };
}

static void post_receive(struct node *node)
{
	static const uint64_t kinds[] = { 0,
					  0,
					  FI_MULTI_RECV,
					  FI_PEEK,
					  FI_PEEK | FI_CLAIM,
					  FI_CLAIM,
					  FI_PEEK | FI_DISCARD,
					  FI_CLAIM | FI_DISCARD };
	uint64_t flags = fuzz_pick(kinds);
	uint8_t shape = fuzz_byte();
	bool claims = (flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
	bool tagged = (shape & 1) || (flags & (FI_PEEK | FI_CLAIM));
	struct ticket *ticket = claims ? node->claimer : issue(node);
	struct rs_receive_request request = {
		.kind = tagged ? RS_REQUEST_TAGGED : RS_REQUEST_MESSAGE,
		.flags = FI_COMPLETION | flags,
		.address = shape & 2 ? 0 : FI_ADDR_UNSPEC,
		.context = ticket,
		.tag = tagged ? shape >> 6 : 0,
		.ignore = tagged && (shape & 4) ? UINT64_MAX : 0,
	};

	if (!ticket || ticket->pending)
		return;
	*ticket = (struct ticket){ .multi = flags & FI_MULTI_RECV };
	if (!(flags & FI_PEEK)) {
		ticket->length = fuzz_number() % LENGTH_LIMIT;
		request.buffer =
			lend(ticket->loans, ticket->length, true, (shape & 8) && !ticket->multi);
	} else if (flags & FI_CLAIM) {
		node->claimer = ticket;
	}
	ticket->pending = !rs_receiver_post(node->endpoint.receivers, &request);
}

/* Returns the length. */
static size_t choose_atomic(struct rs_request *request)
{
	enum rs_atomic_kind kind = request->kind - RS_REQUEST_ATOMIC;

	request->datatype = fuzz_byte() % 16;
	request->operation = fuzz_byte() % 20;
	if (!rs_atomic_valid(kind, request->datatype, request->operation) ||
	    request->operation == FI_ATOMIC_READ) {
		request->datatype = FI_UINT64;
		request->operation = kind == RS_ATOMIC_COMPARE ? FI_CSWAP : FI_SUM;
	}
	return (1 + fuzz_byte() % 16) * rs_atomic_size(request->datatype);
}

static void post_operation(struct node *node)
{
	static const uint64_t levels[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
					   FI_DELIVERY_COMPLETE, FI_DELIVERY_COMPLETE | FI_FENCE };
	struct ticket *ticket = issue(node);
	struct rs_request request = { .kind = fuzz_byte() % (RS_REQUEST_COMPARE + 1) };
	uint8_t shape = fuzz_byte();
	size_t length = request.kind >= RS_REQUEST_ATOMIC ? choose_atomic(&request)
							  : fuzz_number() % LENGTH_LIMIT;
	bool split = (shape & 4) && request.kind < RS_REQUEST_ATOMIC;

	if (!ticket)
		return;
	request.flags = FI_COMPLETION | levels[shape & 3] | (shape & 8 ? FI_REMOTE_CQ_DATA : 0);
	request.address = shape >> 4 & 1;
	request.context = ticket;
	request.tag = request.kind == RS_REQUEST_TAGGED ? shape >> 6 : 0;
	if (request.kind != RS_REQUEST_READ)
		request.payload = lend(&ticket->loans[0], length, false, split);
	if (request.kind == RS_REQUEST_READ || request.kind >= RS_REQUEST_FETCH)
		request.result = lend(&ticket->loans[1], length, true, split);
	if (request.kind == RS_REQUEST_COMPARE)
		request.compare = lend(&ticket->loans[2], length, false, false);
	if (request.kind >= RS_REQUEST_WRITE)
		request.ranges[request.range_count++] =
			(struct rs_wire_range){ shape & 32 ? 128 : 0, length, shape >> 6 };
	ticket->length = length;
	ticket->pending = !rs_sender_post(&node->sender, &request);
}

static void cancel(struct node *node)
{
	struct ticket *ticket = &node->tickets[fuzz_byte() % NODE_TICKETS];

	if (!rs_receiver_cancel(node->endpoint.receivers, ticket))
		rs_sender_cancel(&node->sender, ticket);
}

static void revoke_region(struct node *node)
{
	rs_area_revoke(&node->memory, &node->areas[fuzz_byte() % NODE_FOREIGN]);
}

static void change_directory(struct node *node)
{
	size_t index = fuzz_byte() % rs_count_of(node->peers);

	if (!node->listed[index]) {
		node_insert(node, index);
		return;
	}
	node->listed[index] = false;
	rs_endpoint_removed(&node->endpoint, index);
}

static void wait_a_while(struct node *node)
{
	node_pass(node, RS_MILLISECOND << fuzz_byte() % 12);
}

static void maybe_close(struct node *node)
{
	if (fuzz_rarely())
		node_close(node);
}

void node_act(struct node *node)
{
	static void (*const calls[])(struct node * node) = {
		post_receive,	post_operation, post_receive,  post_operation,	 wait_a_while,
		post_operation, cancel,		revoke_region, change_directory, maybe_close,
	};

	if (node->closed)
		wait_a_while(node);
	else
		fuzz_pick(calls)(node);
	node_settle(node);
}
