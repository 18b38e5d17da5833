/* puppet.c: the links' operations, which touch every byte that a real link would. */
#include "puppet.h"

#include <errno.h>

#define PATH_LIMIT 12

static struct puppet_path paths[PATH_LIMIT];
static struct rs_link links[2]; /* the far one, and the near one */
static bool peer_is_near;
static char scratch[RS_FRAME_LIMIT] __attribute__((aligned(8)));

static struct puppet_path *puppet_of(struct rs_path *base)
{
	struct puppet_path *path = rs_container_of(base, struct puppet_path, path);

	fuzz_check(path->open, "a closed path is used");
	return path;
}

static struct puppet_path *make_path(struct rs_link *link)
{
	for (struct puppet_path *path = paths; path < paths + PATH_LIMIT; path++) {
		if (path->open)
			continue;
		*path = (struct puppet_path){ .path = { .ops = link->ops, .link = link },
					      .open = true };
		return path;
	}
	return NULL;
}

static void check_range(const struct rs_buffer *buffer, uint64_t offset, uint64_t length,
			bool writes)
{
	struct iovec iov[RS_BUFFER_IOV_LIMIT];
	uint64_t size = 0;
	size_t count;

	for (size_t i = 0; i < buffer->count; i++)
		size += buffer->iov[i].iov_len;
	fuzz_check(offset <= size && length <= size - offset, "a range lies outside its buffer");
	count = rs_buffer_slice(buffer, offset, length, iov);
	for (size_t i = 0; i < count; i++) {
		fuzz_check(loan_covers(iov[i].iov_base, iov[i].iov_len, writes) ||
				   !writes, /* what is read may be the provider's own copy */
			   "a link is told to write to memory that is not lent for that");
		if (writes)
			memset(iov[i].iov_base, 0x11, iov[i].iov_len);
		else
			fuzz_touch(iov[i].iov_base, iov[i].iov_len);
	}
}

static int start(struct rs_link *link)
{
	return 0;
}

static int dial(struct rs_link *link, const struct rs_call *call, struct rs_path **made)
{
	struct puppet_path *path = link->ops->lossless && !peer_is_near ? NULL : make_path(link);

	if (!path)
		return -FI_ECONNREFUSED;
	path->dialed = true;
	path->path.local = rs_ip_is_unspecified(&call->local) ? node_ip(0, 1) : call->local;
	path->path.remote = call->remote;
	*made = &path->path;
	return 0;
}

static void destroy(struct rs_link *link)
{
	for (size_t i = 0; i < PATH_LIMIT; i++)
		fuzz_check(!paths[i].open || paths[i].path.link != link, "a path is never closed");
}

static void admit(struct rs_path *base)
{
	struct puppet_path *path = puppet_of(base);

	fuzz_check(path->stage == 2 && !path->forged, "a peer that has proved nothing is admitted");
	fuzz_reach(true, path->dialed ? "a callee is admitted" : "a caller is admitted");
	path->admitted = true;
}

static bool send_frame(struct rs_path *base, const void *frame, size_t length,
		       enum rs_urgency urgency)
{
	struct puppet_path *path = puppet_of(base);

	fuzz_check(length <= RS_FRAME_LIMIT, "a frame of %zu bytes is sent", length);
	if (path->full)
		return false;
	fuzz_touch(frame, length);
	path->last_length = rs_min(length, sizeof(path->last));
	memcpy(path->last, frame, path->last_length);
	return true;
}

static bool send_piece(struct rs_path *base, const struct rs_piece *piece,
		       const struct rs_buffer *buffer)
{
	if (puppet_of(base)->full)
		return false;
	check_range(buffer, piece->offset, piece->length, false);
	fuzz_reach(true, "a piece is pulled");
	return true;
}

static void *reserve(struct rs_path *base, size_t length)
{
	fuzz_check(length <= RS_FRAME_LIMIT, "a frame of %zu bytes is reserved", length);
	return puppet_of(base)->full ? NULL : scratch + sizeof(scratch) - rs_round_up(length, 8);
}

static void commit(struct rs_path *base, size_t length)
{
	puppet_of(base);
}

static void release(struct rs_path *base, const struct rs_buffer *buffer, bool revoke)
{
	struct puppet_path *path = puppet_of(base);

	if (path->sink == buffer)
		path->sink = NULL;
	for (size_t i = 0; i < rs_count_of(path->fetches); i++)
		if (path->fetches[i].buffer == buffer)
			path->fetches[i].buffer = NULL;
}

static void expose(struct rs_path *base, const struct rs_buffer *buffer,
		   struct rs_exposure *exposure)
{
	exposure->words[0] = buffer->count == 1;
}

static bool fetch(struct rs_path *base, const struct rs_fetch *request, bool alone)
{
	struct puppet_path *path = puppet_of(base);

	for (size_t i = 0; i < rs_count_of(path->fetches); i++) {
		if (!path->fetches[i].buffer) {
			path->fetches[i] = *request;
			return true;
		}
	}
	return false;
}

static void report_health(struct rs_path *base, struct rs_path_health *health)
{
	struct puppet_path *path = puppet_of(base);

	path->delivered += !path->stalled;
	*health = (struct rs_path_health){ true, path->stalled, path->delivered, RS_MILLISECOND };
}

static void recall(struct rs_path *base)
{
	puppet_of(base);
}

