/* verbs.c: a target: two endpoints at work over the verbs link, on mock devices that tell lies. */
#include "link/verbs/verbs.h"
#include "../mock/mock.h"
#include "link/verbs/format.h"
#include "node.h"

const char fuzz_name[] = "verbs";
const char *const fuzz_goals[] = { "a message is received",
				   "a peer writes to a region",
				   "a large send completes",
				   "a device reads",
				   "a device writes",
				   "a peer is dropped for bad bytes",
				   NULL };

static struct side {
	struct node node;
	struct rs_poller poller;
	struct rs_registry *registry;
	struct rs_verbs_shared *shared;
} sides[2];

static int (*true_post)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused);
static struct rs_rdmacm_calls true_manager;
/* So many requests pass before one is changed; none is while this is negative. */
static int patience;
static bool lies_in_greetings;

void __real_mock_require(bool condition, const char *otherwise);

/* That is what a lie in a greeting leads to. */
void __wrap_mock_require(bool condition, const char *otherwise)
{
	__real_mock_require(condition || (lies_in_greetings && strstr(otherwise, "ends differ")),
			    otherwise);
}

static void change_bytes(uint8_t *bytes, size_t length)
{
	do {
		size_t at = fuzz_byte() % length;

		bytes[at] ^= fuzz_byte();
	} while (fuzz_byte() >= 128);
}

/* A message that is not inline lies in a pool's buffer, which is no smaller than this. */
static void change_message(struct ibv_send_wr *request)
{
	static uint8_t copy[RS_VERBS_SMALLEST_MESSAGE];
	bool is_inline = request->send_flags & IBV_SEND_INLINE;
	struct ibv_sge *part = request->sg_list;

	if (is_inline)
		part->addr = (uintptr_t)memcpy(copy, (void *)(uintptr_t)part->addr, part->length);
	if (fuzz_rarely())
		part->length = 1 + fuzz_number() % (is_inline ? part->length : sizeof(copy));
	change_bytes((uint8_t *)(uintptr_t)part->addr, part->length);
	if (fuzz_rarely()) {
		request->opcode = IBV_WR_SEND_WITH_IMM;
		request->imm_data = htonl(fuzz_number());
	}
}

static void change_request(struct ibv_send_wr *request)
{
	if (request->opcode == IBV_WR_SEND && request->num_sge) {
		change_message(request);
	} else if (request->opcode <= IBV_WR_RDMA_READ) {
		request->wr.rdma.remote_addr = fuzz_near(request->wr.rdma.remote_addr);
		request->wr.rdma.rkey = fuzz_near(request->wr.rdma.rkey);
		change_bytes((uint8_t *)&request->imm_data, sizeof(request->imm_data));
	}
}

static int post(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **refused)
{
	for (struct ibv_send_wr *request = first; request; request = request->next)
		if (patience >= 0 && !patience--)
			change_request(request);
	return true_post(qp, first, refused);
}

static struct rdma_conn_param *change_greeting(struct rdma_conn_param *parameters)
{
	static uint8_t copy[UINT8_MAX];

	if (!lies_in_greetings || !fuzz_rarely())
		return parameters;
	memcpy(copy, parameters->private_data, parameters->private_data_len);
	change_bytes(copy, parameters->private_data_len);
	parameters->private_data = copy;
	return parameters;
}

static int call(struct rdma_cm_id *id, struct rdma_conn_param *parameters)
{
	return true_manager.connect(id, change_greeting(parameters));
}

static int answer(struct rdma_cm_id *id, struct rdma_conn_param *parameters)
{
	return true_manager.accept(id, change_greeting(parameters));
}

static void intercept(struct rs_rdma *rdma)
{
	rs_list_for_each(device, rs_rdma_devices(rdma), struct rs_rdma_device, node) {
		true_post = device->context->ops.post_send;
		device->context->ops.post_send = post;
	}
	if (true_manager.connect)
		return;
	true_manager = rs_rdmacm;
	rs_rdmacm.connect = call;
	rs_rdmacm.accept = answer;
}

