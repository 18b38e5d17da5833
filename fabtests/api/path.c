/* path.c: what a program can see and set of paths: states, timeouts, deaths, traffic classes. */
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "rig/rig.h"

#define PATH_LIMIT 8
#define PATH_SIZE sizeof(struct fi_ripstop_path)

static const struct fi_ripstop_ops_ep *extension_of(struct fid_ep *ep)
{
	void *ops;

	RS_OK(fi_open_ops(&ep->fid, FI_RIPSTOP_OPS_EP, 0, &ops, NULL));
	return ops;
}

static ssize_t query(struct rs_node *node, void *paths, size_t count, size_t size)
{
	return extension_of(node->ep)->query_paths(node->ep, paths, count, size);
}

/* The path to @peer that has sent most, or all zeroes. */
static struct fi_ripstop_path busiest_path(struct rs_node *node, fi_addr_t peer)
{
	struct fi_ripstop_path paths[PATH_LIMIT], busiest = { 0 };
	ssize_t count = query(node, paths, PATH_LIMIT, PATH_SIZE);

	RS_REQUIRE(count >= 0 && count <= PATH_LIMIT);
	for (ssize_t i = 0; i < count; i++)
		if (paths[i].peer == peer && paths[i].sent >= busiest.sent)
			busiest = paths[i];
	return busiest;
}

RS_TEST(path_shows_its_link_its_peer_and_its_bytes)
{
	const char *link = getenv("FI_RIPSTOP_LINKS");
	struct rs_node *a = RS_NODE(), *unused = RS_NODE(), *b = RS_NODE();
	void *source = rs_bytes_random(RS_LARGE), *target = rs_bytes_blank(RS_LARGE);
	struct fi_ripstop_path out, in;

	rs_node_insert(a, unused);
	rs_node_insert(a, b);
	RS_RETURNS(0, query(a, NULL, 0, 0));
	/* With no receive waiting, the bytes that were pushed would be sent and counted twice. */
	rs_receive(b, target, RS_LARGE, 0);
	rs_send(a, source, RS_LARGE, 0, 0);
	rs_expect_message(b, target, source, RS_LARGE);
	rs_expect_done(a, source);
	/* In this order, since a receipt may travel between the two. */
	in = busiest_path(b, FI_ADDR_NOTAVAIL);
	out = busiest_path(a, a->peer);

	RS_REQUIRE(link);
	assert_string_equal(out.link, link);
	assert_string_equal(out.remote, rs_test_is_on("shm") ? "" : rs_test_address());
	assert_int_equal(out.state, FI_RIPSTOP_PATH_ACTIVE);
	assert_in_range(out.sent, RS_LARGE, RS_LARGE + 64 * RS_KIB);
	assert_in_range(in.received, RS_LARGE, out.sent);
	assert_true(out.received < 64 * RS_KIB && !out.failovers);
	assert_int_equal(busiest_path(a, 0).state, 0);
}

RS_TEST(paths_are_cut_or_padded_to_the_callers_struct)
{
	const size_t older = offsetof(struct fi_ripstop_path, device), newer = PATH_SIZE + 16;
	struct rs_node *a = RS_NODE();
	uint8_t *bytes = rs_bytes_blank(3 * newer);
	const uint8_t zeroes[16] = { 0 };
	fi_addr_t second;

	for (int i = 0; i < 2; i++) {
		struct rs_node *other = RS_NODE();

		rs_node_insert(a, other);
		rs_exchange(a, other, RS_SMALL);
	}
	/* The rail of a first call, which names no local address, is listed until the next tick. */
	RS_UNTIL(query(a, NULL, 0, 0) == 2);
	RS_RETURNS(2, query(a, bytes, 1, older));
	rs_bytes_expect_blank(bytes + older, 3 * newer - older);
	RS_RETURNS(2, query(a, bytes, 3, newer));
	memcpy(&second, bytes + newer, sizeof(second));
	assert_int_equal(second, 1);
	rs_bytes_expect(bytes + PATH_SIZE, zeroes, sizeof(zeroes));
	rs_bytes_expect_blank(bytes + 2 * newer, newer);
}

