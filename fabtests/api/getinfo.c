/* getinfo.c: what fi_getinfo() offers and refuses, the settings, and the calls that are refused. */
#include <netinet/in.h>
#include <rdma/fi_collective.h>

#include "rig/rig.h"

#define ATOMIC_ORDERS \
	(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
#define ALL_ORDERS                                                                  \
	(FI_ORDER_STRICT | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | \
	 FI_ORDER_RMA_WAW | ATOMIC_ORDERS)

static struct fi_info *no_wishes(void)
{
	struct fi_info *hints = fi_allocinfo();

	RS_REQUIRE(hints);
	return hints;
}

/* Frees @hints. */
static int ask(struct fi_info *hints, struct fi_info **info)
{
	int result = fi_getinfo(RS_VERSION, NULL, NULL, 0, hints, info);

	fi_freeinfo(hints);
	return result;
}

static struct fi_info *answer_to(struct fi_info *hints)
{
	struct fi_info *info;

	RS_OK(ask(hints, &info));
	for (struct fi_info *entry = info; entry; entry = entry->next)
		assert_string_equal(entry->fabric_attr->prov_name, RS_PROVIDER);
	return info;
}

RS_TEST(without_hints_every_type_is_offered_and_nothing_is_required)
{
	const uint64_t caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV |
			      FI_MULTI_RECV | FI_LOCAL_COMM;
	struct fi_info *info = answer_to(NULL);
	unsigned int types = 0;

	assert_int_equal(info->ep_attr->type, FI_EP_RDM);
	assert_int_equal(info->caps & caps, caps);
	assert_int_equal(info->addr_format, FI_FORMAT_UNSPEC);
	assert_true(info->ep_attr->max_msg_size > 1ULL << 32);
	assert_int_equal(info->domain_attr->cq_data_size, 8);
	assert_int_equal(info->domain_attr->mr_key_size, 8);
	assert_int_equal(info->domain_attr->data_progress, FI_PROGRESS_AUTO);
	for (struct fi_info *entry = info; entry; entry = entry->next) {
		types |= 1U << entry->ep_attr->type;
		assert_int_equal(entry->mode | entry->tx_attr->mode | entry->rx_attr->mode, 0);
		assert_int_equal(entry->domain_attr->mr_mode, 0);
		assert_false(entry->caps & (FI_HMEM | FI_COLLECTIVE | FI_MULTICAST));
		assert_non_null(entry->fabric_attr->name);
		assert_non_null(entry->domain_attr->name);
	}
	assert_int_equal(types, 1U << FI_EP_RDM | 1U << FI_EP_MSG | 1U << FI_EP_DGRAM);
	fi_freeinfo(info);
}

RS_TEST_ONCE(every_answer_is_accepted_as_a_hint)
{
	struct fi_info *info = answer_to(NULL);

	for (struct fi_info *entry = info; entry; entry = entry->next) {
		struct fi_info *again = answer_to(fi_dupinfo(entry));

		assert_int_equal(again->caps, entry->caps);
		assert_int_equal(again->ep_attr->type, entry->ep_attr->type);
		fi_freeinfo(again);
	}
	fi_freeinfo(info);
}

RS_TEST_ONCE(old_versions_of_the_api_are_served)
{
	const uint32_t versions[] = { 0, FI_VERSION(1, 5), FI_VERSION(1, 9), fi_version() };

	for (size_t i = 0; i < RS_COUNT(versions); i++) {
		struct fi_info *info;

		RS_OK(fi_getinfo(versions[i], NULL, NULL, 0, NULL, &info));
		assert_string_equal(info->fabric_attr->prov_name, RS_PROVIDER);
		fi_freeinfo(info);
	}
}

RS_TEST_ONCE(only_the_primary_capabilities_that_were_asked_are_given)
{
	const uint64_t primary =
		FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_NAMED_RX_CTX;
	const uint64_t directions = FI_SEND | FI_RECV | FI_READ | FI_WRITE | RS_READ_WRITE;
	const uint64_t cases[][2] = {
		{ FI_MSG, FI_SEND | FI_RECV },
		{ FI_TAGGED | FI_DIRECTED_RECV, FI_SEND | FI_RECV },
		{ FI_TAGGED | FI_SEND, FI_SEND },
		{ FI_RMA, FI_READ | FI_WRITE | RS_READ_WRITE },
		{ FI_ATOMIC | FI_REMOTE_WRITE, FI_REMOTE_WRITE },
	};

	for (size_t i = 0; i < RS_COUNT(cases); i++) {
		struct fi_info *info = no_wishes();

		info->caps = cases[i][0];
		info = answer_to(info);
		assert_int_equal(info->caps & (primary | directions), cases[i][0] | cases[i][1]);
		assert_int_equal((info->tx_attr->caps | info->rx_attr->caps) & ~info->caps, 0);
		fi_freeinfo(info);
	}
}

RS_TEST_ONCE(hints_like_those_of_an_mpi_are_met)
{
	struct fi_info *info = rs_node_hints(
		RS_OPTIONS(.caps = FI_LOCAL_COMM | FI_REMOTE_COMM, .tx_flags = FI_COMPLETION,
			   .mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
				      FI_MR_ENDPOINT));

	info->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
	info->domain_attr->av_type = FI_AV_MAP;
	info->domain_attr->cq_data_size = 4;
	info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	info = answer_to(info);
	assert_int_equal(info->mode, 0);
	assert_int_equal(info->domain_attr->mr_mode, 0);
	assert_int_equal(info->domain_attr->threading, FI_THREAD_DOMAIN);
	assert_int_equal(info->domain_attr->av_type, FI_AV_MAP);
	assert_int_equal(info->domain_attr->resource_mgmt, FI_RM_ENABLED);
	assert_int_equal(info->tx_attr->op_flags, FI_COMPLETION);
	for (struct fi_info *entry = info; entry; entry = entry->next)
		assert_int_equal(entry->ep_attr->type, FI_EP_RDM);
	fi_freeinfo(info);
}

RS_TEST_ONCE(orders_that_cost_speed_are_given_only_as_hinted)
{
	struct fi_info *info = answer_to(rs_node_hints(RS_OPTIONS(.caps = RS_ONE_SIDED)));

	assert_int_equal(info->tx_attr->msg_order, FI_ORDER_SAS | ATOMIC_ORDERS);
	fi_freeinfo(info);
	info = answer_to(rs_node_hints(
		RS_OPTIONS(.caps = RS_ONE_SIDED, .order = ALL_ORDERS, .data_order = true)));
	assert_int_equal(info->tx_attr->msg_order, ALL_ORDERS);
	assert_true(info->rx_attr->comp_order & FI_ORDER_DATA);
	assert_true(info->ep_attr->max_order_raw_size && info->ep_attr->max_order_war_size &&
		    info->ep_attr->max_order_waw_size);
	fi_freeinfo(info);
}

static void expect_unmet(struct fi_info *hints, const char *name)
{
	size_t mentions = rs_test_count_lines(name);
	struct fi_info *info;

	rs_test_note("with the hint %s", name);
	RS_RETURNS(-FI_ENODATA, ask(hints, &info));
	RS_REQUIRE(rs_test_count_lines(name) > mentions);
}

#define EXPECT_UNMET(field, value, name)             \
	do {                                         \
		struct fi_info *hints = no_wishes(); \
		hints->field = (value);              \
		expect_unmet(hints, name);           \
	} while (0)

RS_TEST_ONCE(hint_that_cannot_be_met_is_named_in_the_log)
{
	setenv("FI_LOG_LEVEL", "info", 1);
	setenv("FI_LOG_PROV", RS_PROVIDER, 1);
	EXPECT_UNMET(caps, FI_MSG | FI_HMEM, "FI_HMEM");
	EXPECT_UNMET(caps, FI_MSG | FI_COLLECTIVE, "FI_COLLECTIVE");
	EXPECT_UNMET(caps, FI_MSG | FI_MULTICAST, "FI_MULTICAST");
	EXPECT_UNMET(addr_format, FI_ADDR_PSMX2, "addr_format");
	EXPECT_UNMET(ep_attr->type, FI_EP_SOCK_STREAM, "type");
	EXPECT_UNMET(ep_attr->protocol, FI_PROTO_IWARP, "protocol");
	EXPECT_UNMET(tx_attr->inject_size, SIZE_MAX, "inject_size");
	EXPECT_UNMET(tx_attr->rma_iov_limit, SIZE_MAX, "rma_iov_limit");
	EXPECT_UNMET(rx_attr->iov_limit, SIZE_MAX, "iov_limit");
	EXPECT_UNMET(domain_attr->cq_data_size, 9, "cq_data_size");
	EXPECT_UNMET(domain_attr->mr_iov_limit, SIZE_MAX, "mr_iov_limit");
	EXPECT_UNMET(domain_attr->name, strdup("another"), "name");
	EXPECT_UNMET(fabric_attr->name, strdup("another"), "name");
}

RS_TEST_ONCE(bad_setting_gets_one_line_with_name_value_and_choices)
{
	const char *cases[][3] = {
		{ "FI_RIPSTOP_LINKS", "pigeon", "tcp" },
		{ "FI_RIPSTOP_PORTS", "9000-80", "LOW-HIGH" },
		{ "FI_RIPSTOP_PEER_TIMEOUT", "soon", "ms" },
		{ "FI_RIPSTOP_UNEXPECTED_DATA", "-17", "64k" },
		{ "FI_RIPSTOP_UNEXPECTED_HEADERS", "5 parsecs", "64k" },
		{ "FI_RIPSTOP_AUTH_KEY_FILE", "/proc/self/missing", "No such file" },
		{ "FI_RIPSTOP_REPORT", "perhaps", "off" },
	};

	for (size_t i = 0; i < RS_COUNT(cases); i++) {
		size_t seen = strlen(rs_test_output());
		struct fi_info *info;
		const char *line;

		rs_test_note("with %s", cases[i][0]);
		setenv(cases[i][0], cases[i][1], 1);
		RS_REQUIRE(ask(NULL, &info) < 0 && ask(NULL, &info) < 0);
		unsetenv(cases[i][0]);
		line = rs_test_output() + seen;
		assert_string_equal(strchrnul(line, '\n'), "\n");
		for (size_t part = 0; part < 3; part++)
			RS_REQUIRE(strstr(line, cases[i][part]));
	}
	fi_freeinfo(answer_to(NULL));
}

RS_TEST_ONCE(misspelt_setting_gets_a_warning_with_the_nearest_name)
{
	setenv("FI_RIPSTOP_LINK", "tcp", 1);
	fi_freeinfo(answer_to(NULL));
	assert_int_equal(rs_test_count_lines("FI_RIPSTOP_LINKS"), 1);
}

RS_TEST_ONCE(settings_are_listed_with_their_help)
{
	const char *names[] = { "LINKS",	 "IFACE",	    "PORTS",
				"PEER_TIMEOUT",	 "UNEXPECTED_DATA", "UNEXPECTED_HEADERS",
				"AUTH_KEY_FILE", "REPORT" };
	struct fi_param *parameters;
	size_t found = 0;
	int count;

	RS_OK(fi_getparams(&parameters, &count));
	for (int i = 0; i < count; i++)
		for (size_t n = 0; n < RS_COUNT(names); n++)
			found += !strncmp(parameters[i].name, "FI_RIPSTOP_", 11) &&
				 !strcmp(parameters[i].name + 11, names[n]) &&
				 *parameters[i].help_string;
	fi_freeparams(parameters);
	assert_int_equal(found, RS_COUNT(names));
}

RS_TEST_ON(RS_TCP, endpoint_listens_within_the_range_of_ports)
{
	struct rs_port port = rs_port_find();
	struct sockaddr_in address;
	char range[32];

	snprintf(range, sizeof(range), "%s-%s", port.text, port.text);
	setenv("FI_RIPSTOP_PORTS", range, 1);
	memcpy(&address, rs_name_of(&RS_NODE(.addr_format = FI_SOCKADDR_IN)->ep->fid).bytes,
	       sizeof(address));
	assert_int_equal(ntohs(address.sin_port), port.number);
}

RS_TEST_ONCE(collectives_and_multicast_are_not_built)
{
	struct rs_node *node = RS_NODE();
	struct fi_collective_attr attr = { .op = FI_SUM, .datatype = FI_INT32 };
	struct rs_name name = rs_name_of(&node->ep->fid);
	fi_addr_t all = rs_node_insert(node, node);
	struct fi_av_set_attr set_attr = { 0 };
	struct fid_ep *ep = node->ep;
	struct fid_av_set *set;
	struct fid_mc *group;
	int in = 0, out;
	const ssize_t results[] = {
		fi_join(ep, name.bytes, 0, &group, NULL),
		fi_av_set(node->av, &set_attr, &set, NULL),
		fi_query_collective(node->domain, FI_ALLREDUCE, &attr, 0),
		fi_barrier(ep, all, NULL),
		fi_barrier2(ep, all, FI_COMPLETION, NULL),
		fi_broadcast(ep, &in, 1, NULL, all, all, FI_INT32, 0, NULL),
		fi_alltoall(ep, &in, 1, NULL, &out, NULL, all, FI_INT32, 0, NULL),
		fi_allreduce(ep, &in, 1, NULL, &out, NULL, all, FI_INT32, FI_SUM, 0, NULL),
		fi_allgather(ep, &in, 1, NULL, &out, NULL, all, FI_INT32, 0, NULL),
		fi_reduce_scatter(ep, &in, 1, NULL, &out, NULL, all, FI_INT32, FI_SUM, 0, NULL),
		fi_reduce(ep, &in, 1, NULL, &out, NULL, all, all, FI_INT32, FI_SUM, 0, NULL),
		fi_scatter(ep, &in, 1, NULL, &out, NULL, all, all, FI_INT32, 0, NULL),
		fi_gather(ep, &in, 1, NULL, &out, NULL, all, all, FI_INT32, 0, NULL),
	};

	for (size_t i = 0; i < RS_COUNT(results); i++) {
		rs_test_note("in call %zu", i);
		RS_RETURNS(-FI_ENOSYS, results[i]);
	}
}

RS_TEST_ONCE(device_memory_and_unknown_requests_are_refused)
{
	struct rs_node *node = RS_NODE(.caps = FI_RMA);
	struct iovec iov = { rs_bytes_blank(64), 64 };
	struct fi_mr_attr attr = { .mr_iov = &iov, .iov_count = 1, .iface = FI_HMEM_CUDA };
	struct fid *objects[] = { &node->fabric->fid, &node->domain->fid, &node->av->fid,
				  &node->cq->fid, &node->ep->fid };
	size_t value = 0, size = sizeof(value);
	struct fid_mr *mr;
	void *ops;

	RS_REQUIRE(fi_mr_regattr(node->domain, &attr, FI_HMEM_DEVICE_ONLY, &mr) < 0);
	RS_RETURNS(-FI_ENOPROTOOPT, fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, 999, &value, &size));
	RS_RETURNS(-FI_ENOPROTOOPT, fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, 999, &value, size));
	for (size_t i = 0; i < RS_COUNT(objects); i++) {
		RS_RETURNS(-FI_ENOSYS, fi_open_ops(objects[i], "unknown", 0, &ops, NULL));
		RS_RETURNS(-FI_ENOSYS, fi_control(objects[i], 999, &value));
	}
}

RS_TEST_ONCE(endpoint_does_nothing_until_it_is_bound_and_enabled)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS());
	char byte = 0;

	RS_OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	rs_node_own(node, &node->ep->fid);
	RS_OK(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	RS_RETURNS(-FI_ENOAV, fi_enable(node->ep));
	RS_RETURNS(-FI_EOPBADSTATE, fi_send(node->ep, &byte, 1, NULL, 0, NULL));
	RS_OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	rs_node_own(node, &node->ep->fid);
	RS_OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	RS_RETURNS(-FI_ENOCQ, fi_enable(node->ep));
	RS_OK(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	RS_OK(fi_enable(node->ep));
	rs_node_insert(node, node);
	rs_exchange(node, node, RS_SMALL);
}
