/* witness.c: tests of the sign of life, in children that end in each way that a process can. */
#include "unit.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/witness.h"

static struct rs_life_sign *signs; /* two, which children share */
static struct rs_witness witness;
static sem_t sworn, dismissed;
static pthread_t thread;

static void *stand_by(void *argument)
{
	rs_witness_swear_in(&witness);
	sem_post(&sworn);
	while (sem_wait(&dismissed))
		;
	return NULL;
}

static void call_witness(void)
{
	assert_int_equal(pthread_create(&thread, NULL, stand_by, NULL), 0);
	assert_int_equal(sem_wait(&sworn), 0);
}

static void dismiss_witness(void)
{
	sem_post(&dismissed);
	assert_int_equal(pthread_join(thread, NULL), 0);
	rs_witness_destroy(&witness);
}

static int set_up(void **state)
{
	signs = mmap(NULL, 2 * sizeof(*signs), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		     -1, 0);
	witness = (struct rs_witness){ 0 };
	return signs == MAP_FAILED || sem_init(&sworn, 0, 0) || sem_init(&dismissed, 0, 0);
}

static int tear_down(void **state)
{
	return munmap(signs, 2 * sizeof(*signs));
}

/* User-mode emulators have none. */
static void require_robust_lists(void)
{
	if (syscall(SYS_set_robust_list, NULL, 0) && errno == ENOSYS)
		skip();
}

/* It puts up the first sign and stops. Once it is continued, it calls @end. */
static pid_t start_child(void (*end)(void))
{
	pid_t child = fork();
	int status;

	if (!child) {
		call_witness();
		rs_witness_put_up(&witness, signs);
		raise(SIGSTOP);
		end();
	}
	assert_int_equal(waitpid(child, &status, WUNTRACED), child);
	if (!rs_life_sign_is_up(signs)) {
		kill(child, SIGKILL);
		fail_msg("the child's sign is not up");
	}
	return child;
}

/* The child is not reaped yet, so no other process can have its id. */
static void expect_down_after(pid_t child, int signal, int event)
{
	siginfo_t info;
	bool up;

	kill(child, signal);
	assert_int_equal(waitid(P_PID, child, &info, event | WNOWAIT), 0);
	up = rs_life_sign_is_up(signs);
	kill(child, SIGKILL);
	assert_int_equal(waitpid(child, NULL, 0), child);
	assert_false(up);
}

static void leave(void)
{
	_exit(0);
}

static void become_a_shell_that_stops(void)
{
	execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
	_exit(1);
}

static void sign_is_down_before_a_killed_process_is_reaped(void **state)
{
	require_robust_lists();
	expect_down_after(start_child(leave), SIGKILL, WEXITED);
}

static void sign_is_down_before_a_process_that_exits_is_reaped(void **state)
{
	require_robust_lists();
	expect_down_after(start_child(leave), SIGCONT, WEXITED);
}

static void sign_is_down_before_another_program_runs_under_the_id(void **state)
{
	require_robust_lists();
	expect_down_after(start_child(become_a_shell_that_stops), SIGCONT, WSTOPPED);
}

static void one_sign_is_up_at_a_time(void **state)
{
	require_robust_lists();
	call_witness();
	assert_true(rs_witness_put_up(&witness, &signs[0]));
	assert_false(rs_witness_put_up(&witness, &signs[1]));
	assert_true(rs_life_sign_is_up(&signs[0]) && !rs_life_sign_is_up(&signs[1]));
	rs_witness_take_down(&witness, &signs[0]);
	assert_true(rs_witness_put_up(&witness, &signs[1]));
	assert_true(!rs_life_sign_is_up(&signs[0]) && rs_life_sign_is_up(&signs[1]));
	dismiss_witness();
	assert_false(rs_life_sign_is_up(&signs[1]));
}

static void no_sign_is_up_without_a_thread_to_take_it_down(void **state)
{
	assert_false(rs_witness_put_up(&witness, signs));
	assert_false(rs_life_sign_is_up(signs));
	signs->futex = 77;
	assert_false(rs_life_sign_is_up(signs));
}

static void no_sign_is_put_up_for_a_thread_that_has_ended(void **state)
{
	require_robust_lists();
	call_witness();
	sem_post(&dismissed);
	assert_int_equal(pthread_join(thread, NULL), 0);
	/* Its id lasts a moment longer. */
	while (!syscall(SYS_tgkill, getpid(), witness.thread, 0))
		sched_yield();
	assert_false(rs_witness_put_up(&witness, signs));
	assert_false(rs_life_sign_is_up(signs));
	rs_witness_destroy(&witness);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(sign_is_down_before_a_killed_process_is_reaped),
		fixture_test(sign_is_down_before_a_process_that_exits_is_reaped),
		fixture_test(sign_is_down_before_another_program_runs_under_the_id),
		fixture_test(one_sign_is_up_at_a_time),
		fixture_test(no_sign_is_up_without_a_thread_to_take_it_down),
		fixture_test(no_sign_is_put_up_for_a_thread_that_has_ended),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
