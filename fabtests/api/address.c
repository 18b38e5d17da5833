/* address.c: names, their formats, and address vectors. */
#include <arpa/inet.h>

#include "rig/rig.h"

#define NAME_SIZE 64

static struct sockaddr_in loopback(uint8_t host, uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(0x7f000000 | host) };
}

static void expect_entry(struct fid_av *av, fi_addr_t address, const void *name, size_t size)
{
	struct rs_name found = { .size = sizeof(found.bytes) };

	RS_OK(fi_av_lookup(av, address, found.bytes, &found.size));
	assert_int_equal(found.size, size);
	rs_bytes_expect(found.bytes, name, size);
}

RS_TEST(name_has_a_fixed_size_and_is_cut_to_a_short_buffer)
{
	RS_PAIR(a, b);
	struct rs_name name = rs_name_of(&b->ep->fid);
	uint8_t *cut = rs_bytes_blank(10);
	size_t size = 0;

	assert_int_equal(name.size, NAME_SIZE);
	assert_memory_not_equal(name.bytes, rs_name_of(&a->ep->fid).bytes, NAME_SIZE);
	RS_RETURNS(-FI_ETOOSMALL, fi_getname(&b->ep->fid, NULL, &size));
	assert_int_equal(size, NAME_SIZE);
	size = 10;
	RS_RETURNS(-FI_ETOOSMALL, fi_getname(&b->ep->fid, cut, &size));
	rs_bytes_expect(cut, name.bytes, 10);

	expect_entry(a->av, a->peer, name.bytes, NAME_SIZE);
	cut = rs_bytes_blank(10);
	size = 10;
	RS_OK(fi_av_lookup(a->av, a->peer, cut, &size));
	assert_int_equal(size, NAME_SIZE);
	rs_bytes_expect(cut, name.bytes, 10);
}

RS_TEST(both_types_take_a_packed_array_of_names)
{
	enum {
		COUNT = 5
	};

	for (enum fi_av_type type = FI_AV_MAP; type <= FI_AV_TABLE; type++) {
		struct rs_node *node = RS_NODE(.av.type = type, .av.count = 2), *peers[COUNT];
		char names[COUNT][NAME_SIZE];
		fi_addr_t addresses[COUNT];

		for (size_t i = 0; i < COUNT; i++) {
			peers[i] = RS_NODE(.av.type = type);
			memcpy(names[i], rs_name_of(&peers[i]->ep->fid).bytes, NAME_SIZE);
			rs_node_insert(peers[i], node);
		}
		RS_RETURNS(COUNT, fi_av_insert(node->av, names, COUNT, addresses, 0, NULL));
		for (size_t i = 0; i < COUNT; i++) {
			assert_true(type == FI_AV_MAP || addresses[i] == i);
			node->peer = addresses[i];
			rs_exchange(node, peers[i], RS_SMALL);
			assert_int_equal(rs_exchange(peers[i], node, RS_SMALL).source,
					 addresses[i]);
		}
	}
}

RS_TEST(every_address_format_carries_messages)
{
	const uint32_t formats[] = { FI_SOCKADDR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6, FI_ADDR_STR };

	for (size_t i = 0; i < RS_COUNT(formats); i++) {
		rs_test_note("with %s", fi_tostr(&formats[i], FI_TYPE_ADDR_FORMAT));
		RS_PAIR(a, b, .addr_format = formats[i]);
		struct rs_name name = rs_name_of(&a->ep->fid);
		sa_family_t family;

		memcpy(&family, name.bytes, sizeof(family));
		if (formats[i] == FI_ADDR_STR) {
			assert_non_null(strstr(name.bytes, "://"));
		} else {
			assert_int_equal(family,
					 formats[i] == FI_SOCKADDR_IN6 ? AF_INET6 : AF_INET);
			assert_int_equal(name.size, family == AF_INET
							    ? sizeof(struct sockaddr_in)
							    : sizeof(struct sockaddr_in6));
		}
		assert_int_equal(rs_exchange(a, b, RS_LARGE).source, b->peer);
		assert_int_equal(rs_exchange(b, a, RS_SMALL).source, a->peer);
	}
}

