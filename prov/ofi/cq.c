/* cq.c: the calls of fi_cq(3). */
#include "ofi/cq.h"

#include <stdlib.h>

#include "base/log.h"
#include "engine/answer.h"
#include "ofi/error.h"
#include "ofi/fid_ops.h"
#include "ofi/stay.h"
#include "xfer/plain.h"

/* A queue grows when it must, so the size that is asked for only says where it starts. */
#define LARGEST_FIRST_RING 4096

_Static_assert(RS_ADDRESS_SIZE <= RS_NAME_TEXT_SIZE, "error_data holds an address too");

struct waiter {
	struct rs_cq *cq;
	size_t threshold;
	unsigned int signals; /* the queue's, when the wait began */
};

static struct rs_cq *cq_of(struct fid_cq *fid)
{
	return rs_container_of(fid, struct rs_cq, fid);
}

/* Each format is a prefix of the tagged one. */
RS_INLINE ssize_t take(struct rs_completions *completions, char *buffer, size_t count,
		       fi_addr_t *sources, size_t entry_size)
{
	/* Copies, since the compiler must assume that the caller's buffer holds the originals. */
	const struct rs_completion *ring = completions->ring;
	size_t head = completions->head, tail = completions->tail, taken = 0;

	if (head == tail)
		return -FI_EAGAIN;
	for (; taken != count; buffer += entry_size) {
		const struct rs_completion *completion = &ring[head & completions->mask];

		if (rs_unlikely(completion->failure)) {
			if (!taken)
				return -FI_EAVAIL;
			break;
		}
		memcpy(buffer, &completion->entry, entry_size);
		if (sources)
			sources[taken] = completion->source;
		taken++;
		if (++head == tail)
			break;
	}
	completions->head = head;
	return (ssize_t)taken;
}

static void show(struct rs_cq *cq)
{
	rs_wait_show(&cq->waitable.wait, rs_completions_count(&cq->completions));
}

static ssize_t take_and_show(struct rs_cq *cq, void *buffer, size_t count, fi_addr_t *sources)
{
	ssize_t result = take(&cq->completions, buffer, count, sources, cq->entry_size);

	show(cq);
	return result;
}

/* A caller who waits for each send by itself has not ended its burst by that. */
RS_INLINE bool holds_a_lone_send(const struct rs_completions *completions)
{
	return rs_completions_count(completions) == 1 &&
	       rs_completions_first(completions)->entry.flags & FI_SEND;
}

/* An error may be a peek's miss, and then its caller is still waiting. */
RS_INLINE bool progress_for(struct rs_cq *cq, size_t count)
{
	const struct rs_completions *completions = &cq->completions;
	struct rs_engine *engine = &cq->domain->engine;
	bool active;

	if (!count)
		return rs_engine_progress(engine);
	if (!rs_completions_count(completions) && rs_engine_try_to_leave_round(engine, &cq->lull))
		return false;
	active =
		(rs_completions_count(completions) && !rs_completions_first(completions)->failure &&
		 rs_engine_try_to_skip_round(engine, holds_a_lone_send(completions))) ||
		rs_engine_progress(engine);
	if (rs_completions_count(completions))
		rs_lull_end(&cq->lull);
	return active;
}

static RS_NOINLINE ssize_t read_slowly(struct fid_cq *fid, void *buffer, size_t count,
				       fi_addr_t *sources)
{
	struct rs_cq *cq = cq_of(fid);
	struct rs_engine *engine = &cq->domain->engine;
	ssize_t result;
	bool active;

	rs_engine_enter(engine);
	/* Entries that come and go within this call need not pass through the descriptor. */
	cq->waitable.wait.muted = true;
	active = progress_for(cq, count);
	result = take_and_show(cq, buffer, count, sources);
	rs_engine_leave(engine);
	rs_crowd_note_poll(&engine->crowd, active || result != -FI_EAGAIN);
	return result;
}

