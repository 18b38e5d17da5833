/*
 * holder.c: a process with one unexpected message from itself and some receives, which then waits.
 *
 * usage: holder [--receives N] [--name NAME] [--poll] [--fork]
 * It prints its endpoint's name in hexadecimal once it is ready, and with --fork its child's id.
 */
#include <err.h>
#include <getopt.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PAYLOAD "confidential"
#define CQ_DATA 0x5ec2e7
#define MESSAGE_TAG 0xabc
#define FIRST_RECEIVE_TAG 0x1000

#define must(call) check(call, #call)

static struct fid_ep *endpoint;
static struct fid_cq *queue;
static unsigned char name[64];
static fi_addr_t self;

static void check(ssize_t result, const char *call)
{
	if (result < 0)
		errx(1, "%s: %s", call, fi_strerror((int)-result));
}

static void open_endpoint(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	size_t length = sizeof(name);
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;

	hints->caps = FI_TAGGED | FI_DIRECTED_RECV;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = "ripstop";
	must(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	must(fi_fabric(info->fabric_attr, &fabric, NULL));
	must(fi_domain(fabric, info, &domain, NULL));
	must(fi_av_open(domain, &(struct fi_av_attr){ 0 }, &av, NULL));
	must(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT }, &queue,
			NULL));
	must(fi_endpoint(domain, info, &endpoint, NULL));
	must(fi_ep_bind(endpoint, &av->fid, 0));
	must(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
	must(fi_enable(endpoint));
	must(fi_getname(&endpoint->fid, name, &length));
	must(fi_av_insert(av, name, 1, &self, 0, NULL));
}

static void fill_queues(long receives)
{
	static char buffer[100];
	struct iovec payload = { PAYLOAD, sizeof(PAYLOAD) };
	struct fi_msg_tagged message = { .msg_iov = &payload,
					 .iov_count = 1,
					 .addr = self,
					 .tag = MESSAGE_TAG,
					 .data = CQ_DATA };
	struct fi_cq_entry entry;
	ssize_t result;

	must(fi_tsendmsg(endpoint, &message, FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE));
	while ((result = fi_cq_read(queue, &entry, 1)) == -FI_EAGAIN)
		;
	must(result);
	for (long i = 0; i < receives; i++)
		must(fi_trecv(endpoint, buffer, sizeof(buffer), NULL, i ? self : FI_ADDR_UNSPEC,
			      FIRST_RECEIVE_TAG + i, 0, NULL));
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "receives", required_argument, NULL, 'r' },
		{ "name", required_argument, NULL, 'n' },
		{ "poll", no_argument, NULL, 'p' },
		{ "fork", no_argument, NULL, 'f' },
		{ 0 },
	};
	bool polls = false, forks = false;
	long receives = 2;
	pid_t child = -1;

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		if (option == '?')
			return 2;
		if (option == 'r')
			receives = strtol(optarg, NULL, 10);
		if (option == 'n')
			prctl(PR_SET_NAME, optarg);
		polls |= option == 'p';
		forks |= option == 'f';
	}
	open_endpoint();
	fill_queues(receives);
	if (forks && !(child = fork()))
		return pause();
	for (size_t i = 0; i < sizeof(name); i++)
		printf("%02x", name[i]);
	printf(" %d\n", child);
	fflush(stdout);
	if (!polls)
		return pause();
	for (;;)
		fi_cq_read(queue, NULL, 0);
}
