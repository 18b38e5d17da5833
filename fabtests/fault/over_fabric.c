/* over_fabric.c: the traffic's carrier at libfabric's own API. Ranks meet through files. */
#include <err.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/fi_trigger.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "carrier.h"

#define KEY 1
#define TAG 7
#define NAP_MS 50
#define MEETING_MS 60000
#define NAME_SIZE 128

#define MUST(call)                                                      \
	do {                                                            \
		ssize_t result = (call);                                \
		if (result < 0)                                         \
			errx(1, "%s: %s", #call, fi_strerror(-result)); \
	} while (0)

/* Repeats @call, which may use `operation`, until it is accepted or refused for good. */
#define START(size, call)                                      \
	do {                                                   \
		struct operation *operation = take(size);      \
		ssize_t result;                                \
		while ((result = (call)) == -FI_EAGAIN)        \
			collect();                             \
		if (result)                                    \
			fail(operation, fi_strerror(-result)); \
	} while (0)

struct operation {
	struct fi_triggered_context2 context;
	size_t *size;
	bool pending;
};

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_eq *eq;
static struct fid_cq *cq;
static struct fid_av *av;
static struct fid_cntr *one_sided_done;
static struct fid_ep *endpoints[RS_RANK_LIMIT];
static fi_addr_t addresses[RS_RANK_LIMIT];
static struct fid *opened[8 + RS_RANK_LIMIT];
static size_t opened_count;
static void *memory;

static struct operation operations[RS_OPERATION_LIMIT];
static size_t started, finished, one_sided_started;
static char first_error[512];

static struct operation *take(size_t *size)
{
	operations[started] = (struct operation){ .size = size, .pending = true };
	return &operations[started++];
}

static void finish(struct operation *operation)
{
	if (!operation || !operation->pending)
		errx(1, "WRONG: a completion for an operation that was not outstanding");
	operation->pending = false;
	finished++;
}

static void fail(struct operation *operation, const char *why)
{
	if (!first_error[0])
		snprintf(first_error, sizeof(first_error), "%s", why);
	/* One error with no context tells of sends that had completed and may not have arrived. */
	if (operation)
		finish(operation);
}

static void collect(void)
{
	struct fi_cq_msg_entry entries[RS_OPERATION_LIMIT];
	ssize_t count = rs_traffic.gentle
				? fi_cq_sread(cq, entries, RS_OPERATION_LIMIT, NULL, NAP_MS)
				: fi_cq_read(cq, entries, RS_OPERATION_LIMIT);

	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry error = { 0 };

		MUST(fi_cq_readerr(cq, &error, 0));
		fail(error.op_context,
		     fi_cq_strerror(cq, error.prov_errno, error.err_data, NULL, 0));
	} else if (count == -FI_EAGAIN || count == -FI_EINTR) {
		rs_traffic_stay_away();
	} else {
		MUST(count);
	}
	for (ssize_t i = 0; i < count; i++) {
		struct operation *operation = entries[i].op_context;

		finish(operation);
		if (operation->size)
			*operation->size = entries[i].len;
	}
}

const char *rs_carrier_wait(void)
{
	static char told[sizeof(first_error)];

	while (finished < started)
		collect();
	started = finished = 0;
	memcpy(told, first_error, sizeof(told));
	first_error[0] = 0;
	return told[0] ? told : NULL;
}

void rs_carrier_send(int peer, bool tagged, const void *bytes, size_t size)
{
	struct fid_ep *ep = endpoints[peer];

	START(NULL, tagged ? fi_tsend(ep, bytes, size, NULL, addresses[peer], TAG, operation)
			   : fi_send(ep, bytes, size, NULL, addresses[peer], operation));
}

void rs_carrier_receive(int peer, bool tagged, void *bytes, size_t room, size_t *size)
{
	struct fid_ep *ep = endpoints[peer];

	START(size, tagged ? fi_trecv(ep, bytes, room, NULL, addresses[peer], TAG, 0, operation)
			   : fi_recv(ep, bytes, room, NULL, addresses[peer], operation));
}

