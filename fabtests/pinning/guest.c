/* guest.c: tests that watching memory does no harm to the program that it is a guest in. */
#include <fcntl.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device.h"
#include "mem/mappings.h"
#include "mem/vigil.h"

#define SIZE (8 * PAGE)

static struct device device;
static struct rs_mr_cache cache;
static uint8_t *memory;

static void open_cache(void)
{
	rs_mr_cache_open(&cache, &device.registrar, 16, UINT64_MAX);
}

static int set_up(void **state)
{
	device_open(&device);
	memory = map_at(NULL, SIZE);
	open_cache();
	return 0;
}

static int tear_down(void **state)
{
	rs_mr_cache_close(&cache);
	device_close(&device);
	return munmap(memory, SIZE);
}

static void watch_one_page(void)
{
	need_userfaultfd();
	send_hits(&cache, memory + PAGE, PAGE);
	assert_true(send_hits(&cache, memory + PAGE, PAGE));
}

static size_t count_files(const char *pattern)
{
	glob_t found = { 0 };
	size_t count;

	glob(pattern, 0, NULL, &found);
	count = found.gl_pathc;
	globfree(&found);
	return count;
}

/* Whether the kernel has a thread of ours, and if so the signals that it blocks. */
static bool find_vigil(unsigned long long *blocked)
{
	bool found = false;
	char line[256];
	glob_t files;

	assert_int_equal(glob("/proc/self/task/*/status", 0, NULL, &files), 0);
	for (size_t i = 0; i < files.gl_pathc && !found; i++) {
		FILE *file = fopen(files.gl_pathv[i], "re");

		while (file && fgets(line, sizeof(line), file)) {
			found |= !strcmp(line, "Name:\tripstop-vigil\n");
			sscanf(line, "SigBlk: %llx", blocked);
		}
		if (file)
			fclose(file);
	}
	globfree(&files);
	return found;
}

/* Another user of userfaultfd, who asks for no events. Returns its descriptor, or -1. */
static int watch_as_another(void)
{
	int fd = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
	struct uffdio_register request = { .range = { (uintptr_t)memory, SIZE },
					   .mode = UFFDIO_REGISTER_MODE_WP };
	struct uffdio_api api = { .api = UFFD_API };

	assert_return_code(ioctl(fd, UFFDIO_API, &api), errno);
	if (!ioctl(fd, UFFDIO_REGISTER, &request))
		return fd;
	close(fd);
	return -1;
}

static void untouched_pages_fault_as_usual_for_the_program_and_the_kernel(void **state)
{
	int zero = open("/dev/zero", O_RDONLY | O_CLOEXEC);

	watch_one_page();
	memory[3 * PAGE] = 1;
	assert_int_equal(read(zero, memory + 4 * PAGE, PAGE), PAGE);
	assert_return_code(madvise(memory, SIZE, MADV_DONTNEED), errno);
	assert_int_equal(memory[3 * PAGE], 0);
	assert_int_equal(read(zero, memory, SIZE), SIZE);
	close(zero);
}

static void a_mapping_of_which_part_was_sent_can_still_grow(void **state)
{
	watch_one_page();
	memory = mremap(memory, SIZE, 64 * SIZE, MREMAP_MAYMOVE);
	assert_ptr_not_equal(memory, MAP_FAILED);
	assert_ptr_equal(mremap(memory, 64 * SIZE, SIZE, 0), memory);
}

static void the_thread_blocks_signals_and_ends_with_the_last_close(void **state)
{
	size_t descriptors = count_files("/proc/self/fd/*");
	unsigned long long blocked = 0;

	watch_one_page();
	assert_true(find_vigil(&blocked));
	for (int signal = 1; signal <= SIGSYS; signal++)
		assert_true(signal == SIGKILL || signal == SIGSTOP || blocked >> (signal - 1) & 1);
	rs_mr_cache_close(&cache);
	open_cache();
	assert_int_equal(count_files("/proc/self/fd/*"), descriptors);
	/* A thread that has been joined is listed for a moment longer. */
	for (int tries = 0; tries < 30000 && find_vigil(&blocked); tries++)
		usleep(1000);
	assert_false(find_vigil(&blocked));
}

static void munmap_returns_though_a_raw_child_holds_the_descriptor(void **state)
{
	pid_t child;
	int other;

	watch_one_page();
	child = syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL);
	if (!child) {
		pause();
		_exit(0);
	}
	assert_return_code(child, errno);
	rs_mr_cache_close(&cache);
	open_cache();
	other = watch_as_another();
	if (other >= 0)
		map_at(memory, SIZE);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	assert_return_code(other, 0);
	close(other);
}

