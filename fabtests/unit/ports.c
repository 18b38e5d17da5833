/* ports.c: tests of the search for a port, which the links that span hosts share. */
#include "unit.h"

#include "link/ports.h"

static unsigned int tries;

static int only_2000_is_free(struct rs_link *link, uint16_t port)
{
	tries++;
	return port < 1024 ? -EACCES : port == 2000 ? 0 : -EADDRINUSE;
}

static int out_of_descriptors(struct rs_link *link, uint16_t port)
{
	tries++;
	return -EMFILE;
}

static void ports_that_are_taken_or_privileged_are_passed_over(void **state)
{
	for (int i = 0; i < 100; i++)
		assert_int_equal(
			rs_ports_try((struct rs_port_range){ 1, 2000 }, NULL, only_2000_is_free),
			0);
}

static void each_port_is_tried_once(void **state)
{
	tries = 0;
	assert_int_equal(
		rs_ports_try((struct rs_port_range){ 65000, 65535 }, NULL, only_2000_is_free),
		-EADDRINUSE);
	assert_int_equal(tries, 536);
}

static void any_other_error_ends_the_search(void **state)
{
	tries = 0;
	assert_int_equal(rs_ports_try((struct rs_port_range){ 1, 2000 }, NULL, out_of_descriptors),
			 -EMFILE);
	assert_int_equal(tries, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ports_that_are_taken_or_privileged_are_passed_over),
		cmocka_unit_test(each_port_is_tried_once),
		cmocka_unit_test(any_other_error_ends_the_search),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
