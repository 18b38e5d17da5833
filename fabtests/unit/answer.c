/* answer.c: tests of which reads stay at a ring for the answer to a message. */
#include "unit.h"

#include <stdalign.h>

#include "engine/answer.h"
#include "xfer/operation.h"

enum content {
	MESSAGE = 1,
	ANSWER,
};

static alignas(RS_CACHE_LINE) char bytes[RS_RING_SIZE];
static struct rs_ring_writer other_end;
static struct rs_rings rings;
static struct rs_path path = { .rings = &rings };
static struct rs_endpoint endpoint;
static struct rs_peer partner;
static struct rs_operation operation;
static struct rs_completions completions;
static struct rs_engine engine;
static struct rs_probe probe;
static bool loses_the_partner;

/* A record's length stands for its content. */
static bool take_one_record(struct rs_probe *from)
{
	uint64_t word;

	assert_true(rs_ring_peek(&rings.reader, &word));
	rs_ring_step(&rings.reader, word);
	if (word == ANSWER) {
		rs_list_remove(&operation.node);
		endpoint.unfinished--;
	}
	if (loses_the_partner)
		completions.partner = NULL;
	return true;
}

static bool find_nothing(struct rs_probe *from)
{
	return false;
}

/* The last one has ended, with all that it brought. */
static void ask(void)
{
	rs_list_init(&partner.started);
	rs_list_append(&partner.started, &operation.node);
	operation.transfer.id++;
	endpoint.unfinished = 1;
	rings.reader.tail = other_end.head;
}

static void comes(enum content content)
{
	rs_ring_commit(&other_end, RS_RING_FRAME, content);
}

static unsigned int rounds_of_a_wait(void)
{
	engine.rounds = 0;
	rs_answer_await(&engine, &completions);
	return engine.rounds;
}

static int set_up(void **state)
{
	memset(bytes, 0, sizeof(bytes));
	other_end = (struct rs_ring_writer){ .bytes = bytes };
	rings = (struct rs_rings){ .reader.bytes = bytes };
	partner = (struct rs_peer){ .endpoint = &endpoint, .channel.in_place = &path };
	operation = (struct rs_operation){ .transfer.role = RS_TRANSFER_ASKING,
					   .request.kind = RS_REQUEST_TAGGED };
	completions = (struct rs_completions){ .partner = &partner };
	memset(&engine, 0, sizeof(engine));
	rs_agenda_init(&engine.site.agenda, RS_SECOND);
	rs_list_init(&engine.poller.probes);
	probe = (struct rs_probe){ .poll = take_one_record, .patient = true };
	rs_list_append(&engine.poller.probes, &probe.node);
	loses_the_partner = false;
	ask();
	return 0;
}

static void wait_ends_with_the_answer(void **state)
{
	comes(ANSWER);
	comes(MESSAGE);
	assert_int_equal(rounds_of_a_wait(), 1);
	assert_int_equal(endpoint.unfinished, 0);
}

static void one_message_may_come_ahead_of_it_but_no_stream(void **state)
{
	comes(MESSAGE);
	comes(ANSWER);
	assert_int_equal(rounds_of_a_wait(), 2);
	assert_int_equal(endpoint.unfinished, 0);
	ask();
	for (int i = 0; i < 10; i++)
		comes(MESSAGE);
	assert_int_equal(rounds_of_a_wait(), 2);
}

static void each_message_has_one_chance(void **state)
{
	assert_int_equal(rounds_of_a_wait(), 0);
	comes(ANSWER);
	assert_int_equal(rounds_of_a_wait(), 0);
}

/* Returns how many prompt answers were not waited for. */
static int ask_until_awaited(void)
{
	for (int missed = 0;; missed++) {
		assert_in_range(missed, 0, UINT8_MAX);
		ask();
		comes(ANSWER);
		if (rounds_of_a_wait())
			return missed;
	}
}

static void slow_peer_is_not_waited_for_until_it_is_quick_again(void **state)
{
	for (int i = 0; i < 1024; i++) {
		ask();
		assert_int_equal(rounds_of_a_wait(), 0);
	}
	assert_int_equal(ask_until_awaited(), UINT8_MAX);
	assert_int_equal(ask_until_awaited(), 0);
}

static void wait_ends_when_the_partner_is_lost(void **state)
{
	comes(MESSAGE);
	comes(ANSWER);
	loses_the_partner = true;
	assert_int_equal(rounds_of_a_wait(), 1);
}

static void nobody_waits_with_other_work_in_hand_or_on_a_shared_core(void **state)
{
	static struct rs_probe other_link;

	comes(ANSWER);
	endpoint.unfinished = 2;
	assert_int_equal(rounds_of_a_wait(), 0);
	endpoint.unfinished = 1;
	operation.transfer.role = RS_TRANSFER_SOURCE;
	assert_int_equal(rounds_of_a_wait(), 0);
	operation.transfer.role = RS_TRANSFER_ASKING;
	engine.site.shares_core = true;
	assert_int_equal(rounds_of_a_wait(), 0);
	engine.site.shares_core = false;
	rs_list_append(&engine.poller.probes, &other_link.node);
	assert_int_equal(rounds_of_a_wait(), 0);
	rs_list_remove(&other_link.node);
	assert_int_equal(rounds_of_a_wait(), 1);
}

static void rings_of_another_endpoint_are_no_work_in_hand(void **state)
{
	static struct rs_probe other_rings = { .poll = find_nothing, .patient = true };
	static struct rs_probe other_link;

	comes(ANSWER);
	rs_list_append(&engine.poller.probes, &other_link.node);
	rs_list_append(&engine.poller.probes, &other_rings.node);
	assert_int_equal(rounds_of_a_wait(), 0);
	rs_list_remove(&other_link.node);
	assert_int_equal(rounds_of_a_wait(), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(wait_ends_with_the_answer, set_up),
		cmocka_unit_test_setup(one_message_may_come_ahead_of_it_but_no_stream, set_up),
		cmocka_unit_test_setup(each_message_has_one_chance, set_up),
		cmocka_unit_test_setup(slow_peer_is_not_waited_for_until_it_is_quick_again, set_up),
		cmocka_unit_test_setup(wait_ends_when_the_partner_is_lost, set_up),
		cmocka_unit_test_setup(nobody_waits_with_other_work_in_hand_or_on_a_shared_core,
				       set_up),
		cmocka_unit_test_setup(rings_of_another_endpoint_are_no_work_in_hand, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