/* The short way, where the lock is biased and nobody listens to the queue. */
RS_INLINE ssize_t read_entries(struct fid_cq *fid, void *buffer, size_t count, fi_addr_t *sources,
			       size_t entry_size)
{
	struct rs_cq *cq = cq_of(fid);
	struct rs_engine *engine = &cq->domain->engine;
	ssize_t result;
	bool active;

	if (rs_unlikely(!rs_lock_try_enter(&engine->lock)))
		return read_slowly(fid, buffer, count, sources);
	if (rs_unlikely(cq->completions.listener)) {
		rs_lock_leave_biased(&engine->lock);
		return read_slowly(fid, buffer, count, sources);
	}
	if (cq->completions.partner && !rs_completions_count(&cq->completions) &&
	    rs_engine_allows_shortcut(engine)) {
		result = (ssize_t)rs_plain_read(cq->completions.partner, buffer, count, entry_size);
		if (result) {
			for (ssize_t i = 0; sources && i < result; i++)
				sources[i] = cq->completions.partner->shown_as;
			rs_engine_count_shortcut(engine);
			rs_lull_end(&cq->lull);
			rs_lock_leave_biased(&engine->lock);
			return result;
		}
		if (rs_unlikely(rs_site_shares_core(&engine->site)) && count &&
		    rs_stay_for_partner(cq))
			return sources ? fi_cq_readfrom(fid, buffer, count, sources)
				       : fi_cq_read(fid, buffer, count);
	} else if (cq->completions.partner && rs_engine_owes_a_round(engine) &&
		   rs_site_paces(&engine->site)) {
		/* The round is for the others: the next read takes this one's messages faster. */
		rs_channel_pause(&cq->completions.partner->channel);
	}
	active = progress_for(cq, count);
	if (cq->completions.partner &&
	    rs_unlikely(!rs_list_empty(&cq->completions.partner->started)) && count)
		rs_answer_await(engine, &cq->completions);
	result = take(&cq->completions, buffer, count, sources, entry_size);
	rs_lock_leave_biased(&engine->lock);
	rs_crowd_note_poll(&engine->crowd, active || result != -FI_EAGAIN);
	return result;
}

static ssize_t cq_read_context(struct fid_cq *fid, void *buffer, size_t count)
{
	return read_entries(fid, buffer, count, NULL, sizeof(struct fi_cq_entry));
}

static ssize_t cq_read_msg(struct fid_cq *fid, void *buffer, size_t count)
{
	return read_entries(fid, buffer, count, NULL, sizeof(struct fi_cq_msg_entry));
}

static ssize_t cq_read_data(struct fid_cq *fid, void *buffer, size_t count)
{
	return read_entries(fid, buffer, count, NULL, sizeof(struct fi_cq_data_entry));
}

static RS_HOT ssize_t cq_read_tagged(struct fid_cq *fid, void *buffer, size_t count)
{
	return read_entries(fid, buffer, count, NULL, sizeof(struct fi_cq_tagged_entry));
}

static ssize_t cq_read_from(struct fid_cq *fid, void *buffer, size_t count, fi_addr_t *sources)
{
	return read_entries(fid, buffer, count, sources, cq_of(fid)->entry_size);
}

/* Programs expect these, and some read them into an entry whose err_data they never set. */
static bool has_no_data(int cause)
{
	return cause == FI_RIPSTOP_CAUSE_NO_MESSAGE || cause == FI_RIPSTOP_CAUSE_CANCELED;
}

static void report_failure(struct rs_cq *cq, const struct rs_completion *completion,
			   struct fi_cq_err_entry *entry)
{
	const struct rs_failure *failure = completion->failure;
	struct rs_error_data data = { .bytes = cq->error_data, .length = sizeof(cq->error_data) };

