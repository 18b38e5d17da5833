/* registrar.c: counting what is locked, and telling the user when the limit is in the way. */
#include "mem/registrar.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"

/* The kernel gives the machine's own user namespace this inode. */
#define FIRST_USER_NAMESPACE 0xEFFFFFFDU

/* Root in a container's user namespace shows the capability too, but is bound all the same. */
static bool is_exempt(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct stat status;

	if (syscall(SYS_capget, &header, sets) ||
	    !(sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)))
		return false;
	return stat("/proc/self/ns/user", &status) || status.st_ino == FIRST_USER_NAMESPACE;
}

void rs_registrar_init(struct rs_registrar *registrar, const struct rs_registrar_ops *ops)
{
	struct rlimit limit;

	*registrar = (struct rs_registrar){ .ops = ops, .limit = UINT64_MAX };
	if (!getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur != RLIM_INFINITY && !is_exempt())
		registrar->limit = limit.rlim_cur;
}

uint64_t rs_pages_size(const void *address, size_t length)
{
	uint64_t page = getpagesize();

	return rs_round_up(((uintptr_t)address & (page - 1)) + length, page);
}

void rs_registrar_warn(const struct rs_registrar *registrar)
{
	static atomic_flag warned = ATOMIC_FLAG_INIT;

	if (registrar->limit == UINT64_MAX || atomic_flag_test_and_set(&warned))
		return;
	rs_log_user("locked memory is limited to %" PRIu64 " KiB (ulimit -l), so RDMA is slower "
		    "than it could be, or is not used: raise the limit to unlimited",
		    registrar->limit >> 10);
}

int rs_registrar_add(struct rs_registrar *registrar, void *address, size_t length,
		     unsigned int rights, struct rs_registration *registration)
{
	uint64_t size = rs_pages_size(address, length);

	/* What can never fit must not empty the cache. */
	while (size <= registrar->limit) {
		int error = registrar->ops->add(registrar, address, length, rights, registration);

		if (!error) {
			registrar->bytes += size;
			registrar->count++;
			return 0;
		}
		if (error != -ENOMEM && error != -EPERM)
			return error;
		if (!registrar->shed || !registrar->shed(registrar->cache, size))
			break;
	}
	rs_registrar_warn(registrar);
	return -FI_ENOMEM;
}

void rs_registrar_remove(struct rs_registrar *registrar, const void *address, size_t length,
			 const struct rs_registration *registration)
{
	registrar->ops->remove(registrar, registration);
	registrar->bytes -= rs_pages_size(address, length);
	registrar->count--;
}
