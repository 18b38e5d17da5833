/* registrar.h: registering memory with one device, within the limit on locked memory. */
#ifndef RS_MEM_REGISTRAR_H
#define RS_MEM_REGISTRAR_H

#include "base/compiler.h"

struct rs_registrar;

/* What the device gave for a range. Only the device's own code looks inside. */
struct rs_registration {
	void *handle;
	uint32_t local_key;
	uint32_t remote_key;
};

struct rs_registrar_ops {
	/*
	 * @rights are the device's own flags. Returns 0 or a negative errno, of which -ENOMEM and
	 * -EPERM say that no more memory may be locked.
	 */
	int (*add)(struct rs_registrar *registrar, void *address, size_t length,
		   unsigned int rights, struct rs_registration *registration);
	/* Once it returns, the device does not touch the range under these keys. */
	void (*remove)(struct rs_registrar *registrar, const struct rs_registration *registration);
};

/* Lives in the device's owner, whose lock also covers the pools and the cache that use it. */
struct rs_registrar {
	const struct rs_registrar_ops *ops;
	uint64_t limit; /* `ulimit -l` in bytes; UINT64_MAX if none binds this process */
	uint64_t bytes; /* in the pages that are registered now */
	uint64_t count;
	/* Set by a cache: gives up idle registrations of about @bytes. False if it has none. */
	bool (*shed)(void *cache, uint64_t bytes);
	void *cache;
};

void rs_registrar_init(struct rs_registrar *registrar, const struct rs_registrar_ops *ops);

/*
 * Registers a range that is not empty, at the cost of idle cached ones if need be. Returns
 * -FI_ENOMEM, after rs_registrar_warn(), if no more may be locked, or else the device's error.
 */
int rs_registrar_add(struct rs_registrar *registrar, void *address, size_t length,
		     unsigned int rights, struct rs_registration *registration);
void rs_registrar_remove(struct rs_registrar *registrar, const void *address, size_t length,
			 const struct rs_registration *registration);

/* Tells the user that `ulimit -l` is in the way, if there is such a limit: once in a process. */
void rs_registrar_warn(const struct rs_registrar *registrar);

/* The size of the pages that a range touches, which is what the kernel counts. */
uint64_t rs_pages_size(const void *address, size_t length);

#endif
