/* objects.c: making and destroying the mock's domains, regions, windows and queues. */
#include "model.h"

#define USERS(type, object) (((struct type *)(object))->users)

struct channel {
	struct ibv_comp_channel ibv;
	struct mock_queue events;
};

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	FALLIBLE(NULL);
	struct mock_pd *pd = mock_create(sizeof(*pd));

	pd->ibv.context = context;
	USERS(mock_context, context)++;
	return &pd->ibv;
}

static int dealloc_pd(struct ibv_pd *pd)
{
	LOCKED;

	if (USERS(mock_pd, pd))
		return EBUSY;
	USERS(mock_context, pd->context)--;
	return mock_destroy(pd);
}

static struct mock_key *create_key(struct ibv_pd *pd)
{
	struct mock_key *key = mock_create(sizeof(*key));

	key->mr = (struct ibv_mr){ .context = pd->context, .pd = pd, .rkey = ++mock.serial << 8 };
	key->mr.lkey = key->mr.rkey;
	USERS(mock_pd, pd)++;
	rs_list_prepend(&mock.keys, &key->node);
	return key;
}

static int destroy_key(struct mock_key *key)
{
	USERS(mock_pd, key->mr.pd)--;
	rs_list_unlink(&key->node);
	return mock_destroy(key);
}

static struct ibv_mr *register_region(struct ibv_pd *pd, void *start, size_t length, int access)
{
	FALLIBLE(NULL);
	struct mock_key *key;

	if (!length || ((access & IBV_ACCESS_REMOTE_WRITE) && !(access & IBV_ACCESS_LOCAL_WRITE)))
		return mock_null(EINVAL);
	if (mock.counts.registered + length > mock.memory_limit)
		return mock_null(ENOMEM);
	mock.counts.registered += length;
	mock.counts.open_regions += !!(access & MOCK_REMOTE_RIGHTS);
	key = create_key(pd);
	key->mr.addr = start;
	key->mr.length = length;
	key->access = access;
	return &key->mr;
}

static int dereg_mr(struct ibv_mr *mr)
{
	LOCKED;
	struct mock_key *key = (struct mock_key *)mr;

	if (key->windows)
		return EBUSY;
	mock.counts.registered -= mr->length;
	return destroy_key(key);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	FALLIBLE(NULL);
	struct mock_key *key;

	/* As with bnxt_re, the limits tell of windows all the same. */
	if (mock_device_of(pd->context)->traits.no_windows)
		return mock_null(EOPNOTSUPP);
	if (type != IBV_MW_TYPE_2)
		return mock_null(EINVAL);
	key = create_key(pd);
	key->is_window = true;
	key->mw = (struct ibv_mw){ pd->context, pd, key->mr.rkey, 0, type };
	return &key->mw;
}

void mock_unbind(struct mock_key *window)
{
	if (window->region)
		window->region->windows--;
	window->region = NULL;
	window->qp = NULL;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	LOCKED;
	struct mock_key *key = rs_container_of(mw, struct mock_key, mw);

	mock_unbind(key);
	return destroy_key(key);
}

static struct ibv_comp_channel *create_comp_channel(struct ibv_context *context)
{
	FALLIBLE(NULL);
	struct channel *channel = mock_create(sizeof(*channel));

	mock_queue_open(&channel->events);
	channel->ibv = (struct ibv_comp_channel){ context, channel->events.fd, 0 };
	USERS(mock_context, context)++;
	return &channel->ibv;
}

static int destroy_comp_channel(struct ibv_comp_channel *channel)
{
	LOCKED;

	if (channel->refcnt)
		return EBUSY;
	mock_queue_close(&((struct channel *)channel)->events);
	USERS(mock_context, channel->context)--;
	return mock_destroy(channel);
}

static struct ibv_cq *create_cq(struct ibv_context *context, int size, void *owner,
				struct ibv_comp_channel *channel, int vector)
{
	FALLIBLE(NULL);
	struct mock_cq *cq;

	if (size < 1 || size > mock_device_of(context)->traits.max_cqe || vector < 0 ||
	    vector >= context->num_comp_vectors || (channel && channel->context != context))
		return mock_null(EINVAL);
	cq = mock_create(sizeof(*cq));
	cq->ibv = (struct ibv_cq){ .context = context, .channel = channel, .cq_context = owner };
	cq->ibv.cqe = size;
	rs_list_init(&cq->completions);
	if (channel)
		channel->refcnt++;
	USERS(mock_context, context)++;
	return &cq->ibv;
}

