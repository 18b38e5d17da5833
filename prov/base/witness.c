/* witness.c: a robust list that is empty, and has the sign as its one operation under way. */
#include "base/witness.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void rs_witness_swear_in(struct rs_witness *witness)
{
	/* Shared, since the OOM reaper may take private pages before the kernel reads the list. */
	struct robust_list_head *head = mmap(NULL, sizeof(*head), PROT_READ | PROT_WRITE,
					     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (head == MAP_FAILED)
		return;
	witness->head = head;
	head->list.next = &head->list;
	if (!madvise(head, sizeof(*head), MADV_DONTFORK) &&
	    !syscall(SYS_set_robust_list, head, sizeof(*head)))
		atomic_store(&witness->thread, (uint32_t)syscall(SYS_gettid));
}

void rs_witness_destroy(struct rs_witness *witness)
{
	if (witness->head)
		munmap(witness->head, sizeof(*witness->head));
}

/*
 * The kernel looks for a sign once, as the thread ends, and that may be between any two steps here.
 * If the whole process has begun to end, the system call does not return.
 */
bool rs_witness_put_up(struct rs_witness *witness, struct rs_life_sign *sign)
{
	uint32_t thread = atomic_load(&witness->thread);

	if (!thread || witness->head->list_op_pending)
		return false;
	atomic_store(&sign->thread, 0);
	witness->head->list_op_pending = (struct robust_list *)&sign->futex;
	atomic_store(&sign->futex, thread);
	if (syscall(SYS_tgkill, getpid(), thread, 0)) {
		rs_witness_take_down(witness, sign);
		atomic_store(&witness->thread, 0);
		return false;
	}
	atomic_store(&sign->thread, thread);
	return true;
}

void rs_witness_take_down(struct rs_witness *witness, struct rs_life_sign *sign)
{
	atomic_store(&sign->futex, 0);
	witness->head->list_op_pending = NULL;
}
