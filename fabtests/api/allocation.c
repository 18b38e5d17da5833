/*
 * allocation.c: an allocator that fails at each point in turn through every open.
 *
 * The provider is linked into this program, where the linker's --wrap leads its allocations here.
 * Descriptors, threads and references that are left show in any build, and memory under
 * AddressSanitizer.
 */
#include <errno.h>
#include <rdma/providers/fi_prov.h>

#include "rig/rig.h"

struct fi_provider *fi_prov_ini(void);

/* Only the test's own thread meets the failure: a keeper allocates at no fixed point. */
static _Thread_local bool armed;
static size_t countdown; /* 1 at the allocation that is to fail, and 0 after it */

static bool must_fail(void)
{
	if (!armed || !countdown || --countdown)
		return false;
	errno = ENOMEM;
	return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and parameter lists. */
#define WRAP(type, name, parameters, arguments)                      \
	type *__real_##name parameters;                              \
	type *__wrap_##name parameters                               \
	{                                                            \
		return must_fail() ? NULL : __real_##name arguments; \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP(void, malloc, (size_t size), (size))
WRAP(void, calloc, (size_t count, size_t size), (count, size))
WRAP(void, realloc, (void *old, size_t size), (old, size))
WRAP(void, reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(void, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP(char, strdup, (const char *text), (text))
WRAP(struct fi_info, fi_dupinfo, (const struct fi_info *info), (info))

static struct fi_provider *provider(void)
{
	static struct fi_provider *linked;

	return linked = linked ?: fi_prov_ini();
}

/* These two do what libfabric's core would, for the provider that is linked in. */

int __wrap_fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		      const struct fi_info *hints, struct fi_info **info)
{
	int result = provider()->getinfo(version, node, service, flags, hints, info);

	for (struct fi_info *entry = result ? NULL : *info; entry; entry = entry->next) {
		entry->fabric_attr->prov_name = __real_strdup(provider()->name);
		entry->fabric_attr->api_version = version;
	}
	return result;
}

int __wrap_fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	int result = provider()->fabric(attr, fabric, context);

	if (!result)
		(*fabric)->api_version = attr->api_version;
	return result;
}

static size_t refusals;

/* Returns whether the call has to be made again. It may also have done without the memory. */
static bool was_refused(ssize_t result, size_t countdown_before, const char *call)
{
	armed = false;
	if (!result)
		return false;
	rs_test_expect_result(result, countdown_before && !countdown ? -FI_ENOMEM : 0, call);
	refusals++;
	return true;
}

/* A call that was refused must have undone all it did, so that it works the second time. */
#define TRY(call)                                                \
	do {                                                     \
		size_t countdown_ = countdown;                   \
		armed = true;                                    \
		if (was_refused(RS_AT(call), countdown_, #call)) \
			RS_OK(call);                             \
	} while (0)

#define OPEN(node, object, call)                   \
	do {                                       \
		TRY(call);                         \
		rs_node_own(node, &(object)->fid); \
	} while (0)

static void fail_at_each_point(void (*scenario)(void))
{
	provider();
	for (size_t point = 1; !countdown; point++) {
		rs_test_note("with allocation %zu failing", point);
		countdown = point;
		scenario();
		rs_node_finish_all();
		rs_process_expect_nothing_left();
	}
	assert_true(refusals > 0);
}

static struct rs_node *open_domain(const struct rs_options *options)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD };
	struct rs_node *node = rs_node_create(options);
	struct fi_info *hints = rs_node_hints(options);

	TRY(fi_getinfo(RS_VERSION, rs_test_address(), NULL, FI_SOURCE, hints, &node->info));
	fi_freeinfo(hints);
	OPEN(node, node->fabric, fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	OPEN(node, node->domain, fi_domain(node->fabric, node->info, &node->domain, NULL));
	OPEN(node, node->cq, fi_cq_open(node->domain, &attr, &node->cq, NULL));
	return node;
}

static void open_endpoint(struct rs_node *node, struct fi_info *info, struct fid *addressing)
{
	OPEN(node, node->ep, fi_endpoint(node->domain, info, &node->ep, NULL));
	TRY(fi_ep_bind(node->ep, addressing, 0));
	TRY(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
}

static void open_vector(struct rs_node *node, const char *name)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE, .name = name, .count = 1 };

	OPEN(node, node->av, fi_av_open(node->domain, &attr, &node->av, NULL));
}

static int insert(struct rs_node *node, const struct rs_name *name)
{
	int status = 0;
	int count = fi_av_insert(node->av, name->bytes, 1, &node->peer, FI_SYNC_ERR, &status);

	return count < 0 ? count : -abs(status);
}

static void open_for_messages(void)
{
	struct rs_node *node = open_domain(RS_OPTIONS(.auth_key = "key"));
	struct rs_node *peer = RS_NODE(.auth_key = "key");
	struct rs_name name = rs_name_of(&peer->ep->fid);
	struct fid_ep *alias;

	open_vector(node, NULL);
	open_endpoint(node, node->info, &node->av->fid);
	TRY(fi_enable(node->ep));
	OPEN(node, alias, fi_ep_alias(node->ep, &alias, FI_TRANSMIT));
	TRY(insert(node, &name));
	rs_exchange(node, peer, RS_SMALL);
}

RS_TEST(opening_an_endpoint_unwinds_at_every_point)
{
	fail_at_each_point(open_for_messages);
}

static void open_the_rest(void)
{
	struct rs_node *node =
		open_domain(RS_OPTIONS(.caps = FI_RMA | FI_RMA_EVENT | FI_SHARED_AV));
	struct fi_cntr_attr counter_attr = { .wait_obj = FI_WAIT_SET };
	struct fi_wait_attr wait_attr = { .wait_obj = FI_WAIT_FD };
	struct fi_poll_attr poll_attr = { 0 };
	struct fid_domain *domain = node->domain;
	struct fid_mr *region, *window;
	struct fid_cntr *counter;
	struct fid_poll *set;
	static char memory[64];
	char name[32];

	snprintf(name, sizeof(name), "test-%d", getpid());
	open_vector(node, name);
	OPEN(node, node->wait_set, fi_wait_open(node->fabric, &wait_attr, &node->wait_set));
	counter_attr.wait_set = node->wait_set;
	OPEN(node, counter, fi_cntr_open(domain, &counter_attr, &counter, NULL));
	OPEN(node, set, fi_poll_open(domain, &poll_attr, &set));
	TRY(fi_poll_add(set, &counter->fid, 0));
	RS_OK(fi_poll_del(set, &counter->fid, 0));
	OPEN(node, region, fi_mr_reg(domain, memory, 64, RS_READ_WRITE, 0, 1, 0, &region, NULL));
	OPEN(node, window,
	     rs_region_extension(node)->window_open(region, 8, 8, RS_READ_WRITE, &window, NULL));
	open_endpoint(node, node->info, &node->av->fid);
	TRY(fi_ep_bind(node->ep, &counter->fid, FI_REMOTE_WRITE));
	TRY(fi_enable(node->ep));
	rs_node_insert(node, node);
	rs_expect_access(node, (struct rs_remote){ fi_mr_key(window), 0 }, memory + 8, 8);
}

RS_TEST_ONCE(opening_regions_counters_and_sets_unwinds_at_every_point)
{
	fail_at_each_point(open_the_rest);
}

static void open_contexts(void)
{
	struct rs_node *node = open_domain(RS_OPTIONS(.caps = FI_NAMED_RX_CTX));
	struct fid_ep *shared_receive, *scalable, *transmit, *receive;
	struct fi_info *info = node->info;
	struct fid_stx *shared_transmit;

	open_vector(node, NULL);
	OPEN(node, shared_transmit,
	     fi_stx_context(node->domain, info->tx_attr, &shared_transmit, NULL));
	OPEN(node, shared_receive,
	     fi_srx_context(node->domain, info->rx_attr, &shared_receive, NULL));
	info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = 2;
	OPEN(node, scalable, fi_scalable_ep(node->domain, info, &scalable, NULL));
	TRY(fi_scalable_ep_bind(scalable, &node->av->fid, 0));
	OPEN(node, transmit, fi_tx_context(scalable, 1, NULL, &transmit, NULL));
	TRY(fi_ep_bind(transmit, &node->cq->fid, FI_TRANSMIT));
	TRY(fi_enable(transmit));
	OPEN(node, receive, fi_rx_context(scalable, 1, NULL, &receive, NULL));
	TRY(fi_ep_bind(receive, &node->cq->fid, FI_RECV));
	TRY(fi_enable(receive));
	TRY(fi_enable(scalable));
}

RS_TEST_ONCE(opening_shared_and_scalable_contexts_unwinds_at_every_point)
{
	fail_at_each_point(open_contexts);
}

static void open_a_connection(void)
{
	struct rs_node *server = open_domain(RS_OPTIONS(.type = FI_EP_MSG));
	struct rs_node *client = rs_node_open_domain(RS_OPTIONS(.type = FI_EP_MSG));
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_FD };
	struct rs_event request;
	struct rs_name name;

	OPEN(server, server->eq, fi_eq_open(server->fabric, &attr, &server->eq, NULL));
	OPEN(server, server->listener,
	     fi_passive_ep(server->fabric, server->info, &server->listener, NULL));
	TRY(fi_pep_bind(server->listener, &server->eq->fid, 0));
	TRY(fi_listen(server->listener));
	name = rs_name_of(&server->listener->fid);
	rs_node_add_endpoint(client, client->info);
	TRY(fi_enable(client->ep));
	RS_OK(fi_connect(client->ep, name.bytes, NULL, 0));
	request = rs_expect_event(server, FI_CONNREQ);
	open_endpoint(server, request.info, &server->eq->fid);
	fi_freeinfo(request.info);
	TRY(fi_enable(server->ep));
	RS_OK(fi_accept(server->ep, NULL, 0));
	rs_expect_event(client, FI_CONNECTED);
	rs_exchange(client, server, RS_SMALL);
}

RS_TEST(opening_a_listener_and_its_endpoint_unwinds_at_every_point)
{
	fail_at_each_point(open_a_connection);
}
