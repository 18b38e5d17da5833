/* mr.c: registering memory, and the windows and new keys of fi_ext_ripstop.h. */
#include "ofi/mr.h"

#include "ofi/cntr.h"
#include "ofi/ep.h"
#include "ofi/eq.h"
#include "ofi/fid_ops.h"
#include "ofi/msg.h"
#include "xfer/endpoint.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define ANY_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_COLLECTIVE | REMOTE_ACCESS)
#define REGISTER_FLAGS (FI_RMA_EVENT | FI_RMA_PMEM)

/* A region or a window. The engine's lock guards what can change. */
struct rs_mr {
	struct fid_mr fid;
	struct rs_domain *domain;
	struct rs_cntr *cntr;
	struct rs_list owner_node; /* among its endpoint's regions, while that is open */
	struct rs_area area;
};

static struct fi_ops fid_ops;

/* Returns NULL if @fid is no region or window of this provider. */
static struct rs_mr *mr_of(struct fid *fid)
{
	return fid && fid->ops == &fid_ops ? rs_container_of(fid, struct rs_mr, fid.fid) : NULL;
}

static struct rs_mr *mr_new(struct rs_domain *domain, void *context)
{
	struct rs_mr *mr = malloc(sizeof(*mr));

	if (!mr)
		return NULL;
	mr->fid = (struct fid_mr){ .fid = { FI_CLASS_MR, context, &fid_ops }, .mem_desc = mr };
	mr->domain = domain;
	mr->cntr = NULL;
	rs_list_init(&mr->owner_node);
	rs_area_init(&mr->area);
	return mr;
}

/* Under the lock. */
static void give_fresh_key(struct rs_mr *mr)
{
	rs_keys_insert_fresh(&mr->domain->memory.keys, &mr->area.region);
	mr->fid.key = mr->area.region.key;
}

static int mr_close(struct fid *fid)
{
	struct rs_mr *mr = mr_of(fid);
	struct rs_domain *domain = mr->domain;
	bool in_use;

	rs_engine_lock(&domain->engine);
	in_use = mr->area.region.windows;
	if (!in_use) {
		rs_area_revoke(&domain->memory, &mr->area);
		rs_region_fini(&mr->area.region);
		rs_list_remove(&mr->owner_node);
		if (domain->mr_events)
			rs_eq_forget(domain->eq, fid);
	}
	rs_engine_unlock(&domain->engine);
	if (in_use)
		return -FI_EBUSY;
	if (mr->cntr)
		mr->cntr->users--;
	domain->users--;
	free(mr);
	return 0;
}

static int bind_counter(struct rs_mr *mr, struct rs_cntr *cntr, uint64_t flags)
{
	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	if (cntr->domain != mr->domain)
		return -FI_EDOMAIN;
	if (mr->cntr || mr->area.region.parent)
		return -FI_EINVAL;
	mr->cntr = cntr;
	cntr->users++;
	mr->area.region.observer = &cntr->counter;
	return 0;
}

static int bind_endpoint(struct rs_mr *mr, struct rs_ep *ep, uint64_t flags)
{
	struct rs_region *region = &mr->area.region;

	if (flags)
		return -FI_EBADFLAGS;
	if (ep->context.domain != mr->domain)
		return -FI_EDOMAIN;
	if (rs_list_linked(&mr->owner_node))
		return region->owner == &ep->endpoint ? 0 : -FI_EINVAL;
	/* Its windows would not follow it. */
	if (region->windows)
		return -FI_EBUSY;
	region->owner = &ep->endpoint;
	rs_list_append(&ep->regions, &mr->owner_node);
	return 0;
}

void rs_mr_disown_all(struct rs_list *regions)
{
	rs_list_for_each_safe(mr, regions, struct rs_mr, owner_node) {
		/* A later endpoint may get the memory of this one, but never that of the domain. */
		mr->area.region.owner = mr->domain;
		rs_list_remove(&mr->owner_node);
	}
}

