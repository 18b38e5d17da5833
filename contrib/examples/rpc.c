/* rpc.c: the set-up and the waiting that the server and the client have in common. */
#include "rpc.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_errno.h>

void rpc_check(ssize_t result, const char *what)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s: %s", what, fi_strerror((int)-result));
}

static struct fi_info *find_provider(const char *address, bool server)
{
	const char *colon = strrchr(address, ':');
	struct fi_info *hints, *info;
	char *host;

	if (!colon || !colon[1])
		errx(EXIT_FAILURE, "%s is not of the form HOST:PORT", address);
	host = strndup(address, colon - address);
	hints = fi_allocinfo();
	if (!host || !hints)
		errx(EXIT_FAILURE, "out of memory");

	hints->fabric_attr->prov_name = strdup("ripstop");
	hints->ep_attr->type = FI_EP_RDM;
	/* With FI_SOURCE_ERR, a message from a stranger comes with the stranger's address. */
	hints->caps = FI_MSG | FI_RMA | (server ? FI_SOURCE | FI_SOURCE_ERR : FI_DIRECTED_RECV);
	rpc_check(fi_getinfo(FI_VERSION(1, 17), host, colon + 1, server ? FI_SOURCE : 0, hints,
			     &info),
		  "finding the ripstop provider for that address");
	fi_freeinfo(hints);
	free(host);
	return info;
}

void rpc_open(struct rpc_endpoint *endpoint, const char *address, bool server)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_info *info = endpoint->info = find_provider(address, server);

	rpc_check(fi_fabric(info->fabric_attr, &endpoint->fabric, NULL), "fi_fabric");
	rpc_check(fi_domain(endpoint->fabric, info, &endpoint->domain, NULL), "fi_domain");
	rpc_check(fi_open_ops(&endpoint->domain->fid, FI_RIPSTOP_OPS_MR, 0,
			      (void **)&endpoint->windows, NULL),
		  "fi_open_ops");
	rpc_check(fi_av_open(endpoint->domain, &av_attr, &endpoint->av, NULL), "fi_av_open");
	rpc_check(fi_cq_open(endpoint->domain, &cq_attr, &endpoint->cq, NULL), "fi_cq_open");
	rpc_check(fi_endpoint(endpoint->domain, info, &endpoint->ep, NULL), "fi_endpoint");
	rpc_check(fi_ep_bind(endpoint->ep, &endpoint->av->fid, 0), "fi_ep_bind");
	rpc_check(fi_ep_bind(endpoint->ep, &endpoint->cq->fid, FI_TRANSMIT | FI_RECV),
		  "fi_ep_bind");
	rpc_check(fi_enable(endpoint->ep), "fi_enable");
}

void rpc_close(struct rpc_endpoint *endpoint)
{
	struct fid *objects[] = { &endpoint->ep->fid, &endpoint->cq->fid, &endpoint->av->fid,
				  &endpoint->domain->fid, &endpoint->fabric->fid };

	for (size_t i = 0; i < sizeof(objects) / sizeof(objects[0]); i++)
		rpc_check(fi_close(objects[i]), "fi_close");
	fi_freeinfo(endpoint->info);
}

struct fi_cq_err_entry rpc_wait(struct rpc_endpoint *endpoint, fi_addr_t *source)
{
	struct fi_cq_err_entry failure = { 0 };
	struct fi_cq_data_entry entry;
	fi_addr_t unused;
	ssize_t count;

	do {
		count = fi_cq_sreadfrom(endpoint->cq, &entry, 1, source ? source : &unused, NULL,
					-1);
	} while (count == -FI_EAGAIN);
	if (count == -FI_EAVAIL) {
		rpc_check(fi_cq_readerr(endpoint->cq, &failure, 0), "fi_cq_readerr");
		return failure;
	}
	rpc_check(count, "fi_cq_sreadfrom");
	return (struct fi_cq_err_entry){ .op_context = entry.op_context,
					 .flags = entry.flags,
					 .len = entry.len,
					 .data = entry.data };
}

void rpc_explain(struct rpc_endpoint *endpoint, const struct fi_cq_err_entry *failure)
{
	warnx("%s", fi_cq_strerror(endpoint->cq, failure->prov_errno, failure->err_data, NULL, 0));
}
