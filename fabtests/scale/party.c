/* party.c: opens and closes a party, over Ripstop and nothing else. */
#include "party.h"

#include <rdma/fi_cm.h>

#define PROVIDER "ripstop"

static struct fi_info *get_info(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	RS_REQUIRE(hints);
	hints->fabric_attr->prov_name = strdup(PROVIDER);
	hints->caps = FI_TAGGED | FI_RMA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	RS_OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	RS_REQUIRE(!strcmp(info->fabric_attr->prov_name, PROVIDER));
	return info;
}

static struct fid_ep *open_endpoint(struct rs_party *party, struct rs_name *name)
{
	size_t size = sizeof(*name);
	struct fid_ep *endpoint;

	RS_OK(fi_endpoint(party->domain, party->info, &endpoint, NULL));
	RS_OK(fi_ep_bind(endpoint, &party->cq->fid, FI_TRANSMIT | FI_RECV));
	RS_OK(fi_ep_bind(endpoint, &party->av->fid, 0));
	RS_OK(fi_enable(endpoint));
	RS_OK(fi_getname(&endpoint->fid, name, &size));
	return endpoint;
}

void rs_party_open(struct rs_party *party, struct rs_ranks ranks, struct rs_name *names)
{
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av = { .type = FI_AV_TABLE };

	party->ranks = ranks;
	party->info = get_info();
	RS_OK(fi_fabric(party->info->fabric_attr, &party->fabric, NULL));
	RS_OK(fi_domain(party->fabric, party->info, &party->domain, NULL));
	RS_OK(fi_av_open(party->domain, &av, &party->av, NULL));
	RS_OK(fi_cq_open(party->domain, &cq, &party->cq, NULL));
	party->endpoints = rs_require_memory(ranks.end - ranks.first, sizeof(struct fid_ep *));
	for (size_t rank = ranks.first; rank < ranks.end; rank++)
		party->endpoints[rank - ranks.first] = open_endpoint(party, &names[rank]);
}

void rs_party_renew(struct rs_party *party, struct rs_name *name)
{
	RS_OK(fi_close(&party->endpoints[0]->fid));
	party->endpoints[0] = open_endpoint(party, name);
}

void rs_party_insert(struct rs_party *party, const struct rs_name *names, size_t count)
{
	RS_REQUIRE(fi_av_insert(party->av, names, count, NULL, 0, NULL) == (int)count);
}

size_t rs_party_read(struct rs_party *party, struct fi_cq_tagged_entry *entries, size_t count,
		     int milliseconds)
{
	ssize_t result = milliseconds ? fi_cq_sread(party->cq, entries, count, NULL, milliseconds)
				      : fi_cq_read(party->cq, entries, count);
	struct fi_cq_err_entry error = { 0 };

	if (result > 0)
		return (size_t)result;
	if (result == -FI_EAVAIL && fi_cq_readerr(party->cq, &error, 0) == 1)
		errx(EXIT_FAILURE, "an operation failed: %s",
		     fi_cq_strerror(party->cq, error.prov_errno, error.err_data, NULL, 0));
	RS_REQUIRE(result == -FI_EAGAIN || result == -FI_EINTR);
	return 0;
}

void rs_party_close(struct rs_party *party)
{
	for (size_t i = 0; i < party->ranks.end - party->ranks.first; i++)
		RS_OK(fi_close(&party->endpoints[i]->fid));
	RS_OK(fi_close(&party->cq->fid));
	RS_OK(fi_close(&party->av->fid));
	RS_OK(fi_close(&party->domain->fid));
	RS_OK(fi_close(&party->fabric->fid));
	fi_freeinfo(party->info);
	free(party->endpoints);
}
