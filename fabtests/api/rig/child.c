/* child.c: starts, talks to and ends the processes of a test. */
#include "child.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "wait.h"

struct start {
	void (*body)(struct rs_child *parent);
	struct rs_child parent;
};

static void call_body(void *argument)
{
	struct start *start = argument;

	rs_test_note("in a child");
	start->body(&start->parent);
}

struct rs_child rs_child_start(void (*body)(struct rs_child *parent))
{
	int ends[2];
	pid_t pid;

	RS_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
	pid = fork();
	RS_REQUIRE(pid >= 0);
	if (!pid) {
		close(ends[0]);
		rs_test_run(call_body, &(struct start){ body, { getppid(), ends[1] } });
	}
	close(ends[1]);
	return (struct rs_child){ pid, ends[0] };
}

void rs_child_tell(struct rs_child *other, const void *bytes, size_t size)
{
	RS_RETURNS((ssize_t)size, send(other->socket, bytes, size, MSG_NOSIGNAL));
}

void rs_child_hear(struct rs_child *other, void *bytes, size_t size)
{
	if (!rs_wait_for_bytes(other->socket, bytes, size))
		rs_test_fail("the other process ended early");
}

void rs_child_meet(struct rs_child *other)
{
	char token = '.';

	rs_child_tell(other, &token, 1);
	rs_child_hear(other, &token, 1);
}

void rs_child_introduce(struct rs_child *other, struct rs_node *node)
{
	struct rs_name name = rs_name_of(&node->ep->fid);

	rs_child_tell(other, &name, sizeof(name));
	rs_child_hear(other, &name, sizeof(name));
	rs_node_insert_name(node, &name);
	rs_child_meet(other);
}

void rs_child_linger(void)
{
	for (;;)
		rs_wait_for(RS_WHILE_MS);
}

void rs_child_stop(struct rs_child *child)
{
	int status;

	RS_OK(kill(child->pid, SIGSTOP));
	RS_RETURNS(child->pid, waitpid(child->pid, &status, WUNTRACED));
	assert_true(WIFSTOPPED(status));
}

static int reap(struct rs_child *child)
{
	int status;

	RS_UNTIL(waitpid(child->pid, &status, WNOHANG) == child->pid);
	close(child->socket);
	return status;
}

void rs_child_join(struct rs_child *child)
{
	int status = reap(child);

	if (status)
		rs_test_fail("the child failed, with wait status %#x", status);
}

void rs_child_kill(struct rs_child *child)
{
	int status;

	RS_OK(kill(child->pid, SIGKILL));
	status = reap(child);
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		rs_test_fail("the child had already ended, with wait status %#x", status);
}
