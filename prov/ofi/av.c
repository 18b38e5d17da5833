/* av.c: opening, reading and closing an address vector, and keeping its endpoints informed. */
#include "ofi/av.h"

#include <stdio.h>

#include "ofi/av_insert.h"
#include "ofi/eq.h"
#include "ofi/fid_ops.h"
#include "ofi/formats.h"
#include "ofi/pending.h"

#define OPEN_FLAGS (FI_EVENT | FI_READ | FI_SYMMETRIC | FI_AV_USER_ID)
/* An index takes the rest of an fi_addr_t. */
#define CONTEXT_BITS_LIMIT 32
#define REVIEW_INTERVAL (100 * RS_MILLISECOND)

static struct rs_av_table *table_of(struct rs_directory *directory)
{
	return &rs_container_of(directory, struct rs_av, directory)->table;
}

static bool directory_name(struct rs_directory *directory, uint64_t index, struct rs_name *name)
{
	return rs_av_table_name(table_of(directory), index, name);
}

static uint64_t directory_find_identity(struct rs_directory *directory,
					const struct rs_identity *identity)
{
	return rs_av_table_find_identity(table_of(directory), identity);
}

static uint64_t directory_find_service(struct rs_directory *directory, const struct rs_ip *ip,
				       uint16_t port)
{
	return rs_av_table_find_service(table_of(directory), ip, port);
}

static fi_addr_t directory_shown_as(struct rs_directory *directory, uint64_t index)
{
	return rs_av_table_shown_as(table_of(directory), index);
}

int rs_av_attach(struct rs_av *av, struct rs_endpoint *endpoint)
{
	struct rs_endpoint **grown =
		reallocarray(av->endpoints, av->endpoint_count + 1, sizeof(struct rs_endpoint *));

	if (!grown)
		return -FI_ENOMEM;
	av->endpoints = grown;
	av->endpoints[av->endpoint_count++] = endpoint;
	return 0;
}

void rs_av_detach(struct rs_av *av, struct rs_endpoint *endpoint)
{
	for (size_t i = 0; i < av->endpoint_count; i++) {
		if (av->endpoints[i] == endpoint) {
			av->endpoints[i] = av->endpoints[--av->endpoint_count];
			return;
		}
	}
}

static void announce_insert(struct rs_av *av, uint64_t index, const struct rs_name *name)
{
	for (size_t i = 0; i < av->endpoint_count; i++)
		rs_endpoint_inserted(av->endpoints[i], index, name);
}

static void announce_removal(struct rs_av_table *table, uint64_t index)
{
	struct rs_av *av = rs_container_of(table, struct rs_av, table);

	for (size_t i = 0; i < av->endpoint_count; i++)
		rs_endpoint_removed(av->endpoints[i], index);
	rs_pending_peer_removed(av->domain, &av->directory, index);
}

/* A look-up catches up too, but inside an endpoint's own call, where it cannot be told. */
static void announce_changes_of_others(struct rs_av *av)
{
	struct rs_name name;

	rs_av_table_sweep(&av->table, announce_removal);
	rs_av_table_catch_up(&av->table);
	for (; av->announced < av->table.known; av->announced++) {
		if (rs_av_table_name(&av->table, av->announced, &name))
			announce_insert(av, av->announced, &name);
	}
}

static int keep_serving(struct rs_av *av)
{
	struct rs_engine *engine = &av->domain->engine;

	rs_timer_hasten(&engine->site.agenda, &av->review, REVIEW_INTERVAL);
	return rs_av_share_serve(av->share, &engine->poller);
}

static void on_review(struct rs_timer *timer)
{
	struct rs_av *av = rs_container_of(timer, struct rs_av, review);

	if (av->endpoint_count)
		announce_changes_of_others(av);
	keep_serving(av);
}

