/* gauge.c: asks the allocator and the kernel. */
#include "gauge.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "require.h"

static double read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double rs_gauge_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

double rs_gauge_processor_seconds(void)
{
	return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

int64_t rs_gauge_heap(void)
{
	struct mallinfo2 info = mallinfo2();

	return (int64_t)(info.uordblks + info.hblkhd);
}

/* @range starts as a line of /proc/self/maps does. */
static int64_t bytes_present(const char *range)
{
	size_t page = (size_t)getpagesize(), pages;
	unsigned char present[1024];
	int64_t bytes = 0;
	char *start, *end;

	RS_REQUIRE(sscanf(range, "%p-%p", (void **)&start, (void **)&end) == 2);
	pages = (size_t)(end - start) / page;
	RS_REQUIRE(pages <= sizeof(present));
	/* The provider's thread may have unmapped it since. */
	if (mincore(start, pages * page, present))
		return 0;
	while (pages--)
		bytes += present[pages] & 1 ? (int64_t)page : 0;
	return bytes;
}

/* Of the mappings that may be written, and whose file has that @name. */
static int64_t bytes_present_in(const char *name)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	int64_t bytes = 0;
	char line[512];

	RS_REQUIRE(maps);
	while (fgets(line, sizeof(line), maps))
		bytes += strstr(line, " rw") && strstr(line, name) ? bytes_present(line) : 0;
	fclose(maps);
	return bytes;
}

int64_t rs_gauge_rings(void)
{
	return bytes_present_in("/memfd:ripstop-rings");
}

int64_t rs_gauge_shelves(void)
{
	return bytes_present_in("/memfd:ripstop-shelf");
}

/* The number after @skipped others on the last line of @path that starts with @label. */
static int64_t read_number(const char *path, const char *label, int skipped)
{
	FILE *file = fopen(path, "re");
	int64_t number = -1;
	char line[1024];

	RS_REQUIRE(file);
	while (fgets(line, sizeof(line), file)) {
		char *next = line + strlen(label);

		for (int i = 0; i <= skipped && !strncmp(line, label, strlen(label)); i++)
			number = strtoll(next, &next, 10);
	}
	fclose(file);
	RS_REQUIRE(number >= 0);
	return number;
}

int64_t rs_gauge_page_tables(void)
{
	return read_number("/proc/self/status", "VmPTE:", 0) * 1024;
}

int64_t rs_gauge_calls(void)
{
	return read_number("/proc/self/net/snmp", "Tcp:", 4);
}

int64_t rs_gauge_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int64_t count = -3; /* ".", "..", and the folder itself */

	RS_REQUIRE(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

int64_t rs_gauge_wake_ups(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw;
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double rs_gauge_median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare);
	return values[count / 2];
}

void rs_gauge_print(const char *name, double value)
{
	printf("%s %.10g\n", name, value);
	fflush(stdout);
}
