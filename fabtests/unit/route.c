/* route.c: tests of which route long payloads take, on machines that are made up. */
#include "unit.h"

#include "link/shm/route.h"

#define KIB ((size_t)1024)

/* A fetch of no cost is one that the reader does not report. */
struct machine {
	uint16_t writes[RS_ROUTE_FETCHED], reads[RS_ROUTE_COUNT];
};

static const struct machine near_cores = { { 500, 750 }, { 500, 900, 2400 } };
static const struct machine far_cores = { { 2400, 700 }, { 1200, 900, 2400 } };
static const struct machine cold_caches = { { 1300, 1100 }, { 1400, 1800, 2400 } };

static struct rs_routes routes;
static size_t length;
static bool spares_a_turn;
static int taken[RS_ROUTE_COUNT];

static int set_up(void **state)
{
	routes = (struct rs_routes){ 0 };
	length = 128 * KIB;
	spares_a_turn = false;
	return 0;
}

static enum rs_route send_one(const struct machine *machine)
{
	enum rs_route route = RS_ROUTE_FETCHED;

	rs_routes_count_payload(&routes, length);
	if (rs_routes_try_shelf(&routes) ||
	    rs_routes_favour_shelf(&routes, length, spares_a_turn)) {
		route = rs_routes_to_shelve(&routes);
		rs_cost_note(&routes.writes[route], machine->writes[route]);
	}
	rs_cost_note(&routes.reads[route], machine->reads[route]);
	return route;
}

static void send_many(const struct machine *machine, int count)
{
	memset(taken, 0, sizeof(taken));
	while (count--)
		taken[send_one(machine)]++;
}

/* Returns the route of all of the next hundred, which no trial may interrupt. */
static enum rs_route route_after(const struct machine *machine, int count)
{
	enum rs_route route;

	send_many(machine, count);
	route = send_one(machine);
	send_many(machine, 100);
	assert_int_equal(taken[route], 100);
	return route;
}

static void cheapest_route_is_taken(void **state)
{
	assert_int_equal(route_after(&near_cores, 500), RS_ROUTE_CACHED);
	set_up(state);
	assert_int_equal(route_after(&far_cores, 500), RS_ROUTE_UNCACHED);
	set_up(state);
	assert_int_equal(route_after(&cold_caches, 500), RS_ROUTE_FETCHED);
}

static void readers_cost_counts_as_much_as_the_writers(void **state)
{
	const struct machine slow_memory = { { 600, 400 }, { 500, 1000, 2400 } };

	assert_int_equal(route_after(&slow_memory, 500), RS_ROUTE_CACHED);
}

static void shelf_must_save_a_quarter_unless_it_spares_a_turn(void **state)
{
	const struct machine level = { { 950, 2000 }, { 950, 2000, 2400 } };

	assert_int_equal(route_after(&level, 500), RS_ROUTE_FETCHED);
	spares_a_turn = true;
	assert_int_equal(route_after(&level, 0), RS_ROUTE_CACHED);
}

static void turn_pays_for_slower_copies_only_of_a_short_payload(void **state)
{
	spares_a_turn = true;
	assert_int_equal(route_after(&cold_caches, 500), RS_ROUTE_FETCHED);
	set_up(state);
	spares_a_turn = true;
	length = 32 * KIB;
	assert_int_equal(route_after(&cold_caches, 600), RS_ROUTE_CACHED);
}

static void trials_take_under_one_payload_in_a_hundred(void **state)
{
	for (length = 32 * KIB; length <= 128 * KIB; length *= 2) {
		routes = (struct rs_routes){ 0 };
		send_many(&near_cores, 100000);
		assert_in_range(taken[RS_ROUTE_UNCACHED] + taken[RS_ROUTE_FETCHED], 100, 1000);
	}
}

static void change_in_the_route_in_use_is_followed_at_once(void **state)
{
	send_many(&near_cores, 4000);
	assert_int_equal(route_after(&far_cores, 300), RS_ROUTE_UNCACHED);
	send_many(&cold_caches, 4000);
	assert_int_equal(send_one(&cold_caches), RS_ROUTE_FETCHED);
	assert_int_equal(route_after(&(struct machine){ { 300, 750 }, { 300, 900, 1200 } }, 300),
			 RS_ROUTE_CACHED);
}

static void gain_of_another_route_is_found_by_the_next_trial(void **state)
{
	send_many(&cold_caches, 4000);
	assert_int_equal(route_after(&near_cores, 0), RS_ROUTE_FETCHED);
	assert_int_equal(route_after(&near_cores, 8192), RS_ROUTE_CACHED);
}

static void first_trial_that_timed_page_faults_is_soon_made_again(void **state)
{
	send_many(&(struct machine){ { 16000, 16000 }, { 4000, 4000, 2400 } }, 40);
	assert_int_equal(send_one(&near_cores), RS_ROUTE_FETCHED);
	assert_int_equal(route_after(&near_cores, 300), RS_ROUTE_CACHED);
}

static void one_interrupted_copy_changes_nothing(void **state)
{
	const struct machine interrupted = { { UINT16_MAX }, { UINT16_MAX } };

	send_many(&near_cores, 500);
	assert_int_equal(send_one(&interrupted), RS_ROUTE_CACHED);
	assert_int_equal(route_after(&near_cores, 0), RS_ROUTE_CACHED);
}

static void trial_ends_though_the_reader_reports_nothing(void **state)
{
	const struct machine silent = { { 2400, 700 }, { 0 } };

	assert_int_equal(route_after(&silent, 500), RS_ROUTE_FETCHED);
	assert_int_equal(routes.on_trial, RS_ROUTE_COUNT);
	assert_int_equal(rs_routes_to_shelve(&routes), RS_ROUTE_UNCACHED);
}

static void cost_is_never_none_and_does_not_wrap(void **state)
{
	assert_int_equal(rs_cost_of(0, 128 * KIB), 1);
	assert_int_equal(rs_cost_of(8000, 128 * KIB), 1001);
	assert_int_equal(rs_cost_of(65536, 16 * KIB), UINT16_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(cheapest_route_is_taken, set_up),
		cmocka_unit_test_setup(readers_cost_counts_as_much_as_the_writers, set_up),
		cmocka_unit_test_setup(shelf_must_save_a_quarter_unless_it_spares_a_turn, set_up),
		cmocka_unit_test_setup(turn_pays_for_slower_copies_only_of_a_short_payload, set_up),
		cmocka_unit_test_setup(trials_take_under_one_payload_in_a_hundred, set_up),
		cmocka_unit_test_setup(change_in_the_route_in_use_is_followed_at_once, set_up),
		cmocka_unit_test_setup(gain_of_another_route_is_found_by_the_next_trial, set_up),
		cmocka_unit_test_setup(first_trial_that_timed_page_faults_is_soon_made_again,
				       set_up),
		cmocka_unit_test_setup(one_interrupted_copy_changes_nothing, set_up),
		cmocka_unit_test_setup(trial_ends_though_the_reader_reports_nothing, set_up),
		cmocka_unit_test(cost_is_never_none_and_does_not_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
