/* poll_set.c: fi_poll_open() and fi_poll(). */
#include "ofi/poll_set.h"

#include <stdlib.h>

#include "base/log.h"
#include "ofi/cntr.h"
#include "ofi/cq.h"
#include "ofi/eq.h"
#include "ofi/fid_ops.h"

struct poll_set {
	struct fid_poll fid;
	struct rs_domain *domain;
	struct rs_list members; /* under the engine's lock; the longest unreported first */
};

struct member {
	struct rs_list node;
	struct fid *fid;
	atomic_size_t *users;
	uint64_t value, errors; /* of a counter, when it was last reported */
};

static struct poll_set *poll_set_of(struct fid_poll *fid)
{
	return rs_container_of(fid, struct poll_set, fid);
}

static bool has_news(struct member *member)
{
	const struct rs_counter *counter;

	if (member->fid->fclass == FI_CLASS_CQ)
		return rs_completions_count(&rs_cq_of(member->fid)->completions);
	if (member->fid->fclass == FI_CLASS_EQ)
		return rs_eq_has_events(rs_eq_of(member->fid));
	counter = &rs_cntr_of(member->fid)->counter;
	if (member->value == counter->value && member->errors == counter->errors)
		return false;
	member->value = counter->value;
	member->errors = counter->errors;
	return true;
}

static int poll_set_poll(struct fid_poll *fid, void **contexts, int count)
{
	struct poll_set *set = poll_set_of(fid);
	struct rs_engine *engine = &set->domain->engine;
	struct rs_list reported;
	int found = 0;

	if (count < 0 || (count && !contexts))
		return -FI_EINVAL;
	rs_list_init(&reported);
	rs_engine_enter(engine);
	rs_engine_progress(engine);
	rs_list_for_each_safe(member, &set->members, struct member, node) {
		if (found == count)
			break;
		if (!has_news(member))
			continue;
		contexts[found++] = member->fid->context;
		rs_list_unlink(&member->node);
		rs_list_append(&reported, &member->node);
	}
	rs_list_move_all(&set->members, &reported);
	rs_engine_leave(engine);
	return found;
}

/* The count of users of an object that may join @set, or NULL. */
static atomic_size_t *users_of(const struct poll_set *set, struct fid *fid)
{
	struct rs_cntr *cntr = rs_cntr_of(fid);
	struct rs_cq *cq = rs_cq_of(fid);
	struct rs_eq *eq = rs_eq_of(fid);

	if (cq && cq->domain == set->domain)
		return &cq->users;
	if (cntr && cntr->domain == set->domain)
		return &cntr->users;
	return eq ? &eq->users : NULL;
}

static struct member *find(struct poll_set *set, const struct fid *fid)
{
	rs_list_for_each(member, &set->members, struct member, node)
		if (member->fid == fid)
			return member;
	return NULL;
}

static int join(struct poll_set *set, struct fid *fid, atomic_size_t *users)
{
	struct member *member;

	if (find(set, fid))
		return -FI_EALREADY;
	member = malloc(sizeof(*member));
	if (!member)
		return -FI_ENOMEM;
	*member = (struct member){ .fid = fid, .users = users };
	(*users)++;
	rs_list_append(&set->members, &member->node);
	return 0;
}

static void release(struct member *member)
{
	rs_list_unlink(&member->node);
	(*member->users)--;
	free(member);
}

static int poll_set_add(struct fid_poll *fid, struct fid *other, uint64_t flags)
{
	struct poll_set *set = poll_set_of(fid);
	atomic_size_t *users = users_of(set, other);
	int result;

	if (flags)
		return -FI_EBADFLAGS;
	if (!users) {
		rs_log_info("a poll set takes event queues, and its domain's queues and counters");
		return -FI_EINVAL;
	}
	rs_engine_lock(&set->domain->engine);
	result = join(set, other, users);
	rs_engine_unlock(&set->domain->engine);
	return result;
}

static int poll_set_delete(struct fid_poll *fid, struct fid *other, uint64_t flags)
{
	struct poll_set *set = poll_set_of(fid);
	struct member *member;
	int result;

	if (flags)
		return -FI_EBADFLAGS;
	rs_engine_lock(&set->domain->engine);
	member = find(set, other);
	result = member ? 0 : -FI_ENOENT;
	if (member)
		release(member);
	rs_engine_unlock(&set->domain->engine);
	return result;
}

static int poll_set_close(struct fid *fid)
{
	struct poll_set *set = rs_container_of(fid, struct poll_set, fid.fid);

	if (!rs_list_empty(&set->members))
		return -FI_EBUSY;
	set->domain->users--;
	free(set);
	return 0;
}

static struct fi_ops fid_ops =
	RS_FID_OPS(poll_set_close, rs_no_bind, rs_no_control, rs_no_ops_open);

static struct fi_ops_poll poll_ops = {
	.size = sizeof(poll_ops),
	.poll = poll_set_poll,
	.poll_add = poll_set_add,
	.poll_del = poll_set_delete,
};

int rs_poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **fid)
{
	struct poll_set *set;

	if (!fid)
		return -FI_EINVAL;
	if (attr && attr->flags)
		return -FI_EBADFLAGS;
	set = calloc(1, sizeof(*set));
	if (!set)
		return -FI_ENOMEM;
	set->fid = (struct fid_poll){ { FI_CLASS_POLL, NULL, &fid_ops }, &poll_ops };
	rs_list_init(&set->members);
	set->domain = rs_domain_of(domain);
	set->domain->users++;
	*fid = &set->fid;
	return 0;
}