	/* The caller's entry may be older and shorter than ours, or newer and longer. */
	memcpy(entry, &completion->entry, sizeof(completion->entry));
	entry->olen = completion->overflow;
	entry->err = rs_cause_error(failure->cause);
	entry->prov_errno = (int)failure->cause;
	data.text = failure->cause != FI_RIPSTOP_CAUSE_UNKNOWN_SOURCE;
	if (has_no_data(failure->cause))
		data.length = 0;
	else if (data.text)
		data.length = rs_error_describe_peer(&failure->peer, data.bytes);
	else
		rs_address_from_name(cq->domain->address_format, &failure->peer, data.bytes,
				     &data.length);
	rs_error_give_data(cq->domain->fabric, &data, &entry->err_data, &entry->err_data_size);
}

static ssize_t cq_read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct rs_cq *cq = cq_of(fid);
	struct rs_completion *first;
	ssize_t result = -FI_EAGAIN;

	if (!entry)
		return -FI_EINVAL;
	rs_engine_enter(&cq->domain->engine);
	first = rs_completions_first(&cq->completions);
	if (rs_completions_count(&cq->completions) && first->failure) {
		report_failure(cq, first, entry);
		rs_failure_free(first->failure);
		rs_completions_pop(&cq->completions);
		show(cq);
		result = 1;
	}
	rs_engine_leave(&cq->domain->engine);
	return result;
}

static bool may_return(void *argument)
{
	const struct waiter *waiter = argument;
	const struct rs_cq *cq = waiter->cq;
	struct rs_completions rest = cq->completions;

	if (rs_completions_count(&rest) >= waiter->threshold || cq->signaled ||
	    cq->signals != waiter->signals)
		return true;
	for (; rs_completions_count(&rest); rs_completions_pop(&rest))
		if (rs_completions_first(&rest)->failure)
			return true;
	return false;
}

static ssize_t cq_wait_from(struct fid_cq *fid, void *buffer, size_t count, fi_addr_t *sources,
			    const void *condition, int timeout)
{
	struct rs_cq *cq = cq_of(fid);
	struct rs_engine *engine = &cq->domain->engine;
	struct waiter waiter = { .cq = cq, .threshold = 1 };
	ssize_t result;

	if (cq->has_threshold)
		waiter.threshold = rs_max(1, rs_min((uintptr_t)condition, count));
	rs_engine_enter(engine);
	waiter.signals = cq->signals;
	rs_wait_until(&cq->waitable.wait, engine, rs_wait_deadline(timeout), may_return, &waiter);
	result = take_and_show(cq, buffer, count, sources);
	if (result == -FI_EAGAIN)
		cq->signaled = false;
	rs_engine_leave(engine);
	return result;
}

