/* reply.c: tests of which polls stay at a ring for a reply. */
#include "unit.h"

#include <stdalign.h>

#include "xfer/plain.h"

#define LENGTH 8

static alignas(RS_CACHE_LINE) char bytes[RS_RING_SIZE];
static struct rs_ring_writer other_end;
static struct rs_rings rings;
static struct rs_reply_watch watch;

static void ask(void)
{
	rings.writer.head += RS_CACHE_LINE;
}

/* Returns whether a poll looks for a record that has come just after its first look. */
static bool is_caught(void)
{
	uint64_t word = 0;
	bool caught;

	rs_ring_commit(&other_end, RS_RING_FRAME, LENGTH);
	caught = rs_reply_await(&watch, &rings, &word);
	assert_int_equal(word, caught ? LENGTH : 0);
	rs_ring_step(&rings.reader, LENGTH);
	return caught;
}

static void poll_in_vain(int count)
{
	uint64_t word;

	while (count--)
		assert_false(rs_reply_await(&watch, &rings, &word));
}

static void ask_a_slow_peer(void)
{
	ask();
	poll_in_vain(RS_STAYS_PER_QUESTION);
	assert_false(is_caught());
}

/* Returns how many quick replies were missed before one was caught. */
static int ask_until_caught(void)
{
	int missed = 0;

	for (ask(); !is_caught(); ask())
		assert_in_range(++missed, 1, UINT8_MAX);
	return missed;
}

static int set_up(void **state)
{
	memset(bytes, 0, sizeof(bytes));
	other_end = (struct rs_ring_writer){ .bytes = bytes };
	rings = (struct rs_rings){ .reader.bytes = bytes };
	watch = (struct rs_reply_watch){ 0 };
	ask_until_caught();
	return 0;
}

static void every_reply_of_a_quick_peer_is_caught(void **state)
{
	for (int polls = 0; polls < RS_STAYS_PER_QUESTION; polls++) {
		ask();
		poll_in_vain(polls);
		assert_true(is_caught());
	}
}

static void no_poll_stays_once_the_reply_has_come(void **state)
{
	assert_int_equal(ask_until_caught(), 0);
	assert_false(is_caught());
}

static void one_late_reply_is_forgiven(void **state)
{
	ask_a_slow_peer();
	assert_int_equal(ask_until_caught(), 0);
}

static void questions_to_a_slow_peer_go_unwatched_until_it_is_quick_again(void **state)
{
	/* The last of these is watched, as were numbers 1, 2, 4 and so on. */
	for (int question = 0; question < 1024; question++)
		ask_a_slow_peer();
	assert_int_equal(ask_until_caught(), UINT8_MAX);
	ask_a_slow_peer();
	assert_int_equal(ask_until_caught(), 0);
}

static void caller_who_asks_again_with_no_reply_is_not_held_up(void **state)
{
	ask();
	poll_in_vain(1);
	for (int round = 0; round < 100; round++) {
		ask();
		assert_false(is_caught());
		ask();
		poll_in_vain(1);
	}
	ask();
	assert_false(is_caught());
	assert_int_equal(ask_until_caught(), RS_HASTY_PENALTY - 1);
}

static void only_a_lone_receive_that_the_partner_may_match_is_stayed_for(void **state)
{
	static struct rs_receiver receiver;
	static struct rs_endpoint endpoint = { .receivers = &receiver };
	static struct rs_peer partner = { .endpoint = &endpoint, .index = 3 };
	static struct rs_posted first = { .pattern = { .tag = 7, .source = 3 } }, second;
	struct rs_posted_queue *queue = &receiver.own_inbox.posted[true];

	rs_posted_queue_init(queue);
	assert_false(rs_plain_awaits_only(&partner));
	rs_posted_add(queue, &first);
	assert_true(rs_plain_awaits_only(&partner));
	first.pattern.source = 4;
	assert_false(rs_plain_awaits_only(&partner));
	first.pattern.source = RS_ANY_SOURCE;
	assert_true(rs_plain_awaits_only(&partner));
	rs_posted_add(queue, &second);
	assert_false(rs_plain_awaits_only(&partner));
}

static void receive_that_a_message_has_gone_past_does_not_count(void **state)
{
	static struct rs_receiver receiver;
	static struct rs_endpoint endpoint = { .receivers = &receiver };
	static struct rs_peer partner = { .endpoint = &endpoint, .index = 3 };
	static struct rs_posted standing = { .pattern = { .tag = 9, .source = RS_ANY_SOURCE } };
	static struct rs_posted awaited = { .pattern = { .tag = 7, .source = 3 } };
	static struct rs_posted further = { .pattern = { .tag = 8, .source = 3 } };
	struct rs_posted_queue *queue = &receiver.own_inbox.posted[true];

	rs_posted_queue_init(queue);
	for (int use = 0; use < 2; use++) {
		rs_posted_add(queue, &standing);
		rs_posted_add(queue, &awaited);
		assert_null(rs_posted_find(queue, 6, 3));
		assert_false(rs_plain_awaits_only(&partner));
		assert_ptr_equal(rs_posted_find(queue, 7, 3), &awaited);
		rs_posted_remove(&awaited);
		rs_posted_add(queue, &awaited);
		assert_true(rs_plain_awaits_only(&partner));
		rs_posted_add(queue, &further);
		assert_false(rs_plain_awaits_only(&partner));
		rs_posted_queue_init(queue);
	}
}

static void read_stays_at_the_partners_ring_unless_its_core_is_shared(void **state)
{
	static struct rs_site site = { .shares_core = true };
	static struct rs_completions completions;
	static struct rs_receiver receiver = { .completions = &completions };
	static struct rs_endpoint endpoint = { .hub.site = &site, .receivers = &receiver };
	static struct rs_path path = { .rings = &rings };
	static struct rs_peer partner = { .endpoint = &endpoint, .channel.in_place = &path };
	static struct rs_posted posted;
	struct fi_cq_tagged_entry entry;

	rs_posted_queue_init(&receiver.own_inbox.posted[true]);
	rs_posted_add(&receiver.own_inbox.posted[true], &posted);
	ask();
	assert_int_equal(rs_plain_read(&partner, (char *)&entry, 1, sizeof(entry)), 0);
	assert_int_equal(completions.reply.stays, 0);
	site.shares_core = false;
	assert_int_equal(rs_plain_read(&partner, (char *)&entry, 1, sizeof(entry)), 0);
	assert_int_equal(completions.reply.stays, RS_STAYS_PER_QUESTION - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(every_reply_of_a_quick_peer_is_caught, set_up),
		cmocka_unit_test_setup(no_poll_stays_once_the_reply_has_come, set_up),
		cmocka_unit_test_setup(one_late_reply_is_forgiven, set_up),
		cmocka_unit_test_setup(
			questions_to_a_slow_peer_go_unwatched_until_it_is_quick_again, set_up),
		cmocka_unit_test_setup(caller_who_asks_again_with_no_reply_is_not_held_up, set_up),
		cmocka_unit_test(only_a_lone_receive_that_the_partner_may_match_is_stayed_for),
		cmocka_unit_test(receive_that_a_message_has_gone_past_does_not_count),
		cmocka_unit_test_setup(read_stays_at_the_partners_ring_unless_its_core_is_shared,
				       set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
