/* connection.c: the steps of connection management. */
#include "connection.h"

#include "bytes.h"
#include "wait.h"

#define EVENT_SIZE (8 * RS_KIB)

struct fi_eq_err_entry rs_expect_event_error(struct rs_node *node)
{
	struct fi_eq_err_entry error = { .err_data = rs_bytes_blank(EVENT_SIZE),
					 .err_data_size = EVENT_SIZE };
	uint32_t type;

	RS_RETURNS(-FI_EAVAIL,
		   RS_RETRY(fi_eq_read(node->eq, &type, error.err_data, EVENT_SIZE, 0)));
	RS_RETURNS(sizeof(error), fi_eq_readerr(node->eq, &error, 0));
	return error;
}

struct rs_event rs_expect_event(struct rs_node *node, uint32_t type)
{
	struct fi_eq_cm_entry *entry = rs_bytes_blank(EVENT_SIZE);
	uint32_t found;
	ssize_t size = RS_RETRY(fi_eq_read(node->eq, &found, entry, EVENT_SIZE, 0));

	if (size == -FI_EAVAIL)
		rs_test_fail("expected event %u, but got the error: %s", type,
			     fi_strerror(rs_expect_event_error(node).err));
	RS_REQUIRE(size >= (ssize_t)sizeof(*entry));
	assert_int_equal(found, type);
	return (struct rs_event){ entry->fid, entry->info, (size_t)size - sizeof(*entry),
				  entry->data };
}

struct rs_node *rs_connection_listen(const struct rs_options *options)
{
	struct rs_node *node = rs_node_open_domain(options);

	RS_OK(fi_passive_ep(node->fabric, node->info, &node->listener, node));
	rs_node_own(node, &node->listener->fid);
	RS_OK(fi_pep_bind(node->listener, &node->eq->fid, 0));
	RS_OK(fi_listen(node->listener));
	return node;
}

struct rs_event rs_connection_request(struct rs_node *client, struct rs_node *server,
				      const void *data, size_t size)
{
	struct rs_name name = rs_name_of(&server->listener->fid);
	struct rs_event request;

	RS_OK(fi_connect(client->ep, name.bytes, data, size));
	request = rs_expect_event(server, FI_CONNREQ);
	assert_ptr_equal(request.fid, &server->listener->fid);
	RS_REQUIRE(request.info && request.info->handle);
	return request;
}

void rs_connection_accept(struct rs_node *acceptor, struct rs_event *request, const void *data,
			  size_t size)
{
	rs_node_add_endpoint(acceptor, request->info);
	RS_OK(fi_accept(acceptor->ep, data, size));
	fi_freeinfo(request->info);
	request->info = NULL;
	assert_ptr_equal(rs_expect_event(acceptor, FI_CONNECTED).fid, &acceptor->ep->fid);
}

void rs_connection_make(struct rs_node *client, struct rs_node *server, struct rs_node *acceptor)
{
	struct rs_event request = rs_connection_request(client, server, NULL, 0);

	rs_connection_accept(acceptor, &request, NULL, 0);
	assert_ptr_equal(rs_expect_event(client, FI_CONNECTED).fid, &client->ep->fid);
}
