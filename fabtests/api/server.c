/* server.c: clients that know a server by host and port alone, and auth keys. */
#include <arpa/inet.h>

#include "rig/rig.h"

#define KEY "the right key"

static const uint32_t formats[] = { FI_FORMAT_UNSPEC, FI_SOCKADDR_IN, FI_ADDR_STR };

RS_TEST(client_reaches_a_server_by_host_and_port)
{
	for (size_t i = 0; i < RS_COUNT(formats); i++) {
		struct rs_port port = rs_port_find();
		struct rs_node *server = RS_NODE(.addr_format = formats[i], .port = port.text);
		struct rs_node *client = RS_NODE(.addr_format = formats[i]);

		rs_test_note("with address format %u", formats[i]);
		rs_node_insert_port(client, port.text);
		assert_int_equal(rs_exchange(client, server, RS_LARGE).source, FI_ADDR_NOTAVAIL);
		rs_node_insert(server, client);
		assert_int_equal(rs_exchange(server, client, RS_SMALL).source, client->peer);
		assert_int_equal(rs_exchange(client, server, RS_SMALL).source, server->peer);
	}
}

RS_TEST(getinfo_turns_host_and_port_into_a_destination)
{
	struct rs_port port = rs_port_find();
	struct rs_node *server = RS_NODE(.port = port.text), *client = RS_NODE();
	struct fi_info *hints = rs_node_hints(RS_OPTIONS()), *info;

	RS_OK(fi_getinfo(RS_VERSION, rs_test_address(), port.text, 0, hints, &info));
	RS_RETURNS(1, fi_av_insert(client->av, info->dest_addr, 1, &client->peer, 0, NULL));
	fi_freeinfo(info);
	rs_exchange(client, server, RS_SMALL);
	RS_RETURNS(-FI_ENODATA,
		   fi_getinfo(RS_VERSION, "not a number", port.text, FI_NUMERICHOST, hints, &info));
	fi_freeinfo(hints);
}

RS_TEST(address_string_names_a_server)
{
	struct rs_port port = rs_port_find();
	struct rs_node *server = RS_NODE(.port = port.text), *client = RS_NODE();
	char text[64];

	snprintf(text, sizeof(text), "fi_sockaddr_in://%s:%s", rs_test_address(), port.text);
	RS_RETURNS(1, fi_av_insertsvc(client->av, text, NULL, &client->peer, 0, NULL));
	rs_exchange(client, server, RS_SMALL);
}

RS_TEST(setname_gives_an_endpoint_its_port)
{
	struct rs_port port = rs_port_find();
	struct rs_node *server = rs_node_open_disabled(RS_OPTIONS(.addr_format = FI_SOCKADDR_IN));
	struct rs_node *client = RS_NODE();
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port.number),
				       .sin_addr.s_addr = inet_addr(rs_test_address()) };

	RS_OK(fi_setname(&server->ep->fid, &address, sizeof(address)));
	RS_OK(fi_enable(server->ep));
	rs_bytes_expect(rs_name_of(&server->ep->fid).bytes, &address, sizeof(address));
	rs_node_insert_port(client, port.text);
	rs_exchange(client, server, RS_SMALL);
}

RS_TEST(port_that_is_taken_is_refused)
{
	struct rs_port port = rs_port_find();
	struct rs_node *first = RS_NODE(.port = port.text);
	struct rs_node *second =
		rs_node_open_domain(RS_OPTIONS(.port = port.text, .beside = first));
	int result = fi_endpoint(second->domain, second->info, &second->ep, NULL);

	/* Either call may be the one that binds. */
	if (!result) {
		rs_node_own(second, &second->ep->fid);
		RS_OK(fi_ep_bind(second->ep, &second->av->fid, 0));
		RS_OK(fi_ep_bind(second->ep, &second->cq->fid, FI_TRANSMIT | FI_RECV));
		result = fi_enable(second->ep);
	}
	RS_RETURNS(-FI_EADDRINUSE, result);
}

RS_TEST(unknown_source_is_an_error_that_carries_its_address)
{
	for (size_t i = 0; i < RS_COUNT(formats); i++) {
		struct rs_port port = rs_port_find();
		struct rs_node *server = RS_NODE(.caps = FI_SOURCE_ERR, .addr_format = formats[i],
						 .port = port.text);
		struct rs_node *client = RS_NODE(.addr_format = formats[i]);
		void *sent = rs_bytes_random(RS_SMALL), *received = rs_bytes_blank(RS_SMALL);
		struct rs_completion completion;
		struct rs_name name = { 0 };

		rs_test_note("with address format %u", formats[i]);
		rs_node_insert_port(client, port.text);
		rs_receive(server, received, RS_SMALL, 5);
		RS_POST(fi_tinject(client->ep, sent, RS_SMALL, client->peer, 5));
		completion = rs_expect_error(server, received, FI_RIPSTOP_CAUSE_UNKNOWN_SOURCE);
		assert_int_equal(completion.entry.len, RS_SMALL);
		assert_int_equal(completion.entry.tag, 5);
		rs_bytes_expect(received, sent, RS_SMALL);

		RS_REQUIRE(completion.entry.err_data_size <= sizeof(name.bytes));
		memcpy(name.bytes, completion.err_data, completion.entry.err_data_size);
		rs_node_insert_name(server, &name);
		rs_exchange(server, client, RS_LARGE);
		assert_int_equal(rs_exchange(client, server, RS_SMALL).source, server->peer);
	}
}