static void close_path(struct rs_path *base, bool gently)
{
	puppet_of(base)->open = false;
}

#define COMMON_OPS                                                                                 \
	.eager_size = 2048, .piece_size = 16384, .start = start, .dial = dial, .destroy = destroy, \
	.admit = admit, .send = send_frame, .send_piece = send_piece, .release = release,          \
	.close = close_path

static const struct rs_link_ops far_ops = { .id = RS_LINK_TCP,
					    .spans_hosts = true,
					    .push_size = 8192,
					    .recall = recall,
					    .health = report_health,
					    COMMON_OPS };

static const struct rs_link_ops near_ops = { .id = RS_LINK_SHM,
					     .lossless = true,
					     .reserve = reserve,
					     .commit = commit,
					     .expose = expose,
					     .fetch = fetch,
					     COMMON_OPS };

void puppet_open(struct rs_hub *hub, bool near)
{
	peer_is_near = near;
	links[0] = (struct rs_link){ .ops = &far_ops, .loan_size = 8192 };
	links[1] = (struct rs_link){ .ops = &near_ops };
	rs_hub_add_link(hub, &links[0]);
	if (hub->kind != RS_HUB_PASSIVE)
		rs_hub_add_link(hub, &links[1]);
	hub->port = NODE_PORT;
	fuzz_check(!rs_hub_start(hub), "a hub cannot be started");
}

struct puppet_path *puppet_call(bool near, uint8_t subnet)
{
	struct rs_link *link = &links[near && links[1].called];
	struct puppet_path *path = make_path(link);

	if (!path)
		return NULL;
	if (link->ops->spans_hosts) {
		path->path.local = node_ip(subnet, 1);
		path->path.remote = node_ip(subnet, PUPPET_PEER_HOST);
	}
	link->called(link, &path->path);
	return path->open ? path : NULL;
}

struct puppet_path *puppet_choose(void)
{
	size_t first = fuzz_byte();

	for (size_t i = 0; i < PATH_LIMIT; i++)
		if (paths[(first + i) % PATH_LIMIT].open)
			return &paths[(first + i) % PATH_LIMIT];
	return NULL;
}

/* A trail that finds no receive goes to the provider's own memory, which the sanitizer guards. */
static bool fill_waiting_message(const struct rs_buffer *sink, const struct rs_piece *piece)
{
	if (piece->sink != RS_TRAIL || sink->count != 1 || loan_is_near(sink->iov->iov_base))
		return false;
	check_range(sink, piece->offset, piece->length, false);
	memset((char *)sink->iov->iov_base + piece->offset, 0x11, piece->length);
	fuzz_reach(true, "a trail fills a message that waits");
	return true;
}

/* Returns whether the path is still the one that it was. */
static bool finish_piece(struct puppet_path *path)
{
	struct rs_piece piece = path->piece;

	if (!piece.length)
		return true;
	if (path->sink && !fill_waiting_message(path->sink, &piece))
		check_range(path->sink, piece.offset, piece.length, true);
	fuzz_reach(path->sink, "a piece lands");
	path->piece.length = 0;
	path->sink = NULL;
	path->path.events->landed(&path->path, &piece);
	return path->open && path->admitted;
}

void puppet_deliver(struct puppet_path *path, const void *bytes, size_t length)
{
	/* A lossless link aligns its frames, and the other does not. */
	size_t skew = !(path->path.ops->lossless && length);
	char *block = malloc(skew + length), *copy = block + skew;

	memcpy(copy, bytes, length);
	if (finish_piece(path))
		path->path.events->frame(&path->path, copy, length);
	free(block);
}

void puppet_start_piece(struct puppet_path *path, const struct rs_piece *piece)
{
	const struct rs_buffer *sink;

	if (!piece->length || !finish_piece(path))
		return;
	sink = path->path.events->place(&path->path, piece);
	if (!path->open || !path->admitted)
		return;
	path->piece = *piece;
	path->sink = sink;
	if (path->path.ops->lossless)
		finish_piece(path);
}

static void end_fetch(struct puppet_path *path)
{
	struct rs_fetch *slot = &fuzz_pick(path->fetches);
	struct rs_fetch request = *slot;

	if (!request.buffer)
		return;
	check_range(request.buffer, 0, request.length, true);
	fuzz_reach(true, "a buffer is fetched");
	slot->buffer = NULL;
	path->path.events->fetched(&path->path, request.sink, !fuzz_rarely());
}

static void read_source(struct puppet_path *path)
{
	uint64_t id = fuzz_number(), length = fuzz_number();
	const struct rs_buffer *buffer = path->path.events->source(&path->path, id, length);

	if (buffer)
		check_range(buffer, 0, length, false);
}

void puppet_stir(struct puppet_path *path)
{
	static const int errors[] = { ECONNRESET, ECONNREFUSED, ETIMEDOUT, EPROTO };

	switch (fuzz_byte() % 6) {
	case 0:
		finish_piece(path);
		break;
	case 1:
		end_fetch(path);
		break;
	case 2:
		path->full = path->admitted && !path->full;
		if (!path->full)
			path->path.events->room(&path->path);
		break;
	case 3:
		path->stalled = !path->stalled;
		break;
	case 4:
		read_source(path);
		break;
	default:
		path->path.events->broken(&path->path, fuzz_pick(errors));
	}
}
