/* ask.c: the client's end of status/protocol.h. */
#include "watch/ask.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "options.h"
#include "process.h"
#include "screen.h"
#include "status/protocol.h"
#include "text.h"

#define SOCKET_LIST "/proc/net/unix"
#define LISTENING_FLAG 0x10000
#define AT_ONCE 200
#define READ_SIZE 65536
#define LOOK_PERIOD_MS 100
#define USUAL_TIMEOUT (5 * RS_SECOND)

static int compare_sockets(const void *a, const void *b)
{
	return strcmp(((const struct rs_reply *)a)->socket, ((const struct rs_reply *)b)->socket);
}

/* The kernel's list is no snapshot, and may show a socket twice. */
static void drop_twins(struct rs_reply *replies, size_t count)
{
	qsort(replies, count, sizeof(*replies), compare_sockets);
	for (size_t i = 1; i < count; i++) {
		if (!compare_sockets(&replies[i - 1], &replies[i]))
			replies[i].state = RS_REPLY_NONE;
	}
}

static const char *listener_in(char *line)
{
	const char *fields[8];
	char *rest;

	for (size_t i = 0; i < rs_count_of(fields); i++) {
		fields[i] = strtok_r(i ? NULL : line, " \n", &rest);
		if (!fields[i])
			return NULL;
	}
	return (strtoul(fields[3], NULL, 16) & LISTENING_FLAG) &&
			       rs_text_after(fields[7], "@" RS_STATUS_PREFIX)
		       ? fields[7] + 1
		       : NULL;
}

static struct rs_reply *find_sockets(size_t *count)
{
	FILE *list = fopen(SOCKET_LIST, "re");
	struct rs_reply *replies = rs_allocate(1, sizeof(*replies));
	char *line = NULL;
	size_t size = 0;

	if (!list)
		rs_fail(RS_EXIT_FAILED, "cannot look for jobs in " SOCKET_LIST ": %s",
			strerror(errno));
	for (*count = 0; getline(&line, &size, list) > 0;) {
		const char *name = listener_in(line);

		if (!name)
			continue;
		replies = rs_reallocate(replies, *count + 1, sizeof(*replies));
		replies[(*count)++] = (struct rs_reply){
			.socket = rs_text_format("%s", name),
			.pid = (pid_t)strtol(name + strlen(RS_STATUS_PREFIX), NULL, 10),
			.fd = -1,
		};
	}
	free(line);
	fclose(list);
	drop_twins(replies, *count);
	return replies;
}

/* Returns the descriptor, or a negative errno. */
static int connect_to(const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	size_t length = rs_min(strlen(name), sizeof(address.sun_path) - 1);
	int error;

	if (fd < 0)
		rs_fail(RS_EXIT_FAILED, "cannot make a socket: %s", strerror(errno));
	memcpy(address.sun_path + 1, name, length);
	if (!connect(fd, (struct sockaddr *)&address,
		     offsetof(struct sockaddr_un, sun_path) + 1 + length))
		return fd;
	error = errno;
	close(fd);
	return -error;
}

static void settle(struct rs_reply *reply, enum rs_reply_state state)
{
	if (reply->fd >= 0)
		close(reply->fd);
	reply->fd = -1;
	reply->state = state;
}

static bool is_chosen(const struct rs_question *question, pid_t pid)
{
	for (size_t i = 0; i < question->pid_count; i++) {
		if (question->pids[i] == pid)
			return true;
	}
	return !question->pid_count;
}

static bool is_in_state(const struct rs_reply *reply, const char *states)
{
	struct rs_process process;

	return reply->visible && rs_process_read(reply->pid, &process) &&
	       strchr(states, process.state);
}

/* With its backlog full there is no connection, and only the name says whose it is. */
static bool identify(struct rs_reply *reply)
{
	struct ucred listener;
	socklen_t length = sizeof(listener);
	struct rs_process process;

	if (reply->fd < 0) {
		reply->visible = rs_process_read(reply->pid, &process);
		reply->user = process.user;
		return reply->visible;
	}
	if (getsockopt(reply->fd, SOL_SOCKET, SO_PEERCRED, &listener, &length))
		return false;
	reply->visible = listener.pid;
	reply->pid = listener.pid ?: reply->pid;
	reply->user = listener.uid;
	return true;
}

