/* log.c: formatting of messages. */
#include "base/log.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <rdma/providers/fi_log.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* So much goes into a pipe in one piece. */
#define LINE_SIZE PIPE_BUF

static const struct fi_provider *_Atomic log_provider;

void rs_log_attach(const struct fi_provider *provider)
{
	log_provider = provider;
}

/* The reader of stderr may have gone, which must not end the program. */
static void write_without_sigpipe(const char *line, size_t length)
{
	static const struct timespec no_wait;
	sigset_t pipe_only, before, pending;

	sigemptyset(&pipe_only);
	sigaddset(&pipe_only, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &pipe_only, &before);
	sigpending(&pending);
	if (TEMP_FAILURE_RETRY(write(STDERR_FILENO, line, length)) < 0 && errno == EPIPE &&
	    !sigismember(&pending, SIGPIPE))
		TEMP_FAILURE_RETRY(sigtimedwait(&pipe_only, NULL, &no_wait));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void rs_log_user(const char *format, ...)
{
	char host[HOST_NAME_MAX + 1] = "";
	char line[LINE_SIZE];
	int saved_errno = errno;
	va_list arguments;
	size_t length;

	gethostname(host, sizeof(host) - 1);
	length = (size_t)snprintf(line, sizeof(line), "ripstop: %s:%d: ", host, getpid());
	va_start(arguments, format);
	vsnprintf(line + length, sizeof(line) - length, format, arguments);
	va_end(arguments);
	length = strlen(line);
	line[length] = '\n';
	write_without_sigpipe(line, length + 1);
	errno = saved_errno;
}

void rs_log_info_at(const char *function, int line, const char *format, ...)
{
	/* An exiting thread may detach it at any moment. */
	const struct fi_provider *provider = log_provider;
	char text[LINE_SIZE];
	int saved_errno = errno;
	va_list arguments;

	if (!provider || !fi_log_enabled(provider, FI_LOG_INFO, FI_LOG_CORE))
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fi_log(provider, FI_LOG_INFO, FI_LOG_CORE, function, line, "%s\n", text);
	errno = saved_errno;
}