/* As drivers do, it removes those of a queue pair that is destroyed. */
static void drop_completions(struct ibv_cq *ibv, const struct mock_qp *qp)
{
	struct mock_cq *cq = (struct mock_cq *)ibv;

	rs_list_for_each_safe(completion, &cq->completions, struct mock_completion, node) {
		if (completion->qp != qp)
			continue;
		rs_list_unlink(&completion->node);
		free(completion);
		cq->count--;
	}
	cq->users--;
}

static int destroy_cq(struct ibv_cq *cq)
{
	LOCKED;

	if (USERS(mock_cq, cq))
		return EBUSY;
	mock_require(!cq->comp_events_completed, "a CQ has events that are not acknowledged");
	if (cq->channel) {
		mock_queue_purge(&((struct channel *)cq->channel)->events, cq);
		cq->channel->refcnt--;
	}
	mock_forget_events(cq->context, cq);
	USERS(mock_context, cq->context)--;
	return mock_destroy(cq);
}

void mock_complete(struct ibv_cq *ibv, struct mock_qp *qp, struct ibv_wc wc, uint64_t retires)
{
	struct mock_completion *completion = mock_allocate(sizeof(*completion));
	struct mock_cq *cq = (struct mock_cq *)ibv;

	mock_require(cq->count++ < ibv->cqe, "a completion queue was overrun");
	wc.qp_num = qp->ibv.qp_num;
	*completion = (struct mock_completion){ .wc = wc, .qp = qp, .retires = retires };
	rs_list_append(&cq->completions, &completion->node);
	if (cq->armed && ibv->channel)
		mock_queue_add(&((struct channel *)ibv->channel)->events, cq);
	cq->armed = false;
}

static int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *found)
{
	LOCKED;
	struct mock_cq *cq = (struct mock_cq *)ibv;
	int count = 0;

	rs_list_for_each_safe(completion, &cq->completions, struct mock_completion, node) {
		if (count == room)
			break;
		found[count++] = completion->wc;
		completion->qp->retired = rs_max(completion->qp->retired, completion->retires);
		rs_list_unlink(&completion->node);
		free(completion);
	}
	cq->count -= count;
	return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	LOCKED;

	mock_require(!solicited_only, "solicited events are not modelled");
	((struct mock_cq *)cq)->armed = true;
	return 0;
}

static int get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **owner)
{
	LOCKED;
	struct mock_event *event = mock_queue_take(&((struct channel *)channel)->events);

	if (!event)
		return -1;
	*cq = event->object;
	*owner = (*cq)->cq_context;
	(*cq)->comp_events_completed--;
	free(event);
	return 0;
}

static void ack_cq_events(struct ibv_cq *cq, unsigned int count)
{
	LOCKED;

	cq->comp_events_completed += count;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	FALLIBLE(NULL);
	const struct mock_traits *traits = &mock_device_of(pd->context)->traits;
	struct mock_srq *srq;

	if (traits->no_srq)
		return mock_null(EOPNOTSUPP);
	if ((int)init->attr.max_wr > traits->max_wr || (int)init->attr.max_sge > traits->max_sge)
		return mock_null(EINVAL);
	srq = mock_create(sizeof(*srq));
	srq->ibv = (struct ibv_srq){ .context = pd->context, .srq_context = init->srq_context };
	srq->ibv.pd = pd;
	srq->receives.limit = init->attr.max_wr;
	srq->receives.sge_limit = init->attr.max_sge;
	rs_list_init(&srq->receives.posted);
	USERS(mock_pd, pd)++;
	return &srq->ibv;
}

void mock_drop_works(struct rs_list *works)
{
	rs_list_for_each_safe(work, works, struct mock_work, node)
		free(work);
	rs_list_init(works);
}