static void another_userfaultfds_range_is_neither_kept_nor_taken_from_it(void **state)
{
	uint8_t *ours = map_at(NULL, SIZE);
	int other;

	need_userfaultfd();
	other = watch_as_another();
	assert_return_code(other, 0);
	assert_false(send_hits(&cache, memory, SIZE) || send_hits(&cache, memory, SIZE));
	send_hits(&cache, ours, SIZE);
	assert_true(send_hits(&cache, ours, SIZE));
	rs_mr_cache_close(&cache);
	open_cache();
	assert_int_equal(watch_as_another(), -1);
	close(other);
	munmap(ours, SIZE);
}

static void send_with_userfaultfd_denied(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { rs_count_of(rules), rules };
	unsigned long long blocked;

	assert_return_code(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), errno);
	assert_return_code(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), errno);
	assert_false(send_hits(&cache, memory, SIZE) || send_hits(&cache, memory, SIZE));
	assert_int_equal(device.bytes, 0);
	assert_int_equal(warnings, 0);
	assert_false(find_vigil(&blocked));
}

static void where_userfaultfd_is_denied_nothing_is_kept_and_all_works(void **state)
{
	need_userfaultfd();
	in_child(send_with_userfaultfd_denied);
}

static void watch_with_stdin_closed(void)
{
	uint64_t cursor;

	close(STDIN_FILENO);
	assert_non_null(rs_vigil_hold(&cursor));
	assert_int_equal(read(STDIN_FILENO, &cursor, sizeof(cursor)), -1);
	assert_int_equal(errno, EBADF);
}

static void a_closed_stdin_is_not_taken(void **state)
{
	need_userfaultfd();
	in_child(watch_with_stdin_closed);
}

static bool count_mapping(const struct rs_mapping *mapping, void *count)
{
	++*(size_t *)count;
	return true;
}

/* As malloc() grows a thread's arena. What was watched does not merge with what is added. */
static void a_heap_that_grows_between_sends_does_not_use_up_the_mappings(void **state)
{
	const size_t steps = 6000;
	uint8_t *heap = mmap(NULL, steps * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t mappings = 0;
	int misses = 0;

	need_userfaultfd();
	for (size_t i = 0; i < steps; i++) {
		assert_int_equal(mprotect(heap + i * PAGE, PAGE, PROT_READ | PROT_WRITE), 0);
		heap[i * PAGE] = 1;
		send_hits(&cache, heap + i * PAGE, PAGE);
	}
	rs_mappings_visit(0, count_mapping, &mappings);
	assert_in_range(mappings, 1, steps / 2);
	while (!send_hits(&cache, heap + (steps - 1) * PAGE, PAGE))
		assert_true(++misses < 1000);
	assert_int_equal(munmap(heap, steps * PAGE), 0);
}

/* A page between two that are not mapped, so that it merges with no other mapping. */
static uint8_t *map_apart(uint8_t *space, size_t index)
{
	uint8_t *page = space + (2 * index + 1) * PAGE;

	assert_ptr_equal(mmap(page, PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 page);
	*page = 1;
	return page;
}

static void among_many_mappings_temporary_buffers_do_not_keep_a_lasting_one_out(void **state)
{
	const size_t count = 3000, size = 2 * (count + 2) * PAGE;
	uint8_t *space = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	need_userfaultfd();
	for (size_t i = 0; i < count; i++)
		send_hits(&cache, map_apart(space, i), PAGE);
	for (size_t round = 0; round < 3; round++) {
		uint8_t *lasting = map_apart(space, count);
		int misses = 0;

		/* So the lasting one has both the odd misses and the even ones. */
		if (round % 2)
			send_hits(&cache, map_apart(space, count + 1), PAGE);
		do {
			send_hits(&cache, map_apart(space, count + 1), PAGE);
			assert_true(++misses < 1000);
		} while (!send_hits(&cache, lasting, PAGE));
	}
	assert_int_equal(munmap(space, size), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(untouched_pages_fault_as_usual_for_the_program_and_the_kernel),
		fixture_test(a_mapping_of_which_part_was_sent_can_still_grow),
		fixture_test(a_heap_that_grows_between_sends_does_not_use_up_the_mappings),
		fixture_test(among_many_mappings_temporary_buffers_do_not_keep_a_lasting_one_out),
		fixture_test(the_thread_blocks_signals_and_ends_with_the_last_close),
		fixture_test(munmap_returns_though_a_raw_child_holds_the_descriptor),
		fixture_test(another_userfaultfds_range_is_neither_kept_nor_taken_from_it),
		fixture_test(where_userfaultfd_is_denied_nothing_is_kept_and_all_works),
		fixture_test(a_closed_stdin_is_not_taken),
	};

	become_plain_user();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
