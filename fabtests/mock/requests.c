/* requests.c: the states of the mock's queue pairs, and the work that is posted on them. */
#include "model.h"

#define MUST_WAIT (-1)

static void flush(struct mock_qp *qp, struct rs_list *works, struct ibv_cq *cq)
{
	rs_list_for_each(work, works, struct mock_work, node) {
		struct ibv_wc wc = { .wr_id = work->wr.wr_id, .status = IBV_WC_WR_FLUSH_ERR };

		/* Only these fields and the queue pair's number are valid after an error. */
		wc.opcode = IBV_WC_TSO;
		mock_complete(cq, qp, wc, work->number);
	}
	mock_drop_works(works);
}

void mock_fail_qp(struct mock_qp *qp)
{
	struct ibv_async_event last = { { .qp = &qp->ibv }, IBV_EVENT_QP_LAST_WQE_REACHED };

	if (qp->ibv.srq && qp->ibv.state != IBV_QPS_ERR)
		mock_raise(qp->ibv.context, &last);
	qp->ibv.state = IBV_QPS_ERR;
	flush(qp, &qp->sends, qp->ibv.send_cq);
	flush(qp, &qp->receives.posted, qp->ibv.recv_cq);
	qp->receives.count = 0;
}

int mock_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	static const int needed[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	FALLIBLE(ENOMEM);
	const struct mock_traits *traits = &mock_device_of(ibv->context)->traits;
	struct mock_qp *qp = (struct mock_qp *)ibv;
	enum ibv_qp_state next = mask & IBV_QP_STATE ? attr->qp_state : ibv->state;

	if (next == IBV_QPS_ERR) {
		mock_fail_qp(qp);
		return 0;
	}
	if (next > IBV_QPS_RTS || (next == ibv->state && next == IBV_QPS_RTR) ||
	    (next != ibv->state && (next != ibv->state + 1 || (needed[next] & ~mask))) ||
	    ((mask & IBV_QP_PATH_MTU) && attr->path_mtu > traits->mtu) ||
	    ((mask & IBV_QP_MAX_QP_RD_ATOMIC) && attr->max_rd_atomic > traits->max_reads) ||
	    ((mask & IBV_QP_MAX_DEST_RD_ATOMIC) && attr->max_dest_rd_atomic > traits->max_reads))
		return EINVAL;
	if (mask & IBV_QP_ACCESS_FLAGS)
		qp->attr.qp_access_flags =
			attr->qp_access_flags | (traits->always_open ? MOCK_REMOTE_RIGHTS : 0);
	if (mask & IBV_QP_AV) {
		qp->attr.dest_qp_num = attr->dest_qp_num;
		qp->attr.ah_attr = attr->ah_attr;
		qp->attr.path_mtu = attr->path_mtu;
		qp->attr.max_dest_rd_atomic = attr->max_dest_rd_atomic;
	}
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC)
		qp->attr.max_rd_atomic = attr->max_rd_atomic;
	ibv->state = next;
	mock_run();
	return 0;
}

uint8_t mock_traffic_class(const struct ibv_qp *qp)
{
	LOCKED;

	return ((const struct mock_qp *)qp)->attr.ah_attr.grh.traffic_class;
}

static struct mock_key *find_key(const struct mock_qp *qp, uint32_t value)
{
	rs_list_for_each(key, &mock.keys, struct mock_key, node) {
		if (key->mr.rkey == value && key->mr.pd == qp->ibv.pd)
			return key;
	}
	return NULL;
}

static bool covers(const struct mock_key *key, uint64_t start, uint64_t length, unsigned int access)
{
	return key && (key->access & access) == access && start >= (uintptr_t)key->mr.addr &&
	       start + length <= (uintptr_t)key->mr.addr + key->mr.length;
}

static bool may_use(const struct mock_qp *qp, const struct mock_work *work, unsigned int access)
{
	for (int i = 0; !(work->wr.send_flags & IBV_SEND_INLINE) && i < work->wr.num_sge; i++) {
		const struct mock_key *key = find_key(qp, work->list[i].lkey);

		/* mlx5 takes a length of 0 for 2 GiB. */
		if (!work->list[i].length || !key || key->is_window ||
		    !covers(key, work->list[i].addr, work->list[i].length, access))
			return false;
	}
	return true;
}

static uint32_t length_of(const struct ibv_sge *list, int count)
{
	uint32_t length = 0;

	for (int i = 0; i < count; i++)
		length += list[i].length;
	return length;
}

static void copy(const struct ibv_sge *to, const struct ibv_sge *from, uint32_t length)
{
	for (uint32_t to_done = 0, from_done = 0; length;) {
		uint32_t step = rs_min(to->length - to_done, from->length - from_done);

		/* NOLINTNEXTLINE(performance-no-int-to-ptr): verbs has addresses as numbers */
		memmove((char *)to->addr + to_done, (char *)from->addr + from_done, step);
		length -= step;
		to_done += step;
		from_done += step;
		if (to_done == to->length) {
			to++;
			to_done = 0;
		}
		if (from_done == from->length) {
			from++;
			from_done = 0;
		}
	}
}

