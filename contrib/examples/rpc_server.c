/* rpc_server.c: serves the calls of rpc.h, one at a time, to whoever knows its host and port. */
#include <ctype.h>
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "rpc.h"

static unsigned char text[RPC_MAX_TEXT];

/* Waits for an operation that was just posted. A client's failure is not the server's. */
static int finish(struct rpc_endpoint *server, ssize_t posted)
{
	struct fi_cq_err_entry entry;

	if (posted) {
		warnx("%s", fi_strerror((int)-posted));
		return (int)-posted;
	}
	entry = rpc_wait(server, NULL);
	if (entry.err)
		rpc_explain(server, &entry);
	return entry.err;
}

/* Returns who sent it, or FI_ADDR_NOTAVAIL if what came was no request. */
static fi_addr_t receive_request(struct rpc_endpoint *server, struct rpc_request *request)
{
	fi_addr_t client = FI_ADDR_NOTAVAIL;
	struct fi_cq_err_entry entry;

	rpc_check(fi_recv(server->ep, request, sizeof(*request), NULL, FI_ADDR_UNSPEC, NULL),
		  "fi_recv");
	entry = rpc_wait(server, &client);
	/* A new client: its message has been received all the same. */
	if (entry.err == FI_EADDRNOTAVAIL)
		rpc_check(fi_av_insert(server->av, entry.err_data, 1, &client, 0, NULL),
			  "fi_av_insert");
	else if (entry.err)
		rpc_explain(server, &entry);
	return entry.len == sizeof(*request) ? client : FI_ADDR_NOTAVAIL;
}

/* Returns 0 or a positive FI_* code. */
static int run_procedure(struct rpc_endpoint *server, fi_addr_t client, uint64_t key, size_t length)
{
	int error;

	if (length > sizeof(text))
		return FI_EMSGSIZE;
	error = finish(server, fi_read(server->ep, text, length, NULL, client, 0, key, NULL));
	if (error)
		return error;
	for (size_t i = 0; i < length; i++)
		text[i] = toupper(text[i]);
	return finish(server, fi_write(server->ep, text, length, NULL, client, 0, key, NULL));
}

static void serve_one_call(struct rpc_endpoint *server)
{
	struct rpc_request request;
	struct rpc_reply reply;
	struct iovec iov = { &reply, sizeof(reply) };
	struct fi_msg message = { .msg_iov = &iov, .iov_count = 1 };
	uint64_t key;

	do {
		message.addr = receive_request(server, &request);
	} while (message.addr == FI_ADDR_NOTAVAIL);
	key = le64toh(request.key);
	reply.error = htole64(run_procedure(server, message.addr, key, le64toh(request.length)));
	finish(server, server->windows->send_invalidate(server->ep, &message, key, 0));
}

int main(int argc, char **argv)
{
	struct rpc_endpoint server;
	char *rest = "";
	long calls = argc == 3 ? strtol(argv[2], &rest, 10) : 0;

	if (argc < 2 || argc > 3 || *rest || calls < 0)
		errx(EXIT_FAILURE, "usage: rpc_server HOST:PORT [CALLS]");
	rpc_open(&server, argv[1], true);
	printf("listening on %s\n", argv[1]);
	fflush(stdout);
	for (long served = 0; !calls || served < calls; served++)
		serve_one_call(&server);
	rpc_close(&server);
	return EXIT_SUCCESS;
}