RS_TEST_ONCE(extension_refuses_bad_arguments)
{
	struct rs_node *node = RS_NODE();
	struct fi_ripstop_path path;
	void *ops;

	RS_RETURNS(-FI_ENOSYS, fi_open_ops(&node->ep->fid, FI_RIPSTOP_OPS_MR, 0, &ops, NULL));
	RS_RETURNS(-FI_ENOSYS, fi_open_ops(&node->domain->fid, FI_RIPSTOP_OPS_EP, 0, &ops, NULL));
	RS_RETURNS(-FI_EBADFLAGS, fi_open_ops(&node->ep->fid, FI_RIPSTOP_OPS_EP, 1, &ops, NULL));
	RS_RETURNS(-FI_EINVAL, query(node, NULL, 1, PATH_SIZE));
	RS_RETURNS(-FI_EINVAL, query(node, &path, 1, 0));
	RS_RETURNS(-FI_EINVAL, extension_of(node->ep)->query_paths(NULL, &path, 1, PATH_SIZE));
}

RS_TEST_ON(RS_NETWORKS, path_counts_on_across_a_reset)
{
	RS_PAIR(a, b, .type = FI_EP_MSG);

	rs_exchange(a, b, RS_LARGE);
	assert_true(rs_process_reset_connections() > 0);
	rs_exchange(a, b, RS_LARGE);
	RS_UNTIL(busiest_path(a, 0).failovers);
	assert_true(busiest_path(a, 0).sent >= 2 * RS_LARGE);
}

static int set_timeout(struct rs_node *node, uint64_t timeout, size_t size)
{
	return fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_RIPSTOP_PEER_TIMEOUT_MS, &timeout,
			 size);
}

static uint64_t timeout_of(struct rs_node *node)
{
	uint64_t timeout;
	size_t size = sizeof(timeout);

	RS_OK(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_RIPSTOP_PEER_TIMEOUT_MS, &timeout,
			&size));
	return timeout;
}

RS_TEST_ONCE(peer_timeout_starts_from_the_setting_and_is_each_endpoints_own)
{
	const uint64_t year = UINT64_C(365) * 24 * 3600 * 1000;
	setenv("FI_RIPSTOP_PEER_TIMEOUT", "7s", 1);
	struct rs_node *node = rs_node_open_disabled(RS_OPTIONS());
	struct rs_node *neighbour = RS_NODE(.beside = node);

	RS_RETURNS(-FI_EINVAL, set_timeout(node, 0, sizeof(uint64_t)));
	RS_RETURNS(-FI_EINVAL, set_timeout(node, year + 1, sizeof(uint64_t)));
	RS_RETURNS(-FI_EINVAL, set_timeout(node, 1, sizeof(uint32_t)));
	assert_int_equal(timeout_of(node), 7000);
	RS_OK(set_timeout(node, year, sizeof(uint64_t)));
	RS_OK(fi_enable(node->ep));
	assert_int_equal(timeout_of(node), year);
	assert_int_equal(timeout_of(neighbour), 7000);
}

/* Moves the test's process, which has no thread yet, to a network that no other test shares. */
static int open_own_network(void)
{
	int fd;

	RS_OK(unshare(CLONE_NEWNET));
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	RS_REQUIRE(fd >= 0);
	return fd;
}

static void set_loopback(int network, short flags)
{
	RS_OK(ioctl(network, SIOCSIFFLAGS,
		    &(struct ifreq){ .ifr_name = "lo", .ifr_flags = flags }));
}

RS_TEST_ON(RS_TCP, only_the_endpoint_with_a_short_timeout_gives_up_in_an_outage)
{
	int network = open_own_network();
	set_loopback(network, IFF_UP);
	struct rs_node *hasty = RS_NODE(), *patient = RS_NODE(.beside = hasty), *far = RS_NODE();
	uint8_t *bytes = rs_bytes_random(1);

	rs_node_insert(hasty, far);
	rs_node_insert(patient, far);
	/* A small one might still be unacknowledged, and be reported as lost. */
	rs_exchange(hasty, far, RS_LARGE);
	rs_exchange(patient, far, RS_SMALL);
	set_loopback(network, 0);
	RS_OK(set_timeout(hasty, 300, sizeof(uint64_t)));
	rs_send(hasty, bytes, 1, 1, FI_DELIVERY_COMPLETE);
	rs_send(patient, bytes, 1, 2, FI_DELIVERY_COMPLETE);
	rs_expect_error(hasty, bytes, FI_RIPSTOP_CAUSE_PEER_TIMED_OUT);
	RS_UNTIL(busiest_path(patient, patient->peer).state == FI_RIPSTOP_PATH_DOWN);
	rs_expect_quiet(patient);

	set_loopback(network, IFF_UP);
	rs_expect_next(far, 2, bytes, 1);
	rs_expect_done(patient, bytes);
	RS_UNTIL(busiest_path(patient, patient->peer).state == FI_RIPSTOP_PATH_ACTIVE);
	close(network);
}