static void call(const struct rs_question *question, struct rs_reply *reply)
{
	int result = connect_to(reply->socket);
	char request[RS_STATUS_REQUEST_LIMIT];
	bool known;

	if (result < 0 && result != -EAGAIN) {
		settle(reply, result == -ECONNREFUSED ? RS_REPLY_NONE : RS_REPLY_FOREIGN);
		return;
	}
	reply->fd = result < 0 ? -1 : result;
	known = identify(reply);
	snprintf(request, sizeof(request), "%d %s\n", RS_STATUS_VERSION, question->request);
	if (!is_chosen(question, reply->pid))
		settle(reply, RS_REPLY_NONE);
	else if (!known || (geteuid() && reply->user != geteuid()))
		settle(reply, RS_REPLY_FOREIGN);
	else if (is_in_state(reply, "T"))
		settle(reply, RS_REPLY_STOPPED);
	else if (reply->fd >= 0)
		/* If this fails, the read that follows finds out why. */
		send(reply->fd, request, strlen(request), MSG_NOSIGNAL);
}

static bool is_whole(const struct rs_reply *reply)
{
	const char *last = reply->length ? memrchr(reply->text, '\n', reply->length - 1) : NULL;

	return last && reply->text[reply->length - 1] == '\n' && rs_text_after(last + 1, "end ");
}

/* A job that ends hangs up too, but it does not go on listening. */
static enum rs_reply_state judge_hang_up(const struct rs_reply *reply)
{
	int fd = connect_to(reply->socket);

	if (fd >= 0)
		close(fd);
	return fd == -ECONNREFUSED ? RS_REPLY_NONE : RS_REPLY_REFUSED;
}

static void take_bytes(struct rs_reply *reply)
{
	static char bytes[READ_SIZE];
	ssize_t got = recv(reply->fd, bytes, sizeof(bytes), 0);

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (got <= 0 || reply->length + got > RS_STATUS_ANSWER_LIMIT) {
		settle(reply, judge_hang_up(reply));
		return;
	}
	reply->text = rs_reallocate(reply->text, reply->length + got + 1, 1);
	*(char *)mempcpy(reply->text + reply->length, bytes, got) = '\0';
	reply->length += got;
	if (is_whole(reply))
		settle(reply, RS_REPLY_ANSWERED);
}

/* Returns whether any is still awaited. */
static bool wait_once(const struct rs_question *question, struct rs_reply *replies, size_t count)
{
	struct pollfd fds[AT_ONCE];
	bool awaited = false;
	int ready;

	for (size_t i = 0; i < count; i++) {
		if (replies[i].state == RS_REPLY_AWAITED && replies[i].fd < 0)
			call(question, &replies[i]);
		awaited |= replies[i].state == RS_REPLY_AWAITED;
		fds[i] = (struct pollfd){ .fd = replies[i].fd, .events = POLLIN };
	}
	if (!awaited)
		return false;
	ready = poll(fds, count, LOOK_PERIOD_MS);
	for (size_t i = 0; i < count; i++) {
		if (fds[i].revents)
			take_bytes(&replies[i]);
		/* One under a tracer is asked all the same: strace stops it only for moments. */
		else if (!ready && replies[i].state == RS_REPLY_AWAITED &&
			 is_in_state(&replies[i], "Tt"))
			settle(&replies[i], RS_REPLY_STOPPED);
	}
	return true;
}

struct rs_reply *rs_ask(const struct rs_question *question, size_t *count)
{
	struct rs_reply *replies = find_sockets(count);

	for (size_t first = 0; first < *count; first += AT_ONCE) {
		size_t batch = rs_min(*count - first, AT_ONCE);
		uint64_t deadline = rs_clock_now() + question->timeout;

		while (wait_once(question, replies + first, batch) && rs_clock_now() < deadline)
			;
		for (size_t i = first; i < first + batch; i++) {
			if (replies[i].state == RS_REPLY_AWAITED)
				settle(&replies[i], RS_REPLY_SILENT);
		}
	}
	return replies;
}

void rs_replies_free(struct rs_reply *replies, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		free(replies[i].socket);
		free(replies[i].text);
	}
	free(replies);
}

void rs_question_read(struct rs_question *question, char **operands, const char *timeout)
{
	pid_t *pids;

	while (operands[question->pid_count])
		question->pid_count++;
	question->pids = pids = rs_allocate(question->pid_count + 1, sizeof(*pids));
	for (size_t i = 0; i < question->pid_count; i++)
		pids[i] = (pid_t)rs_option_number("PID", operands[i], 1, INT_MAX);
	question->timeout = timeout ? rs_option_duration("--timeout", timeout) : USUAL_TIMEOUT;
}
