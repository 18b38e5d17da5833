/* exchange.c: small messages between two endpoints of one thread, as an MPI would post them. */
#include <err.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>

#define WARM_UP 500
#define BATCHES 100
#define SETTLING_MESSAGES 6

struct end {
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
};

static struct end ends[2];

#define REQUIRE(call) ((call) < 0 ? errx(1, "%s failed", #call) : (void)0)

static void open_end(struct end *end, struct fid_fabric *fabric, struct fi_info *info)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_TAGGED };
	struct fi_av_attr av_attr = { .type = FI_AV_MAP };

	REQUIRE(fi_domain(fabric, info, &end->domain, NULL));
	REQUIRE(fi_cq_open(end->domain, &cq_attr, &end->cq, NULL));
	REQUIRE(fi_av_open(end->domain, &av_attr, &end->av, NULL));
	REQUIRE(fi_endpoint(end->domain, info, &end->ep, NULL));
	REQUIRE(fi_ep_bind(end->ep, &end->cq->fid, FI_TRANSMIT | FI_RECV));
	REQUIRE(fi_ep_bind(end->ep, &end->av->fid, 0));
	REQUIRE(fi_enable(end->ep));
}

static void introduce(struct end *to, struct end *whom)
{
	char name[64];
	size_t length = sizeof(name);

	REQUIRE(fi_getname(&whom->ep->fid, name, &length));
	REQUIRE(fi_av_insert(to->av, name, 1, &to->peer, 0, NULL));
}

static inline void pass(struct end *from, struct end *to, uint64_t value)
{
	struct fi_cq_tagged_entry entry;
	uint64_t arrived = 0;
	ssize_t count;

	REQUIRE(fi_trecv(to->ep, &arrived, sizeof(arrived), NULL, to->peer, 7, 1 << 20, &arrived));
	REQUIRE(fi_tinjectdata(from->ep, &value, sizeof(value), 0, from->peer, 7));
	while ((count = fi_cq_read(to->cq, &entry, 1)) == -FI_EAGAIN)
		continue;
	if (count != 1 || arrived != value)
		errx(1, "a message did not arrive whole");
}

/* Callgrind counts each call of this, by its name. */
__attribute__((noinline)) void there_and_back(uint64_t count);

void there_and_back(uint64_t count)
{
	for (; count; count--) {
		pass(&ends[0], &ends[1], count);
		pass(&ends[1], &ends[0], count);
	}
}

int main(int argc, char **argv)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;

	if (argc != 2 || !hints)
		errx(2, "usage: exchange ROUND-TRIPS-IN-A-BATCH");
	hints->caps = FI_TAGGED | FI_DIRECTED_RECV;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->fabric_attr->prov_name = strdup("ripstop");
	REQUIRE(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	REQUIRE(fi_fabric(info->fabric_attr, &fabric, NULL));
	for (int i = 0; i < 2; i++)
		open_end(&ends[i], fabric, info);
	for (int i = 0; i < 2; i++)
		introduce(&ends[i], &ends[!i]);
	there_and_back(WARM_UP);
	for (int batch = 0; batch < BATCHES; batch++) {
		/* A profile takes so long to write that the next polls look at the timers. */
		for (int i = 0; i < SETTLING_MESSAGES; i++)
			pass(&ends[i % 2], &ends[!(i % 2)], i);
		there_and_back(strtoul(argv[1], NULL, 10));
	}
	for (int i = 0; i < 2; i++)
		REQUIRE(fi_close(&ends[i].ep->fid));
	return 0;
}
