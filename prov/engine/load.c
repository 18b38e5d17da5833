/* load.c: a yield would not tell, since Linux goes on with a thread that has been kept waiting. */
#include "engine/load.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The file reads like "0.20 0.18 0.12 1/80 11206". Returns the 1, or 0 if it is not known. */
static long count_running(void)
{
	int fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
	char text[128] = "", *field;

	if (fd < 0)
		return 0;
	field = read(fd, text, sizeof(text) - 1) > 0 ? strchr(text, '/') : NULL;
	close(fd);
	field = field ? memrchr(text, ' ', field - text) : NULL;
	return field ? strtol(field, NULL, 10) : 0;
}

bool rs_load_spares_a_core(void)
{
	long running = count_running();
	cpu_set_t allowed[8];

	return running > 0 && !sched_getaffinity(0, sizeof(allowed), allowed) &&
	       running <= CPU_COUNT_S(sizeof(allowed), allowed);
}
