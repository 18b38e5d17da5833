/*
 * rpc.h: a remote procedure call in the manner of storage protocols. It turns text to upper case.
 *
 *   rpc_server 127.0.0.1:4000 &
 *   rpc_client 127.0.0.1:4000 "some text"
 *
 * The client opens a window on the text and sends only its key. The server reads the text when it
 * is ready, writes the result over it, and replies with a send that invalidates the window. So the
 * server reaches that one buffer for that one call, and the client registers its memory only once.
 */
#ifndef RPC_H
#define RPC_H

#include <stdbool.h>

#include <rdma/fi_ext_ripstop.h>

#define RPC_MAX_TEXT (1 << 20)

/* Both are little-endian on the wire. */
struct rpc_request {
	uint64_t key;
	uint64_t length;
};

struct rpc_reply {
	uint64_t error; /* 0 or a positive FI_* code */
};

struct rpc_endpoint {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fi_ripstop_ops_mr *windows;
};

/* Ends the program, with a message that starts with @what, if @result is a negative FI_* code. */
void rpc_check(ssize_t result, const char *what);

/* @address is HOST:PORT. A server listens there; a client finds it in info->dest_addr. */
void rpc_open(struct rpc_endpoint *endpoint, const char *address, bool server);
void rpc_close(struct rpc_endpoint *endpoint);

/*
 * Sleeps until the next completion. Its err is 0 for a success, and its err_data lasts until the
 * next call. @source may be NULL.
 */
struct fi_cq_err_entry rpc_wait(struct rpc_endpoint *endpoint, fi_addr_t *source);

/* Prints what went wrong, and with which peer. */
void rpc_explain(struct rpc_endpoint *endpoint, const struct fi_cq_err_entry *failure);

#endif
