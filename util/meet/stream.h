/* stream.h: JSON messages between two processes of the command. */
#ifndef RS_UTIL_MEET_STREAM_H
#define RS_UTIL_MEET_STREAM_H

#include "json.h"

#define RS_STREAM_KEY_SIZE 32

struct rs_stream {
	int in, out; /* the same, if it is a socket */
	/* Over a network, each message is encrypted and signed under the key of its direction. */
	bool sealed;
	uint8_t in_key[RS_STREAM_KEY_SIZE], out_key[RS_STREAM_KEY_SIZE];
	uint64_t in_count, out_count;
};

/* Drops the reference to @message. Returns false if the other end is gone. */
bool rs_stream_send(struct rs_stream *stream, json_t *message);

/* Returns NULL, with errno ETIMEDOUT, EPIPE or EBADMSG, if no good message came by @deadline. */
json_t *rs_stream_receive(struct rs_stream *stream, uint64_t deadline);

/* Exactly @size bytes. Both return false with errno set. */
bool rs_stream_read(int fd, void *bytes, size_t size, uint64_t deadline);
bool rs_stream_write(int fd, const void *bytes, size_t size);

/* Whether @fd has bytes, or has ended, by @deadline. */
bool rs_stream_await(int fd, uint64_t deadline);

#endif
