/* connection.h: listens, connects and reads event queues. */
#ifndef RS_RIG_CONNECTION_H
#define RS_RIG_CONNECTION_H

#include "node.h"

struct rs_event {
	fid_t fid;
	struct fi_info *info; /* of an FI_CONNREQ; the caller frees it */
	size_t size;	      /* of the data */
	uint8_t *data;
};

/* A node with a passive endpoint that listens, and no active one yet. */
struct rs_node *rs_connection_listen(const struct rs_options *options);

/* Connects, and returns the request as the server sees it. */
struct rs_event rs_connection_request(struct rs_node *client, struct rs_node *server,
				      const void *data, size_t size);

/* Gives @acceptor an endpoint for @request and accepts. Frees the request's info. */
void rs_connection_accept(struct rs_node *acceptor, struct rs_event *request, const void *data,
			  size_t size);

/* Both of those, until each side has seen FI_CONNECTED. @acceptor may be @server. */
void rs_connection_make(struct rs_node *client, struct rs_node *server, struct rs_node *acceptor);

/* Waits for the node's next event, which must be a connection event of @type. */
struct rs_event rs_expect_event(struct rs_node *node, uint32_t type);

/* The same for an error. Its err_data lasts as long as the test. */
struct fi_eq_err_entry rs_expect_event_error(struct rs_node *node);

#endif
