/* paths.c: shows a program the states and counters of an endpoint's paths. */
#include "ofi/paths.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "channel/survey.h"
#include "ofi/ep.h"
#include "ofi/fid_ops.h"

static_assert(FI_RIPSTOP_TEXT_SIZE >= RS_IP_TEXT_SIZE, "a path has room for any address");

static void write_address(char text[FI_RIPSTOP_TEXT_SIZE], const struct rs_ip *ip)
{
	if (!rs_ip_is_unspecified(ip))
		rs_ip_format(ip, text);
}

/* @place has the layout of the header that the program was built with, older or newer. */
static void export_path(void *place, size_t size, const struct rs_path_status *status)
{
	static const enum fi_ripstop_path_state states[] = {
		[RS_PATH_ACTIVE] = FI_RIPSTOP_PATH_ACTIVE,
		[RS_PATH_STANDBY] = FI_RIPSTOP_PATH_STANDBY,
		[RS_PATH_CONNECTING] = FI_RIPSTOP_PATH_CONNECTING,
		[RS_PATH_DOWN] = FI_RIPSTOP_PATH_DOWN,
		[RS_PATH_DRAINED] = FI_RIPSTOP_PATH_DRAINED,
		[RS_PATH_PARKED] = FI_RIPSTOP_PATH_PARKED,
	};
	struct fi_ripstop_path path = {
		.peer = status->peer,
		.state = states[status->state],
		.sent = status->sent,
		.received = status->received,
		.failovers = status->failovers,
		.replayed = status->replayed,
	};

	snprintf(path.link, sizeof(path.link), "%s", rs_link_name(status->link));
	snprintf(path.device, sizeof(path.device), "%s", status->interface);
	write_address(path.local, &status->local);
	write_address(path.remote, &status->remote);
	memset(place, 0, size);
	memcpy(place, &path, rs_min(size, sizeof(path)));
}

/* Under the lock. */
static ssize_t export_paths(const struct rs_endpoint *endpoint, char *paths, size_t count,
			    size_t size)
{
	size_t total = rs_endpoint_paths(endpoint, NULL, 0);
	struct rs_path_status *statuses;

	count = rs_min(count, total);
	if (!count)
		return (ssize_t)total;
	statuses = calloc(count, sizeof(*statuses));
	if (!statuses)
		return -FI_ENOMEM;
	rs_endpoint_paths(endpoint, statuses, count);
	for (size_t i = 0; i < count; i++)
		export_path(paths + i * size, size, &statuses[i]);
	free(statuses);
	return (ssize_t)total;
}

static ssize_t query_paths(struct fid_ep *fid, struct fi_ripstop_path *paths, size_t count,
			   size_t size)
{
	struct rs_ep *ep = fid ? rs_ep_find(&fid->fid) : NULL;
	ssize_t result;

	if (!ep || (count && (!paths || !size)))
		return -FI_EINVAL;
	rs_engine_lock(ep->source.engine);
	result = export_paths(&ep->endpoint, (char *)paths, count, size);
	rs_engine_unlock(ep->source.engine);
	return result;
}

int rs_paths_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	static struct fi_ripstop_ops_ep table = { sizeof(table), query_paths };

	return rs_ops_offer(FI_RIPSTOP_OPS_EP, &table, name, flags, ops);
}
