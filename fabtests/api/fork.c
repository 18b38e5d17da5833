/* fork.c: a child's own objects, whatever its parent was doing at the fork. */
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <sys/wait.h>

#include "rig/rig.h"

static _Atomic pid_t inserter;
static struct fid *parents_listener;

/* rs_child_start() would have the child close its parent's nodes. */
static void run_in_child(void (*body)(void))
{
	pid_t pid = fork();
	int status;

	RS_REQUIRE(pid >= 0);
	if (!pid) {
		alarm((unsigned int)rs_test_deadline_ms() / 1000 + 1);
		body();
		_exit(0);
	}
	RS_RETURNS(pid, waitpid(pid, &status, 0));
	assert_int_equal(status, 0);
}

static struct rs_node *open_with_a_named_vector(void)
{
	static char name[32];

	snprintf(name, sizeof(name), "fork-%d", getpid());
	return RS_NODE(.caps = FI_SHARED_AV, .av.name = name);
}

/* As another holder would, in the middle of a change. Closing the result lets go. */
static int lock_the_named_vector(void)
{
	struct flock lock = { .l_type = F_WRLCK };
	glob_t descriptors;
	int fd = -1;

	RS_OK(glob("/proc/self/fd/*", 0, NULL, &descriptors));
	for (size_t i = 0; fd < 0 && i < descriptors.gl_pathc; i++) {
		char target[64] = "";

		if (readlink(descriptors.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    strstr(target, "memfd:ripstop-av"))
			fd = open(descriptors.gl_pathv[i], O_RDWR | O_CLOEXEC);
	}
	globfree(&descriptors);
	RS_REQUIRE(fd >= 0);
	RS_OK(fcntl(fd, F_OFD_SETLK, &lock));
	return fd;
}

static void *insert_itself(void *argument)
{
	struct rs_node *node = argument;
	struct rs_name name = rs_name_of(&node->ep->fid);

	inserter = gettid();
	RS_RETURNS(1, fi_av_insert(node->av, name.bytes, 1, NULL, 0, NULL));
	return NULL;
}

static void fill_a_named_vector(void)
{
	insert_itself(open_with_a_named_vector());
}

RS_TEST_ONCE(child_can_change_a_named_vector_while_its_parent_changes_one)
{
	struct rs_node *node = open_with_a_named_vector();
	int lock = lock_the_named_vector();
	pthread_t thread;

	node->away = true;
	RS_OK(pthread_create(&thread, NULL, insert_itself, node));
	RS_UNTIL(rs_process_thread_sleeps(inserter));
	run_in_child(fill_a_named_vector);
	close(lock);
	RS_OK(pthread_join(thread, NULL));
}

static void listen_and_try_the_parents_handle(void)
{
	struct rs_node *node = rs_connection_listen(RS_OPTIONS(.type = FI_EP_MSG));
	struct fid_ep *ep;

	node->info->handle = parents_listener;
	RS_RETURNS(-FI_EINVAL, fi_endpoint(node->domain, node->info, &ep, NULL));
}

RS_TEST_ONCE(child_can_listen_but_has_none_of_its_parents_handles)
{
	parents_listener = &rs_connection_listen(RS_OPTIONS(.type = FI_EP_MSG))->listener->fid;
	run_in_child(listen_and_try_the_parents_handle);
}
