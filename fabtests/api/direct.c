/* direct.c: what the calls that copy straight between processes are given. */
#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "rig/rig.h"

static atomic_size_t bare_reads;

RS_STAND_IN ssize_t process_vm_readv(pid_t process, const struct iovec *here,
				     unsigned long here_count, const struct iovec *there,
				     unsigned long there_count, unsigned long flags)
{
	bare_reads += there->iov_len > sizeof(uint64_t);
	return syscall(SYS_process_vm_readv, process, here, here_count, there, there_count, flags);
}

/* A keeper may be slow to start, and a sender may copy all of a message itself. */
static bool is_ever_read_bare(struct rs_node *from, struct rs_node *to)
{
	bare_reads = 0;
	for (int i = 0; i < 200 && !bare_reads; i++)
		rs_exchange(from, to, RS_LARGE);
	return bare_reads;
}

/* Where a call is there at all, it finds fault with these arguments. */
static bool has_both_calls(void)
{
	return syscall(SYS_set_robust_list, NULL, 0) && errno == EINVAL &&
	       syscall(SYS_process_vm_readv, getpid(), NULL, 0, NULL, 0, -1) && errno == EINVAL;
}

RS_TEST_ON(RS_SHM, reads_come_to_do_without_the_guard_page)
{
	if (!has_both_calls())
		rs_test_skip("needs set_robust_list and process_vm_readv");
	setenv("FI_RIPSTOP_SHM_COPY", "direct", 1);
	RS_PAIR(a, b);

	assert_true(is_ever_read_bare(a, b));
	assert_true(is_ever_read_bare(b, a));
}
