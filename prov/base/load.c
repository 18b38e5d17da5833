/* load.c: counting running threads, from the kernel's file. */
#include "base/load.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/kernel_text.h"

/* The file reads like "0.20 0.18 0.12 1/80 11206". Returns the 1, or 0 if it is not known. */
static long count_running(void)
{
	char text[128];
	const char *field = strchr(rs_kernel_text("/proc/loadavg", text, sizeof(text)), '/');

	field = field ? memrchr(text, ' ', field - text) : NULL;
	return field ? strtol(field, NULL, 10) : 0;
}

/* A yield would not tell, since Linux goes on with a thread that has been kept waiting. */
bool rs_load_spares_a_core(void)
{
	long running = count_running();
	cpu_set_t allowed[8];

	return running > 0 && !sched_getaffinity(0, sizeof(allowed), allowed) &&
	       running <= CPU_COUNT_S(sizeof(allowed), allowed);
}