RS_TEST_ONCE(table_hands_out_the_lowest_free_index)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS(.addr_format = FI_SOCKADDR_IN));
	fi_addr_t removed[] = { 700, 3, 41 }, addresses[4];
	struct sockaddr_in names[1004];
	size_t size = sizeof(names[0]);

	for (size_t i = 0; i < RS_COUNT(names); i++)
		names[i] = loopback(1, 2000 + i);
	RS_RETURNS(1000, fi_av_insert(node->av, names, 1000, NULL, 0, NULL));
	RS_OK(fi_av_remove(node->av, removed, RS_COUNT(removed), 0));
	RS_REQUIRE(fi_av_lookup(node->av, 41, &names[41], &size) < 0);
	RS_REQUIRE(fi_av_remove(node->av, &(fi_addr_t){ 5000 }, 1, 0) < 0);
	RS_RETURNS(4, fi_av_insert(node->av, names + 1000, 4, addresses, 0, NULL));
	rs_bytes_expect(addresses, ((fi_addr_t[]){ 3, 41, 700, 1000 }), sizeof(addresses));
	expect_entry(node->av, 41, &names[1001], sizeof(names[0]));
	expect_entry(node->av, 999, &names[999], sizeof(names[0]));
}

RS_TEST_ONCE(bad_name_fails_alone_among_good_ones)
{
	struct rs_node *a = RS_NODE(), *b = RS_NODE();
	char names[3][NAME_SIZE] = { 0 };
	int statuses[3] = { -1, -1, -1 };
	fi_addr_t addresses[3];

	memcpy(names[0], rs_name_of(&a->ep->fid).bytes, NAME_SIZE);
	memcpy(names[2], rs_name_of(&b->ep->fid).bytes, NAME_SIZE);
	RS_RETURNS(2, fi_av_insert(a->av, names, 3, addresses, FI_SYNC_ERR, statuses));
	assert_true(!statuses[0] && statuses[1] && !statuses[2]);
	assert_int_equal(addresses[1], FI_ADDR_NOTAVAIL);
	a->peer = addresses[2];
	rs_exchange(a, b, RS_SMALL);
}

RS_TEST_ONCE(asynchronous_insert_reports_its_failures_and_then_its_count)
{
	struct rs_node *node = rs_node_open_domain(
		RS_OPTIONS(.addr_format = FI_SOCKADDR_IN, .av.flags = FI_EVENT));
	struct sockaddr_in names[] = { loopback(1, 2000), { 0 }, loopback(1, 2001) };
	struct fi_eq_err_entry error;
	struct fi_eq_entry entry;
	fi_addr_t addresses[3];
	uint32_t type;

	RS_RETURNS(-FI_ENOEQ, fi_av_insert(node->av, names, 3, addresses, 0, names));
	RS_OK(fi_av_bind(node->av, &node->eq->fid, 0));
	RS_OK(fi_av_insert(node->av, names, 3, addresses, 0, names));
	error = rs_expect_event_error(node);
	assert_ptr_equal(error.context, names);
	assert_int_equal(error.data, 1);
	assert_int_equal(error.prov_errno, FI_RIPSTOP_CAUSE_NOT_INSERTED);
	assert_string_equal(fi_eq_strerror(node->eq, error.prov_errno, NULL, NULL, 0),
			    "the address was not inserted");
	RS_RETURNS(sizeof(entry), RS_RETRY(fi_eq_read(node->eq, &type, &entry, sizeof(entry), 0)));
	assert_int_equal(type, FI_AV_COMPLETE);
	assert_true(entry.fid == &node->av->fid && entry.context == names && entry.data == 2);
	expect_entry(node->av, addresses[2], &names[2], sizeof(names[2]));
	RS_OK(rs_node_release(node, &node->av->fid));
}

