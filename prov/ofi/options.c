/* options.c: struct fi_ops_ep: options, and the canceling of operations. */
#include "ofi/options.h"

#include "base/clock.h"
#include "base/log.h"
#include "ofi/ep.h"
#include "ofi/pending.h"
#include "ofi/scalable.h"

/* That of FI_RIPSTOP_PEER_TIMEOUT: 365 days. */
#define LONGEST_TIMEOUT_MS (UINT64_C(365) * 24 * 3600 * 1000)

/* Options of libfabric 2, which the oldest headers that we build on do not name. */
enum {
	OPTION_MAX_MSG_SIZE = FI_OPT_XPU_TRIGGER + 3,
	OPTION_MAX_TAGGED_SIZE,
	OPTION_MAX_RMA_SIZE,
	OPTION_MAX_ATOMIC_SIZE,
	OPTION_INJECT_MSG_SIZE,
	OPTION_INJECT_TAGGED_SIZE,
	OPTION_INJECT_RMA_SIZE,
	OPTION_INJECT_ATOMIC_SIZE,
};

/* Returns 0 if @option is no fixed limit. */
static size_t limit_of(int option)
{
	switch (option) {
	case FI_OPT_CM_DATA_SIZE:
		return RS_CONNECT_DATA_SIZE;
	case OPTION_MAX_MSG_SIZE:
	case OPTION_MAX_TAGGED_SIZE:
	case OPTION_MAX_RMA_SIZE:
		return RS_MESSAGE_LIMIT;
	case OPTION_MAX_ATOMIC_SIZE:
		return RS_ATOMIC_SIZE;
	case OPTION_INJECT_MSG_SIZE:
	case OPTION_INJECT_TAGGED_SIZE:
	case OPTION_INJECT_RMA_SIZE:
	case OPTION_INJECT_ATOMIC_SIZE:
		return RS_INJECT_SIZE;
	default:
		return 0;
	}
}

/* The context whose receiver holds @option, or NULL if there is none. */
static struct rs_context *holder_of(struct fid *fid, int option)
{
	const struct rs_handle *handle = rs_handle_find(fid);

	if (option != FI_OPT_MIN_MULTI_RECV || !handle || !handle->context->receiver)
		return NULL;
	return handle->context;
}

static int give_value(const void *own, size_t size, void *value, size_t *length)
{
	size_t room;

	if (!length || (!value && *length))
		return -FI_EINVAL;
	room = *length;
	*length = size;
	if (!value || room < size)
		return -FI_ETOOSMALL;
	memcpy(value, own, size);
	return 0;
}

/* The endpoint whose peer timeout is meant, or NULL. */
static struct rs_ep *timeout_holder(struct fid *fid, int level, int option)
{
	if (level != FI_OPT_ENDPOINT || option != FI_OPT_RIPSTOP_PEER_TIMEOUT_MS)
		return NULL;
	return rs_ep_find(fid);
}

static int get_peer_timeout(struct rs_ep *ep, void *value, size_t *length)
{
	uint64_t timeout;

	rs_engine_lock(ep->source.engine);
	timeout = ep->endpoint.hub.peer_timeout / RS_MILLISECOND;
	rs_engine_unlock(ep->source.engine);
	return give_value(&timeout, sizeof(timeout), value, length);
}

static int set_peer_timeout(struct rs_ep *ep, const void *value, size_t length)
{
	uint64_t timeout = 0;

	if (value && length == sizeof(timeout))
		memcpy(&timeout, value, sizeof(timeout));
	if (!timeout || timeout > LONGEST_TIMEOUT_MS) {
		rs_log_info(
			"a peer timeout is a uint64_t of milliseconds, up to 365 days and not 0");
		return -FI_EINVAL;
	}
	rs_engine_lock(ep->source.engine);
	rs_hub_set_peer_timeout(&ep->endpoint.hub, timeout * RS_MILLISECOND);
	rs_engine_unlock(ep->source.engine);
	return 0;
}

static int get_option(struct fid *fid, int level, int option, void *value, size_t *length)
{
	struct rs_ep *ep = timeout_holder(fid, level, option);
	const struct rs_context *holder = holder_of(fid, option);
	size_t size = holder ? holder->receiver->min_multi_receive : limit_of(option);

	if (ep)
		return get_peer_timeout(ep, value, length);
	if (level != FI_OPT_ENDPOINT || (!holder && !size))
		return -FI_ENOPROTOOPT;
	return give_value(&size, sizeof(size), value, length);
}

static int set_option(struct fid *fid, int level, int option, const void *value, size_t length)
{
	struct rs_ep *ep = timeout_holder(fid, level, option);
	struct rs_context *holder = holder_of(fid, option);
	size_t size;

	if (ep)
		return set_peer_timeout(ep, value, length);
	if (level != FI_OPT_ENDPOINT || option == FI_OPT_CM_DATA_SIZE ||
	    (!holder && !limit_of(option)))
		return -FI_ENOPROTOOPT;
	if (!value || length != sizeof(size))
		return -FI_EINVAL;
	memcpy(&size, value, sizeof(size));
	/* A lower limit would save nothing, so the program merely keeps to it. */
	if (!holder)
		return size <= limit_of(option) ? 0 : -FI_EINVAL;

	rs_engine_lock(&holder->domain->engine);
	holder->receiver->min_multi_receive = size;
	rs_engine_unlock(&holder->domain->engine);
	return 0;
}

static ssize_t cancel(struct fid *fid, void *operation)
{
	const struct rs_handle *handle = rs_handle_find(fid);
	struct rs_context *context;
	bool found;

	if (!handle)
		return -FI_ENOSYS;
	if (!operation)
		return -FI_EINVAL;
	context = handle->context;

	rs_engine_enter(handle->engine);
	found = (context->receiver && rs_receiver_cancel(context->receiver, operation)) ||
		(context->sender.endpoint && rs_sender_cancel(&context->sender, operation)) ||
		rs_pending_cancel(context, operation);
	rs_engine_leave(handle->engine);
	return found ? 0 : -FI_ENOENT;
}

/* Deprecated, and room is counted for each peer, so that no one number would be true. */
static ssize_t no_size_left(struct fid_ep *ep)
{
	return -FI_ENOSYS;
}

struct fi_ops_ep rs_ep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = cancel,
	.getopt = get_option,
	.setopt = set_option,
	.tx_ctx = rs_transmit_context_open,
	.rx_ctx = rs_receive_context_open,
	.rx_size_left = no_size_left,
	.tx_size_left = no_size_left,
};
