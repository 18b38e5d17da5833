/*
 * listen.c: a meeting over TCP, for hosts with no remote shell between them.
 *
 * Anyone may call the port, so the listener makes up a key, which the user carries to the other
 * host. Each end sends a random number, and proves the key by a hash of both. The key itself never
 * crosses the network, and all that follows is sealed: it holds the endpoints' secret names.
 */
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/socket.h"
#include "host.h"
#include "meet/meeting.h"
#include "options.h"
#include "screen.h"
#include "text.h"

#define KEY_VARIABLE "RIPSTOP_KEY"
#define KEY_SIZE 16
#define NUMBER_SIZE 16
#define CALLER_LIMIT 32
#define PATIENCE (20 * RS_SECOND)

enum purpose {
	CALLER_PROOF,
	LISTENER_PROOF,
	CALLER_KEY,
	LISTENER_KEY
};

struct secret {
	uint8_t key[KEY_SIZE];
	uint8_t listener_number[NUMBER_SIZE];
};

struct answer {
	uint8_t number[NUMBER_SIZE];
	uint8_t proof[RS_STREAM_KEY_SIZE];
};

struct caller {
	struct secret secret;
	struct answer answer;
	size_t received;
};

static void derive(uint8_t result[RS_STREAM_KEY_SIZE], enum purpose purpose,
		   const struct secret *secret, const struct answer *answer)
{
	uint8_t text[1 + 2 * NUMBER_SIZE] = { purpose };

	memcpy(mempcpy(text + 1, secret->listener_number, NUMBER_SIZE), answer->number,
	       NUMBER_SIZE);
	crypto_generichash(result, RS_STREAM_KEY_SIZE, text, sizeof(text), secret->key, KEY_SIZE);
}

static bool proves(const uint8_t *proof, enum purpose purpose, const struct secret *secret,
		   const struct answer *answer)
{
	uint8_t expected[RS_STREAM_KEY_SIZE];

	derive(expected, purpose, secret, answer);
	return !sodium_memcmp(expected, proof, sizeof(expected));
}

static struct rs_meeting *begin(int fd, bool listener, const struct secret *secret,
				const struct answer *answer)
{
	struct rs_stream stream = { .in = fd, .out = fd, .sealed = true };

	/* A host that falls silent ends the meeting within half a minute. */
	rs_socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	rs_socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, 10);
	rs_socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, 5);
	rs_socket_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 30000);
	derive(stream.in_key, listener ? CALLER_KEY : LISTENER_KEY, secret, answer);
	derive(stream.out_key, listener ? LISTENER_KEY : CALLER_KEY, secret, answer);
	return rs_meeting_over_stream(&stream, listener, 0, "the other host");
}

static int open_listener(uint16_t *port)
{
	union rs_sockaddr address = { .v6 = { .sin6_family = AF_INET6 } };
	int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	socklen_t length = sizeof(address);

	if (fd < 0) {
		address.v4.sin_family = AF_INET;
		fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	}
	/* Both families keep the port in the same place. */
	address.v4.sin_port = htons(*port);
	rs_socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	rs_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (fd < 0 || bind(fd, &address.any, length) || listen(fd, CALLER_LIMIT) ||
	    getsockname(fd, &address.any, &length))
		rs_fail(RS_EXIT_FAILED, "cannot listen on port %u: %s", *port, strerror(errno));
	*port = ntohs(address.v4.sin_port);
	return fd;
}

static void hang_up(struct pollfd *line)
{
	if (line->fd >= 0)
		close(line->fd);
	line->fd = -1;
}

static void admit(int listener, struct pollfd *line, struct caller *caller)
{
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0)
		return;
	hang_up(line);
	line->fd = fd;
	caller->received = 0;
	randombytes_buf(caller->secret.listener_number, NUMBER_SIZE);
	rs_stream_write(fd, caller->secret.listener_number, NUMBER_SIZE);
}

/* Returns true once @caller has proved the key. */
static bool hear(struct pollfd *line, struct caller *caller)
{
	ssize_t got = read(line->fd, (char *)&caller->answer + caller->received,
			   sizeof(caller->answer) - caller->received);
	uint8_t proof[RS_STREAM_KEY_SIZE];

	if (got > 0) {
		caller->received += got;
		if (caller->received < sizeof(caller->answer))
			return false;
		derive(proof, LISTENER_PROOF, &caller->secret, &caller->answer);
		if (proves(caller->answer.proof, CALLER_PROOF, &caller->secret, &caller->answer))
			return rs_stream_write(line->fd, proof, sizeof(proof));
		rs_note("turned away a caller that does not have the key");
	}
	hang_up(line);
	return false;
}

