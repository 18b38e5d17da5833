/* connection.c: FI_EP_MSG with its passive endpoints and events, and FI_EP_DGRAM. */
#include <arpa/inet.h>

#include "rig/rig.h"

#define CONNECTED RS_OPTIONS(.type = FI_EP_MSG)

static size_t data_limit(struct fid *fid)
{
	size_t limit = 0, size = sizeof(limit);

	RS_OK(fi_getopt(fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &limit, &size));
	RS_REQUIRE(limit > 0);
	return limit;
}

static void expect_data(const struct rs_event *event, const void *expected, size_t size)
{
	assert_int_equal(event->size, size);
	rs_bytes_expect(event->data, expected, size);
}

RS_TEST(connection_data_travels_both_ways_and_is_cut_to_the_limit)
{
	struct rs_node *server = rs_connection_listen(CONNECTED);
	size_t limit = data_limit(&server->listener->fid);
	const size_t sizes[] = { 0, 1, limit, limit + 50 };

	for (size_t i = 0; i < RS_COUNT(sizes); i++) {
		struct rs_node *client = rs_node_open_disabled(CONNECTED);
		struct rs_node *acceptor =
			rs_node_open_domain(RS_OPTIONS(.type = FI_EP_MSG, .beside = server));
		void *question = rs_bytes_random(sizes[i]), *answer = rs_bytes_random(sizes[i]);
		size_t carried = sizes[i] < limit ? sizes[i] : limit;
		struct rs_event event = rs_connection_request(client, server, question, sizes[i]);

		assert_int_equal(data_limit(&client->ep->fid), limit);
		assert_string_equal(event.info->fabric_attr->prov_name, RS_PROVIDER);
		expect_data(&event, question, carried);
		rs_connection_accept(acceptor, &event, answer, sizes[i]);
		event = rs_expect_event(client, FI_CONNECTED);
		expect_data(&event, answer, carried);
		rs_exchange(acceptor, client, RS_SMALL);
	}
}