RS_TEST_ONCE(unread_events_go_with_their_vector)
{
	struct rs_node *node = rs_node_open_domain(
		RS_OPTIONS(.addr_format = FI_SOCKADDR_IN, .av.flags = FI_EVENT));
	struct sockaddr_in names[] = { loopback(1, 2000), { 0 } };
	struct fi_eq_entry entry;
	uint32_t type;

	RS_OK(fi_av_bind(node->av, &node->eq->fid, 0));
	RS_OK(fi_av_insert(node->av, names, 2, NULL, 0, NULL));
	RS_OK(rs_node_release(node, &node->av->fid));
	RS_RETURNS(-FI_EAGAIN, fi_eq_read(node->eq, &type, &entry, sizeof(entry), 0));
}

RS_TEST_ONCE(symmetric_insert_counts_ports_within_hosts)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS(.addr_format = FI_SOCKADDR_IN));
	fi_addr_t addresses[6];

	RS_RETURNS(6, fi_av_insertsym(node->av, "127.0.0.5", 2, "5000", 3, addresses, 0, NULL));
	for (size_t i = 0; i < 6; i++) {
		struct sockaddr_in expected = loopback(5 + i / 3, 5000 + i % 3);

		expect_entry(node->av, addresses[i], &expected, sizeof(expected));
	}
}

RS_TEST_ONCE(address_is_put_in_words_and_cut_to_fit)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS(.addr_format = FI_SOCKADDR_IN));
	const char expected[] = "fi_sockaddr_in://127.0.0.9:4242";
	struct sockaddr_in name = loopback(9, 4242);

	for (size_t room = 8; room <= 64; room += 56) {
		char *text = rs_bytes_blank(room);
		size_t size = room;

		assert_ptr_equal(fi_av_straddr(node->av, &name, text, &size), text);
		assert_int_equal(size, sizeof(expected));
		assert_int_equal(strnlen(text, room), (room < size ? room : size) - 1);
		rs_bytes_expect(text, expected, strlen(text));
	}
}

RS_TEST_ONCE(native_names_in_words_tell_endpoints_apart)
{
	RS_PAIR(a, b);
	char texts[2][512];

	for (size_t i = 0; i < 2; i++) {
		struct rs_name name = rs_name_of(&(i ? a : b)->ep->fid);
		size_t size = sizeof(texts[i]);

		fi_av_straddr(a->av, name.bytes, texts[i], &size);
		assert_int_equal(size, strlen(texts[i]) + 1);
	}
	assert_string_not_equal(texts[0], texts[1]);
}

RS_TEST(user_id_stands_for_the_source_in_completions)
{
	const fi_addr_t id = 0xabcdef0123;
	struct rs_node *a = RS_NODE(.caps = FI_AV_USER_ID), *b = RS_NODE();
	struct rs_name name = rs_name_of(&b->ep->fid);

	a->peer = id;
	RS_RETURNS(1, fi_av_insert(a->av, name.bytes, 1, &a->peer, FI_AV_USER_ID, NULL));
	assert_int_equal(a->peer, 0);
	rs_node_insert(b, a);
	rs_exchange(a, b, RS_SMALL);
	RS_EACH_SIZE(size)
		assert_int_equal(rs_exchange(b, a, size).source, id);
}

RS_TEST(user_id_can_be_given_to_a_peer_that_is_in_use)
{
	const fi_addr_t id = 0xabcdef0123;
	RS_PAIR(a, b, .caps = FI_AV_USER_ID);
	fi_addr_t address = id;

	assert_int_equal(rs_exchange(b, a, RS_SMALL).source, a->peer);
	RS_RETURNS(1, fi_av_insert(a->av, rs_name_of(&b->ep->fid).bytes, 1, &address, FI_AV_USER_ID,
				   NULL));
	assert_int_equal(address, a->peer);
	RS_EACH_SIZE(size)
		assert_int_equal(rs_exchange(b, a, size).source, id);
}