static void ignore(void *context, struct rs_device *device, enum rs_device_event event)
{
}

static void poll_one(struct side *side)
{
	if (!side->shared)
		return;
	rs_poller_check(&side->poller);
	rs_poller_probe(&side->poller);
	node_settle(&side->node);
}

static void poll_both(void)
{
	for (size_t turn = 0; turn < 8; turn++)
		poll_one(&sides[turn % 2]);
}

static void make_interfaces(void)
{
	static bool made;

	fuzz_check(made || mock_make_interfaces("10.0.0.1", "10.0.0.2"),
		   "there is no network namespace: run this under fabtests/isolate");
	made = true;
}

static void add_device(size_t index)
{
	uint8_t shape = fuzz_byte();

	mock_add(&(struct mock_traits){ .name = index ? "m1" : "m0",
					.interface = index ? "a1" : "a0",
					.address = index ? "10.0.0.2" : "10.0.0.1",
					.no_srq = shape & 1,
					.no_windows = shape & 2,
					.max_wr = shape & 4 ? 16 : 0,
					.max_reads = shape & 8 ? 1 : 0 });
}

/* With no cache, a key that a peer guesses opens only a buffer that is lent at that moment. */
static void open_side(struct side *side, uint8_t host)
{
	struct rs_link_attr attr = { .listens = true,
				     .ip = node_ip(0, host),
				     .ports = { NODE_PORT, NODE_PORT } };
	struct rs_hub *hub = &side->node.endpoint.hub;
	struct rs_site *site = &side->node.site;
	struct rs_link *link;

	node_open(&side->node, host, &(struct rs_hub_attr){ .kind = RS_HUB_PRIVATE });
	side->node.interfaces[0].device.rdma = true;
	site->local_count = 1;
	fuzz_check(!rs_poller_open(&side->poller) &&
			   !rs_registry_open(&site->settings, &side->registry) &&
			   !rs_verbs_shared_open(&side->poller, &site->agenda,
						 rs_registry_rdma(side->registry), 0,
						 &side->shared) &&
			   !rs_verbs_open(side->shared, &attr, &link, &hub->port),
		   "the link cannot be opened");
	intercept(rs_registry_rdma(side->registry));
	rs_hub_add_link(hub, link);
	fuzz_check(!rs_hub_start(hub), "a hub cannot be started");
}

/* The engine closes what its links share before its site. */
static void close_shared(struct node *node)
{
	struct side *side = rs_container_of(node, struct side, node);

	rs_verbs_shared_close(side->shared);
	side->shared = NULL;
	rs_registry_close(side->registry);
	rs_poller_close(&side->poller);
}

static void step(void)
{
	uint8_t choice = fuzz_byte() % 32;
	struct side *side = &sides[choice % 2];

	if (choice < 13) {
		node_act(&side->node);
	} else if (choice < 17) {
		patience = fuzz_byte() % 8;
	} else if (choice < 20) {
		poll_one(side);
	} else if (choice < 22) {
		rs_registry_update(side->registry, ignore, NULL);
		rs_poller_arm(&side->poller);
	} else {
		poll_both();
	}
}

void fuzz_run(void)
{
	make_interfaces();
	patience = -1;
	lies_in_greetings = fuzz_rarely();
	for (size_t i = 0; i < 2; i++)
		add_device(i);
	for (size_t i = 0; i < 2; i++)
		open_side(&sides[i], 1 + i);
	for (size_t i = 0; i < 2; i++) {
		sides[i].node.finish = close_shared;
		rs_hub_name(&sides[!i].node.endpoint.hub, &sides[i].node.peers[0]);
		node_insert(&sides[i].node, 0);
	}
	while (fuzz_left())
		step();
	for (size_t i = 0; i < 2; i++)
		node_destroy(&sides[i].node, poll_both);
	fuzz_reach(mock_counts().requests[IBV_WR_RDMA_READ], "a device reads");
	fuzz_reach(mock_counts().requests[IBV_WR_RDMA_WRITE_WITH_IMM], "a device writes");
	mock_reset();
	loan_settle_all();
}
