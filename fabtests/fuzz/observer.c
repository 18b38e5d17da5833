/* observer.c: the events of a path, checked against what was sent. */
#include "observer.h"

#include <errno.h>

#define ITEM_LIMIT 256
#define SINK_LIMIT 200000

struct observer observer;

static struct observer_item items[ITEM_LIMIT];
static size_t sent, arrived;
static bool anything;
static uint8_t counting[SINK_LIMIT + 256];

static struct loan *sink;
static struct iovec stretches[2];
static struct rs_buffer buffer;

static void take_sink_back(void)
{
	loan_take_back(sink);
	sink = NULL;
}

static void close_path(bool gently)
{
	observer.path->ops->close(observer.path, gently);
	observer.path = NULL;
	take_sink_back();
	observer_expect_anything();
	arrived = sent;
}

static void check_arrival(const struct rs_piece *piece, const void *bytes)
{
	const struct observer_item *item = &items[arrived];

	if (arrived == sent) {
		fuzz_check(anything, "something arrives that was never sent");
		return;
	}
	fuzz_check(piece->sink == item->piece.sink && piece->offset == item->piece.offset &&
			   piece->length == item->piece.length,
		   "item %zu arrives as another", arrived);
	fuzz_check(!bytes || !memcmp(bytes, counting + item->first, piece->length),
		   "item %zu is damaged", arrived);
	fuzz_reach(bytes, piece->sink ? "a piece arrives whole" : "a frame arrives whole");
	arrived++;
}

static void on_frame(struct rs_path *path, const void *bytes, size_t length)
{
	fuzz_check(path == observer.path, "a closed path has a frame");
	fuzz_touch(bytes, length);
	check_arrival(&(struct rs_piece){ .length = length }, bytes);
	path->pause = length % 3 == 1;
	if (fuzz_rarely())
		observer_act();
}

static const struct rs_buffer *on_place(struct rs_path *path, const struct rs_piece *piece)
{
	uint8_t shape = fuzz_byte();
	size_t size, first;

	fuzz_check(path == observer.path && !sink, "a piece begins out of turn");
	if (shape >= 250)
		close_path(shape % 2);
	if (shape >= 240 || piece->offset > SINK_LIMIT || piece->length > SINK_LIMIT)
		return NULL;
	size = piece->offset + piece->length;
	first = size * (shape % 4) / 3;
	sink = loan_make(size, true);
	stretches[0] = (struct iovec){ sink->bytes, first };
	stretches[1] = (struct iovec){ sink->bytes + first, size - first };
	buffer = (struct rs_buffer){ .iov = stretches, .count = 2, .in_order = shape & 4 };
	return &buffer;
}

static void on_landed(struct rs_path *path, const struct rs_piece *piece)
{
	fuzz_check(path == observer.path, "a closed path lands a piece");
	check_arrival(piece, sink ? sink->bytes + piece->offset : NULL);
	if (sink) {
		struct loan before = { .bytes = sink->bytes, .length = piece->offset };

		fuzz_check(!loan_has_changed(&before), "a piece has changed bytes before its own");
	}
	take_sink_back();
}

static const struct rs_buffer *on_source(struct rs_path *path, uint64_t id, uint64_t length)
{
	return NULL;
}

static void on_room(struct rs_path *path)
{
	fuzz_check(path == observer.path, "a closed path has room");
}

static void on_broken(struct rs_path *path, int error)
{
	fuzz_check(path == observer.path, "a closed path breaks");
	fuzz_check(anything, "a path with nothing wrong breaks: %s", strerror(error));
	fuzz_reach(error == EPROTO, "bad bytes break the path");
	close_path(false);
}

void observer_adopt(struct rs_link *link, struct rs_path *path)
{
	static const struct rs_path_events events = { .frame = on_frame,
						      .place = on_place,
						      .landed = on_landed,
						      .source = on_source,
						      .room = on_room,
						      .broken = on_broken };

	path->events = &events;
	observer.path = path;
}

void observer_open(void)
{
	for (size_t i = 0; !counting[sizeof(counting) - 1] && i < sizeof(counting); i++)
		counting[i] = i + i / 251;
	observer = (struct observer){ 0 };
	fuzz_check(!rs_poller_open(&observer.poller), "there is no poller");
	observer.poller.spinning = fuzz_byte() % 2;
	rs_agenda_init(&observer.agenda, RS_SECOND);
	sent = arrived = 0;
	anything = false;
}

const uint8_t *observer_expect(struct observer_item *item, size_t frame_limit, size_t piece_limit)
{
	*item = (struct observer_item){ .first = fuzz_byte() };
	item->piece.length = fuzz_number() % (frame_limit + 1);
	if (piece_limit && item->first % 2)
		item->piece = (struct rs_piece){ .sink = 1 + item->first,
						 .offset = fuzz_number(),
						 .length = 1 + fuzz_number() % rs_min(piece_limit,
										      SINK_LIMIT) };
	anything |= sent == ITEM_LIMIT;
	if (!anything)
		items[sent++] = *item;
	return counting + item->first;
}

void observer_expect_anything(void)
{
	anything = true;
}

void observer_poll(void)
{
	/* A probe need not look on every poll. */
	for (int polls = 0, quiet = 0; quiet < 4 && polls < 800; polls++) {
		bool active = rs_poller_check(&observer.poller);

		active |= rs_poller_probe(&observer.poller);
		observer.polls++;
		quiet = active ? 0 : quiet + 1;
		rs_agenda_run_tasks(&observer.agenda);
	}
}

void observer_act(void)
{
	struct rs_path *path = observer.path;
	uint8_t choice = fuzz_byte() % 8;

	if (!path)
		return;
	if (choice < 5) {
		path->ops->send(path, counting, fuzz_number() % (path->ops->eager_size + 1),
				choice % 2   ? RS_SEND_NOW
				: choice % 4 ? RS_SEND_LATER
					     : RS_SEND_SOON);
	} else if (choice < 7) {
		path->ops->release(path, &buffer, false);
		take_sink_back();
	} else {
		close_path(fuzz_byte() % 2);
	}
}

void observer_close(struct rs_link *link)
{
	observer_poll();
	fuzz_check(arrived == sent, "of %zu items, %zu arrive", sent, arrived);
	if (observer.path)
		close_path(false);
	link->ops->destroy(link);
	fuzz_check(!rs_agenda_has_tasks(&observer.agenda) &&
			   rs_agenda_deadline(&observer.agenda) == RS_NEVER,
		   "a link leaves work behind");
	rs_poller_close(&observer.poller);
	loan_settle_all();
}