static int destroy_srq(struct ibv_srq *srq)
{
	LOCKED;

	if (USERS(mock_srq, srq))
		return EBUSY;
	mock_drop_works(&((struct mock_srq *)srq)->receives.posted);
	mock_forget_events(srq->context, srq);
	USERS(mock_pd, srq->pd)--;
	return mock_destroy(srq);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	FALLIBLE(NULL);
	const struct mock_traits *traits = &mock_device_of(pd->context)->traits;
	struct ibv_qp_cap *cap = &init->cap;
	struct mock_qp *qp;

	if (traits->no_rc || init->qp_type != IBV_QPT_RC)
		return mock_null(EOPNOTSUPP);
	if (traits->clamps_inline)
		cap->max_inline_data = rs_min(cap->max_inline_data, (uint32_t)traits->max_inline);
	if ((int)rs_max(cap->max_send_wr, cap->max_recv_wr) > traits->max_wr ||
	    (int)rs_max(cap->max_send_sge, cap->max_recv_sge) > traits->max_sge ||
	    (int)cap->max_inline_data > traits->max_inline ||
	    init->send_cq->context != pd->context || init->recv_cq->context != pd->context)
		return mock_null(EINVAL);
	qp = mock_create(sizeof(*qp));
	qp->ibv = (struct ibv_qp){ .context = pd->context,
				   .qp_context = init->qp_context,
				   .pd = pd,
				   .send_cq = init->send_cq,
				   .recv_cq = init->recv_cq,
				   .srq = init->srq,
				   .qp_num = ++mock.serial,
				   .qp_type = IBV_QPT_RC };
	qp->attr.cap = *cap;
	qp->signals_all = init->sq_sig_all;
	qp->receives.limit = cap->max_recv_wr;
	qp->receives.sge_limit = cap->max_recv_sge;
	rs_list_init(&qp->receives.posted);
	rs_list_init(&qp->sends);
	rs_list_append(&mock.qps, &qp->node);
	USERS(mock_pd, pd)++;
	USERS(mock_cq, init->send_cq)++;
	USERS(mock_cq, init->recv_cq)++;
	if (init->srq)
		USERS(mock_srq, init->srq)++;
	return &qp->ibv;
}

static int query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		    struct ibv_qp_init_attr *init)
{
	FALLIBLE(ENOMEM);

	mock_require(mask == IBV_QP_ACCESS_FLAGS, "that query is not modelled");
	*attr = ((struct mock_qp *)qp)->attr;
	*init = (struct ibv_qp_init_attr){ .cap = attr->cap, .qp_type = qp->qp_type };
	return 0;
}

static int destroy_qp(struct ibv_qp *ibv)
{
	LOCKED;
	struct mock_qp *qp = (struct mock_qp *)ibv;

	/* A window of type 2B stays bound, and of no use to anybody. */
	rs_list_for_each(key, &mock.keys, struct mock_key, node) {
		if (key->qp == qp)
			key->qp = NULL;
	}
	mock_drop_works(&qp->sends);
	mock_drop_works(&qp->receives.posted);
	drop_completions(ibv->send_cq, qp);
	drop_completions(ibv->recv_cq, qp);
	mock_forget_events(ibv->context, qp);
	USERS(mock_pd, ibv->pd)--;
	if (ibv->srq)
		USERS(mock_srq, ibv->srq)--;
	rs_list_unlink(&qp->node);
	return mock_destroy(qp);
}

static const char *wc_status_str(enum ibv_wc_status status)
{
	return "a mock's status";
}

void mock_offer_queues(struct ibv_context_ops *ops)
{
	ops->alloc_mw = alloc_mw;
	ops->dealloc_mw = dealloc_mw;
	ops->poll_cq = poll_cq;
	ops->req_notify_cq = req_notify_cq;
}

void mock_offer_resources(void)
{
	rs_ibv.alloc_pd = alloc_pd;
	rs_ibv.dealloc_pd = dealloc_pd;
	rs_ibv.reg_mr = register_region;
	rs_ibv.dereg_mr = dereg_mr;
	rs_ibv.create_comp_channel = create_comp_channel;
	rs_ibv.destroy_comp_channel = destroy_comp_channel;
	rs_ibv.create_cq = create_cq;
	rs_ibv.destroy_cq = destroy_cq;
	rs_ibv.get_cq_event = get_cq_event;
	rs_ibv.ack_cq_events = ack_cq_events;
	rs_ibv.create_srq = create_srq;
	rs_ibv.destroy_srq = destroy_srq;
	rs_ibv.create_qp = create_qp;
	rs_ibv.modify_qp = mock_modify_qp;
	rs_ibv.query_qp = query_qp;
	rs_ibv.destroy_qp = destroy_qp;
	rs_ibv.wc_status_str = wc_status_str;
}
