/* fabric.c: the calls of fi_fabric(3), and fi_trywait(). */
#include "ofi/fabric.h"

#include <stdlib.h>
#include <strings.h>

#include "base/log.h"
#include "ofi/cntr.h"
#include "ofi/cq.h"
#include "ofi/eq.h"
#include "ofi/fid_ops.h"
#include "ofi/pep.h"
#include "ofi/wait_set.h"

static int open_engine(struct rs_fabric *fabric)
{
	struct rs_engine *engine = calloc(1, sizeof(*engine));
	int result;

	if (!engine)
		return -FI_ENOMEM;
	result = rs_engine_open(engine, &fabric->settings, false);
	if (result)
		free(engine);
	else
		fabric->engine = engine;
	return result;
}

int rs_fabric_start_engine(struct rs_fabric *fabric)
{
	int result;

	pthread_mutex_lock(&fabric->mutex);
	result = fabric->engine ? 0 : open_engine(fabric);
	pthread_mutex_unlock(&fabric->mutex);
	return result;
}

static int try_one(struct fid *fid)
{
	struct rs_wait_set *set = rs_wait_set_of(fid);
	struct rs_cntr *cntr = rs_cntr_of(fid);
	struct rs_cq *cq = rs_cq_of(fid);
	struct rs_eq *eq = rs_eq_of(fid);

	if (cq)
		return rs_waitable_try(&cq->waitable);
	if (cntr)
		return rs_waitable_try(&cntr->waitable);
	if (eq)
		return rs_waitable_try(&eq->waitable);
	if (set)
		return rs_wait_set_try(set);
	rs_log_info("fi_trywait takes only queues, counters and wait sets of this provider");
	return -FI_EINVAL;
}

static int fabric_trywait(struct fid_fabric *fid, struct fid **fids, int count)
{
	int result = count < 0 || (count && !fids) ? -FI_EINVAL : 0;

	for (int i = 0; !result && i < count; i++)
		result = try_one(fids[i]);
	return result;
}

static int fabric_domain2(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
			  uint64_t flags, void *context)
{
	return flags ? -FI_ENOSYS : rs_domain_open(fid, info, domain, context);
}

static int fabric_close(struct fid *fid)
{
	struct rs_fabric *fabric = rs_container_of(fid, struct rs_fabric, fid.fid);

	if (fabric->users)
		return -FI_EBUSY;
	if (fabric->engine)
		rs_engine_close(fabric->engine);
	free(fabric->engine);
	pthread_mutex_destroy(&fabric->mutex);
	free(fabric);
	return 0;
}

static struct fi_ops fid_ops = RS_FID_OPS(fabric_close, rs_no_bind, rs_no_control, rs_no_ops_open);

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = rs_domain_open,
	.passive_ep = rs_pep_open,
	.eq_open = rs_eq_open,
	.wait_open = rs_wait_set_open,
	.trywait = fabric_trywait,
	.domain2 = fabric_domain2,
};

bool rs_fabric_is_ours(const struct fid_fabric *fid)
{
	return fid->fid.ops == &fid_ops;
}

int rs_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context)
{
	struct rs_fabric *fabric;
	int result;

	if (strcasecmp(attr->name, RS_PROVIDER_NAME) != 0) {
		rs_log_info("there is no fabric \"%s\", only \"" RS_PROVIDER_NAME "\"", attr->name);
		return -FI_ENODATA;
	}
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	result = rs_settings_load(&fabric->settings);
	if (result) {
		free(fabric);
		return result;
	}
	fabric->fid = (struct fid_fabric){ { FI_CLASS_FABRIC, context, &fid_ops },
					   &fabric_ops,
					   attr->api_version };
	pthread_mutex_init(&fabric->mutex, NULL);
	*fid = &fabric->fid;
	return 0;
}