RS_TEST(rejection_is_an_error_that_carries_its_data)
{
	struct rs_node *server = rs_connection_listen(CONNECTED), *client = rs_node_open(CONNECTED);
	struct rs_event request = rs_connection_request(client, server, NULL, 0);
	size_t size = data_limit(&server->listener->fid);
	void *reason = rs_bytes_random(size);
	struct fi_eq_err_entry error;
	char text[256] = "";

	RS_OK(fi_reject(server->listener, request.info->handle, reason, size));
	fi_freeinfo(request.info);
	error = rs_expect_event_error(client);
	assert_ptr_equal(error.fid, &client->ep->fid);
	assert_int_equal(error.err, FI_ECONNREFUSED);
	assert_int_equal(error.prov_errno, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	assert_int_equal(error.err_data_size, size);
	rs_bytes_expect(error.err_data, reason, size);
	fi_eq_strerror(client->eq, error.prov_errno, error.err_data, text, sizeof(text));
	assert_true(strlen(text) > 0);

	client = rs_node_open(CONNECTED);
	rs_connection_make(client, server, server);
	rs_exchange(client, server, RS_SMALL);
}

RS_TEST(connecting_with_a_wrong_key_or_to_a_closed_listener_is_refused)
{
	struct rs_node *guarded =
		rs_connection_listen(RS_OPTIONS(.type = FI_EP_MSG, .auth_key = "a"));
	struct rs_node *gone = rs_connection_listen(CONNECTED);
	struct rs_node *clients[] = { RS_NODE(.type = FI_EP_MSG, .auth_key = "b"),
				      rs_node_open(CONNECTED) };
	struct rs_name names[] = { rs_name_of(&guarded->listener->fid),
				   rs_name_of(&gone->listener->fid) };

	rs_node_close(gone);
	for (size_t i = 0; i < 2; i++)
		RS_OK(fi_connect(clients[i]->ep, names[i].bytes, NULL, 0));
	for (size_t i = 0; i < 2; i++)
		assert_int_equal(rs_expect_event_error(clients[i]).err, FI_ECONNREFUSED);
	rs_connection_make(RS_NODE(.type = FI_EP_MSG, .auth_key = "a"), guarded, guarded);
}

RS_TEST(listener_can_close_with_a_request_unanswered)
{
	struct rs_node *server = rs_connection_listen(CONNECTED), *client = rs_node_open(CONNECTED);

	fi_freeinfo(rs_connection_request(client, server, NULL, 0).info);
	rs_node_close(server);
	assert_ptr_equal(rs_expect_event_error(client).fid, &client->ep->fid);
}

RS_TEST(receive_may_be_posted_before_the_connection_but_a_send_may_not)
{
	struct rs_node *server = rs_connection_listen(CONNECTED), *client = rs_node_open(CONNECTED);
	void *sent = rs_bytes_random(RS_SMALL), *received = rs_bytes_blank(RS_SMALL);
	struct rs_event request;

	rs_receive(client, received, RS_SMALL, 1);
	RS_REQUIRE(fi_tsend(client->ep, sent, RS_SMALL, NULL, 0, 1, sent) < 0);
	request = rs_connection_request(client, server, NULL, 0);
	rs_connection_accept(server, &request, NULL, 0);
	RS_POST(fi_tinject(server->ep, sent, RS_SMALL, 0, 1));
	rs_expect_message(client, received, sent, RS_SMALL);
	rs_expect_event(client, FI_CONNECTED);
}

RS_TEST(connections_are_separate_and_outlive_their_listener)
{
	struct rs_node *server = rs_connection_listen(CONNECTED), *clients[4], *acceptors[4];

	for (uint64_t i = 0; i < RS_COUNT(clients); i++) {
		clients[i] = rs_node_open(CONNECTED);
		acceptors[i] = rs_node_open_domain(RS_OPTIONS(.type = FI_EP_MSG, .beside = server));
		rs_connection_make(clients[i], server, acceptors[i]);
	}
	RS_OK(rs_node_release(server, &server->listener->fid));
	for (uint64_t i = 0; i < RS_COUNT(clients); i++)
		RS_POST(fi_tinject(clients[i]->ep, &i, sizeof(i), 0, 1));
	for (uint64_t i = RS_COUNT(clients); i--;) {
		rs_expect_next(acceptors[i], 1, &i, sizeof(i));
		rs_exchange(acceptors[i], clients[i], RS_LARGE);
	}
}

RS_TEST(client_connects_by_host_and_port_and_knows_its_peer)
{
	struct rs_port port = rs_port_find();
	struct rs_node *server = rs_connection_listen(
		RS_OPTIONS(.type = FI_EP_MSG, .addr_format = FI_SOCKADDR_IN, .port = port.text));
	struct rs_node *client = RS_NODE(.type = FI_EP_MSG, .addr_format = FI_SOCKADDR_IN);
	struct sockaddr_in peer;
	size_t size = sizeof(peer);

	rs_connection_make(client, server, server);
	RS_OK(fi_getpeer(client->ep, &peer, &size));
	assert_int_equal(peer.sin_addr.s_addr, inet_addr(rs_test_address()));
	assert_int_equal(ntohs(peer.sin_port), port.number);
	RS_OK(fi_getpeer(server->ep, &peer, &size));
	assert_int_equal(peer.sin_family, AF_INET);
	rs_exchange(client, server, RS_SMALL);
}

RS_TEST(active_endpoint_takes_over_the_address_of_a_passive_one)
{
	const struct rs_options *options =
		RS_OPTIONS(.type = FI_EP_MSG, .addr_format = FI_SOCKADDR_IN);
	struct rs_node *server = rs_connection_listen(options);
	struct rs_port port = rs_port_find();
	struct rs_node *client = rs_node_open_domain(options);
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port.number),
				       .sin_addr.s_addr = inet_addr(rs_test_address()) };
	struct fid_pep *holder;

	RS_OK(fi_passive_ep(client->fabric, client->info, &holder, NULL));
	RS_OK(fi_setname(&holder->fid, &address, sizeof(address)));
	client->info->handle = &holder->fid;
	rs_node_add_endpoint(client, client->info);
	RS_OK(fi_close(&holder->fid));
	rs_connection_make(client, server, server);
	rs_bytes_expect(rs_name_of(&client->ep->fid).bytes, &address, sizeof(address));
}

RS_TEST(shutdown_reaches_the_peer_after_the_last_message)
{
	RS_PAIR(client, server, .type = FI_EP_MSG);
	void *large = rs_bytes_random(RS_LARGE);

	rs_send(client, large, RS_LARGE, 2, 0);
	RS_POST(fi_tinject(client->ep, "last", 5, 0, 1));
	RS_OK(fi_shutdown(client->ep, 0));
	rs_completion_collect(client);
	assert_int_equal(rs_completion_count(client), 1);
	rs_expect_error(client, large, FI_RIPSTOP_CAUSE_PEER_REMOVED);
	RS_REQUIRE(fi_tinject(client->ep, "more", 5, 0, 1) < 0);
	assert_ptr_equal(rs_expect_event(server, FI_SHUTDOWN).fid, &server->ep->fid);
	rs_expect_next(server, 1, "last", 5);
}

