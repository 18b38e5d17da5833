/* domain.c: the calls of fi_domain(3). */
#include "ofi/domain.h"

#include <stdlib.h>

#include "base/log.h"
#include "ofi/atomic.h"
#include "ofi/av.h"
#include "ofi/cntr.h"
#include "ofi/cq.h"
#include "ofi/deferred.h"
#include "ofi/ep.h"
#include "ofi/eq.h"
#include "ofi/fid_ops.h"
#include "ofi/info.h"
#include "ofi/mr.h"
#include "ofi/poll_set.h"

static int mr_mode_of(const struct fi_domain_attr *attr)
{
	int optional = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;

	return attr->mr_mode & FI_MR_BASIC ? optional : attr->mr_mode & optional;
}

static struct rs_auth_key auth_key_of(const struct fi_domain_attr *attr)
{
	struct rs_auth_key auth_key;

	rs_auth_key_make(&auth_key, attr->auth_key, attr->auth_key ? attr->auth_key_size : 0);
	return auth_key;
}

static int domain_endpoint2(struct fid_domain *fid, struct fi_info *info, struct fid_ep **ep,
			    uint64_t flags, void *context)
{
	return flags ? -FI_ENOSYS : rs_ep_open(fid, info, ep, context);
}

static int domain_query_collective(struct fid_domain *fid, enum fi_collective_op operation,
				   struct fi_collective_attr *attr, uint64_t flags)
{
	return -FI_ENOSYS;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rs_domain *domain = rs_container_of(fid, struct rs_domain, fid.fid);
	struct rs_eq *eq = rs_eq_of(other);
	bool vacant;

	if (flags & ~FI_REG_MR)
		return -FI_EBADFLAGS;
	if (!eq) {
		rs_log_info("only an event queue of this provider can be bound to a domain");
		return -FI_EINVAL;
	}
	rs_engine_lock(&domain->engine);
	vacant = !domain->eq;
	if (vacant) {
		domain->eq = eq;
		domain->mr_events = flags & FI_REG_MR;
		eq->users++;
	}
	rs_engine_unlock(&domain->engine);
	if (!vacant)
		rs_log_info("the domain has an event queue already");
	return vacant ? 0 : -FI_EINVAL;
}

/* A raw key is the key itself. */
static int map_raw_key(const struct fi_mr_map_raw *map)
{
	if (!map || !map->raw_key || !map->key || map->key_size != sizeof(*map->key))
		return -FI_EINVAL;
	if (map->flags)
		return -FI_EBADFLAGS;
	memcpy(map->key, map->raw_key, sizeof(*map->key));
	return 0;
}

static int domain_control(struct fid *fid, int command, void *argument)
{
	if (command == FI_MAP_RAW_MR)
		return map_raw_key(argument);
	if (command == FI_UNMAP_KEY)
		return 0;
	return rs_deferred_control(rs_container_of(fid, struct rs_domain, fid.fid), command,
				   argument);
}

static int domain_close(struct fid *fid)
{
	struct rs_domain *domain = rs_container_of(fid, struct rs_domain, fid.fid);

	if (domain->users)
		return -FI_EBUSY;
	rs_engine_close(&domain->engine);
	rs_memory_destroy(&domain->memory);
	if (domain->eq)
		domain->eq->users--;
	domain->fabric->users--;
	fi_freeinfo(domain->info);
	free(domain);
	return 0;
}

static struct fi_ops fid_ops =
	RS_FID_OPS(domain_close, domain_bind, domain_control, rs_mr_ops_open);

static struct fi_ops_domain domain_ops = {
	.size = sizeof(domain_ops),
	.av_open = rs_av_open,
	.cq_open = rs_cq_open,
	.endpoint = rs_ep_open,
	.scalable_ep = rs_scalable_ep_open,
	.cntr_open = rs_cntr_open,
	.poll_open = rs_poll_set_open,
	.stx_ctx = rs_stx_open,
	.srx_ctx = rs_srx_open,
	.query_atomic = rs_atomic_query,
	.query_collective = domain_query_collective,
	.endpoint2 = domain_endpoint2,
};

bool rs_domain_fits(struct fid_domain *fid, const struct fi_info *info)
{
	struct rs_auth_key auth_key = auth_key_of(info->domain_attr);
	const struct rs_domain *domain = rs_domain_of(fid);

	return fid->fid.ops == &fid_ops && domain->address_format == info->addr_format &&
	       domain->mr_mode == mr_mode_of(info->domain_attr) &&
	       rs_auth_key_equal(&domain->auth_key, &auth_key) &&
	       (domain->info->domain_attr->threading != FI_THREAD_DOMAIN ||
		info->domain_attr->threading == FI_THREAD_DOMAIN);
}

static bool is_whole(const struct fi_info *info)
{
	if (info && info->tx_attr && info->rx_attr && info->ep_attr && info->domain_attr &&
	    info->fabric_attr)
		return true;
	rs_log_info("fi_domain needs an fi_info with all its attributes, as fi_getinfo gives");
	return false;
}

int rs_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		   void *context)
{
	struct rs_settings settings;
	struct rs_domain *domain;
	int result;

	if (!fid || !is_whole(info) || !rs_info_acceptable(info))
		return -FI_EINVAL;
	result = rs_settings_load(&settings);
	if (result)
		return result;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	domain->info = fi_dupinfo(info);
	if (!domain->info) {
		result = -FI_ENOMEM;
		goto free_domain;
	}
	result = rs_engine_open(&domain->engine, &settings,
				info->domain_attr->threading == FI_THREAD_DOMAIN);
	if (result)
		goto free_info;
	domain->fid = (struct fid_domain){ { FI_CLASS_DOMAIN, context, &fid_ops },
					   &domain_ops,
					   &rs_mr_ops };
	domain->info->handle = NULL;
	domain->address_format = info->addr_format;
	domain->mr_mode = mr_mode_of(info->domain_attr);
	domain->auth_key = auth_key_of(info->domain_attr);
	rs_memory_init(&domain->memory);
	rs_list_init(&domain->work);
	domain->fabric = rs_fabric_of(fabric);
	domain->fabric->users++;
	*fid = &domain->fid;
	return 0;

free_info:
	fi_freeinfo(domain->info);
free_domain:
	free(domain);
	return result;
}
