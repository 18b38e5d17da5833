/* station.c: opening an endpoint that keeps to one link and address. */
#include "trial/station.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "command.h"
#include "provider.h"
#include "screen.h"
#include "text.h"

#define NAME_LIMIT 512

static void require(int status, const char *what)
{
	if (status)
		rs_fail(RS_EXIT_FAILED, "cannot %s: %s", what, fi_strerror(-status));
}

static bool is_ripstop(const struct rs_station_attr *attr)
{
	return !strcmp(attr->provider, RS_PROVIDER_NAME);
}

void rs_station_prepare(void)
{
	char *path = rs_provider_make_path();
	struct fi_param *params;
	int count;

	setenv("FI_PROVIDER_PATH", path, 1);
	setenv("FI_PROVIDER", RS_PROVIDER_NAME, 1);
	free(path);
	if (!fi_getparams(&params, &count))
		fi_freeparams(params);
}

static void make_settings(const struct rs_station_attr *attr)
{
	char *text;

	if (!is_ripstop(attr)) {
		unsetenv("FI_PROVIDER");
		return;
	}
	rs_station_prepare();
	if (attr->link != RS_LINK_AUTO)
		setenv("FI_RIPSTOP_LINKS", rs_link_name(attr->link), 1);
	if (attr->end) {
		/* Each peer has one address too, and with a pin no other way to it is tried. */
		text = rs_text_format("%s@%s", attr->end->address,
				      rs_ip_is_v4(&attr->end->subnet.ip) ? "0.0.0.0/0" : "::/0");
		setenv("FI_RIPSTOP_PATHS", text, 1);
		free(text);
	}
}

/* A provider whose addresses are not IP's may answer for any node, and use another interface. */
static bool fits(const struct fi_info *info, const struct rs_station_attr *attr)
{
	struct rs_ip ip;
	uint16_t port;

	if (!attr->end || is_ripstop(attr))
		return true;
	return info->src_addr &&
	       rs_ip_from_sockaddr(info->src_addr, info->src_addrlen, &ip, &port) &&
	       rs_ip_equal(&ip, &attr->end->subnet.ip);
}

static struct fi_info *make_hints(const struct rs_station_attr *attr)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		rs_fail(RS_EXIT_FAILED, "out of memory");
	hints->caps = attr->caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	hints->domain_attr->name = attr->domain ? rs_text_format("%s", attr->domain) : NULL;
	hints->fabric_attr->prov_name = rs_text_format("%s", attr->provider);
	return hints;
}

struct fi_info *rs_station_find(const struct rs_station_attr *attr)
{
	struct fi_info *hints, *list, *found = NULL;
	int status;

	make_settings(attr);
	hints = make_hints(attr);
	status = fi_getinfo(FI_VERSION(1, 17), attr->end ? attr->end->address : NULL, NULL,
			    attr->end ? FI_SOURCE : 0, hints, &list);
	fi_freeinfo(hints);
	if (status == -FI_ENODATA)
		return NULL;
	require(status, "ask libfabric for the provider");

	/* Asking for "tcp" also gives "tcp;ofi_rxm", which serves only where "tcp" does not. */
	for (struct fi_info *info = list; info; info = info->next) {
		bool exact = !strcasecmp(info->fabric_attr->prov_name, attr->provider);

		if (fits(info, attr) && (exact || !found))
			found = info;
		if (found == info && exact)
			break;
	}
	found = found ? fi_dupinfo(found) : NULL;
	fi_freeinfo(list);
	return found;
}

static void register_memory(struct rs_station *station, const struct rs_station_attr *attr)
{
	uint64_t remote = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	int mode = station->info->domain_attr->mr_mode;
	size_t size = attr->memory_size ?: 1;

	station->memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (station->memory == MAP_FAILED)
		rs_fail(RS_EXIT_FAILED, "out of memory");
	if (!(attr->caps & FI_RMA) && !(mode & FI_MR_LOCAL))
		return;
	require(fi_mr_reg(station->domain, station->memory, size,
			  FI_SEND | FI_RECV | (attr->caps & FI_RMA ? remote : 0), 0, 1, 0,
			  &station->region, NULL),
		"register memory");
	if (mode & FI_MR_ENDPOINT) {
		require(fi_mr_bind(station->region, &station->ep->fid, 0), "register memory");
		require(fi_mr_enable(station->region), "register memory");
	}
	station->descriptor = fi_mr_desc(station->region);
}

