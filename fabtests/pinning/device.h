/*
 * device.h: a stand-in for an RDMA device, and what the tests of registered memory share.
 *
 * Like a real one it holds on to pages, not to addresses: it splices the first and the last byte
 * of each range into a pipe. So a registration that has outlived its memory does read old bytes.
 */
#ifndef PINNING_DEVICE_H
#define PINNING_DEVICE_H

#include "../unit/unit.h"
#include "mem/mr_cache.h"

#define PAGE ((size_t)getpagesize())
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

struct device {
	struct rs_registrar registrar;
	uint64_t capacity; /* it refuses to hold more bytes */
	uint64_t bytes;
	unsigned int adds, removes, refusals;
};

/* What the process did, as the linker's wrappers saw it. */
extern _Atomic unsigned int allocations, warnings;
extern char last_warning[];

/* Makes the kernel look as if it had no PROCMAP_QUERY. */
extern bool kernel_is_old;

/* With no limit of either kind. */
void device_open(struct device *device);

/* Fails the test if anything is still registered. */
void device_close(struct device *device);

/* Whether both ends of the range read @value through @registration. */
bool device_reads(const struct rs_registration *registration, uint8_t value);

/* Gives up root, if that can be done here. */
void become_plain_user(void);

/* Fresh private memory, at @address unless that is NULL. */
uint8_t *map_at(void *address, size_t length);

/* Skips the test unless the kernel has what the cache needs. It asks without our code. */
void need_userfaultfd(void);

/* A get and a put. Fails the test if the device would move other bytes than are there now. */
bool send_hits(struct rs_mr_cache *cache, uint8_t *bytes, size_t length);

/* Runs @body in a child, where a failed assertion aborts, and fails the test if it does. */
void in_child(void (*body)(void));

#endif