static ssize_t write_through(int peer, size_t offset, struct iovec source, void *context)
{
	struct fi_rma_iov target = { offset, source.iov_len, KEY };
	struct fi_msg_rma msg = { &source, NULL, 1, addresses[peer], &target, 1, context, 0 };

	return fi_writemsg(endpoints[peer], &msg, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

void rs_carrier_write(int peer, size_t offset, const void *bytes, size_t size)
{
	START(NULL, write_through(peer, offset, (struct iovec){ (void *)bytes, size }, operation));
	one_sided_started++;
}

void rs_carrier_read(int peer, size_t offset, void *bytes, size_t size)
{
	START(NULL,
	      fi_read(endpoints[peer], bytes, size, NULL, addresses[peer], offset, KEY, operation));
	one_sided_started++;
}

void rs_carrier_increment(int peer, size_t offset, uint64_t *fetched)
{
	static const uint64_t one = 1;

	START(NULL, fi_fetch_atomic(endpoints[peer], &one, 1, NULL, fetched, NULL, addresses[peer],
				    offset, KEY, FI_UINT64, FI_SUM, operation));
	one_sided_started++;
}

static ssize_t send_on_trigger(int peer, struct iovec source, struct operation *operation)
{
	struct fi_msg_tagged msg = { &source, NULL, 1, addresses[peer], TAG, 0, operation, 0 };

	operation->context.event_type = FI_TRIGGER_THRESHOLD;
	operation->context.trigger.threshold =
		(struct fi_trigger_threshold){ one_sided_done, one_sided_started };
	return fi_tsendmsg(endpoints[peer], &msg, FI_COMPLETION | FI_TRIGGER);
}

void rs_carrier_conclude(int peer, const void *bytes, size_t size)
{
	if (rs_traffic.triggered) {
		START(NULL,
		      send_on_trigger(peer, (struct iovec){ (void *)bytes, size }, operation));
		return;
	}
	for (size_t i = 0; i < started; i++) {
		while (operations[i].pending && !operations[i].size)
			collect();
	}
	rs_carrier_send(peer, true, bytes, size);
}

static void publish_name(struct fid *fid)
{
	char name[NAME_SIZE], draft[32], path[32];
	size_t size = sizeof(name);
	FILE *file;

	MUST(fi_getname(fid, name, &size));
	snprintf(draft, sizeof(draft), "draft.%d", rs_traffic.rank);
	snprintf(path, sizeof(path), "name.%d", rs_traffic.rank);
	file = fopen(draft, "w");
	if (!file || !fwrite(name, size, 1, file) || fclose(file) || rename(draft, path))
		err(1, "cannot write %s", path);
}

static void *name_of(int rank)
{
	static char name[NAME_SIZE];
	char path[32];
	FILE *file;

	snprintf(path, sizeof(path), "name.%d", rank);
	for (int waited = 0; !(file = fopen(path, "r")) && waited < MEETING_MS; waited += 10)
		usleep(10000);
	if (!file || !fread(name, 1, sizeof(name), file) || fclose(file))
		err(1, "cannot read %s", path);
	return name;
}

static void keep(struct fid *fid)
{
	opened[opened_count++] = fid;
}

static struct fid_ep *open_endpoint(struct fi_info *from)
{
	struct fid_ep *ep;

	MUST(fi_endpoint(domain, from, &ep, NULL));
	keep(&ep->fid);
	MUST(fi_ep_bind(ep, av ? &av->fid : &eq->fid, 0));
	MUST(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_ep_bind(ep, &one_sided_done->fid, FI_READ | FI_WRITE));
	MUST(fi_enable(ep));
	return ep;
}

static void meet_unconnected(void)
{
	struct fid_ep *ep;

	MUST(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
	keep(&av->fid);
	ep = open_endpoint(info);
	publish_name(&ep->fid);
	for (int rank = 0; rank < rs_traffic.ranks; rank++) {
		MUST(fi_av_insert(av, name_of(rank), 1, &addresses[rank], 0, NULL));
		endpoints[rank] = ep;
	}
}

/* A caller says in one byte which rank it is. */
static void await_connections(int count)
{
	_Alignas(struct fi_eq_cm_entry) char bytes[256];
	struct fi_eq_cm_entry *entry = (void *)bytes;
	uint32_t event;

	while (count) {
		MUST(fi_eq_sread(eq, &event, entry, sizeof(bytes), MEETING_MS, 0));
		count -= event == FI_CONNECTED;
		if (event != FI_CONNREQ)
			continue;
		endpoints[entry->data[0]] = open_endpoint(entry->info);
		MUST(fi_accept(endpoints[entry->data[0]], NULL, 0));
		fi_freeinfo(entry->info);
	}
}

static void meet_connected(void)
{
	uint8_t rank = rs_traffic.rank;
	struct fid_pep *listener;

	MUST(fi_eq_open(fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_UNSPEC }, &eq, NULL));
	keep(&eq->fid);
	if (rank) {
		endpoints[0] = open_endpoint(info);
		MUST(fi_connect(endpoints[0], name_of(0), &rank, sizeof(rank)));
		await_connections(1);
		return;
	}
	MUST(fi_passive_ep(fabric, info, &listener, NULL));
	keep(&listener->fid);
	MUST(fi_pep_bind(listener, &eq->fid, 0));
	MUST(fi_listen(listener));
	publish_name(&listener->fid);
	await_connections(rs_traffic.ranks - 1);
}

static void find_provider(void)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		errx(1, "out of memory");
	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC |
		      (rs_traffic.connected ? 0 : FI_DIRECTED_RECV) |
		      (rs_traffic.triggered ? FI_TRIGGER : 0);
	hints->ep_attr->type = rs_traffic.connected ? FI_EP_MSG : FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->fabric_attr->prov_name = strdup("ripstop");
	MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
}

void *rs_carrier_open(size_t size)
{
	struct fi_cq_attr cq_attr = {
		.format = FI_CQ_FORMAT_MSG,
		.wait_obj = rs_traffic.gentle ? FI_WAIT_UNSPEC : FI_WAIT_NONE,
	};
	struct fid_mr *region;

	memory = malloc(size);
	if (!memory)
		errx(1, "out of memory");
	find_provider();
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	keep(&fabric->fid);
	MUST(fi_domain(fabric, info, &domain, NULL));
	keep(&domain->fid);
	MUST(fi_cq_open(domain, &cq_attr, &cq, NULL));
	keep(&cq->fid);
	MUST(fi_cntr_open(domain, &(struct fi_cntr_attr){ 0 }, &one_sided_done, NULL));
	keep(&one_sided_done->fid);
	MUST(fi_mr_reg(domain, memory, size, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0, &region,
		       NULL));
	keep(&region->fid);
	if (rs_traffic.connected)
		meet_connected();
	else
		meet_unconnected();
	return memory;
}

void rs_carrier_close(void)
{
	while (opened_count)
		MUST(fi_close(opened[--opened_count]));
	fi_freeinfo(info);
	free(memory);
}