int rs_av_begin_change(struct rs_av *av)
{
	int result;

	if (av->flags & FI_READ)
		return -FI_EACCES;
	result = av->share ? rs_av_share_lock(av->share) : 0;
	if (result)
		return result;
	rs_engine_lock(&av->domain->engine);
	announce_changes_of_others(av);
	return 0;
}

void rs_av_end_change(struct rs_av *av)
{
	rs_engine_unlock(&av->domain->engine);
	if (av->share)
		rs_av_share_unlock(av->share);
}

int rs_av_add(struct rs_av *av, const struct rs_name *name, const fi_addr_t *user_id,
	      fi_addr_t *address)
{
	int result = rs_av_table_insert(&av->table, name, user_id, address);

	if (result >= 0 && user_id) {
		for (size_t i = 0; i < av->endpoint_count; i++)
			rs_endpoint_relabeled(av->endpoints[i], *address);
	}
	if (result <= 0)
		return result;
	announce_insert(av, *address, name);
	if (av->announced == *address)
		av->announced++;
	return 0;
}

static uint64_t index_of(const struct rs_av *av, fi_addr_t address)
{
	return address & UINT64_MAX >> av->directory.context_bits;
}

/* It removes all that it can, and returns the first error. */
static int av_remove(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
	struct rs_av *av = rs_av_of(fid);
	int result;

	if (flags)
		return -FI_EBADFLAGS;
	if (count && !addresses)
		return -FI_EINVAL;
	result = rs_av_begin_change(av);
	if (result)
		return result;
	for (size_t i = 0; i < count; i++) {
		uint64_t index = index_of(av, addresses[i]);
		int emptied = rs_av_table_remove(&av->table, index);

		if (emptied > 0)
			announce_removal(&av->table, index);
		else if (!result)
			result = emptied;
	}
	rs_av_end_change(av);
	return result;
}

static int av_lookup(struct fid_av *fid, fi_addr_t address, void *buffer, size_t *length)
{
	struct rs_av *av = rs_av_of(fid);
	struct rs_name name;
	bool found;

	if (!length || (*length && !buffer))
		return -FI_EINVAL;
	rs_engine_lock(&av->domain->engine);
	found = rs_av_table_name(&av->table, index_of(av, address), &name);
	rs_engine_unlock(&av->domain->engine);
	if (!found)
		return -FI_EINVAL;
	/* Here, unlike in fi_getname(), an address that was cut short is no error. */
	rs_address_from_name(av->domain->address_format, &name, buffer, length);
	return 0;
}

static int describe(uint32_t format, const void *address, char *text, size_t size)
{
	char whole[RS_NAME_TEXT_SIZE];
	size_t length = sizeof(whole);
	struct rs_name name;

	if (!address ||
	    rs_address_to_name(format, address, rs_address_size(format, address), &name))
		return snprintf(text, size, "(not an address)");
	if (name.kind != RS_NAME_SERVICE)
		return snprintf(text, size, RS_PROVIDER_NAME "://%s",
				rs_name_describe(&name, whole));
	rs_address_from_name(FI_ADDR_STR, &name, whole, &length);
	return snprintf(text, size, "%s", whole);
}

static const char *av_straddr(struct fid_av *fid, const void *address, char *text, size_t *size)
{
	uint32_t format = rs_av_of(fid)->domain->address_format;

	if (!size)
		return NULL;
	*size = (size_t)describe(format, address, text, text ? *size : 0) + 1;
	return text;
}

static int av_set(struct fid_av *fid, struct fi_av_set_attr *attr, struct fid_av_set **set,
		  void *context)
{
	return -FI_ENOSYS;
}

static int av_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rs_av *av = rs_container_of(fid, struct rs_av, fid.fid);
	struct rs_eq *eq = rs_eq_of(other);
	int result = -FI_EINVAL;

	if (flags)
		return -FI_EBADFLAGS;
	rs_engine_lock(&av->domain->engine);
	if (eq && eq->fabric == av->domain->fabric && !av->eq) {
		av->eq = eq;
		eq->users++;
		result = 0;
	}
	rs_engine_unlock(&av->domain->engine);
	return result;
}