RS_TEST(removal_releases_the_peer_and_it_can_be_inserted_again)
{
	RS_PAIR(a, b);
	struct rs_stock unconnected = rs_process_stock();

	for (int round = 0; round < 3; round++) {
		rs_exchange(a, b, RS_LARGE);
		assert_int_equal(rs_exchange(b, a, RS_SMALL).source, a->peer);
		RS_OK(fi_av_remove(a->av, &a->peer, 1, 0));
		/* A queue pair takes no descriptor, and those of its device stay. */
		if (rs_test_is_on("verbs"))
			RS_UNTIL(!rs_queue_pairs_count());
		else
			RS_UNTIL(rs_process_stock().descriptors <= unconnected.descriptors);
		RS_UNTIL(rs_process_stock().shared_mappings <= unconnected.shared_mappings);
		assert_int_equal(rs_node_insert(a, b), 0);
	}
}

RS_TEST(removal_ends_sends_but_no_receive_and_the_index_goes_to_a_new_peer)
{
	void *bytes = rs_bytes_random(RS_LARGE), *received = rs_bytes_blank(1);
	RS_PAIR(a, b);
	struct rs_node *c = RS_NODE();

	rs_send(a, bytes, RS_LARGE, 1, 0);
	RS_POST(fi_trecv(a->ep, received, 1, NULL, a->peer, 1, 0, received));
	rs_expect_arrival(b, 1);
	RS_OK(fi_av_remove(a->av, &a->peer, 1, 0));
	rs_expect_error(a, bytes, FI_RIPSTOP_CAUSE_PEER_REMOVED);
	rs_expect_quiet(a);
	RS_OK(fi_cancel(&a->ep->fid, received));
	rs_expect_error(a, received, FI_RIPSTOP_CAUSE_CANCELED);
	assert_int_equal(rs_node_insert(a, c), 0);
	rs_exchange(a, c, RS_LARGE);
}

RS_TEST(receive_that_passes_to_a_new_peer_hears_of_its_death)
{
	RS_PAIR(a, b);
	struct rs_node *gone = RS_NODE();
	struct rs_name name = rs_name_of(&gone->ep->fid);
	void *received = rs_bytes_blank(1);

	rs_node_close(gone);
	RS_POST(fi_trecv(a->ep, received, 1, NULL, a->peer, 1, 0, received));
	RS_OK(fi_av_remove(a->av, &a->peer, 1, 0));
	assert_int_equal(rs_node_insert_name(a, &name), 0);
	rs_expect_error(a, received, FI_RIPSTOP_CAUSE_PEER_REFUSED);
}

static ssize_t count_paths(struct rs_node *node)
{
	struct fi_ripstop_ops_ep *ops;

	RS_OK(fi_open_ops(&node->ep->fid, FI_RIPSTOP_OPS_EP, 0, (void **)&ops, NULL));
	return ops->query_paths(node->ep, NULL, 0, sizeof(struct fi_ripstop_path));
}

