/* loan.c: vmsplice(2) into a pipe, and splice(2) from there. */
#include "link/tcp/loan.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/socket.h"

/* One user's pipes share 64 MiB, beyond which new ones are tiny. At 64 KiB a copy is faster. */
#define PIPE_SIZE (256 << 10)
#define PAGE 4096
/* The kernel hands a socket so many at a time, and each such step ends a packet. */
#define PAGES_IN_A_STEP 16

static ssize_t fill(const struct rs_lender *lender, struct iovec bytes)
{
	return vmsplice(lender->pipe[1], &bytes, 1, SPLICE_F_NONBLOCK);
}

/* Seccomp may deny the call, and a kernel is free to copy. */
static bool takes_pages(const struct rs_lender *lender)
{
	volatile char lent = 0;
	char seen = 0;

	if (fill(lender, (struct iovec){ (void *)&lent, 1 }) != 1)
		return false;
	lent = 1;
	return read(lender->pipe[0], &seen, 1) == 1 && seen;
}

/* An older kernel lets a forked child write to a lent page that the parent has since replaced. */
static bool is_safe_across_fork(void)
{
	struct utsname system;

	return !uname(&system) && strverscmp(system.release, "5.19") >= 0;
}

void rs_lender_close(struct rs_lender *lender)
{
	if (lender->state != RS_LENDER_READY)
		return;
	rs_socket_close(lender->pipe[0]);
	rs_socket_close(lender->pipe[1]);
	lender->state = RS_LENDER_CLOSED;
}

static void give_up(struct rs_lender *lender)
{
	rs_lender_close(lender);
	lender->state = RS_LENDER_UNABLE;
}

static bool is_able(struct rs_lender *lender)
{
	if (lender->state == RS_LENDER_CLOSED && rs_socket_open_pipe(lender->pipe)) {
		lender->state = RS_LENDER_READY;
		if (fcntl(lender->pipe[0], F_SETPIPE_SZ, PIPE_SIZE) < 0 || !is_safe_across_fork() ||
		    !takes_pages(lender))
			give_up(lender);
	}
	return lender->state == RS_LENDER_READY;
}

static size_t pass(struct rs_lender *lender, int socket, struct iovec bytes, size_t packet,
		   int *error)
{
	char *start = bytes.iov_base;
	size_t sent = 0, piped = 0;

	while (sent < bytes.iov_len) {
		size_t step = PAGES_IN_A_STEP * (size_t)PAGE - (uintptr_t)(start + sent) % PAGE;
		ssize_t taken;

		step = rs_min(rs_min(step, packet), bytes.iov_len - sent);
		if (piped < sent + step) {
			taken = fill(lender,
				     (struct iovec){ start + piped, bytes.iov_len - piped });
			piped += taken > 0 ? taken : 0;
			step = rs_min(step, piped - sent);
		}
		if (!step)
			break;
		taken = splice(lender->pipe[0], NULL, socket, NULL, step, SPLICE_F_NONBLOCK);
		sent += taken > 0 ? taken : 0;
		if (taken < (ssize_t)step) {
			*error = taken < 0 ? errno : EAGAIN;
			/* A new pipe costs less than reading this one. */
			rs_lender_close(lender);
			break;
		}
	}
	return sent;
}

/* By seccomp or a security module, and not by the connection. */
static bool is_refusal(int error)
{
	return error == EPERM || error == EACCES || error == ENOSYS || error == EINVAL;
}

/* There is no MSG_NOSIGNAL here, so the signal is blocked, and taken if this may have raised it. */
size_t rs_lender_send(struct rs_lender *lender, int socket, struct iovec bytes, size_t packet,
		      int *error)
{
	sigset_t broken_pipe, before, pending;
	size_t sent;

	*error = ENOTSUP;
	if (!is_able(lender))
		return 0;
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	sigemptyset(&pending);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
	if (sigismember(&before, SIGPIPE))
		sigpending(&pending);
	sent = pass(lender, socket, bytes, packet, error);
	if (sent < bytes.iov_len && !sigismember(&pending, SIGPIPE))
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (is_refusal(*error)) {
		give_up(lender);
		*error = ENOTSUP;
	}
	return sent;
}
