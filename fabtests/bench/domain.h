/* domain.h: a libfabric domain for each thread, with one queue. Any failure ends the program. */
#ifndef RS_BENCH_DOMAIN_H
#define RS_BENCH_DOMAIN_H

#include <err.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <string.h>

#include "measure.h"

static _Thread_local struct fid_fabric *fabric;
static _Thread_local struct fid_domain *domain;
static _Thread_local struct fid_av *av;
static _Thread_local struct fid_cq *cq;
static _Thread_local long outstanding;

static inline void require(ssize_t status, const char *call)
{
	if (status < 0)
		errx(1, "%s: %s", call, fi_strerror((int)-status));
}

#define REQUIRE(call) require(call, #call)

static inline void progress(void)
{
	struct fi_cq_entry entries[RS_WINDOW];
	ssize_t count = fi_cq_read(cq, entries, RS_WINDOW);

	if (count > 0) {
		outstanding -= count;
	} else if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry error = { 0 };

		REQUIRE(fi_cq_readerr(cq, &error, 0));
		errx(1, "an operation failed: %s", fi_strerror(error.err));
	} else if (count != -FI_EAGAIN) {
		require(count, "fi_cq_read");
	}
}

/* Makes a call that will give @completions entries, as often as it takes. */
#define POST(completions, call)                         \
	do {                                            \
		ssize_t status;                         \
		while ((status = (call)) == -FI_EAGAIN) \
			progress();                     \
		require(status, #call);                 \
		outstanding += (completions);           \
	} while (0)

static inline void drain(void)
{
	while (outstanding)
		progress();
}

/* Asking for `tcp` also yields `tcp;ofi_rxm`, so the name must match in full. */
static inline struct fi_info *find_provider(const char *provider, uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo(), *list, *found = NULL;

	if (!hints)
		err(1, "fi_allocinfo");
	hints->caps = caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(provider);
	REQUIRE(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &list));
	for (struct fi_info *info = list; info && !found; info = info->next) {
		if (!strcmp(info->fabric_attr->prov_name, provider))
			found = fi_dupinfo(info);
	}
	if (!found)
		errx(1, "%s itself does not offer what these columns need", provider);
	fi_freeinfo(list);
	fi_freeinfo(hints);
	return found;
}

static inline struct fid_ep *add_endpoint(struct fi_info *info)
{
	struct fid_ep *added;

	REQUIRE(fi_endpoint(domain, info, &added, NULL));
	REQUIRE(fi_ep_bind(added, &cq->fid, FI_TRANSMIT | FI_RECV));
	REQUIRE(fi_ep_bind(added, &av->fid, 0));
	REQUIRE(fi_enable(added));
	return added;
}

static inline void open_domain(struct fi_info *info)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };

	REQUIRE(fi_fabric(info->fabric_attr, &fabric, NULL));
	REQUIRE(fi_domain(fabric, info, &domain, NULL));
	REQUIRE(fi_cq_open(domain, &cq_attr, &cq, NULL));
	REQUIRE(fi_av_open(domain, &av_attr, &av, NULL));
}

static inline void close_domain(void)
{
	REQUIRE(fi_close(&av->fid));
	REQUIRE(fi_close(&cq->fid));
	REQUIRE(fi_close(&domain->fid));
	REQUIRE(fi_close(&fabric->fid));
}

#endif
