/* pin.c: registering users' buffers, and opening them to the peer for one operation. */
#include "link/verbs/connection.h"

/*
 * A long stretch is registered in spans, at fixed places so that the cache finds them again. Each
 * reaches a piece into the next, so that no piece needs two.
 */
#define SPAN ((size_t)4 << 20)

bool rs_verbs_need_bulk(struct rs_verbs_connection *connection)
{
	struct rs_verbs_bulk *bulk;

	if (connection->bulk)
		return true;
	bulk = calloc(1, sizeof(*bulk));
	if (!bulk) {
		rs_verbs_fail(connection, ENOMEM);
		return false;
	}
	rs_list_init(&bulk->pins);
	rs_list_init(&bulk->windows);
	rs_list_init(&bulk->stale_windows);
	connection->bulk = bulk;
	return true;
}

static unsigned int rights_for(const struct rs_verbs_adapter *adapter, enum rs_verbs_use use)
{
	if (use == RS_VERBS_WRITE_FROM)
		return 0;
	if (adapter->has_windows)
		return IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;
	if (use == RS_VERBS_PEER_READS)
		return IBV_ACCESS_REMOTE_READ;
	return IBV_ACCESS_LOCAL_WRITE | (use == RS_VERBS_PEER_WRITES ? IBV_ACCESS_REMOTE_WRITE : 0);
}

static struct iovec span_around(const struct rs_buffer *buffer, struct iovec range)
{
	for (size_t i = 0; i < buffer->count; i++) {
		const struct iovec *stretch = &buffer->iov[i];
		size_t at = (uintptr_t)range.iov_base - (uintptr_t)stretch->iov_base;
		size_t start = at - at % SPAN;
		size_t length = rs_min(stretch->iov_len - start, SPAN + RS_VERBS_PIECE_SIZE);

		if (at < stretch->iov_len && at + range.iov_len <= start + length)
			return (struct iovec){ (char *)stretch->iov_base + start, length };
	}
	return range;
}

static void free_pin(struct rs_verbs_connection *connection, struct rs_verbs_pin *pin)
{
	struct rs_verbs_adapter *adapter = connection->adapter;
	bool exposed =
		pin->users && (pin->rights & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE));

	/* The peer was cut off while it held the key. */
	if (pin->entry && exposed)
		rs_mr_cache_spoil(&adapter->cache, pin->entry);
	else if (pin->entry)
		rs_mr_cache_put(&adapter->cache, pin->entry);
	rs_list_unlink(&pin->node);
	rs_pool_put(&connection->shared->pins, pin);
}

static void stop_keeping(struct rs_verbs_connection *connection, struct rs_verbs_pin *pin)
{
	pin->kept = false;
	if (!pin->users)
		free_pin(connection, pin);
}

static bool serves(const struct rs_verbs_pin *pin, struct iovec range, unsigned int rights)
{
	size_t at = (uintptr_t)range.iov_base - (uintptr_t)pin->start;

	if (at > pin->length || range.iov_len > pin->length - at)
		return false;
	return pin->entry ? (pin->rights & rights) == rights : (pin->rights & ~rights) == 0;
}

struct rs_verbs_pin *rs_verbs_pin(struct rs_verbs_connection *connection,
				  const struct rs_buffer *buffer, struct iovec range,
				  enum rs_verbs_use use)
{
	struct rs_verbs_adapter *adapter = connection->adapter;
	unsigned int rights = rights_for(adapter, use);
	struct rs_verbs_pin *pin;

	rs_list_for_each_safe(known, &connection->bulk->pins, struct rs_verbs_pin, node) {
		if (known->buffer != buffer || !known->kept)
			continue;
		if (serves(known, range, rights))
			return known->entry ? known : NULL;
		stop_keeping(connection, known);
	}
	pin = rs_pool_get(&connection->shared->pins);
	if (!pin)
		return NULL;
	if (use != RS_VERBS_PEER_WRITES)
		range = span_around(buffer, range);
	*pin = (struct rs_verbs_pin){ .buffer = buffer,
				      .start = range.iov_base,
				      .length = range.iov_len,
				      .rights = rights,
				      .kept = true };
	rs_list_append(&connection->bulk->pins, &pin->node);
	/* A failure is kept too, or each piece would try again. */
	if (rs_mr_cache_get(&adapter->cache, range.iov_base, range.iov_len, rights, &pin->entry))
		pin->entry = NULL;
	rs_timer_hasten(connection->shared->agenda, &adapter->timer, RS_SECOND);
	return pin->entry ? pin : NULL;
}

void rs_verbs_unpin(struct rs_verbs_connection *connection, struct rs_verbs_pin *pin)
{
	if (!--pin->users && !pin->kept)
		free_pin(connection, pin);
}

bool rs_verbs_is_in_use(const struct rs_verbs_connection *connection,
			const struct rs_buffer *buffer)
{
	rs_list_for_each(pin, &connection->bulk->pins, struct rs_verbs_pin, node) {
		if (pin->users && pin->buffer && (!buffer || pin->buffer == buffer))
			return true;
	}
	return false;
}

