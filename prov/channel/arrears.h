/*
 * arrears.h: copies for replay that are put off, in the hope of an acknowledgement.
 *
 * A caller keeps a send's buffer unchanged until it has seen the completion, or has closed
 * something. So the copy is due only at the end of its next poll, or at its next control call.
 */
#ifndef RS_CHANNEL_ARREARS_H
#define RS_CHANNEL_ARREARS_H

#include <stddef.h>
#include <stdint.h>

#define RS_ARREARS_LIMIT 128

struct rs_channel;

struct rs_due_copy {
	const struct rs_channel *channel;
	uint32_t sequence; /* of the frame that it goes into */
	uint32_t length;
	void *to;
	const void *from;
};

struct rs_arrears {
	unsigned int count;
	struct rs_due_copy copies[RS_ARREARS_LIMIT];
};

void rs_arrears_add(struct rs_arrears *arrears, const struct rs_due_copy *copy);

/* Makes those whose frames are still kept. Due also before a frame is resent or a channel freed. */
void rs_arrears_settle(struct rs_arrears *arrears);

#endif
