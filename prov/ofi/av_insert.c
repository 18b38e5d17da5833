/* av_insert.c: turning what a program inserts into names, and reporting how each one fared. */
#include "ofi/av_insert.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>

#include "base/log.h"
#include "ofi/av.h"
#include "ofi/eq.h"
#include "ofi/formats.h"

#define INSERT_FLAGS (FI_MORE | FI_SYNC_ERR | FI_AV_USER_ID)
/* Names are made outside the lock, since that may ask a name server, and go in so many at once. */
#define BATCH_SIZE 64

/* One call. */
struct insertion {
	struct rs_av *av;
	size_t count;
	fi_addr_t *results;
	uint64_t flags;
	void *context;
	/* Called once for each position, in order. */
	int (*make_name)(struct insertion *insertion, size_t position, struct rs_name *name);
	struct rs_eq *eq; /* under FI_EVENT */
	size_t inserted;
};

struct array_insertion {
	struct insertion insertion;
	const char *next;
};

struct range_insertion {
	struct insertion insertion;
	const char *node;
	const char *service;
	size_t service_count;
	struct rs_name first; /* of the current node */
	int error;
};

struct item {
	struct rs_name name;
	fi_addr_t address;
	int error;
};

static int make_item(struct insertion *insertion, size_t position, struct rs_name *name)
{
	int result = insertion->make_name(insertion, position, name);

	if (!result && name->kind == RS_NAME_SERVICE && (!name->port || !name->count))
		return -FI_EADDRNOTAVAIL;
	return result;
}

static int report_item(struct insertion *insertion, size_t position, const struct item *item)
{
	if (insertion->results)
		insertion->results[position] = item->error ? FI_ADDR_NOTAVAIL : item->address;
	if (insertion->flags & FI_SYNC_ERR)
		((int *)insertion->context)[position] = -item->error;
	if (!item->error) {
		insertion->inserted++;
		return 0;
	}
	rs_log_info("address %zu was not inserted: %s", position, fi_strerror(-item->error));
	if (!insertion->eq)
		return 0;
	return rs_eq_post_error(
		insertion->eq,
		&(struct fi_eq_err_entry){ .fid = &insertion->av->fid.fid,
					   .context = insertion->context,
					   .data = position,
					   .err = -item->error,
					   .prov_errno = FI_RIPSTOP_CAUSE_NOT_INSERTED });
}

static void add_items(struct insertion *insertion, size_t first, struct item *items, size_t count)
{
	int refusal = rs_av_begin_change(insertion->av);

	for (size_t i = 0; i < count; i++) {
		const fi_addr_t *user_id =
			insertion->flags & FI_AV_USER_ID ? &insertion->results[first + i] : NULL;
		struct item *item = &items[i];

		if (!item->error)
			item->error = refusal;
		if (!item->error)
			item->error =
				rs_av_add(insertion->av, &item->name, user_id, &item->address);
	}
	if (!refusal)
		rs_av_end_change(insertion->av);
}

/* Returns an error only if an event was lost. */
static int insert_batch(struct insertion *insertion, size_t first, size_t count)
{
	struct item items[BATCH_SIZE];
	int result = 0;

	for (size_t i = 0; i < count; i++)
		items[i].error = make_item(insertion, first + i, &items[i].name);
	add_items(insertion, first, items, count);
	for (size_t i = 0; i < count; i++)
		result = report_item(insertion, first + i, &items[i]) ?: result;
	return result;
}

static int prepare(struct insertion *insertion)
{
	struct rs_av *av = insertion->av;
	uint64_t flags = insertion->flags;

	if (flags & ~INSERT_FLAGS || (flags & FI_SYNC_ERR && av->flags & FI_EVENT))
		return -FI_EBADFLAGS;
	if (insertion->count > INT_MAX || (flags & FI_SYNC_ERR && !insertion->context) ||
	    (flags & FI_AV_USER_ID && !insertion->results))
		return -FI_EINVAL;
	if (av->flags & FI_READ)
		return -FI_EACCES;
	if (!(av->flags & FI_EVENT))
		return 0;
	rs_engine_lock(&av->domain->engine);
	insertion->eq = av->eq;
	rs_engine_unlock(&av->domain->engine);
	return insertion->eq ? 0 : -FI_ENOEQ;
}

static int insert_all(struct insertion *insertion)
{
	int result = prepare(insertion);

	if (result)
		return result;
	for (size_t first = 0; first < insertion->count; first += BATCH_SIZE) {
		size_t count = rs_min(BATCH_SIZE, insertion->count - first);

		result = insert_batch(insertion, first, count) ?: result;
	}
	if (!insertion->eq)
		return (int)insertion->inserted;
	if (result)
		return result;
	return rs_eq_post(insertion->eq, FI_AV_COMPLETE,
			  &(struct fi_eq_entry){ .fid = &insertion->av->fid.fid,
						 .context = insertion->context,
						 .data = insertion->inserted });
}

