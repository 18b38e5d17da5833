/* health.c: what a TCP path makes of its kernel's facts, of which old kernels have fewer. */
#include "streams.h"

#include <linux/tcp.h>

#define ESTABLISHED 1
#define SEGMENT 1448
/* Of struct tcp_info. */
#define WINDOW_OFFSET 228
#define SIZE_IN_LINUX_4_18 224
#define SIZE_IN_LINUX_5_4 232

static struct tcp_info facts;
static uint32_t window;
static socklen_t size_in_kernel;

int __real_getsockopt(int fd, int level, int name, void *value, socklen_t *size);

int __wrap_getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
	char all[sizeof(facts) + SIZE_IN_LINUX_5_4] = { 0 };

	if (level != IPPROTO_TCP || name != TCP_INFO)
		return __real_getsockopt(fd, level, name, value, size);
	memcpy(all, &facts, sizeof(facts));
	memcpy(all + WINDOW_OFFSET, &window, sizeof(window));
	*size = rs_min(*size, size_in_kernel);
	memcpy(value, all, *size);
	return 0;
}

static int set_up(void **state)
{
	static const struct rs_path_events events;

	facts = (struct tcp_info){ .tcpi_state = ESTABLISHED, .tcpi_snd_mss = SEGMENT };
	window = 100 * SEGMENT;
	size_in_kernel = SIZE_IN_LINUX_5_4;
	return open_link(&events);
}

static bool is_waiting(void)
{
	struct rs_path_health health;

	tcp->ops->health(path, &health);
	assert_true(health.connected);
	return health.waiting;
}

static void bytes_that_stay_unsent_are_owed_only_while_the_window_is_open(void **state)
{
	assert_false(is_waiting());
	facts.tcpi_notsent_bytes = 100;
	assert_true(is_waiting());
	window = SEGMENT;
	assert_false(is_waiting());
}

static void kernel_that_tells_no_window_never_makes_a_full_receiver_owe(void **state)
{
	size_in_kernel = SIZE_IN_LINUX_4_18;
	facts.tcpi_notsent_bytes = 100;
	facts.tcpi_probes = 1;
	assert_false(is_waiting());
}

static void such_a_kernel_still_tells_of_unanswered_bytes_and_probes(void **state)
{
	size_in_kernel = SIZE_IN_LINUX_4_18;
	facts.tcpi_unacked = 1;
	assert_true(is_waiting());
	facts.tcpi_unacked = 0;
	facts.tcpi_probes = 2;
	assert_true(is_waiting());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(bytes_that_stay_unsent_are_owed_only_while_the_window_is_open),
		fixture_test(kernel_that_tells_no_window_never_makes_a_full_receiver_owe),
		fixture_test(such_a_kernel_still_tells_of_unanswered_bytes_and_probes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
