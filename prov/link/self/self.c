/* self.c: paths whose frames and pieces wait in a list until the next poll. */
#include "link/self/self.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#define QUEUE_LIMIT 256

struct item {
	struct rs_list node;
	struct rs_piece piece;		/* of length 0 for a frame */
	const struct rs_buffer *source; /* of a piece, until it is released */
	size_t length;
	char frame[];
};

/* A closed one may be in the midst of its poll, so it is kept, for the next call. */
struct self {
	struct rs_path path;
	struct rs_list node;
	struct rs_poller *poller;
	struct rs_probe probe;
	struct rs_list items;
	size_t count;
	bool open, blocked, put_back;
};

/* It has a path for each address by which the endpoint knows itself. */
struct self_link {
	struct rs_link link;
	struct rs_poller *poller;
	struct rs_list paths;
};

static struct self *self_of(struct rs_path *path)
{
	return rs_container_of(path, struct self, path);
}

static struct item *add_item(struct self *self, size_t length)
{
	struct item *item = self->count < QUEUE_LIMIT ? malloc(sizeof(*item) + length) : NULL;

	rs_poller_add_probe(self->poller, &self->probe);
	if (!item) {
		self->blocked = true;
		return NULL;
	}
	*item = (struct item){ .length = length };
	rs_list_append(&self->items, &item->node);
	self->count++;
	return item;
}

static void *reserve(struct rs_path *path, size_t length)
{
	struct item *item = add_item(self_of(path), length);

	return item ? item->frame : NULL;
}

/* Nothing polls between a reservation and its commit, so the item could go in the list early. */
static void commit(struct rs_path *path, size_t length)
{
}

static void put_back(struct rs_path *path, size_t length)
{
	self_of(path)->put_back = true;
}

static bool send_frame(struct rs_path *path, const void *frame, size_t length,
		       enum rs_urgency urgency)
{
	void *room = reserve(path, length);

	if (room)
		memcpy(room, frame, length);
	return room;
}

static bool send_piece(struct rs_path *path, const struct rs_piece *piece,
		       const struct rs_buffer *buffer)
{
	struct item *item = add_item(self_of(path), 0);

	if (item) {
		item->piece = *piece;
		item->source = buffer;
	}
	return item;
}

static void release(struct rs_path *path, const struct rs_buffer *buffer, bool revoke)
{
	rs_list_for_each(item, &self_of(path)->items, struct item, node) {
		if (item->source == buffer)
			item->source = NULL;
	}
}

static void deliver_piece(struct rs_path *path, const struct item *item)
{
	const struct rs_buffer *sink = path->events->place(path, &item->piece);
	struct iovec iov[RS_BUFFER_IOV_LIMIT];
	uint64_t offset = item->piece.offset;
	size_t count;

	count = sink ? rs_buffer_slice(item->source, offset, item->piece.length, iov) : 0;
	for (size_t i = 0; i < count; offset += iov[i++].iov_len)
		rs_buffer_write(sink, offset, iov[i].iov_base, iov[i].iov_len);
	if (self_of(path)->open)
		path->events->landed(path, &item->piece);
}

static struct item *take_item(struct self *self)
{
	struct item *item = rs_list_first(&self->items, struct item, node);

	if (item) {
		rs_list_unlink_first(&self->items);
		self->count--;
	}
	return item;
}

static bool poll_items(struct rs_probe *probe)
{
	struct self *self = rs_container_of(probe, struct self, probe);
	struct rs_path *path = &self->path;
	struct item *item;

	for (size_t budget = self->count; budget && (item = take_item(self)); budget--) {
		if (!item->piece.length)
			path->events->frame(path, item->frame, item->length);
		else if (item->source)
			deliver_piece(path, item);
		if (self->put_back) {
			self->put_back = false;
			rs_list_prepend(&self->items, &item->node);
			self->count++;
			break;
		}
		free(item);
	}
	if (self->blocked) {
		self->blocked = false;
		path->events->room(path);
	}
	if (!self->count && !self->blocked)
		rs_list_remove(&probe->node);
	return true;
}

static uint64_t arm(struct rs_probe *probe)
{
	return 0;
}

static void close_path(struct rs_path *path, bool gently)
{
	struct self *self = self_of(path);

	rs_list_for_each_safe(item, &self->items, struct item, node)
		free(item);
	rs_list_init(&self->items);
	self->count = 0;
	self->open = self->blocked = false;
}

static struct self *add_path(struct self_link *link)
{
	struct self *self = malloc(sizeof(*self));

	if (!self)
		return NULL;
	*self = (struct self){
		.path = { .ops = link->link.ops, .link = &link->link },
		.poller = link->poller,
		.probe = { .poll = poll_items, .arm = arm },
	};
	rs_list_init(&self->probe.node);
	rs_list_init(&self->items);
	rs_list_append(&link->paths, &self->node);
	return self;
}

static struct self *get_closed_path(struct self_link *link)
{
	rs_list_for_each(self, &link->paths, struct self, node) {
		if (!self->open)
			return self;
	}
	return add_path(link);
}

static int dial(struct rs_link *link, const struct rs_call *call, struct rs_path **path)
{
	struct self *self = get_closed_path(rs_container_of(link, struct self_link, link));

	if (!self)
		return -FI_ENOMEM;
	self->open = true;
	*path = &self->path;
	return 0;
}

static int start(struct rs_link *link)
{
	return 0;
}

static void destroy(struct rs_link *base)
{
	struct self_link *link = rs_container_of(base, struct self_link, link);

	rs_list_for_each_safe(self, &link->paths, struct self, node) {
		rs_list_remove(&self->probe.node);
		free(self);
	}
	free(link);
}

static const struct rs_link_ops ops = {
	.id = RS_LINK_SELF,
	.lossless = true,
	.loops = true,
	.eager_size = 65536,
	.piece_size = 1 << 22,
	.start = start,
	.dial = dial,
	.destroy = destroy,
	.send = send_frame,
	.send_piece = send_piece,
	.reserve = reserve,
	.commit = commit,
	.put_back = put_back,
	.release = release,
	.close = close_path,
};

int rs_self_open(struct rs_poller *poller, struct rs_link **link)
{
	struct self_link *made = malloc(sizeof(*made));

	if (!made)
		return -FI_ENOMEM;
	*made = (struct self_link){ .link.ops = &ops, .poller = poller };
	rs_list_init(&made->paths);
	/* A call that fails ends its channel, so the first one needs no memory. */
	if (!add_path(made)) {
		free(made);
		return -FI_ENOMEM;
	}
	*link = &made->link;
	return 0;
}