bool rs_station_open(struct rs_station *station, const struct rs_station_attr *attr)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_TAGGED,
				      .wait_obj = attr->sleeps ? FI_WAIT_FD : FI_WAIT_NONE };
	struct fi_av_attr av_attr = { 0 };
	struct fi_info *info = rs_station_find(attr);

	*station = (struct rs_station){ .info = info };
	if (!info)
		return false;
	av_attr.type = info->domain_attr->av_type;
	require(fi_fabric(info->fabric_attr, &station->fabric, NULL), "open the fabric");
	require(fi_domain(station->fabric, info, &station->domain, NULL), "open a domain");
	require(fi_cq_open(station->domain, &cq_attr, &station->cq, NULL), "open a queue");
	if (attr->sleeps)
		require(fi_control(&station->cq->fid, FI_GETWAIT, &station->wait_fd),
			"open a queue");
	require(fi_av_open(station->domain, &av_attr, &station->av, NULL),
		"open an address vector");
	require(fi_endpoint(station->domain, info, &station->ep, NULL), "open an endpoint");
	require(fi_ep_bind(station->ep, &station->cq->fid, FI_TRANSMIT | FI_RECV), "bind a queue");
	require(fi_ep_bind(station->ep, &station->av->fid, 0), "bind an address vector");
	require(fi_enable(station->ep), "open an endpoint");
	register_memory(station, attr);
	return true;
}

void rs_station_close(struct rs_station *station)
{
	fi_close(&station->ep->fid);
	if (station->region)
		fi_close(&station->region->fid);
	fi_close(&station->av->fid);
	fi_close(&station->cq->fid);
	fi_close(&station->domain->fid);
	fi_close(&station->fabric->fid);
	fi_freeinfo(station->info);
}

json_t *rs_station_card(const struct rs_station *station)
{
	bool by_address = station->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	char text[2 * NAME_LIMIT + 1];
	uint8_t name[NAME_LIMIT];
	size_t size = sizeof(name);

	require(fi_getname(&station->ep->fid, name, &size), "name the endpoint");
	return json_pack("{ss sI sI}", "name", sodium_bin2hex(text, sizeof(text), name, size),
			 "key", (json_int_t)(station->region ? fi_mr_key(station->region) : 0),
			 "base", (json_int_t)(by_address ? (uintptr_t)station->memory : 0));
}

fi_addr_t rs_station_insert(struct rs_station *station, const json_t *card)
{
	const char *text = rs_json_get_text(card, "name");
	uint8_t name[NAME_LIMIT + 1] = { 0 };
	fi_addr_t peer;

	if (sodium_hex2bin(name, NAME_LIMIT, text, strlen(text), NULL, NULL, NULL) ||
	    fi_av_insert(station->av, name, 1, &peer, 0, NULL) != 1)
		rs_fail(RS_EXIT_FAILED, "the provider refused its peer's address");
	return peer;
}

char *rs_station_take_error(struct rs_station *station, void **context)
{
	struct fi_cq_err_entry entry = { 0 };
	const char *detail = NULL;
	char text[256] = "";

	if (fi_cq_readerr(station->cq, &entry, 0) != 1)
		rs_fail(RS_EXIT_FAILED, "the provider reported an error, but does not say which");
	*context = entry.op_context;
	if (entry.prov_errno)
		detail = fi_cq_strerror(station->cq, entry.prov_errno, entry.err_data, text,
					sizeof(text));
	return rs_text_format("%s", detail && *detail ? detail : fi_strerror(abs(entry.err)));
}

struct fi_ripstop_path *rs_station_paths(const struct rs_station *station, size_t *count)
{
	struct fi_ripstop_ops_ep *ops;
	struct fi_ripstop_path *paths;
	ssize_t found;

	*count = 0;
	if (strcmp(station->info->fabric_attr->prov_name, RS_PROVIDER_NAME) != 0)
		return NULL;
	require(fi_open_ops(&station->ep->fid, FI_RIPSTOP_OPS_EP, 0, (void **)&ops, NULL),
		"read the paths");
	found = ops->query_paths(station->ep, NULL, 0, sizeof(*paths));
	*count = found > 0 ? found : 0;
	paths = rs_allocate(*count, sizeof(*paths));
	found = ops->query_paths(station->ep, paths, *count, sizeof(*paths));
	*count = rs_min(*count, found > 0 ? found : 0);
	return paths;
}

char *rs_station_links(const struct fi_ripstop_path *paths, size_t count, fi_addr_t peer)
{
	char *links = NULL;

	for (size_t i = 0; i < count; i++)
		if (paths[i].peer == peer && paths[i].state == FI_RIPSTOP_PATH_ACTIVE)
			rs_items_extend(&links, ',', paths[i].link);
	return links;
}