static int name_from_array(struct insertion *insertion, size_t position, struct rs_name *name)
{
	struct array_insertion *array =
		rs_container_of(insertion, struct array_insertion, insertion);
	uint32_t format = insertion->av->domain->address_format;
	const char *address = array->next;
	size_t size;

	if (format == FI_ADDR_STR)
		address = ((const char *const *)(const void *)array->next)[position];
	if (!address)
		return -FI_EINVAL;
	size = rs_address_size(format, address);
	if (format != FI_ADDR_STR)
		array->next += size;
	return rs_address_to_name(format, address, size, name);
}

int rs_av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *results,
		 uint64_t flags, void *context)
{
	struct array_insertion array = {
		.insertion = { .av = rs_av_of(fid),
			       .count = count,
			       .results = results,
			       .flags = flags,
			       .context = context,
			       .make_name = name_from_array },
		.next = addresses,
	};

	return count && !addresses ? -FI_EINVAL : insert_all(&array.insertion);
}

static int step_ip(struct rs_ip ip, size_t steps, char text[RS_IP_TEXT_SIZE])
{
	size_t first = rs_ip_is_v4(&ip) ? sizeof(ip) - 4 : 0;

	for (size_t i = sizeof(ip); i-- > first; steps >>= 8) {
		steps += ip.bytes[i];
		ip.bytes[i] = (uint8_t)steps;
	}
	rs_ip_format(&ip, text);
	return steps ? -FI_EINVAL : 0;
}

/* The number that ends a host's name keeps its leading zeros: node08, node09, node10. */
static int step_host(const char *host, size_t steps, char text[NI_MAXHOST])
{
	int length = (int)strnlen(host, NI_MAXHOST), stem = length;
	int written;

	while (stem && length - stem < 9 && isdigit((unsigned char)host[stem - 1]))
		stem--;
	if (stem == length)
		return -FI_EINVAL;
	written = snprintf(text, NI_MAXHOST, "%.*s%0*lu", stem, host, length - stem,
			   strtoul(host + stem, NULL, 10) + steps);
	return written < NI_MAXHOST ? 0 : -FI_EINVAL;
}

static int step_node(const char *node, size_t steps, char text[NI_MAXHOST])
{
	struct rs_ip ip;

	if (!node || strstr(node, "://"))
		return -FI_EINVAL;
	if (inet_pton(AF_INET, node, &ip) == 1)
		return step_ip(rs_ip_from_v4(&ip), steps, text);
	if (inet_pton(AF_INET6, node, &ip) == 1)
		return step_ip(ip, steps, text);
	return step_host(node, steps, text);
}

static int resolve_node(struct range_insertion *range, size_t steps)
{
	uint32_t format = range->insertion.av->domain->address_format;
	char node[NI_MAXHOST];

	if (steps && step_node(range->node, steps, node))
		return -FI_EINVAL;
	return rs_address_resolve(format, steps ? node : range->node, range->service, 0,
				  &range->first);
}

static int name_from_range(struct insertion *insertion, size_t position, struct rs_name *name)
{
	struct range_insertion *range =
		rs_container_of(insertion, struct range_insertion, insertion);
	size_t service = position % range->service_count;

	if (!service)
		range->error = resolve_node(range, position / range->service_count);
	if (range->error)
		return range->error;
	if (!range->first.port || range->first.port + service > UINT16_MAX)
		return -FI_EADDRNOTAVAIL;
	*name = range->first;
	name->port += (uint16_t)service;
	return 0;
}

int rs_av_insert_symmetric(struct fid_av *fid, const char *node, size_t node_count,
			   const char *service, size_t service_count, fi_addr_t *results,
			   uint64_t flags, void *context)
{
	struct range_insertion range = {
		.insertion = { .av = rs_av_of(fid),
			       .results = results,
			       .flags = flags,
			       .context = context,
			       .make_name = name_from_range },
		.node = node,
		.service = service,
		.service_count = service_count,
	};
	char last[NI_MAXHOST];

	if ((!node && !service) ||
	    __builtin_mul_overflow(node_count, service_count, &range.insertion.count))
		return -FI_EINVAL;
	if (node_count > 1 && step_node(node, node_count - 1, last)) {
		rs_log_info("\"%s\" does not begin a range of %zu nodes", node ?: "", node_count);
		return -FI_EINVAL;
	}
	return insert_all(&range.insertion);
}

int rs_av_insert_service(struct fid_av *fid, const char *node, const char *service,
			 fi_addr_t *result, uint64_t flags, void *context)
{
	return rs_av_insert_symmetric(fid, node, 1, service, 1, result, flags, context);
}
