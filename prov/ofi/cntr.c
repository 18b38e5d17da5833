/* cntr.c: the calls of fi_cntr(3). */
#include "ofi/cntr.h"

#include <stdlib.h>

#include "base/log.h"
#include "ofi/fid_ops.h"

struct waiter {
	const struct rs_counter *counter;
	uint64_t threshold;
	uint64_t errors;
};

static struct rs_cntr *cntr_of(struct fid_cntr *fid)
{
	return rs_container_of(fid, struct rs_cntr, fid);
}

static bool has_moved(const struct rs_cntr *cntr)
{
	return cntr->counter.value != cntr->seen_value || cntr->counter.errors != cntr->seen_errors;
}

RS_INLINE uint64_t look(struct rs_cntr *cntr, bool at_errors)
{
	struct rs_engine *engine = &cntr->domain->engine;
	uint64_t count;

	rs_engine_enter(engine);
	cntr->waitable.wait.muted = cntr->counter.listener;
	rs_engine_progress(engine);
	if (at_errors)
		count = cntr->seen_errors = cntr->known_errors = cntr->counter.errors;
	else
		count = cntr->seen_value = cntr->counter.value;
	if (rs_unlikely(cntr->counter.listener))
		rs_wait_show(&cntr->waitable.wait, has_moved(cntr));
	rs_engine_leave(engine);
	return count;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	return look(cntr_of(fid), false);
}

static uint64_t cntr_read_errors(struct fid_cntr *fid)
{
	return look(cntr_of(fid), true);
}

/* Adds @amount to @count, which is one of the counter's two, or with @replace sets it. */
static int change(struct rs_cntr *cntr, uint64_t *count, uint64_t amount, bool replace)
{
	rs_engine_lock(&cntr->domain->engine);
	if (replace)
		rs_counter_replace(&cntr->counter, count, amount);
	else
		*count += amount;
	if (replace && count == &cntr->counter.errors)
		cntr->known_errors = amount;
	rs_counter_changed(&cntr->counter);
	rs_engine_unlock(&cntr->domain->engine);
	return 0;
}

static int cntr_add(struct fid_cntr *fid, uint64_t amount)
{
	return change(cntr_of(fid), &cntr_of(fid)->counter.value, amount, false);
}

static int cntr_set(struct fid_cntr *fid, uint64_t amount)
{
	return change(cntr_of(fid), &cntr_of(fid)->counter.value, amount, true);
}

static int cntr_add_errors(struct fid_cntr *fid, uint64_t amount)
{
	return change(cntr_of(fid), &cntr_of(fid)->counter.errors, amount, false);
}

static int cntr_set_errors(struct fid_cntr *fid, uint64_t amount)
{
	return change(cntr_of(fid), &cntr_of(fid)->counter.errors, amount, true);
}

static bool may_return(void *argument)
{
	const struct waiter *waiter = argument;

	return waiter->counter->value >= waiter->threshold ||
	       waiter->counter->errors != waiter->errors;
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct rs_cntr *cntr = cntr_of(fid);
	struct rs_engine *engine = &cntr->domain->engine;
	struct waiter waiter = { .counter = &cntr->counter, .threshold = threshold };
	uint64_t deadline = rs_wait_deadline(timeout);
	int result;

	rs_engine_enter(engine);
	/* The keeper may have counted a failure before this call: that ends the wait as well. */
	waiter.errors = cntr->known_errors;
	do
		result = rs_wait_until(&cntr->waitable.wait, engine, deadline, may_return, &waiter);
	while (result == -FI_EINTR);
	if (!result && cntr->counter.value < threshold) {
		cntr->known_errors = cntr->counter.errors;
		result = -FI_EAVAIL;
	}
	rs_engine_leave(engine);
	return result;
}

static bool has_news(struct rs_waitable *waitable)
{
	struct rs_cntr *cntr = rs_container_of(waitable, struct rs_cntr, waitable);
	struct rs_engine *engine = &cntr->domain->engine;
	bool news;

	rs_engine_lock(engine);
	rs_engine_progress(engine);
	news = has_moved(cntr);
	cntr->seen_value = cntr->counter.value;
	cntr->seen_errors = cntr->counter.errors;
	rs_wait_show(&waitable->wait, false);
	if (!news)
		rs_engine_hand_over(engine);
	rs_engine_unlock(engine);
	return news;
}

static int cntr_control(struct fid *fid, int command, void *argument)
{
	struct rs_cntr *cntr = rs_container_of(fid, struct rs_cntr, fid.fid);
	uint64_t *flags = argument;
	int result;

	/* No flag is defined for a counter. */
	if (flags && command == FI_SETOPSFLAG)
		return *flags ? -FI_EBADFLAGS : 0;
	if (flags && command == FI_GETOPSFLAG) {
		*flags = 0;
		return 0;
	}
	rs_engine_lock(&cntr->domain->engine);
	result = rs_waitable_control(&cntr->waitable, command, argument, has_moved(cntr));
	rs_engine_unlock(&cntr->domain->engine);
	return result;
}

static int cntr_close(struct fid *fid)
{
	struct rs_cntr *cntr = rs_container_of(fid, struct rs_cntr, fid.fid);
	struct rs_engine *engine = &cntr->domain->engine;
	bool busy;

	rs_engine_lock(engine);
	busy = cntr->users || cntr->counter.users;
	if (!busy)
		rs_counter_destroy(&cntr->counter);
	rs_engine_unlock(engine);
	if (busy)
		return -FI_EBUSY;
	rs_waitable_close(&cntr->waitable);
	cntr->domain->users--;
	free(cntr);
	return 0;
}

static struct fi_ops fid_ops = RS_FID_OPS(cntr_close, rs_no_bind, cntr_control, rs_no_ops_open);

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(cntr_ops),
	.read = cntr_read,
	.readerr = cntr_read_errors,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_add_errors,
	.seterr = cntr_set_errors,
};

struct rs_cntr *rs_cntr_of(struct fid *fid)
{
	return fid && fid->ops == &fid_ops ? rs_container_of(fid, struct rs_cntr, fid.fid) : NULL;
}

int rs_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context)
{
	struct rs_cntr *cntr;
	int result;

	if (!attr || !fid)
		return -FI_EINVAL;
	if (attr->flags)
		return -FI_EBADFLAGS;
	if (attr->events != FI_CNTR_EVENTS_COMP) {
		rs_log_info("a counter counts only FI_CNTR_EVENTS_COMP");
		return -FI_ENOSYS;
	}
	cntr = calloc(1, sizeof(*cntr));
	if (!cntr)
		return -FI_ENOMEM;
	cntr->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &fid_ops }, &cntr_ops };
	cntr->domain = rs_domain_of(domain);
	rs_counter_init(&cntr->counter, &cntr->domain->engine.site.agenda);
	result = rs_waitable_open(&cntr->waitable, attr->wait_obj, attr->wait_set,
				  &cntr->counter.listener, has_news);
	if (result) {
		free(cntr);
		return result;
	}
	cntr->domain->users++;
	*fid = &cntr->fid;
	return 0;
}
