/* node.c: opens, polls and closes nodes. */
#include "node.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "connection.h"

#define PATHS_LOOKED_AT 64
#define HANDSHAKE_BYTES 1024

/* The newest first. */
static _Thread_local struct rs_node *nodes;

struct fi_info *rs_node_hints(const struct rs_options *options)
{
	struct fi_info *hints = fi_allocinfo();

	RS_REQUIRE(hints);
	hints->fabric_attr->prov_name = strdup(RS_PROVIDER);
	hints->caps = FI_MSG | FI_TAGGED | options->caps;
	if (options->type != FI_EP_MSG)
		hints->caps |= FI_DIRECTED_RECV | FI_SOURCE;
	hints->caps &= ~options->without_caps;
	hints->addr_format = options->addr_format;
	hints->ep_attr->type = options->type ?: FI_EP_RDM;
	hints->tx_attr->msg_order = FI_ORDER_SAS | options->order;
	hints->rx_attr->msg_order = hints->tx_attr->msg_order;
	hints->rx_attr->comp_order = options->data_order ? FI_ORDER_DATA : 0;
	hints->tx_attr->op_flags = options->tx_flags;
	hints->domain_attr->threading = options->threading ?: FI_THREAD_DOMAIN;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = options->mr_mode;
	if (options->auth_key) {
		hints->ep_attr->auth_key = (uint8_t *)strdup(options->auth_key);
		hints->ep_attr->auth_key_size = strlen(options->auth_key);
	}
	return hints;
}

struct rs_node *rs_node_create(const struct rs_options *options)
{
	struct rs_node *node = calloc(1, sizeof(*node));

	RS_REQUIRE(node);
	node->options = *options;
	node->peer = FI_ADDR_UNSPEC;
	node->next = nodes;
	nodes = node;
	return node;
}

void rs_node_own(struct rs_node *node, struct fid *fid)
{
	node->owned = reallocarray(node->owned, node->owned_count + 1, sizeof(struct fid *));
	RS_REQUIRE(node->owned);
	node->owned[node->owned_count++] = fid;
}

static void get_info(struct rs_node *node)
{
	const char *port = node->options.port;
	struct fi_info *hints = rs_node_hints(&node->options);

	RS_OK(fi_getinfo(node->options.unversioned ? 0 : RS_VERSION,
			 port ? rs_test_address() : NULL, port, port ? FI_SOURCE : 0, hints,
			 &node->info));
	fi_freeinfo(hints);
	assert_string_equal(node->info->fabric_attr->prov_name, RS_PROVIDER);
	/* fi_getinfo() clears the modes that the provider can do without. */
	node->info->domain_attr->mr_mode |= node->options.mr_mode;
}

static void open_fabric_and_domain(struct rs_node *node)
{
	if (node->options.beside) {
		node->fabric = node->options.beside->fabric;
		node->domain = node->options.beside->domain;
		return;
	}
	RS_OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	rs_node_own(node, &node->fabric->fid);
	RS_OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	rs_node_own(node, &node->domain->fid);
}

static void open_queue(struct rs_node *node)
{
	struct fi_cq_attr *attr = &node->options.cq;

	if (attr->wait_obj == FI_WAIT_SET) {
		struct fi_wait_attr wait_attr = { .wait_obj = FI_WAIT_FD };

		RS_OK(fi_wait_open(node->fabric, &wait_attr, &node->wait_set));
		rs_node_own(node, &node->wait_set->fid);
		attr->wait_set = node->wait_set;
	}
	attr->format = attr->format ?: FI_CQ_FORMAT_TAGGED;
	RS_OK(fi_cq_open(node->domain, attr, &node->cq, node));
	rs_node_own(node, &node->cq->fid);
}

struct rs_node *rs_node_open_domain(const struct rs_options *options)
{
	struct rs_node *node = rs_node_create(options);

	get_info(node);
	open_fabric_and_domain(node);
	open_queue(node);
	if (options->type == FI_EP_MSG || options->av.flags & FI_EVENT) {
		struct fi_eq_attr attr = { .wait_obj = FI_WAIT_FD, .flags = FI_WRITE };

		RS_OK(fi_eq_open(node->fabric, &attr, &node->eq, NULL));
		rs_node_own(node, &node->eq->fid);
	}
	if (options->type != FI_EP_MSG) {
		node->options.av.type = options->av.type ?: FI_AV_TABLE;
		RS_OK(fi_av_open(node->domain, &node->options.av, &node->av, NULL));
		rs_node_own(node, &node->av->fid);
	}
	return node;
}

void rs_node_add_endpoint(struct rs_node *node, struct fi_info *info)
{
	uint64_t selective = node->options.selective ? FI_SELECTIVE_COMPLETION : 0;

	RS_OK(fi_endpoint(node->domain, info, &node->ep, node));
	rs_node_own(node, &node->ep->fid);
	RS_OK(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV | selective));
	RS_OK(fi_ep_bind(node->ep, node->av ? &node->av->fid : &node->eq->fid, 0));
}

struct rs_node *rs_node_open_disabled(const struct rs_options *options)
{
	struct rs_node *node = rs_node_open_domain(options);

	rs_node_add_endpoint(node, node->info);
	return node;
}

struct rs_node *rs_node_open(const struct rs_options *options)
{
	struct rs_node *node = rs_node_open_disabled(options);

	RS_OK(fi_enable(node->ep));
	return node;
}