RS_TEST(each_side_gets_one_shutdown_event_when_both_shut_down)
{
	RS_PAIR(client, server, .type = FI_EP_MSG);
	struct fi_eq_cm_entry entry;
	uint32_t type;

	for (int round = 0; round < 2; round++) {
		RS_OK(fi_shutdown(client->ep, 0));
		RS_OK(fi_shutdown(server->ep, 0));
	}
	assert_ptr_equal(rs_expect_event(client, FI_SHUTDOWN).fid, &client->ep->fid);
	assert_ptr_equal(rs_expect_event(server, FI_SHUTDOWN).fid, &server->ep->fid);
	rs_wait_for(RS_WHILE_MS);
	RS_RETURNS(-FI_EAGAIN, fi_eq_read(client->eq, &type, &entry, sizeof(entry), 0));
	RS_RETURNS(-FI_EAGAIN, fi_eq_read(server->eq, &type, &entry, sizeof(entry), 0));
}

RS_TEST(close_of_either_side_is_a_shutdown_event)
{
	for (int side = 0; side < 2; side++) {
		RS_PAIR(client, server, .type = FI_EP_MSG);

		RS_RETURNS(-FI_EBUSY, fi_close(&client->eq->fid));
		rs_node_close(side ? server : client);
		rs_expect_event(side ? client : server, FI_SHUTDOWN);
	}
}

static void connect_and_linger(struct rs_child *parent)
{
	struct rs_node *client = rs_node_open(CONNECTED);
	struct rs_name name;

	rs_child_hear(parent, &name, sizeof(name));
	RS_OK(fi_connect(client->ep, name.bytes, NULL, 0));
	rs_child_linger();
}

RS_TEST(death_of_the_peer_is_an_error_and_then_a_shutdown_event)
{
	struct rs_child child = rs_child_start(connect_and_linger);
	struct rs_node *server = rs_connection_listen(CONNECTED);
	struct rs_name name = rs_name_of(&server->listener->fid);
	struct rs_event request;

	rs_child_tell(&child, &name, sizeof(name));
	request = rs_expect_event(server, FI_CONNREQ);
	rs_connection_accept(server, &request, NULL, 0);
	rs_child_kill(&child);
	assert_int_equal(rs_expect_event_error(server).prov_errno, FI_RIPSTOP_CAUSE_PEER_DIED);
	rs_expect_event(server, FI_SHUTDOWN);
}

RS_TEST_ONCE(event_queue_keeps_written_events_in_order_and_can_peek)
{
	struct rs_node *node = rs_node_open_domain(CONNECTED);
	struct fi_eq_entry entry = { 0 };
	uint32_t type;

	for (entry.data = 0; entry.data < 2000; entry.data++)
		RS_RETURNS(sizeof(entry),
			   fi_eq_write(node->eq, FI_NOTIFY, &entry, sizeof(entry), 0));
	for (uint64_t read = 0; read < 4000; read++) {
		RS_RETURNS(sizeof(entry), fi_eq_read(node->eq, &type, &entry, sizeof(entry),
						     read % 2 ? 0 : FI_PEEK));
		assert_int_equal(type, FI_NOTIFY);
		assert_int_equal(entry.data, read / 2);
	}
	RS_RETURNS(-FI_EAGAIN, fi_eq_read(node->eq, &type, &entry, sizeof(entry), 0));
}

RS_TEST(connected_and_datagram_endpoints_do_one_sided_work)
{
	const enum fi_ep_type types[] = { FI_EP_MSG, FI_EP_DGRAM };

	for (size_t i = 0; i < RS_COUNT(types); i++) {
		RS_PAIR(a, b, .type = types[i], .caps = FI_RMA);
		size_t most = a->info->ep_attr->max_msg_size;
		struct rs_region region = rs_region_open_blank(b, RS_LARGE);

		rs_expect_access(a, region.start, region.bytes, RS_SMALL);
		rs_expect_access(a, region.start, region.bytes, most < RS_LARGE ? most : RS_LARGE);
	}
}

RS_TEST(datagrams_are_not_lost_for_want_of_a_receive)
{
	RS_PAIR(a, b, .type = FI_EP_DGRAM);

	assert_int_equal(a->info->ep_attr->type, FI_EP_DGRAM);
	for (uint64_t i = 0; i < 1000; i++)
		RS_POST(fi_inject(a->ep, &i, sizeof(i), a->peer));
	for (uint64_t i = 0, word; i < 1000; i++) {
		RS_POST(fi_recv(b->ep, &word, sizeof(word), NULL, FI_ADDR_UNSPEC, &word));
		assert_int_equal(rs_expect_message(b, &word, &i, sizeof(i)).source, b->peer);
	}
}