/* Under the lock. */
static void stop_serving(struct rs_av *av)
{
	rs_timer_set(&av->domain->engine.site.agenda, &av->review, RS_NEVER);
	rs_av_share_stop(av->share);
}

static int av_close(struct fid *fid)
{
	struct rs_av *av = rs_container_of(fid, struct rs_av, fid.fid);
	bool in_use;

	rs_engine_lock(&av->domain->engine);
	in_use = av->endpoint_count;
	if (!in_use && av->share)
		stop_serving(av);
	rs_engine_unlock(&av->domain->engine);
	if (in_use)
		return -FI_EBUSY;
	rs_av_table_destroy(&av->table);
	if (av->share)
		rs_av_share_close(av->share);
	if (av->eq) {
		rs_eq_forget(av->eq, fid);
		av->eq->users--;
	}
	av->domain->users--;
	free(av->share);
	free(av->endpoints);
	free(av);
	return 0;
}

static struct fi_ops fid_ops = RS_FID_OPS(av_close, av_bind, rs_no_control, rs_no_ops_open);

static struct fi_ops_av av_ops = {
	.size = sizeof(struct fi_ops_av),
	.insert = rs_av_insert,
	.insertsvc = rs_av_insert_service,
	.insertsym = rs_av_insert_symmetric,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = av_set,
};

struct rs_av *rs_av_find(struct fid *fid)
{
	return fid->ops == &fid_ops ? rs_container_of(fid, struct rs_av, fid.fid) : NULL;
}

static int open_named(struct rs_av *av, struct fi_av_attr *attr)
{
	int result;

	av->share = malloc(sizeof(*av->share));
	if (!av->share)
		return -FI_ENOMEM;
	result = rs_av_share_open(av->share, attr->name, attr->count, attr->flags & FI_READ);
	if (result)
		goto free_share;
	rs_av_table_init(&av->table, &av->share->storage);
	rs_timer_init(&av->review, on_review);
	rs_engine_lock(&av->domain->engine);
	result = keep_serving(av);
	if (result)
		stop_serving(av);
	rs_engine_unlock(&av->domain->engine);
	if (result)
		goto close_share;
	/* An address is an index, which is the same for every holder wherever it maps the table. */
	if (!attr->map_addr)
		attr->map_addr = av->share->storage.addresses;
	return 0;

close_share:
	rs_av_share_close(av->share);
free_share:
	free(av->share);
	return result;
}

static int check_attr(const struct fi_av_attr *attr)
{
	if (attr->flags & ~OPEN_FLAGS)
		return -FI_EBADFLAGS;
	if ((unsigned int)attr->type > FI_AV_TABLE || (attr->flags & FI_READ && !attr->name) ||
	    attr->rx_ctx_bits < 0 || attr->rx_ctx_bits > CONTEXT_BITS_LIMIT)
		return -FI_EINVAL;
	return 0;
}

int rs_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
	       void *context)
{
	int result = attr && fid ? check_attr(attr) : -FI_EINVAL;
	struct rs_av *av;

	if (result)
		return result;
	av = malloc(sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	*av = (struct rs_av){
		.fid = { .fid = { FI_CLASS_AV, context, &fid_ops }, .ops = &av_ops },
		.directory = { .name = directory_name,
			       .find_identity = directory_find_identity,
			       .find_service = directory_find_service,
			       .shown_as = directory_shown_as,
			       .context_bits = (unsigned int)attr->rx_ctx_bits },
		.domain = rs_domain_of(domain),
		.flags = attr->flags,
	};
	if (attr->name)
		result = open_named(av, attr);
	else
		rs_av_table_init(&av->table, NULL);
	if (result) {
		free(av);
		return result;
	}
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->domain->users++;
	*fid = &av->fid;
	return 0;
}
