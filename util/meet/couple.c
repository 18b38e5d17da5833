/* couple.c: meetings of two, with a child of this process or through a remote shell. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "command.h"
#include "meet/meeting.h"
#include "screen.h"
#include "text.h"

/* A login script may print before it. */
#define GREETING "\001ripstop meeting\n"

struct couple {
	struct rs_meeting meeting;
	struct rs_stream stream;
	pid_t child;
	char *other;
};

static void give(struct couple *couple, json_t *mine)
{
	if (!rs_stream_send(&couple->stream, json_incref(mine)))
		rs_fail(RS_EXIT_FAILED, "%s has gone", couple->other);
}

/* The other end bounds its own work, and a connection that is lost ends by itself. */
static json_t *exchange(struct rs_meeting *meeting, json_t *mine, bool wanted)
{
	struct couple *couple = rs_container_of(meeting, struct couple, meeting);
	json_t *theirs;

	if (!meeting->rank)
		give(couple, mine);
	theirs = rs_stream_receive(&couple->stream, RS_NEVER);
	if (!theirs)
		rs_fail(RS_EXIT_FAILED, "%s %s", couple->other,
			errno == EBADMSG ? "sent a damaged message" : "has gone");
	if (!meeting->rank)
		return json_pack("[oo]", mine, theirs);
	give(couple, mine);
	return json_pack("[oo]", theirs, mine);
}

static void close_couple(struct rs_meeting *meeting)
{
	struct couple *couple = rs_container_of(meeting, struct couple, meeting);

	shutdown(couple->stream.out, SHUT_WR);
	if (couple->child)
		waitpid(couple->child, NULL, 0);
	close(couple->stream.in);
	free(couple->other);
	free(couple);
}

struct rs_meeting *rs_meeting_over_stream(const struct rs_stream *stream, unsigned int rank,
					  pid_t child, const char *other)
{
	struct couple *couple = rs_allocate(1, sizeof(*couple));

	*couple = (struct couple){
		.meeting = { .rank = rank, .size = 2, .exchange = exchange, .close = close_couple },
		.stream = *stream,
		.child = child,
		.other = rs_text_format("%s", other),
	};
	return &couple->meeting;
}

static struct rs_meeting *over_socket(int fd, unsigned int rank, pid_t child, const char *other)
{
	return rs_meeting_over_stream(&(struct rs_stream){ .in = fd, .out = fd }, rank, child,
				      other);
}

static void make_sockets(int ends[2])
{
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		rs_fail(RS_EXIT_FAILED, "cannot make a socket: %s", strerror(errno));
}

struct rs_meeting *rs_meeting_with_child(void (*guest)(struct rs_meeting *meeting))
{
	int ends[2];
	pid_t child;

	make_sockets(ends);
	fflush(NULL);
	child = fork();
	if (child < 0)
		rs_fail(RS_EXIT_FAILED, "cannot start a second process: %s", strerror(errno));
	close(ends[child ? 1 : 0]);
	if (child)
		return over_socket(ends[0], 0, child, "the second process");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	rs_note_silence();
	guest(over_socket(ends[1], 1, 0, "the first process"));
	_exit(EXIT_SUCCESS);
}

/* As for a job, the other host has the command at the same path, and gets libfabric's settings. */
static char *remote_command(const char *subcommand)
{
	char program[PATH_MAX], *text;
	size_t size;
	FILE *line = open_memstream(&text, &size);

	if (!line || !realpath("/proc/self/exe", program))
		rs_fail(RS_EXIT_FAILED, "cannot find this program's path: %s", strerror(errno));
	fputs("env", line);
	for (char **entry = environ; *entry; entry++)
		if (rs_text_after(*entry, "FI_"))
			rs_text_quote(line, " ", *entry);
	rs_text_quote(line, " ", program);
	fprintf(line, " %s --stdio", subcommand);
	if (fclose(line))
		rs_fail(RS_EXIT_FAILED, "out of memory");
	return text;
}

/* There is no deadline, since the shell may be asking for a password. */
static bool await_greeting(int fd)
{
	for (size_t matched = 0; GREETING[matched];) {
		char byte;

		if (!rs_stream_read(fd, &byte, 1, RS_NEVER))
			return false;
		matched = byte == GREETING[matched] ? matched + 1 : byte == GREETING[0];
	}
	return true;
}

struct rs_meeting *rs_meeting_by_shell(const char *shell, const char *host, const char *subcommand)
{
	char *script = rs_text_format("exec %s \"$@\"", shell);
	char *command = remote_command(subcommand);
	char *arguments[] = { "sh", "-c", script, "sh", (char *)host, command, NULL };
	posix_spawn_file_actions_t actions;
	int ends[2];
	pid_t child;

	make_sockets(ends);
	if (posix_spawn_file_actions_init(&actions) ||
	    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO) ||
	    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) ||
	    posix_spawn(&child, "/bin/sh", &actions, NULL, arguments, environ))
		rs_fail(RS_EXIT_FAILED, "cannot start %s", shell);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	free(command);
	free(script);
	if (!await_greeting(ends[0]))
		rs_fail(RS_EXIT_FAILED,
			"`%s %s` did not start ripstop there: name another remote shell with "
			"--rsh, or run `ripstop %s --listen` on that host",
			shell, host, subcommand);
	return over_socket(ends[0], 0, child, host);
}

struct rs_meeting *rs_meeting_on_stdio(void)
{
	/* What a library prints must not get among the messages. */
	struct rs_stream stream = { .in = STDIN_FILENO, .out = dup(STDOUT_FILENO) };

	dup2(STDERR_FILENO, STDOUT_FILENO);
	if (!rs_stream_write(stream.out, GREETING, strlen(GREETING)))
		rs_fail(RS_EXIT_FAILED, "cannot write to standard output: %s", strerror(errno));
	rs_note_silence();
	return rs_meeting_over_stream(&stream, 1, 0, "the first host");
}
