/* breaker.c: a library to preload, with which SIGUSR2 forces the queue pairs into error. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "api/rig/queue_pair.h"

static void break_and_tell(int number)
{
	static const char line[] = "broke a queue pair\n";
	int saved = errno;

	for (size_t count = rs_queue_pairs_break(0); count; count--)
		if (write(STDOUT_FILENO, line, sizeof(line) - 1) < 0)
			break;
	errno = saved;
}

static __attribute__((constructor)) void take_signal(void)
{
	const struct sigaction action = { .sa_handler = break_and_tell, .sa_flags = SA_RESTART };

	sigaction(SIGUSR2, &action, NULL);
}
