/* mappings.c: asking /proc/self/maps by ioctl, or reading it where the kernel is too old. */
#include "mem/mappings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

/* PROCMAP_QUERY of Linux 6.11, which older headers lack. */
struct query {
	uint64_t size, wanted, address;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t major, minor;
	uint64_t names[3];
};

#define QUERY _IOWR('f', 17, struct query)
#define QUERY_WRITABLE 0x02
#define QUERY_SHARED 0x08
#define QUERY_OR_NEXT 0x10

/* Returns 0, -ENOENT past the last mapping, or another error if the kernel cannot be asked so. */
static int ask(FILE *file, uintptr_t address, struct rs_mapping *mapping)
{
	struct query query = { .size = sizeof(query), .wanted = QUERY_OR_NEXT, .address = address };
	int failed = ioctl(fileno(file), QUERY, &query);

	*mapping = (struct rs_mapping){
		.start = query.start,
		.end = query.end,
		.writable = query.flags & QUERY_WRITABLE,
		.anonymous = !(query.flags & QUERY_SHARED) && !query.inode && !query.major &&
			     !query.minor,
	};
	return failed ? -errno : 0;
}

static bool parse(const char *line, struct rs_mapping *mapping)
{
	unsigned int major, minor;
	uint64_t inode;
	char flags[4];

	if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4c %*x %x:%x %" SCNu64, &mapping->start,
		   &mapping->end, flags, &major, &minor, &inode) != 6)
		return false;
	mapping->writable = flags[1] == 'w';
	mapping->anonymous = flags[3] == 'p' && !inode && !major && !minor;
	return true;
}

void rs_mappings_visit(uintptr_t address, bool (*visit)(const struct rs_mapping *, void *),
		       void *argument)
{
	FILE *file = fopen("/proc/self/maps", "re");
	struct rs_mapping mapping;
	char *line = NULL;
	size_t size = 0;
	int error;

	if (!file)
		return;
	while (!(error = ask(file, address, &mapping)) && visit(&mapping, argument))
		address = mapping.end;
	if (error && error != -ENOENT) {
		while (getline(&line, &size, file) > 0 && parse(line, &mapping))
			if (mapping.end > address && !visit(&mapping, argument))
				break;
		free(line);
	}
	fclose(file);
}
