/* durable.c: telling what backs a mapping, and writing it back. */
#include "mem/durable.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/cpu.h"
#include "base/log.h"

#define LINE_SIZE (PATH_MAX + 256)

struct mapping {
	uintptr_t start;
	uintptr_t end;
	bool shared;
	bool synchronous;   /* MAP_SYNC */
	unsigned int major; /* of its file system's device */
	char path[LINE_SIZE];
};

/* Reads the next entry of smaps: a line as in maps, and fields of which VmFlags is the last. */
static bool read_mapping(FILE *smaps, struct mapping *mapping)
{
	char line[LINE_SIZE];
	char permissions[5];
	int path_at = 0;

	if (!fgets(line, sizeof(line), smaps) ||
	    sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %*x %x:%*x %*u %n", &mapping->start,
		   &mapping->end, permissions, &mapping->major, &path_at) != 4)
		return false;
	mapping->shared = strchr(permissions, 's') != NULL;
	snprintf(mapping->path, sizeof(mapping->path), "%s", line + path_at);
	mapping->path[strcspn(mapping->path, "\n")] = '\0';
	while (fgets(line, sizeof(line), smaps)) {
		if (!strncmp(line, "VmFlags:", strlen("VmFlags:"))) {
			mapping->synchronous = strstr(line, " sf") != NULL;
			return true;
		}
	}
	return false;
}

static bool is_on_storage(struct mapping *mapping)
{
	char *last_slash = strrchr(mapping->path, '/');
	struct statfs file_system;

	if (mapping->major)
		return true;
	/* Both those in memory and such as NFS, Btrfs and overlayfs have no block device. */
	if (statfs(mapping->path, &file_system)) {
		/*
		 * The file was unlinked, and its folder can tell. Or it never had a name, and the
		 * kernel made one up: /memfd:NAME, /SYSV..., or /dev/zero for anonymous memory.
		 */
		if (!last_slash || !strcmp(mapping->path, "/dev/zero (deleted)"))
			return false;
		*last_slash = '\0';
		if (statfs(mapping->path, &file_system))
			return false;
	}
	switch ((uint32_t)file_system.f_type) {
	case TMPFS_MAGIC:
	case RAMFS_MAGIC:
	case HUGETLBFS_MAGIC:
	case SYSFS_MAGIC:
		return false;
	default:
		return true;
	}
}

static int refuse(uintptr_t address, const char *reason)
{
	rs_log_info("memory at %#" PRIxPTR " cannot be made durable: %s", address, reason);
	return -FI_EOPNOTSUPP;
}

/* Clears *@synchronous if any part of @range is mapped without MAP_SYNC. */
static int classify_range(FILE *smaps, const struct iovec *range, bool *synchronous)
{
	uintptr_t address = (uintptr_t)range->iov_base;
	size_t left = range->iov_len;
	struct mapping mapping;

	rewind(smaps);
	while (left && read_mapping(smaps, &mapping) && mapping.start <= address) {
		if (mapping.end <= address)
			continue;
		if (!mapping.shared)
			return refuse(address, "it is anonymous, or a private mapping");
		if (!mapping.synchronous && !is_on_storage(&mapping))
			return refuse(address, "it is shared memory with no storage behind it");
		*synchronous &= mapping.synchronous;
		left -= rs_min(left, mapping.end - address);
		address = mapping.end;
	}
	return left ? refuse(address, "it is not mapped") : 0;
}

int rs_durable_classify(const struct iovec *iov, size_t count, enum rs_durability *durability)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	bool synchronous = true;
	int error = 0;

	*durability = RS_DURABLE_NO;
	if (!smaps) {
		error = errno;
		rs_log_info("cannot tell what is durable: /proc/self/smaps: %s", strerror(error));
		return error == ENOMEM || error == EMFILE ? -error : -FI_EOPNOTSUPP;
	}
	for (size_t i = 0; i < count && !error; i++)
		error = classify_range(smaps, &iov[i], &synchronous);
	fclose(smaps);
	/* msync() serves a DAX file too, so it is the way for a mixture. */
	if (!error)
		*durability = synchronous ? RS_DURABLE_CACHE : RS_DURABLE_MSYNC;
	return error;
}

static int sync_pages(uintptr_t start, uintptr_t end)
{
	start -= start % (uintptr_t)sysconf(_SC_PAGESIZE);
	if (!msync((void *)start, end - start, MS_SYNC))
		return 0;
	rs_log_info("msync at %#" PRIxPTR " failed: %s", start, strerror(errno));
	return -FI_EIO;
}

static int write_back_lines(uintptr_t start, uintptr_t end)
{
#ifdef __x86_64__
	bool has_clwb = RS_X86_HAS(CLWB);
	bool has_clflushopt = RS_X86_HAS(CLFLUSHOPT);

	for (uintptr_t line = start - start % RS_CACHE_LINE; line < end; line += RS_CACHE_LINE) {
		/* NOLINTNEXTLINE(bugprone-branch-clone): it does not compare assembly */
		if (has_clwb)
			__asm__ volatile("clwb (%0)" : : "r"(line) : "memory");
		else if (has_clflushopt)
			__asm__ volatile("clflushopt (%0)" : : "r"(line) : "memory");
		else
			__asm__ volatile("clflush (%0)" : : "r"(line) : "memory");
	}
	/* The write-backs may still be under way, and the store that tells the peer must wait. */
	__asm__ volatile("sfence" : : : "memory");
	return 0;
#else
	/* The kernel knows how this processor reaches its point of persistence. */
	return sync_pages(start, end);
#endif
}

int rs_durable_flush(enum rs_durability durability, const struct iovec *iov, size_t count)
{
	int (*flush)(uintptr_t start, uintptr_t end) =
		durability == RS_DURABLE_CACHE ? write_back_lines : sync_pages;
	int error = durability == RS_DURABLE_NO ? -FI_EOPNOTSUPP : 0;

	for (size_t i = 0; i < count && !error; i++) {
		uintptr_t start = (uintptr_t)iov[i].iov_base;

		if (iov[i].iov_len)
			error = flush(start, start + iov[i].iov_len);
	}
	return error;
}