static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rs_ep *ep = rs_ep_find(other);
	struct rs_cntr *cntr = rs_cntr_of(other);
	struct rs_mr *mr = mr_of(fid);
	int result;

	if (!ep && !cntr)
		return -FI_EINVAL;
	rs_engine_lock(&mr->domain->engine);
	result = cntr ? bind_counter(mr, cntr, flags) : bind_endpoint(mr, ep, flags);
	rs_engine_unlock(&mr->domain->engine);
	return result;
}

static int get_raw(struct rs_mr *mr, const struct fi_mr_raw_attr *raw)
{
	size_t room;

	if (!raw || !raw->key_size || !raw->base_addr)
		return -FI_EINVAL;
	if (raw->flags)
		return -FI_EBADFLAGS;
	room = *raw->key_size;
	*raw->key_size = sizeof(mr->fid.key);
	if (room < sizeof(mr->fid.key))
		return -FI_ETOOSMALL;
	if (!raw->raw_key)
		return -FI_EINVAL;
	memcpy(raw->raw_key, &mr->fid.key, sizeof(mr->fid.key));
	*raw->base_addr = mr->area.region.base;
	return 0;
}

/* Memory is reached by its addresses, so new pages matter only to how it is made durable. */
static int refresh(struct rs_mr *mr, const struct fi_mr_modify *modify)
{
	struct rs_region *region = &mr->area.region;
	enum rs_durability durability;
	int result;

	if (!modify)
		return -FI_EINVAL;
	if (modify->flags)
		return -FI_EBADFLAGS;
	if (region->durability == RS_DURABLE_NO)
		return 0;
	result = rs_durable_classify(region->iov, region->iov_count, &durability);
	if (result)
		return result;
	rs_engine_lock(&mr->domain->engine);
	if (region->windows && durability != region->durability)
		result = -FI_EBUSY;
	else
		region->durability = durability;
	rs_engine_unlock(&mr->domain->engine);
	return result;
}

static int mr_control(struct fid *fid, int command, void *argument)
{
	switch (command) {
	case FI_ENABLE:
		/* No mode that starts a region disabled is ever asked for. */
		return 0;
	case FI_REFRESH:
		return refresh(mr_of(fid), argument);
	case FI_GET_RAW_MR:
		return get_raw(mr_of(fid), argument);
	default:
		return -FI_ENOSYS;
	}
}

static struct fi_ops fid_ops = RS_FID_OPS(mr_close, mr_bind, mr_control, rs_no_ops_open);

static int describe_region(struct rs_mr *mr, const struct fi_mr_attr *attr, uint64_t flags)
{
	struct rs_region *region = &mr->area.region;
	struct rs_domain *domain = mr->domain;
	bool by_address = domain->mr_mode & FI_MR_VIRT_ADDR && attr->iov_count;
	uint64_t base = by_address ? (uintptr_t)attr->mr_iov[0].iov_base : 0;
	int result = rs_region_init(region, attr->mr_iov, attr->iov_count, base, attr->access);

	if (result)
		return result;
	region->auth_key = domain->auth_key;
	/* An older program's structure ends before the key. */
	if (!rs_api_is_old(domain->fabric->fid.api_version) && attr->auth_key_size) {
		if (!attr->auth_key)
			return -FI_EINVAL;
		rs_auth_key_make(&region->auth_key, attr->auth_key, attr->auth_key_size);
	}
	if (flags & FI_RMA_PMEM)
		return rs_durable_classify(attr->mr_iov, attr->iov_count, &region->durability);
	return 0;
}

/* Under the lock. */
static int publish_region(struct rs_mr *mr, const struct fi_mr_attr *attr)
{
	struct rs_domain *domain = mr->domain;
	int result = 0;

	/* The key that a program asks for counts only if peers may use it. */
	if (domain->mr_mode & FI_MR_PROV_KEY || !(attr->access & REMOTE_ACCESS)) {
		give_fresh_key(mr);
	} else {
		result =
			rs_keys_insert(&domain->memory.keys, &mr->area.region, attr->requested_key);
		mr->fid.key = attr->requested_key;
	}
	if (!result && domain->mr_events)
		result = rs_eq_post(
			domain->eq, FI_MR_COMPLETE,
			&(struct fi_eq_entry){ .fid = &mr->fid.fid, .context = attr->context });
	if (result)
		rs_keys_revoke(&domain->memory.keys, &mr->area.region);
	return result;
}