void rs_verbs_forget_pins(struct rs_verbs_connection *connection, const struct rs_buffer *buffer)
{
	rs_list_for_each_safe(pin, &connection->bulk->pins, struct rs_verbs_pin, node) {
		if (pin->buffer == buffer) {
			pin->buffer = NULL;
			stop_keeping(connection, pin);
		}
	}
}

void rs_verbs_free_pins(struct rs_verbs_connection *connection)
{
	rs_list_for_each_safe(pin, &connection->bulk->pins, struct rs_verbs_pin, node)
		free_pin(connection, pin);
}

static struct rs_verbs_window *take_window(struct rs_verbs_adapter *adapter)
{
	struct rs_verbs_window *window =
		rs_list_first(&adapter->spare_windows, struct rs_verbs_window, node);

	if (window) {
		rs_list_unlink(&window->node);
		return window;
	}
	window = malloc(sizeof(*window));
	if (!window)
		return NULL;
	window->handle = ibv_alloc_mw(adapter->device->pd, IBV_MW_TYPE_2);
	if (window->handle)
		return window;
	free(window);
	return NULL;
}

/* The device binds it before it starts on the later message that carries the key. */
static void bind_window(struct rs_verbs_connection *connection, struct rs_verbs_window *window,
			struct iovec range, unsigned int rights)
{
	struct rs_verbs_work work = { .opcode = IBV_WR_BIND_MW };
	uint32_t key = ibv_inc_rkey(window->handle->rkey);
	struct ibv_send_wr *request;
	struct rs_verbs_chain chain;

	chain.count = 0;
	request = rs_verbs_chain_add(connection, &chain, work, NULL, 0);
	request->bind_mw.mw = window->handle;
	request->bind_mw.rkey = key;
	request->bind_mw.bind_info =
		(struct ibv_mw_bind_info){ window->pin->entry->registration.handle,
					   (uintptr_t)range.iov_base, range.iov_len, rights };
	rs_verbs_chain_post(connection, &chain);
	/* Providers name a window to the device by this field, and leave it to us to update. */
	window->handle->rkey = key;
	rs_list_append(&connection->bulk->windows, &window->node);
}

bool rs_verbs_expose(struct rs_verbs_connection *connection, const struct rs_buffer *buffer,
		     struct iovec range, enum rs_verbs_use use, struct rs_verbs_exposure *exposure)
{
	struct rs_verbs_window *window = NULL;
	struct rs_verbs_pin *pin;

	/* Nothing would keep a stranger from a region's key. */
	if (!connection->adapter->has_windows && !connection->adapter->device->can_guard)
		return false;
	pin = rs_verbs_pin(connection, buffer, range, use);
	if (!pin)
		return false;
	if (pin->rights & IBV_ACCESS_MW_BIND) {
		window = take_window(connection->adapter);
		if (!window)
			return false;
		window->pin = pin;
		bind_window(connection, window, range,
			    use == RS_VERBS_PEER_READS ? IBV_ACCESS_REMOTE_READ
						       : IBV_ACCESS_REMOTE_WRITE);
	}
	pin->users++;
	*exposure = (struct rs_verbs_exposure){ pin, window,
						window ? window->handle->rkey
						       : pin->entry->registration.remote_key };
	return true;
}

void rs_verbs_retract(struct rs_verbs_connection *connection, struct rs_verbs_exposure *exposure)
{
	if (!exposure->window) {
		rs_verbs_unpin(connection, exposure->pin);
		return;
	}
	rs_list_unlink(&exposure->window->node);
	rs_list_append(&connection->bulk->stale_windows, &exposure->window->node);
	rs_verbs_flush_soon(connection);
}

void rs_verbs_invalidate_windows(struct rs_verbs_connection *connection)
{
	struct rs_verbs_bulk *bulk = connection->bulk;
	struct rs_verbs_chain chain;

	chain.count = 0;
	rs_list_for_each_safe(window, &bulk->stale_windows, struct rs_verbs_window, node) {
		struct rs_verbs_work work = { .window = window,
					      .opcode = IBV_WR_LOCAL_INV,
					      .signalled = true };

		if (chain.count == RS_VERBS_CHAIN_LIMIT || !rs_verbs_room(connection))
			break;
		rs_verbs_chain_add(connection, &chain, work, NULL, 0)->invalidate_rkey =
			window->handle->rkey;
		rs_list_unlink(&window->node);
		rs_list_append(&bulk->windows, &window->node);
	}
	rs_verbs_chain_post(connection, &chain);
}

void rs_verbs_window_invalidated(struct rs_verbs_connection *connection,
				 struct rs_verbs_window *window)
{
	/* A region cannot be deregistered under a window, so it was held until now. */
	rs_verbs_unpin(connection, window->pin);
	rs_list_unlink(&window->node);
	rs_list_append(&connection->adapter->spare_windows, &window->node);
}

void rs_verbs_free_windows(struct rs_list *windows)
{
	rs_list_for_each_safe(window, windows, struct rs_verbs_window, node) {
		ibv_dealloc_mw(window->handle);
		free(window);
	}
	rs_list_init(windows);
}