static void greet_and_linger(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE();

	rs_child_introduce(parent, node);
	RS_POST(fi_tinject(node->ep, "hello", 6, node->peer, 1));
	rs_child_linger();
}

RS_TEST(death_of_an_idle_peer_reaches_the_event_queue_and_a_close_does_not)
{
	struct rs_child child = rs_child_start(greet_and_linger);
	struct rs_node *node = rs_node_open_disabled(RS_OPTIONS()), *orderly = RS_NODE();
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_eq_err_entry error;
	struct fi_eq_entry entry;
	uint32_t type;

	RS_OK(fi_eq_open(node->fabric, &attr, &node->eq, NULL));
	rs_node_own(node, &node->eq->fid);
	RS_OK(fi_ep_bind(node->ep, &node->eq->fid, 0));
	RS_OK(fi_enable(node->ep));
	rs_node_insert(node, orderly);
	rs_exchange(node, orderly, RS_SMALL);
	rs_node_close(orderly);
	rs_child_introduce(&child, node);
	rs_expect_next(node, 1, "hello", 6);

	node->away = true;
	rs_child_kill(&child);
	RS_RETURNS(-FI_EAVAIL,
		   fi_eq_sread(node->eq, &type, &entry, sizeof(entry), rs_test_deadline_ms(), 0));
	error = rs_expect_event_error(node);
	assert_ptr_equal(error.fid, &node->ep->fid);
	assert_int_equal(error.data, node->peer);
	assert_int_equal(error.err, FI_ECONNRESET);
	assert_int_equal(error.prov_errno, FI_RIPSTOP_CAUSE_PEER_DIED);
	RS_REQUIRE(strstr(fi_eq_strerror(node->eq, error.prov_errno, error.err_data, NULL, 0),
			  "(peer "));
	RS_RETURNS(-FI_EAGAIN, fi_eq_read(node->eq, &type, &entry, sizeof(entry), 0));
}

static struct rs_node *open_with_class(uint32_t endpoint_class, uint32_t domain_class)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS());

	node->info->tx_attr->tclass = endpoint_class;
	node->info->domain_attr->tclass = domain_class;
	rs_node_add_endpoint(node, node->info);
	RS_OK(fi_enable(node->ep));
	return node;
}

RS_TEST_ON(RS_TCP, traffic_class_or_else_the_setting_marks_both_ends_of_a_connection)
{
	const struct {
		uint32_t endpoint, domain;
		unsigned int dscp;
	} cases[] = {
		{ FI_TC_UNSPEC, FI_TC_UNSPEC, 26 },	{ fi_tc_dscp_set(46), FI_TC_BULK_DATA, 46 },
		{ FI_TC_UNSPEC, FI_TC_BULK_DATA, 10 },	{ FI_TC_LOW_LATENCY, FI_TC_UNSPEC, 18 },
		{ FI_TC_BEST_EFFORT, FI_TC_UNSPEC, 0 },
	};

	setenv("FI_RIPSTOP_DSCP", "26", 1);
	for (size_t i = 0; i < RS_COUNT(cases); i++) {
		struct rs_node *a = open_with_class(cases[i].endpoint, cases[i].domain);
		struct rs_node *b = open_with_class(cases[i].endpoint, cases[i].domain);

		rs_test_note("with DSCP %u", cases[i].dscp);
		assert_int_equal(rs_process_count_marked(cases[i].dscp), 0);
		rs_node_insert(a, b);
		rs_exchange(a, b, RS_SMALL);
		RS_UNTIL(rs_process_count_marked(cases[i].dscp) == 2);
	}
}
