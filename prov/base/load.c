/* load.c: counting running threads, processors and caches, from the kernel's files. */
#include "base/load.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/kernel_text.h"

#define PROCESSORS "/sys/devices/system/cpu/"
#define LAST_CACHE PROCESSORS "cpu0/cache/index3/"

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

/* The file reads like "0-7,64-71". Returns 0 if it is not known. */
static uint64_t count_processors(const char *path)
{
	char text[1024], *next = rs_kernel_text(path, text, sizeof(text));
	uint64_t count = 0;

	for (; *next >= '0' && *next <= '9'; next += *next == ',') {
		uint64_t first = strtoull(next, &next, 10);

		count += 1 + (*next == '-' ? strtoull(next + 1, &next, 10) - first : 0);
	}
	return count;
}

/* Its size reads like "32768K". Every other processor's is taken to be like the first one's. */
uint64_t rs_load_cache_share(void)
{
	char text[32];
	uint64_t size = strtoull(rs_kernel_text(LAST_CACHE "size", text, sizeof(text)), NULL, 10);
	uint64_t sharers = count_processors(LAST_CACHE "shared_cpu_list");
	long running = count_running();

	if (!sharers || running <= 0)
		return 0;
	return (size << 10) * count_processors(PROCESSORS "online") / sharers / running;
}