/* Callers are heard side by side, so one that stays silent keeps nobody out. */
static size_t await_caller(struct pollfd *lines, struct caller *callers)
{
	for (size_t next = 0;;) {
		if (poll(lines, CALLER_LIMIT + 1, -1) < 0)
			continue;
		for (size_t i = 0; i < CALLER_LIMIT; i++)
			if (lines[i].revents && hear(&lines[i], &callers[i]))
				return i;
		if (lines[CALLER_LIMIT].revents) {
			admit(lines[CALLER_LIMIT].fd, &lines[next], &callers[next]);
			next = (next + 1) % CALLER_LIMIT;
		}
	}
}

struct rs_meeting *rs_meeting_listen(const char *subcommand, uint16_t port)
{
	struct pollfd lines[CALLER_LIMIT + 1];
	struct caller callers[CALLER_LIMIT];
	char text[2 * KEY_SIZE + 1];
	uint8_t key[KEY_SIZE];
	size_t chosen;

	randombytes_buf(key, sizeof(key));
	for (size_t i = 0; i < CALLER_LIMIT; i++) {
		lines[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
		memcpy(callers[i].secret.key, key, sizeof(key));
	}
	lines[CALLER_LIMIT] = (struct pollfd){ .fd = open_listener(&port), .events = POLLIN };
	rs_screen_line(RS_TONE_PLAIN, "Waiting. On the other host, run:");
	rs_screen_line(RS_TONE_HEADING, "  " KEY_VARIABLE "=%s ripstop %s --connect %s:%u",
		       sodium_bin2hex(text, sizeof(text), key, sizeof(key)), subcommand,
		       rs_host_name(), port);
	rs_screen_finish(EXIT_SUCCESS);

	chosen = await_caller(lines, callers);
	for (size_t i = 0; i <= CALLER_LIMIT; i++)
		if (i != chosen)
			hang_up(&lines[i]);
	return begin(lines[chosen].fd, true, &callers[chosen].secret, &callers[chosen].answer);
}

static int dial(const struct addrinfo *address)
{
	struct timeval patience = { .tv_sec = PATIENCE / RS_SECOND };
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), error;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (!connect(fd, address->ai_addr, address->ai_addrlen))
		return fd;
	error = errno == EINPROGRESS ? ETIMEDOUT : errno;
	close(fd);
	return -error;
}

static int call(const char *place)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;
	const char *colon = strrchr(place, ':');
	int bracket = *place == '[', fd = -ENOENT, error;
	char *host;

	if (!colon || colon - place <= 2L * bracket)
		rs_usage_error("--connect is '%s', but must be HOST:PORT", place);
	rs_option_number("the port", colon + 1, 1, UINT16_MAX);
	host = rs_text_format("%.*s", (int)(colon - place) - 2 * bracket, place + bracket);
	error = getaddrinfo(host, colon + 1, &hints, &found);
	if (error)
		rs_fail(RS_EXIT_FAILED, "cannot find %s: %s; give its address instead", host,
			gai_strerror(error));
	for (const struct addrinfo *address = found; address && fd < 0; address = address->ai_next)
		fd = dial(address);
	if (fd < 0)
		rs_fail(RS_EXIT_FAILED, "cannot connect to %s: %s", place, strerror(-fd));
	freeaddrinfo(found);
	free(host);
	return fd;
}

/* The key is no argument, which every user of the host could read. */
struct rs_meeting *rs_meeting_connect(const char *place)
{
	const char *text = getenv(KEY_VARIABLE) ?: "";
	uint8_t proof[RS_STREAM_KEY_SIZE];
	struct secret secret;
	struct answer answer;
	size_t size;
	int fd;

	if (sodium_hex2bin(secret.key, KEY_SIZE, text, strlen(text), NULL, &size, NULL) ||
	    size != KEY_SIZE)
		rs_usage_error("--connect needs the " KEY_VARIABLE " that --listen printed");
	fd = call(place);
	if (!rs_stream_read(fd, secret.listener_number, NUMBER_SIZE, rs_clock_now() + PATIENCE))
		rs_fail(RS_EXIT_FAILED, "%s does not answer as ripstop does", place);
	randombytes_buf(answer.number, NUMBER_SIZE);
	derive(answer.proof, CALLER_PROOF, &secret, &answer);
	if (!rs_stream_write(fd, &answer, sizeof(answer)) ||
	    !rs_stream_read(fd, proof, sizeof(proof), rs_clock_now() + PATIENCE) ||
	    !proves(proof, LISTENER_PROOF, &secret, &answer))
		rs_fail(RS_EXIT_FAILED, "%s does not have this " KEY_VARIABLE, place);
	return begin(fd, false, &secret, &answer);
}
