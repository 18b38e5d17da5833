/* worker.c: starting, hearing and ending a worker. */
#include "trial/worker.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "command.h"
#include "host.h"
#include "human.h"
#include "screen.h"
#include "text.h"

#define LAST_WORDS_SIZE 600

void rs_worker_start(struct rs_worker *worker,
		     void (*work)(struct rs_stream *parent, void *context), void *context)
{
	int ends[2] = { -1, -1 };

	rs_screen_clear_progress();
	fflush(NULL);
	worker->log = memfd_create("log", MFD_CLOEXEC);
	if (worker->log < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		rs_fail(RS_EXIT_FAILED, "cannot start a process: %s", strerror(errno));
	worker->pid = fork();
	if (worker->pid < 0)
		rs_fail(RS_EXIT_FAILED, "cannot start a process: %s", strerror(errno));
	close(ends[worker->pid ? 1 : 0]);
	worker->stream = (struct rs_stream){ .in = ends[!worker->pid], .out = ends[!worker->pid] };
	if (worker->pid)
		return;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* Whoever asks for libfabric's log wants to see it. */
	if (!getenv("FI_LOG_LEVEL"))
		dup2(worker->log, STDERR_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	work(&worker->stream, context);
	_exit(EXIT_SUCCESS);
}

/* The command's lines begin with "ripstop: ", and the provider's go on with "HOST:PID: ". */
static const char *skip_sender(const char *line)
{
	const char *rest;

	line = rs_text_after(line, "ripstop: ") ?: line;
	rest = rs_text_after(line, rs_host_name());
	if (rest && rest[0] == ':' && isdigit((unsigned char)rest[1]))
		return rs_text_after(rest + 1 + strspn(rest + 1, "0123456789"), ": ") ?: line;
	return line;
}

/* Returns NULL if it said nothing. */
static char *read_last_words(int log)
{
	off_t start = (off_t)rs_max(lseek(log, 0, SEEK_END), LAST_WORDS_SIZE) - LAST_WORDS_SIZE;
	char text[LAST_WORDS_SIZE + 1] = "", *rest = text, *words = NULL;

	if (pread(log, text, LAST_WORDS_SIZE, start) <= 0)
		return NULL;
	if (start && strcspn(text, "\n") + 1 < strlen(text))
		strsep(&rest, "\n");
	for (char *line; (line = strsep(&rest, "\n"));) {
		char *before = words;

		if (!*line)
			continue;
		words = rs_text_format("%s%s%s", before ?: "", before ? "; " : "",
				       skip_sender(line));
		free(before);
	}
	return words;
}

static int reap(struct rs_worker *worker)
{
	int status = 0;

	kill(worker->pid, SIGKILL);
	waitpid(worker->pid, &status, 0);
	worker->pid = 0;
	return status;
}

json_t *rs_worker_hear(struct rs_worker *worker, uint64_t patience)
{
	json_t *message = rs_stream_receive(&worker->stream, rs_clock_now() + patience), *error;
	bool hung = errno == ETIMEDOUT;
	char *words;
	int status;

	if (message)
		return message;
	status = worker->pid ? reap(worker) : 0;
	words = read_last_words(worker->log);
	if (hung)
		error = rs_json_format("the provider hung for %s",
				       rs_human_duration(patience).text);
	else if (WIFSIGNALED(status))
		error = rs_json_format("the process died: %s%s%s", strsignal(WTERMSIG(status)),
				       words ? "; " : "", words ?: "");
	else
		error = rs_json_text(words ?: "the process ended early");
	free(words);
	return json_pack("{so}", "error", error);
}

void rs_worker_stop(struct rs_worker *worker, uint64_t patience)
{
	uint64_t deadline = rs_clock_now() + patience;

	shutdown(worker->stream.out, SHUT_WR);
	for (json_t *late; (late = rs_stream_receive(&worker->stream, deadline));)
		json_decref(late);
	if (worker->pid)
		reap(worker);
	close(worker->stream.in);
	close(worker->log);
}

json_t *rs_worker_fetch(void (*work)(struct rs_stream *parent, void *context), void *context)
{
	struct rs_worker worker;
	json_t *message;

	rs_worker_start(&worker, work, context);
	message = rs_worker_hear(&worker, RS_WORKER_PATIENCE);
	rs_worker_stop(&worker, RS_SECOND);
	return message;
}