/* What was sent before the client knew of the loss may fail, but it may not hang. */
static void reach_new_server(struct rs_node *client, struct rs_node *server)
{
	struct rs_wait wait = { 0 };
	char *probe = "probe";

	for (;;) {
		rs_send(client, probe, 6, 9, FI_DELIVERY_COMPLETE);
		if (!rs_completion_take(client, probe).entry.err)
			break;
		rs_wait_step(&wait, "the new server to take a message");
	}
	rs_expect_next(server, 9, probe, 6);
	rs_exchange(client, server, RS_LARGE);
	rs_node_insert(server, client);
	assert_int_equal(rs_exchange(server, client, RS_SMALL).source, client->peer);
}

static struct rs_port shared_port;

static void serve_one_message(struct rs_child *parent)
{
	struct rs_node *server = RS_NODE(.port = shared_port.text);

	rs_child_meet(parent);
	rs_expect_next(server, 1, "first", 6);
	rs_child_linger();
}

RS_TEST(client_reaches_a_server_that_was_restarted_on_its_port)
{
	shared_port = rs_port_find();
	struct rs_child child = rs_child_start(serve_one_message);
	struct rs_node *client, *server;
	char *first = "first";

	rs_child_meet(&child);
	client = RS_NODE();
	rs_node_insert_port(client, shared_port.text);
	rs_send(client, first, 6, 1, FI_MATCH_COMPLETE);
	rs_expect_done(client, first);

	rs_child_kill(&child);
	server = RS_NODE(.port = shared_port.text);
	reach_new_server(client, server);

	rs_node_close(server);
	reach_new_server(client, RS_NODE(.port = shared_port.text));
}

RS_TEST_ONCE(port_where_nobody_listens_ends_in_a_refusal)
{
	struct rs_port port = rs_port_hold();
	struct rs_node *client = RS_NODE();
	char *bytes = "anybody?";

	rs_node_insert_port(client, port.text);
	rs_send(client, bytes, 9, 1, FI_TRANSMIT_COMPLETE);
	rs_expect_error(client, bytes, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	close(port.socket);
}

/* Each of @strangers has its peer at @server, and none of them may get a message through. */
static void expect_turned_away(struct rs_node *server, struct rs_node **strangers, size_t count)
{
	char *bytes = "let me in";

	rs_receive(server, rs_bytes_blank(10), 10, 1);
	for (size_t i = 0; i < count; i++)
		rs_send(strangers[i], bytes, 10, 1, FI_TRANSMIT_COMPLETE);
	for (size_t i = 0; i < count; i++)
		rs_expect_error(strangers[i], bytes, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	rs_expect_quiet(server);
}

RS_TEST(only_the_right_auth_key_gets_in)
{
	struct rs_port port = rs_port_find();
	struct rs_node *server = RS_NODE(.auth_key = KEY, .port = port.text);
	struct rs_node *by_name = RS_NODE(.auth_key = KEY), *by_port = RS_NODE(.auth_key = KEY);
	struct rs_node *strangers[] = { RS_NODE(.auth_key = "the wrong key"),
					RS_NODE(.auth_key = "the right ke"), RS_NODE(), RS_NODE() };

	for (size_t i = 0; i < RS_COUNT(strangers); i++) {
		if (i % 2)
			rs_node_insert_port(strangers[i], port.text);
		else
			rs_node_insert(strangers[i], server);
	}
	expect_turned_away(server, strangers, RS_COUNT(strangers));
	rs_node_insert(by_name, server);
	rs_node_insert_port(by_port, port.text);
	rs_exchange(by_name, server, RS_LARGE);
	rs_exchange(by_port, server, RS_LARGE);
}

RS_TEST(auth_key_file_serves_programs_that_pass_no_key)
{
	struct rs_node *stranger = RS_NODE(), *by_hint = RS_NODE(.auth_key = KEY);
	FILE *file = tmpfile();
	char path[64];

	RS_REQUIRE(file && fputs(KEY, file) >= 0 && !fflush(file));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
	setenv("FI_RIPSTOP_AUTH_KEY_FILE", path, 1);
	RS_PAIR(a, b);

	rs_exchange(a, b, RS_SMALL);
	rs_node_insert(by_hint, b);
	rs_exchange(by_hint, b, RS_SMALL);
	rs_node_insert(stranger, b);
	expect_turned_away(b, &stranger, 1);
	fclose(file);
}