static int bind_window(struct mock_qp *qp, const struct ibv_send_wr *wr)
{
	struct mock_key *window = rs_container_of(wr->bind_mw.mw, struct mock_key, mw);
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;
	struct mock_key *region = (struct mock_key *)info->mr;
	unsigned int access = IBV_ACCESS_MW_BIND;

	if (info->mw_access_flags & IBV_ACCESS_REMOTE_WRITE)
		access |= IBV_ACCESS_LOCAL_WRITE;
	if (mock_device_of(qp->ibv.context)->traits.binds_fail || window->region ||
	    window->mr.pd != qp->ibv.pd || region->mr.pd != qp->ibv.pd ||
	    (wr->bind_mw.rkey ^ window->mr.rkey) >> 8 || !info->length ||
	    !covers(region, info->addr, info->length, access))
		return IBV_WC_MW_BIND_ERR;
	window->mr.rkey = wr->bind_mw.rkey;
	window->mr.addr = (char *)region->mr.addr + (info->addr - (uintptr_t)region->mr.addr);
	window->mr.length = info->length;
	window->access = info->mw_access_flags;
	window->region = region;
	window->qp = qp;
	region->windows++;
	return IBV_WC_SUCCESS;
}

static int invalidate(struct mock_qp *qp, uint32_t value)
{
	struct mock_key *window = find_key(qp, value);

	if (!window || window->qp != qp)
		return IBV_WC_MW_BIND_ERR;
	mock_unbind(window);
	return IBV_WC_SUCCESS;
}

static int refuse(struct mock_qp *peer, enum ibv_event_type type, enum ibv_wc_status status)
{
	mock_raise(peer->ibv.context, &(struct ibv_async_event){ { .qp = &peer->ibv }, type });
	mock_fail_qp(peer);
	return (int)status;
}

static int access_memory(struct mock_qp *peer, const struct mock_work *work, uint32_t length)
{
	bool reads = work->wr.opcode == IBV_WR_RDMA_READ;
	unsigned int access = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	const struct ibv_sge far = { work->wr.wr.rdma.remote_addr, length, 0 };
	const struct mock_key *key = find_key(peer, work->wr.wr.rdma.rkey);

	if (!(peer->attr.qp_access_flags & access) || (reads && !peer->attr.max_dest_rd_atomic))
		return refuse(peer, IBV_EVENT_QP_REQ_ERR, IBV_WC_REM_INV_REQ_ERR);
	if (length &&
	    (!covers(key, far.addr, length, access) || (key->is_window && key->qp != peer)))
		return refuse(peer, IBV_EVENT_QP_ACCESS_ERR, IBV_WC_REM_ACCESS_ERR);
	copy(reads ? work->list : &far, reads ? &far : work->list, length);
	return IBV_WC_SUCCESS;
}

static int deliver(struct mock_qp *peer, struct mock_work *work, uint32_t length)
{
	struct mock_receives *receives =
		peer->ibv.srq ? &((struct mock_srq *)peer->ibv.srq)->receives : &peer->receives;
	struct mock_work *receive = rs_list_first(&receives->posted, struct mock_work, node);
	struct ibv_wc wc = { .opcode = IBV_WC_RECV, .byte_len = length };

	if (!receive) {
		mock.counts.not_ready += !work->met_no_receive;
		work->met_no_receive = true;
		return MUST_WAIT;
	}
	if (work->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
		int status = access_memory(peer, work, length);

		if (status)
			return status;
		wc.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
	} else if (length > length_of(receive->list, receive->wr.num_sge)) {
		wc.status = IBV_WC_LOC_LEN_ERR;
	} else if (!may_use(peer, receive, IBV_ACCESS_LOCAL_WRITE)) {
		wc.status = IBV_WC_LOC_PROT_ERR;
	} else {
		copy(receive->list, work->list, length);
	}
	wc.wr_id = receive->wr.wr_id;
	wc.wc_flags = work->wr.opcode == IBV_WR_SEND ? 0 : IBV_WC_WITH_IMM;
	wc.imm_data = work->wr.imm_data;
	rs_list_unlink(&receive->node);
	receives->count--;
	free(receive);
	mock_complete(peer->ibv.recv_cq, peer, wc, 0);
	return wc.status ? refuse(peer, IBV_EVENT_QP_REQ_ERR, IBV_WC_REM_INV_REQ_ERR) : 0;
}

static struct mock_qp *peer_of(const struct mock_qp *qp)
{
	rs_list_for_each(peer, &mock.qps, struct mock_qp, node) {
		if (peer->ibv.qp_num == qp->attr.dest_qp_num)
			return peer;
	}
	return NULL;
}

