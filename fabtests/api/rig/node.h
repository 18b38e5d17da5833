/* node.h: an endpoint with all that it needs, from its fabric up. */
#ifndef RS_RIG_NODE_H
#define RS_RIG_NODE_H

#include <rdma/fi_cm.h>
#include <rdma/fi_ext_ripstop.h>

#include "completion.h"

#define RS_PROVIDER "ripstop"
#define RS_VERSION FI_VERSION(1, 17)
#define RS_LOOPBACK "127.0.0.1"

/* All zeroes give an RDM endpoint for messages, tagged or not, with FI_SOURCE. */
struct rs_options {
	enum fi_ep_type type;
	uint64_t caps; /* further ones */
	uint64_t without_caps;
	uint64_t order; /* beyond FI_ORDER_SAS */
	bool data_order;
	uint64_t tx_flags;
	enum fi_threading threading;
	int mr_mode;
	uint32_t addr_format;
	const char *port; /* to listen on, at rs_test_address() */
	const char *auth_key;
	struct fi_av_attr av;
	struct fi_cq_attr cq; /* FI_CQ_FORMAT_TAGGED unless set; FI_WAIT_SET gets .wait_set */
	bool selective;
	bool unversioned;	/* it asks for version 0 of the API, as MPICH does */
	struct rs_node *beside; /* a node whose fabric and domain to share */
};

/* The objects of one node are opened and polled by one thread. */
struct rs_node {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_wait *wait_set;
	struct fid_eq *eq;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq; /* for both directions */
	struct fid_ep *ep;
	struct fid_pep *listener;
	fi_addr_t peer; /* inserted last; the rig's operations go there */
	bool away;	/* waits leave it alone: only the test and the keeper call on it */

	struct rs_options options;
	struct rs_log log;
	struct fid **owned;
	size_t owned_count;
	struct rs_node *next;
};

struct rs_name {
	size_t size;
	char bytes[128];
};

#define RS_OPTIONS(...) (&(const struct rs_options){ __VA_ARGS__ })
#define RS_NODE(...) RS_AT(rs_node_open(RS_OPTIONS(__VA_ARGS__)))

/* Declares two nodes that are each other's peer: connected if of type FI_EP_MSG. */
#define RS_PAIR(first, second, ...)     \
	struct rs_node *first, *second; \
	RS_AT(rs_node_open_pair(&(first), &(second), RS_OPTIONS(__VA_ARGS__)))

/* The hints that rs_node_open() uses. The caller frees them. */
struct fi_info *rs_node_hints(const struct rs_options *options);

/* A node with nothing opened. Each of the next three goes one step further. */
struct rs_node *rs_node_create(const struct rs_options *options);

/* With all but the endpoint. */
struct rs_node *rs_node_open_domain(const struct rs_options *options);

/* With an endpoint that is bound but not yet enabled. */
struct rs_node *rs_node_open_disabled(const struct rs_options *options);

struct rs_node *rs_node_open(const struct rs_options *options);
void rs_node_open_pair(struct rs_node **first, struct rs_node **second,
		       const struct rs_options *options);

/* Opens node->ep from @info and binds the node's queues and address vector to it. */
void rs_node_add_endpoint(struct rs_node *node, struct fi_info *info);

/* Opens a counter, bound to the endpoint for @events unless that is 0. */
struct fid_cntr *rs_node_add_counter(struct rs_node *node, uint64_t events);

/* Has @fid closed with the node: endpoints first, then the rest, the newest first. */
void rs_node_own(struct rs_node *node, struct fid *fid);

/* Tries to close an owned object now, and returns what fi_close() did. */
int rs_node_release(struct rs_node *node, struct fid *fid);

/* Closes it with whatever is outstanding. */
void rs_node_close(struct rs_node *node);

struct rs_name rs_name_of(struct fid *fid);

/* These set node->peer and return it. */
fi_addr_t rs_node_insert_name(struct rs_node *node, const struct rs_name *name);
fi_addr_t rs_node_insert(struct rs_node *node, struct rs_node *other);
fi_addr_t rs_node_insert_port(struct rs_node *node, const char *port);

/* These act on the calling thread's nodes. */
void rs_node_poll_all(void);
void rs_node_describe_all(void);

/* Closes them all, and fails if one has a completion that the test did not take. */
void rs_node_finish_all(void);

#endif
