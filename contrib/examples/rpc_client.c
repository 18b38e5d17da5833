/* rpc_client.c: makes one call of rpc.h for each argument, and prints the results. */
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_errno.h>

#include "rpc.h"

#define READ_WRITE (FI_REMOTE_READ | FI_REMOTE_WRITE)

static char buffer[RPC_MAX_TEXT];

/* The send and the receive may complete in either order. Returns the receive's entry. */
static struct fi_cq_err_entry await_reply(struct rpc_endpoint *client)
{
	struct fi_cq_err_entry received = { 0 };

	for (int i = 0; i < 2; i++) {
		struct fi_cq_err_entry entry = rpc_wait(client, NULL);

		if (entry.err) {
			rpc_explain(client, &entry);
			exit(EXIT_FAILURE);
		}
		if (entry.flags & FI_RECV)
			received = entry;
	}
	return received;
}

static void call(struct rpc_endpoint *client, fi_addr_t server, struct fid_mr *region,
		 const char *text)
{
	size_t length = strlen(text) + 1;
	struct fi_cq_err_entry received;
	struct rpc_request request;
	struct rpc_reply reply;
	struct fid_mr *window;

	if (length > sizeof(buffer))
		errx(EXIT_FAILURE, "a text may be at most %zu bytes long", sizeof(buffer) - 1);
	memcpy(buffer, text, length);
	rpc_check(client->windows->window_open(region, 0, length, READ_WRITE, &window, NULL),
		  "window_open");
	request = (struct rpc_request){ htole64(fi_mr_key(window)), htole64(length) };

	/* A receive that names its source ends in an error if that peer dies. */
	rpc_check(fi_recv(client->ep, &reply, sizeof(reply), NULL, server, NULL), "fi_recv");
	rpc_check(fi_send(client->ep, &request, sizeof(request), NULL, server, NULL), "fi_send");
	received = await_reply(client);

	/* This is the proof that the server can no longer reach the buffer. */
	if (!(received.flags & FI_RIPSTOP_INVALIDATED) || received.data != fi_mr_key(window))
		errx(EXIT_FAILURE, "the reply did not invalidate the call's window");
	rpc_check(fi_close(&window->fid), "fi_close");
	if (received.len != sizeof(reply))
		errx(EXIT_FAILURE, "the reply has %zu bytes, not %zu", received.len, sizeof(reply));
	if (reply.error)
		errx(EXIT_FAILURE, "the server says: %s", fi_strerror((int)le64toh(reply.error)));
	printf("%.*s\n", (int)length - 1, buffer);
}

int main(int argc, char **argv)
{
	struct rpc_endpoint client;
	struct fid_mr *region;
	fi_addr_t server;
	uint64_t secret;

	if (argc < 3)
		errx(EXIT_FAILURE, "usage: rpc_client HOST:PORT TEXT...");
	rpc_open(&client, argv[1], false);
	if (fi_av_insert(client.av, client.info->dest_addr, 1, &server, 0, NULL) != 1)
		errx(EXIT_FAILURE, "%s is not a usable address", argv[1]);
	rpc_check(fi_mr_reg(client.domain, buffer, sizeof(buffer), READ_WRITE, 0, 0, 0, &region,
			    NULL),
		  "fi_mr_reg");
	/* Anybody could guess the key 0. The new one is told to nobody. */
	rpc_check(client.windows->rekey(region, &secret), "rekey");

	for (int i = 2; i < argc; i++)
		call(&client, server, region, argv[i]);
	rpc_check(fi_close(&region->fid), "fi_close");
	rpc_close(&client);
	return EXIT_SUCCESS;
}