static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			 struct fid_mr **region)
{
	struct rs_domain *domain = rs_container_of(fid, struct rs_domain, fid.fid);
	struct rs_mr *mr;
	int result;

	if (flags & ~REGISTER_FLAGS)
		return -FI_EBADFLAGS;
	if (!attr || !region || (attr->iov_count && !attr->mr_iov) || attr->offset ||
	    attr->access & ~ANY_ACCESS)
		return -FI_EINVAL;
	mr = mr_new(domain, attr->context);
	if (!mr)
		return -FI_ENOMEM;
	result = describe_region(mr, attr, flags);
	if (!result) {
		rs_engine_lock(&domain->engine);
		result = publish_region(mr, attr);
		if (!result) {
			domain->users++;
			*region = &mr->fid;
		}
		rs_engine_unlock(&domain->engine);
	}
	if (result)
		free(mr);
	return result;
}

static int register_vector(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
			   uint64_t offset, uint64_t requested_key, uint64_t flags,
			   struct fid_mr **region, void *context)
{
	struct fi_mr_attr attr = {
		.mr_iov = iov,
		.iov_count = count,
		.access = access,
		.offset = offset,
		.requested_key = requested_key,
		.context = context,
	};

	return register_attr(fid, &attr, flags, region);
}

static int register_buffer(struct fid *fid, const void *buffer, size_t length, uint64_t access,
			   uint64_t offset, uint64_t requested_key, uint64_t flags,
			   struct fid_mr **region, void *context)
{
	struct iovec iov = { (void *)buffer, length };

	return register_vector(fid, &iov, 1, access, offset, requested_key, flags, region, context);
}

struct fi_ops_mr rs_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = register_buffer,
	.regv = register_vector,
	.regattr = register_attr,
};

static int window_open(struct fid_mr *region, uint64_t offset, size_t length, uint64_t access,
		       struct fid_mr **fid, void *context)
{
	struct rs_mr *parent = region ? mr_of(&region->fid) : NULL;
	struct rs_domain *domain;
	struct rs_mr *window;
	int result;

	if (!parent || !fid)
		return -FI_EINVAL;
	domain = parent->domain;
	window = mr_new(domain, context);
	if (!window)
		return -FI_ENOMEM;
	rs_engine_lock(&domain->engine);
	result = rs_window_init(&window->area.region, &parent->area.region, offset, length, access,
				domain->mr_mode & FI_MR_VIRT_ADDR);
	if (!result)
		give_fresh_key(window);
	if (!result && rs_list_linked(&parent->owner_node))
		rs_list_append(&parent->owner_node, &window->owner_node);
	rs_engine_unlock(&domain->engine);
	if (result) {
		free(window);
		return result;
	}
	domain->users++;
	*fid = &window->fid;
	return 0;
}

/* Revokes the key of @fid, and gives it a new one if there is a place to store that. */
static int replace_key(struct fid_mr *fid, uint64_t *key)
{
	struct rs_mr *mr = fid ? mr_of(&fid->fid) : NULL;

	if (!mr)
		return -FI_EINVAL;
	rs_engine_lock(&mr->domain->engine);
	rs_area_revoke(&mr->domain->memory, &mr->area);
	if (key) {
		give_fresh_key(mr);
		*key = mr->fid.key;
	}
	rs_engine_unlock(&mr->domain->engine);
	return 0;
}

static int invalidate(struct fid_mr *fid)
{
	return replace_key(fid, NULL);
}

static int rekey(struct fid_mr *fid, uint64_t *key)
{
	return key ? replace_key(fid, key) : -FI_EINVAL;
}

static struct fi_ripstop_ops_mr extension_ops = {
	.size = sizeof(struct fi_ripstop_ops_mr),
	.window_open = window_open,
	.invalidate = invalidate,
	.rekey = rekey,
	.send_invalidate = rs_send_invalidate,
	.tsend_invalidate = rs_tsend_invalidate,
};

int rs_mr_ops_open(struct fid *domain, const char *name, uint64_t flags, void **ops, void *context)
{
	return rs_ops_offer(FI_RIPSTOP_OPS_MR, &extension_ops, name, flags, ops);
}
