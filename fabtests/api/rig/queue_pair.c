/* queue_pair.c: uses the kernel's commands, since only the provider has libibverbs' objects. */
#include "queue_pair.h"

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define UVERBS_MAJOR 231
/* The kernel hands out the lowest free descriptors and handles, and a test has few. */
#define DESCRIPTOR_LIMIT 128
#define HANDLE_LIMIT 512

static bool is_device(int descriptor)
{
	struct stat status;

	return !fstat(descriptor, &status) && S_ISCHR(status.st_mode) &&
	       major(status.st_rdev) == UVERBS_MAJOR;
}

static bool is_connected(int device, uint32_t handle)
{
	struct ib_uverbs_query_qp_resp answer = { 0 };
	struct {
		struct ib_uverbs_cmd_hdr head;
		struct ib_uverbs_query_qp body;
	} command = {
		{ IB_USER_VERBS_CMD_QUERY_QP, sizeof(command) / 4, sizeof(answer) / 4 },
		{ .response = (uintptr_t)&answer, .qp_handle = handle, .attr_mask = IBV_QP_STATE },
	};

	return write(device, &command, sizeof(command)) > 0 && answer.qp_state == IBV_QPS_RTS;
}

static bool move_to_error(int device, uint32_t handle)
{
	struct {
		struct ib_uverbs_cmd_hdr head;
		struct ib_uverbs_modify_qp body;
	} command = {
		{ IB_USER_VERBS_CMD_MODIFY_QP, sizeof(command) / 4, 0 },
		{ .qp_handle = handle, .attr_mask = IBV_QP_STATE, .qp_state = IBV_QPS_ERR },
	};

	return write(device, &command, sizeof(command)) > 0;
}

/* Counts the connected queue pairs, but for the first @spared, for which @visit returns true. */
static size_t count_connected(size_t spared, bool (*visit)(int device, uint32_t handle))
{
	size_t found = 0, count = 0;

	for (int device = 0; device < DESCRIPTOR_LIMIT; device++) {
		if (!is_device(device))
			continue;
		for (uint32_t handle = 0; handle < HANDLE_LIMIT; handle++)
			if (is_connected(device, handle) && found++ >= spared)
				count += !visit || visit(device, handle);
	}
	return count;
}

size_t rs_queue_pairs_break(size_t spared)
{
	return count_connected(spared, move_to_error);
}

size_t rs_queue_pairs_count(void)
{
	return count_connected(0, NULL);
}
