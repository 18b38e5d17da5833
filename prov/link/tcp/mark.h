/*
 * mark.h: a busy socket's low-water mark, which decides when Linux acknowledges a packet.
 *
 * Below the mark it does so as the packet arrives. Otherwise it often leaves that to the read,
 * which holds up a message that is to be replied to. But a stream needs fewer acknowledgements that
 * way, and one that is made on arrival holds up a packet that follows.
 */
#ifndef RS_LINK_TCP_MARK_H
#define RS_LINK_TCP_MARK_H

#include "base/compiler.h"

#define RS_TCP_STREAM_LEAD 16

/* It starts all zero, as a dialogue. */
struct rs_tcp_mark {
	uint8_t lead; /* 2 more for a read that follows a read, and 1 less for one after a write */
	bool wrote;   /* since the last read */
	bool streaming;
};

/* Any message that fits a @packet is below the high one, and no full packet of a longer one. */
static inline int rs_tcp_mark_bytes(const struct rs_tcp_mark *mark, uint16_t packet)
{
	return mark->streaming ? 1 : packet;
}

/* Returns whether the mark has changed. */
static inline bool rs_tcp_mark_note_read(struct rs_tcp_mark *mark)
{
	bool before = mark->streaming;

	mark->lead = mark->wrote ? mark->lead - rs_min(mark->lead, 1)
				 : rs_min(mark->lead + 2U, RS_TCP_STREAM_LEAD);
	mark->wrote = false;
	mark->streaming = before ? mark->lead : mark->lead == RS_TCP_STREAM_LEAD;
	return mark->streaming != before;
}

#endif
