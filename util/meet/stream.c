/* stream.c: a message is its length in four bytes, and then its text. */
#include "meet/stream.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "text.h"

#define MESSAGE_LIMIT (64 << 20)

bool rs_stream_await(int fd, uint64_t deadline)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };

	for (;;) {
		uint64_t now = rs_clock_now();
		uint64_t left = deadline > now ? (deadline - now) / RS_MILLISECOND + 1 : 0;

		if (poll(&readable, 1, (int)rs_min(left, INT_MAX)) > 0)
			return true;
		if (!left)
			return false;
	}
}

bool rs_stream_read(int fd, void *bytes, size_t size, uint64_t deadline)
{
	for (size_t done = 0; done < size;) {
		ssize_t got;

		if (!rs_stream_await(fd, deadline)) {
			errno = ETIMEDOUT;
			return false;
		}
		got = read(fd, (char *)bytes + done, size - done);
		if (got <= 0) {
			errno = EPIPE;
			return false;
		}
		done += got;
	}
	return true;
}

bool rs_stream_write(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = send(fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL);

		if (put < 0 && errno == ENOTSOCK)
			put = write(fd, (const char *)bytes + done, size - done);
		if (put < 0)
			return false;
		done += put;
	}
	return true;
}

struct nonce {
	uint8_t bytes[crypto_secretbox_NONCEBYTES];
};

static struct nonce next_nonce(uint64_t *count)
{
	struct nonce nonce = { 0 };

	memcpy(nonce.bytes, count, sizeof(*count));
	++*count;
	return nonce;
}

bool rs_stream_send(struct rs_stream *stream, json_t *message)
{
	char *text = json_dumps(message, JSON_COMPACT | JSON_ENCODE_ANY);
	size_t size = strlen(text), total = size + (stream->sealed ? crypto_secretbox_MACBYTES : 0);
	uint32_t length = htonl(total);
	uint8_t *frame = rs_allocate(1, sizeof(length) + total);
	uint8_t *body = mempcpy(frame, &length, sizeof(length));
	bool sent;

	if (stream->sealed)
		crypto_secretbox_easy(body, (uint8_t *)text, size,
				      next_nonce(&stream->out_count).bytes, stream->out_key);
	else
		memcpy(body, text, total);
	sent = rs_stream_write(stream->out, frame, sizeof(length) + total);
	free(frame);
	free(text);
	json_decref(message);
	return sent;
}

static json_t *decode(struct rs_stream *stream, uint8_t *body, size_t size)
{
	if (stream->sealed) {
		if (crypto_secretbox_open_easy(body, body, size,
					       next_nonce(&stream->in_count).bytes, stream->in_key))
			return NULL;
		size -= crypto_secretbox_MACBYTES;
	}
	return json_loadb((char *)body, size, JSON_DECODE_ANY, NULL);
}

json_t *rs_stream_receive(struct rs_stream *stream, uint64_t deadline)
{
	json_t *message = NULL;
	int error = EBADMSG;
	uint32_t length;
	uint8_t *body;

	if (!rs_stream_read(stream->in, &length, sizeof(length), deadline))
		return NULL;
	length = ntohl(length);
	if (length <= MESSAGE_LIMIT) {
		body = rs_allocate(1, length);
		if (rs_stream_read(stream->in, body, length, deadline))
			message = decode(stream, body, length);
		else
			error = errno;
		free(body);
	}
	errno = error;
	return message;
}
