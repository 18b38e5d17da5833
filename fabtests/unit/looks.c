/* looks.c: tests of which rounds of progress look at the descriptors that may bring messages. */
#include "unit.h"

#include "engine/engine.h"

#define ROUNDS 64

static int looks;

bool __wrap_rs_poller_check(struct rs_poller *poller)
{
	looks++;
	return false;
}

static int count_looks(bool brisk, unsigned int data_watches)
{
	static struct rs_engine engine;

	memset(&engine, 0, sizeof(engine));
	rs_agenda_init(&engine.site.agenda, rs_clock_now());
	rs_list_init(&engine.poller.probes);
	engine.poller.data_watches = data_watches;
	engine.brisk = brisk;
	looks = 0;
	for (int round = 0; round < ROUNDS; round++)
		rs_engine_progress(&engine);
	return looks;
}

static void caller_who_spins_looks_now_and_then(void **state)
{
	assert_int_equal(count_looks(true, 3), ROUNDS / 4);
}

static void caller_who_works_between_polls_looks_each_time(void **state)
{
	assert_int_equal(count_looks(false, 3), ROUNDS);
}

static void nobody_looks_while_no_descriptor_brings_messages(void **state)
{
	assert_int_equal(count_looks(false, 0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(caller_who_spins_looks_now_and_then),
		cmocka_unit_test(caller_who_works_between_polls_looks_each_time),
		cmocka_unit_test(nobody_looks_while_no_descriptor_brings_messages),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
