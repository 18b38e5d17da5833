/* load.c: tests of telling whether a core is to spare. */
#include "unit.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/load.h"

int __real_open(const char *path, int flags, ...);

static const char *text; /* NULL: the kernel's own */
static int cores;

int __wrap_open(const char *path, int flags, ...)
{
	int fd;

	if (!text)
		return __real_open(path, flags);
	fd = memfd_create("load", MFD_CLOEXEC);
	assert_int_equal(pwrite(fd, text, strlen(text), 0), strlen(text));
	return fd;
}

int __wrap_sched_getaffinity(pid_t thread, size_t size, cpu_set_t *set)
{
	CPU_ZERO_S(size, set);
	for (int i = 0; i < cores; i++)
		CPU_SET_S(2 * (size_t)i, size, set);
	return 0;
}

static bool spares(const char *load, int allowed)
{
	text = load;
	cores = allowed;
	return rs_load_spares_a_core();
}

static void caller_is_among_the_running_threads(void **state)
{
	assert_true(spares("9.20 8.18 7.12 2/80 11206\n", 2));
	assert_false(spares("0.20 0.18 0.12 3/80 11206\n", 2));
	assert_true(spares("0.20 0.18 0.12 1536/9000 11206\n", 1536));
	assert_false(spares("0.20 0.18 0.12 1537/9000 11206\n", 1536));
}

static void file_that_says_nothing_spares_none(void **state)
{
	assert_false(spares("", 4));
	assert_false(spares("1/80", 4));
	assert_false(spares("0.00 0.00 0.00 0/0 0\n", 4));
}

static void kernels_own_file_is_understood(void **state)
{
	assert_true(spares(NULL, 4096));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(caller_is_among_the_running_threads),
		cmocka_unit_test(file_that_says_nothing_spares_none),
		cmocka_unit_test(kernels_own_file_is_understood),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