RS_TEST(insertion_does_not_call_a_server_that_closed_in_order)
{
	RS_PAIR(a, server, .addr_format = FI_SOCKADDR_IN);
	struct rs_node *removed = RS_NODE(.addr_format = FI_SOCKADDR_IN);
	struct rs_node *gone = RS_NODE(.addr_format = FI_SOCKADDR_IN);
	struct rs_name name = rs_name_of(&gone->ep->fid);
	uint8_t *bytes = rs_bytes_blank(2);
	fi_addr_t other;

	rs_exchange(a, server, RS_SMALL);
	RS_POST(fi_trecv(a->ep, bytes, 1, NULL, a->peer, 1, 0, bytes));
	rs_node_close(server);
	rs_node_close(gone);
	RS_UNTIL(!count_paths(a));
	other = rs_node_insert(a, removed);
	RS_POST(fi_trecv(a->ep, bytes + 1, 1, NULL, other, 1, 0, bytes + 1));
	RS_OK(fi_av_remove(a->av, &other, 1, 0));
	assert_int_equal(rs_node_insert_name(a, &name), other);
	rs_expect_error(a, bytes + 1, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	rs_wait_for(1000);
	RS_OK(fi_cancel(&a->ep->fid, bytes));
	rs_expect_error(a, bytes, FI_RIPSTOP_CAUSE_CANCELED);
}

RS_TEST(messages_that_came_by_several_channels_keep_their_order_when_the_peer_is_back)
{
	RS_PAIR(a, b);
	char *received = rs_bytes_blank(4);

	rs_exchange(a, b, RS_SMALL);
	RS_POST(fi_trecv(b->ep, received, 4, NULL, b->peer, 1, 0, received));
	RS_OK(fi_av_remove(b->av, &b->peer, 1, 0));
	RS_POST(fi_tinject(a->ep, "one", 4, a->peer, 1));
	rs_expect_arrival(b, 1);
	RS_UNTIL(!count_paths(a) && !count_paths(b));
	RS_POST(fi_tinject(a->ep, "two", 4, a->peer, 1));
	RS_POST(fi_tinject(a->ep, NULL, 0, a->peer, 2));
	rs_expect_arrival(b, 2);
	assert_int_equal(rs_node_insert(b, a), 0);
	rs_expect_message(b, received, "one", 4);
	rs_expect_next(b, 1, "two", 4);
}

RS_TEST(endpoints_share_one_address_vector)
{
	RS_PAIR(a, b);
	struct rs_node *twin = rs_node_open_domain(RS_OPTIONS(.beside = a));

	twin->av = a->av;
	twin->peer = a->peer;
	rs_node_add_endpoint(twin, twin->info);
	RS_OK(fi_enable(twin->ep));
	rs_exchange(a, b, RS_SMALL);
	rs_node_insert(b, twin);
	assert_int_equal(rs_exchange(twin, b, RS_SMALL).source, b->peer);
	assert_int_equal(rs_exchange(b, twin, RS_SMALL).source, a->peer);
}

static char shared_name[32];

static void send_through_the_parents_vector(struct rs_child *parent)
{
	struct fi_av_attr attr = { .type = FI_AV_MAP, .name = shared_name, .flags = FI_READ };
	struct rs_node *node;

	rs_child_hear(parent, &attr.map_addr, sizeof(attr.map_addr));
	node = RS_NODE(.caps = FI_SHARED_AV, .av = attr);
	/* The parent inserts this address only after the vector was opened here. */
	rs_child_meet(parent);
	rs_child_hear(parent, &node->peer, sizeof(node->peer));
	RS_POST(fi_tinject(node->ep, "shared", 7, node->peer, 1));
	RS_REQUIRE(fi_av_insert(node->av, rs_name_of(&node->ep->fid).bytes, 1, NULL, 0, NULL) < 1);
}

RS_TEST(named_vector_is_shared_with_another_process)
{
	snprintf(shared_name, sizeof(shared_name), "test-%d", getpid());
	struct rs_child child = rs_child_start(send_through_the_parents_vector);
	struct rs_node *owner = RS_NODE(.caps = FI_SHARED_AV, .av.type = FI_AV_MAP,
					.av.name = shared_name, .av.count = 8);
	struct fi_av_attr attr = { .type = FI_AV_MAP, .name = shared_name, .flags = FI_READ };
	struct rs_node *target = RS_NODE();
	struct fid_av *av;

	rs_node_insert(owner, owner);
	rs_child_tell(&child, &owner->options.av.map_addr, sizeof(void *));
	rs_child_meet(&child);
	rs_node_insert(owner, target);
	rs_child_tell(&child, &owner->peer, sizeof(owner->peer));
	rs_expect_next(target, 1, "shared", 7);
	rs_child_join(&child);

	/* It goes with its last user. */
	rs_node_close(owner);
	RS_REQUIRE(fi_av_open(target->domain, &attr, &av, NULL) < 0);
}

RS_TEST_ONCE(address_vector_of_another_provider_cannot_be_bound)
{
	struct fid_av foreign = { .fid = { FI_CLASS_AV, NULL, &(struct fi_ops){ 0 } } };
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS());
	struct fid_ep *ep;

	RS_OK(fi_endpoint(node->domain, node->info, &ep, NULL));
	rs_node_own(node, &ep->fid);
	assert_int_equal(fi_ep_bind(ep, &foreign.fid, 0), -FI_EINVAL);
}