/* Returns a status, or MUST_WAIT. */
static int carry_out(struct mock_qp *qp, struct mock_work *work)
{
	uint32_t length = length_of(work->list, work->wr.num_sge);
	enum ibv_wr_opcode opcode = work->wr.opcode;
	struct mock_qp *peer = peer_of(qp);

	if (opcode == IBV_WR_BIND_MW)
		return bind_window(qp, &work->wr);
	if (opcode == IBV_WR_LOCAL_INV)
		return invalidate(qp, work->wr.invalidate_rkey);
	if (!may_use(qp, work, opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0))
		return IBV_WC_LOC_PROT_ERR;
	if (!mock_is_reachable(mock_device_of(qp->ibv.context)) ||
	    (peer && (!mock_is_reachable(mock_device_of(peer->ibv.context)) ||
		      peer->ibv.state < IBV_QPS_RTR)))
		return MUST_WAIT;
	if (!peer || peer->ibv.state == IBV_QPS_ERR)
		return IBV_WC_RETRY_EXC_ERR;
	mock_require(peer->attr.path_mtu == qp->attr.path_mtu, "two ends differ in their MTU");
	if (opcode == IBV_WR_RDMA_READ)
		mock_require(qp->attr.max_rd_atomic &&
				     qp->attr.max_rd_atomic <= peer->attr.max_dest_rd_atomic,
			     "two ends differ in their depth of reads");
	if (opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_RDMA_WRITE)
		return access_memory(peer, work, length);
	return deliver(peer, work, length);
}

static void run_sends(struct mock_qp *qp)
{
	static const enum ibv_wc_opcode opcodes[] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV,
		[IBV_WR_BIND_MW] = IBV_WC_BIND_MW,
	};

	rs_list_for_each_safe(work, &qp->sends, struct mock_work, node) {
		struct ibv_wc wc = { .wr_id = work->wr.wr_id, .opcode = opcodes[work->wr.opcode] };
		int status = carry_out(qp, work);

		if (status == MUST_WAIT)
			return;
		wc.status = status;
		mock.counts.requests[work->wr.opcode] += !status;
		if (status || qp->signals_all || (work->wr.send_flags & IBV_SEND_SIGNALED))
			mock_complete(qp->ibv.send_cq, qp, wc, work->number);
		rs_list_unlink(&work->node);
		free(work);
		if (status) {
			mock_fail_qp(qp);
			return;
		}
	}
}

void mock_run(void)
{
	rs_list_for_each(qp, &mock.qps, struct mock_qp, node) {
		if (qp->ibv.state == IBV_QPS_ERR)
			mock_fail_qp(qp);
		else
			run_sends(qp);
	}
}

static struct mock_work *add_work(struct rs_list *works, const struct ibv_send_wr *wr)
{
	struct mock_work *work = mock_allocate(sizeof(*work));

	work->wr = *wr;
	for (int i = 0; i < wr->num_sge; i++)
		work->list[i] = wr->sg_list[i];
	rs_list_append(works, &work->node);
	return work;
}

static int add_send(struct mock_qp *qp, const struct ibv_send_wr *wr)
{
	uint32_t length = length_of(wr->sg_list, wr->num_sge);
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;
	struct mock_work *work;

	mock_require(qp->ibv.state >= IBV_QPS_RTS, "a send was posted before RTS");
	mock_require(qp->posted - qp->retired < qp->attr.cap.max_send_wr, "a send queue is full");
	mock_require(wr->num_sge <= (int)qp->attr.cap.max_send_sge, "a list is too long");
	mock_require(!is_inline || length <= qp->attr.cap.max_inline_data, "too much is inline");
	mock_require(wr->opcode <= IBV_WR_RDMA_READ || wr->opcode == IBV_WR_LOCAL_INV ||
			     wr->opcode == IBV_WR_BIND_MW,
		     "that request is not modelled");
	if (mock_should_fail())
		return ENOMEM;
	work = add_work(&qp->sends, wr);
	work->number = ++qp->posted;
	if (is_inline && length) {
		work->list[0] = (struct ibv_sge){ (uintptr_t)work->bytes, length, 0 };
		work->wr.num_sge = 1;
		copy(work->list, wr->sg_list, length);
	}
	return 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	LOCKED;

	while (wr && !add_send((struct mock_qp *)qp, wr))
		wr = wr->next;
	if (wr)
		*bad = wr;
	mock_run();
	return wr ? ENOMEM : 0;
}

static int post_receives(struct mock_receives *receives, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad)
{
	*bad = wr;
	FALLIBLE(ENOMEM);

	for (; wr; wr = wr->next) {
		mock_require(receives->count++ < receives->limit, "a receive queue is full");
		mock_require(wr->num_sge <= (int)receives->sge_limit, "a list is too long");
		add_work(&receives->posted, &(struct ibv_send_wr){ .wr_id = wr->wr_id,
								   .sg_list = wr->sg_list,
								   .num_sge = wr->num_sge });
	}
	mock_run();
	return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	LOCKED;

	mock_require(!qp->srq && qp->state != IBV_QPS_RESET, "that queue pair takes no receive");
	return post_receives(&((struct mock_qp *)qp)->receives, wr, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post_receives(&((struct mock_srq *)srq)->receives, wr, bad);
}

void mock_offer_posting(struct ibv_context_ops *ops)
{
	ops->post_send = post_send;
	ops->post_recv = post_recv;
	ops->post_srq_recv = post_srq_recv;
}