static ssize_t cq_wait(struct fid_cq *fid, void *buffer, size_t count, const void *condition,
		       int timeout)
{
	return cq_wait_from(fid, buffer, count, NULL, condition, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
	struct rs_cq *cq = cq_of(fid);

	rs_engine_lock(&cq->domain->engine);
	cq->signaled = true;
	cq->signals++;
	rs_wait_wake(&cq->waitable.wait);
	rs_wait_show(&cq->waitable.wait, true);
	rs_engine_unlock(&cq->domain->engine);
	return 0;
}

static const char *cq_strerror(struct fid_cq *fid, int cause, const void *data, char *buffer,
			       size_t size)
{
	bool has_text = cause != FI_RIPSTOP_CAUSE_UNKNOWN_SOURCE && !has_no_data(cause);

	return rs_error_text(cause, has_text ? data : NULL, buffer, size);
}

static bool has_news(struct rs_waitable *waitable)
{
	struct rs_cq *cq = rs_container_of(waitable, struct rs_cq, waitable);
	struct rs_engine *engine = &cq->domain->engine;
	bool news;

	/* The call is the fabric's, so the domain's threading level does not cover it. */
	rs_engine_lock(engine);
	rs_engine_progress(engine);
	news = cq->signaled || rs_completions_count(&cq->completions);
	cq->signaled = false;
	show(cq);
	if (!news)
		rs_engine_hand_over(engine);
	rs_engine_unlock(engine);
	return news;
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	struct rs_cq *cq = rs_container_of(fid, struct rs_cq, fid.fid);
	int result;

	rs_engine_lock(&cq->domain->engine);
	result = rs_waitable_control(&cq->waitable, command, argument,
				     rs_completions_count(&cq->completions));
	rs_engine_unlock(&cq->domain->engine);
	return result;
}

static int cq_close(struct fid *fid)
{
	struct rs_cq *cq = rs_container_of(fid, struct rs_cq, fid.fid);

	if (cq->users)
		return -FI_EBUSY;
	rs_waitable_close(&cq->waitable);
	rs_completions_destroy(&cq->completions);
	cq->domain->users--;
	free(cq);
	return 0;
}

static struct fi_ops fid_ops = RS_FID_OPS(cq_close, rs_no_bind, cq_control, rs_no_ops_open);

#define CQ_OPS(read_slot)                                                                        \
	{                                                                                        \
		.size = sizeof(struct fi_ops_cq), .read = (read_slot), .readfrom = cq_read_from, \
		.readerr = cq_read_error, .sread = cq_wait, .sreadfrom = cq_wait_from,           \
		.signal = cq_signal, .strerror = cq_strerror                                     \
	}

static struct {
	size_t entry_size;
	struct fi_ops_cq ops;
} formats[] = {
	[FI_CQ_FORMAT_CONTEXT] = { sizeof(struct fi_cq_entry), CQ_OPS(cq_read_context) },
	[FI_CQ_FORMAT_MSG] = { sizeof(struct fi_cq_msg_entry), CQ_OPS(cq_read_msg) },
	[FI_CQ_FORMAT_DATA] = { sizeof(struct fi_cq_data_entry), CQ_OPS(cq_read_data) },
	[FI_CQ_FORMAT_TAGGED] = { sizeof(struct fi_cq_tagged_entry), CQ_OPS(cq_read_tagged) },
};

struct rs_cq *rs_cq_of(struct fid *fid)
{
	return fid && fid->ops == &fid_ops ? rs_container_of(fid, struct rs_cq, fid.fid) : NULL;
}

static int check_attr(const struct fi_cq_attr *attr)
{
	if (attr->flags & ~FI_AFFINITY) {
		rs_log_info("a completion queue takes no flag but FI_AFFINITY");
		return -FI_EBADFLAGS;
	}
	if ((size_t)attr->format >= rs_count_of(formats)) {
		rs_log_info("completion format %d is unknown", attr->format);
		return -FI_ENOSYS;
	}
	if (attr->wait_cond != FI_CQ_COND_NONE && attr->wait_cond != FI_CQ_COND_THRESHOLD) {
		rs_log_info("wait_cond %d is unknown", attr->wait_cond);
		return -FI_ENOSYS;
	}
	return 0;
}

int rs_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid,
	       void *context)
{
	int result = attr && fid ? check_attr(attr) : -FI_EINVAL;
	enum fi_cq_format format;
	struct rs_cq *cq;

	if (result)
		return result;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	/* The shortest entry overruns no buffer, whichever format the caller had in mind. */
	format = attr->format == FI_CQ_FORMAT_UNSPEC ? FI_CQ_FORMAT_CONTEXT : attr->format;
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &fid_ops }, &formats[format].ops };
	cq->domain = rs_domain_of(domain);
	cq->entry_size = formats[format].entry_size;
	cq->has_threshold = attr->wait_cond == FI_CQ_COND_THRESHOLD;
	result = rs_completions_init(&cq->completions, rs_min(attr->size, LARGEST_FIRST_RING));
	if (result)
		goto free_cq;
	result = rs_waitable_open(&cq->waitable, attr->wait_obj, attr->wait_set,
				  &cq->completions.listener, has_news);
	if (result)
		goto destroy_completions;
	cq->domain->users++;
	attr->format = format;
	*fid = &cq->fid;
	return 0;

destroy_completions:
	rs_completions_destroy(&cq->completions);
free_cq:
	free(cq);
	return result;
}