void rs_node_open_pair(struct rs_node **first, struct rs_node **second,
		       const struct rs_options *options)
{
	*first = rs_node_open(options);
	if (options->type == FI_EP_MSG) {
		*second = rs_connection_listen(options);
		rs_connection_make(*first, *second, *second);
		return;
	}
	*second = rs_node_open(options);
	rs_node_insert(*first, *second);
	rs_node_insert(*second, *first);
}

struct fid_cntr *rs_node_add_counter(struct rs_node *node, uint64_t events)
{
	struct fi_cntr_attr attr = { .events = FI_CNTR_EVENTS_COMP,
				     .wait_obj = node->options.cq.wait_obj ?: FI_WAIT_UNSPEC,
				     .wait_set = node->wait_set };
	struct fid_cntr *counter;

	RS_OK(fi_cntr_open(node->domain, &attr, &counter, &node->log));
	rs_node_own(node, &counter->fid);
	if (events)
		RS_OK(fi_ep_bind(node->ep, &counter->fid, events));
	return counter;
}

int rs_node_release(struct rs_node *node, struct fid *fid)
{
	size_t index = node->owned_count;
	bool is_queue = node->cq && fid == &node->cq->fid;
	int result;

	while (index && node->owned[index - 1] != fid)
		index--;
	RS_REQUIRE(index);
	result = fi_close(fid);
	if (result)
		return result;
	node->owned[index - 1] = NULL;
	if (is_queue)
		node->cq = NULL;
	return 0;
}

static bool is_endpoint(const struct fid *fid)
{
	return fid->fclass == FI_CLASS_EP || fid->fclass == FI_CLASS_SEP ||
	       fid->fclass == FI_CLASS_TX_CTX || fid->fclass == FI_CLASS_RX_CTX;
}

static void close_owned(struct rs_node *node, bool only_endpoints)
{
	for (size_t i = node->owned_count; i--;) {
		struct fid *fid = node->owned[i];
		int result;

		if (!fid || (only_endpoints && !is_endpoint(fid)))
			continue;
		result = rs_node_release(node, fid);
		if (result)
			rs_test_fail("closing an object of class %zu gave: %s", fid->fclass,
				     fi_strerror(-result));
	}
}

/* A first contact by host and port takes TCP, but no more than a handshake may go that way. */
static void expect_only_verbs_carried(struct fid *fid)
{
	struct fid_ep *ep = container_of(fid, struct fid_ep, fid);
	struct fi_ripstop_path paths[PATHS_LOOKED_AT];
	struct fi_ripstop_ops_ep *ops;
	ssize_t count;

	RS_OK(fi_open_ops(&ep->fid, FI_RIPSTOP_OPS_EP, 0, (void **)&ops, NULL));
	count = ops->query_paths(ep, paths, PATHS_LOOKED_AT, sizeof(paths[0]));
	for (ssize_t i = 0; i < count && i < PATHS_LOOKED_AT; i++) {
		const char *link = paths[i].link;

		if (strcmp(link, "verbs") != 0 && strcmp(link, "self") != 0 &&
		    paths[i].sent > HANDSHAKE_BYTES)
			rs_test_fail("%s carried %" PRIu64 " bytes", link, paths[i].sent);
	}
}

void rs_node_close(struct rs_node *node)
{
	struct rs_node **link = &nodes;

	while (*link != node)
		link = &(*link)->next;
	*link = node->next;
	for (size_t i = 0; i < node->owned_count && rs_test_is_on("verbs"); i++)
		if (node->owned[i] && node->owned[i]->fclass == FI_CLASS_EP)
			expect_only_verbs_carried(node->owned[i]);
	close_owned(node, true);
	close_owned(node, false);
	fi_freeinfo(node->info);
	free(node->log.completions);
	free(node->owned);
	free(node);
}

struct rs_name rs_name_of(struct fid *fid)
{
	struct rs_name name = { .size = sizeof(name.bytes) };

	RS_OK(fi_getname(fid, name.bytes, &name.size));
	return name;
}

fi_addr_t rs_node_insert_name(struct rs_node *node, const struct rs_name *name)
{
	const char *text = name->bytes;
	const void *address = node->info->addr_format == FI_ADDR_STR ? (const void *)&text : text;

	RS_RETURNS(1, fi_av_insert(node->av, address, 1, &node->peer, 0, NULL));
	return node->peer;
}

fi_addr_t rs_node_insert(struct rs_node *node, struct rs_node *other)
{
	struct rs_name name = rs_name_of(&other->ep->fid);

	return rs_node_insert_name(node, &name);
}

fi_addr_t rs_node_insert_port(struct rs_node *node, const char *port)
{
	RS_RETURNS(1, fi_av_insertsvc(node->av, rs_test_address(), port, &node->peer, 0, NULL));
	return node->peer;
}

void rs_node_poll_all(void)
{
	for (struct rs_node *node = nodes; node; node = node->next)
		if (node->cq && !node->away)
			rs_completion_collect(node);
}

void rs_node_describe_all(void)
{
	for (struct rs_node *node = nodes; node; node = node->next)
		rs_completion_describe_all(node);
}

void rs_node_finish_all(void)
{
	rs_node_poll_all();
	for (struct rs_node *node = nodes; node; node = node->next)
		rs_completion_expect_none_left(node);
	while (nodes)
		rs_node_close(nodes);
}
