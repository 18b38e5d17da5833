/* direct.c: which end copies which piece of a direct fetch over shm, and when it is over. */
#include "unit.h"

#include <ctype.h>
#include <linux/futex.h>
#include <unistd.h>

#include "link/shm/reach.h"

/* A half of the first fills a call, and four halves of the second do. */
#define LONG (2 * RS_REACH_BATCH_BYTES)
#define SHORT (RS_REACH_BATCH_BYTES / 2)
#define MESSAGES RS_SHM_JOBS

static struct rs_poller poller;
static atomic_bool shares_core;
static struct rs_shm shm = { .poller = &poller, .shares_core = &shares_core };
static struct rs_shm_way way, way_back;
static char ring_back[RS_RING_FIRST_LIMIT];
static struct rs_shm_bell bell;
static struct rs_shm_pair reader, writer;
static char sent[MESSAGES][LONG], received[MESSAGES][LONG];
static struct iovec source_iovs[MESSAGES], sink_iovs[MESSAGES];
static struct rs_buffer sources[MESSAGES], sinks[MESSAGES];
static size_t length, waits, reader_goes_on_after;
static uint64_t exposed_after[MESSAGES]; /* so many revocations */
static const char *unmapped;
static bool writer_dies, writer_revokes; /* during the next call */
/*
 * "r0a1a" is a call in which the reader copies the first halves of messages 0 and 1. "0!" is the
 * end of the first fetch, and "0?" its failure. A call that does not start in the guard page has
 * "R".
 */
static char story[256];

static ssize_t copy(char end, const struct iovec *to, const struct iovec *from, size_t count)
{
	bool guarded = to[0].iov_len == sizeof(uint64_t);
	size_t copied = guarded ? to[0].iov_len : 0;

	append_text(story, "%c", guarded ? end : toupper(end));
	way.revocations += writer_revokes;
	if (writer_dies)
		bell.life.futex = FUTEX_OWNER_DIED;
	for (size_t i = guarded; i < count && from[i].iov_base != unmapped;
	     copied += to[i++].iov_len) {
		size_t offset = (char *)to[i].iov_base - (char *)received;
		const char *part = offset % LONG ? "b" : to[i].iov_len == length ? "ab" : "a";

		memcpy(to[i].iov_base, from[i].iov_base, to[i].iov_len);
		append_text(story, "%zu%s", offset / LONG, part);
	}
	append_text(story, " ");
	return (ssize_t)copied;
}

ssize_t __wrap_process_vm_readv(pid_t process, const struct iovec *here, unsigned long here_count,
				const struct iovec *there, unsigned long there_count,
				unsigned long flags)
{
	return copy('r', here, there, here_count);
}

ssize_t __wrap_process_vm_writev(pid_t process, const struct iovec *here, unsigned long here_count,
				 const struct iovec *there, unsigned long there_count,
				 unsigned long flags)
{
	return copy('w', there, here, here_count);
}

bool __wrap_rs_lifeline_wait(struct rs_shm_pair *pair)
{
	if (++waits == reader_goes_on_after)
		way.reading = 0;
	usleep(1000);
	return true;
}

static const struct rs_buffer *source(struct rs_path *path, uint64_t id, uint64_t wanted)
{
	return &sources[id];
}

static void fetched(struct rs_path *path, uint64_t sink, bool whole)
{
	assert_true(!whole || !memcmp(received[sink], sent[sink], length));
	append_text(story, "%u%c ", (unsigned int)sink, whole ? '!' : '?');
}

static int set_up(void **state)
{
	static const struct rs_path_events events = { .source = source, .fetched = fetched };

	story[0] = 0;
	length = LONG;
	waits = reader_goes_on_after = 0;
	unmapped = NULL;
	writer_dies = writer_revokes = false;
	shares_core = false;
	memset(exposed_after, 0, sizeof(exposed_after));
	bell.life.futex = bell.life.thread = 0;
	memset(&way, 0, sizeof(way));
	memset(received, 0, sizeof(received));
	rs_list_init(&shm.active);
	writer =
		(struct rs_shm_pair){ .shm = &shm, .pid = 1, .reach_tried = true, .reaches = true };
	writer.path.events = &events;
	reader = writer;
	reader.peer_bell = writer.peer_bell = &bell;
	reader.in = writer.out = &way;
	reader.out = &way_back;
	reader.rings.writer.bytes = ring_back;
	for (size_t i = 0; i < MESSAGES; i++) {
		for (size_t at = 0; at < LONG; at++)
			sent[i][at] = (char)random_below(256);
		source_iovs[i] = (struct iovec){ sent[i], LONG };
		sink_iovs[i] = (struct iovec){ received[i], LONG };
		sources[i] = (struct rs_buffer){ .iov = &source_iovs[i], .count = 1 };
		sinks[i] = (struct rs_buffer){ .iov = &sink_iovs[i], .count = 1 };
	}
	return 0;
}

static int tear_down(void **state)
{
	free(reader.fetches);
	return reader.fetching;
}

static struct rs_fetch request_for(size_t message)
{
	return (struct rs_fetch){ .source = message,
				  .exposure.words = { (uintptr_t)sent[message],
						      exposed_after[message] },
				  .sink = message,
				  .buffer = &sinks[message],
				  .length = length };
}

static bool fetch_now(size_t message)
{
	const struct rs_fetch request = request_for(message);

	return rs_shm_fetch_now(&reader.path, &request);
}

/* Starts @count fetches. Then the reader has a turn for each r of @turns, the writer for each w. */
static void run(size_t count, bool alone, const char *turns)
{
	for (size_t i = 0; i < count; i++) {
		const struct rs_fetch request = request_for(i);

		assert_true(rs_shm_fetch(&reader.path, &request, alone));
	}
	for (; *turns; turns++) {
		if (*turns == 'r')
			rs_shm_pull(&reader);
		else
			rs_shm_push(&writer);
	}
}

static void each_end_keeps_to_its_half_however_their_turns_fall(void **state)
{
	run(3, false, "wwrrwr");
	assert_string_equal(story, "w0b w1b r0a 0! r1a 1! w2b r2a 2! ");
}

static void fetch_is_over_when_the_writer_has_copied_the_rest(void **state)
{
	run(3, false, "rwrwwr");
	assert_string_equal(story, "r0a w0b r1a 0! w1b w2b r2a 1! 2! ");
}

static void reader_takes_the_halves_of_a_writer_that_is_away(void **state)
{
	run(2, false, "rrrr");
	assert_string_equal(story, "r0a r1a r0b 0! r1b 1! ");
}

static void writer_takes_the_halves_of_a_reader_that_is_away(void **state)
{
	run(2, false, "wwwwr");
	assert_string_equal(story, "w0b w1b w0a w1a 0! 1! ");
}

static void lone_fetch_is_over_in_one_turn(void **state)
{
	run(1, false, "r");
	assert_string_equal(story, "r0a r0b 0! ");
}

static void crossing_fetches_take_one_call_each_and_no_help(void **state)
{
	run(2, true, "wrwr");
	assert_string_equal(story, "r0ab 0! r1ab 1! ");
}

static void short_pieces_share_a_call(void **state)
{
	length = SHORT;
	run(8, false, "wrwr");
	assert_string_equal(story, "w0b1b2b3b r0a1a2a3a 0! 1! 2! 3! "
				   "w4b5b6b7b r4a5a6a7a 4! 5! 6! 7! ");
}

static void own_halves_share_no_call_with_those_of_the_other_end(void **state)
{
	length = SHORT;
	run(2, false, "wwr");
	assert_string_equal(story, "w0b1b w0a1a 0! 1! ");
	story[0] = 0;
	run(2, false, "r");
	assert_string_equal(story, "r0a1a r0b1b 0! 1! ");
}

static void pull_that_stops_short_fails_each_of_its_fetches(void **state)
{
	length = SHORT;
	unmapped = sent[1];
	run(5, false, "wrwr");
	assert_string_equal(story, "w0b1b2b3b r0a 0? 1? 2? 3? w4b r4a 4! ");
}

static void push_that_stops_short_fails_each_of_its_fetches(void **state)
{
	length = SHORT;
	unmapped = sent[1] + SHORT / 2;
	run(5, false, "wrwr");
	assert_string_equal(story, "w0b r0a1a2a3a 0? 1? 2? 3? w4b r4a 4! ");
}

static void revoked_buffers_are_not_read(void **state)
{
	length = SHORT;
	way.revocations++;
	run(3, false, "r");
	assert_string_equal(story, "0? 1? 2? ");
}

static void reader_that_is_stopped_in_a_call_is_waited_for_only_once(void **state)
{
	way.reading = 1;
	sources[0].lendable = sources[1].lendable = true;
	rs_shm_release(&writer.path, &sources[0], true);
	assert_true(waits);
	waits = 0;
	rs_shm_release(&writer.path, &sources[1], true);
	rs_shm_release_all(&writer);
	assert_int_equal(waits, 0);
	assert_int_equal(way.revocations, 3);
}

/* What it reads would stay in its window. */
static void reader_of_a_one_sided_operation_is_waited_for_however_late(void **state)
{
	way.reading = 1;
	writer.reader_is_late = true;
	reader_goes_on_after = 5;
	rs_shm_release(&writer.path, &sources[0], true);
	assert_int_equal(way.reading, 0);
}

static void call_with_one_revoked_buffer_among_others_is_not_made(void **state)
{
	length = SHORT / 2;
	exposed_after[0] = exposed_after[2] = ++way.revocations;
	run(3, true, "r");
	assert_string_equal(story, "0? 1? 2? ");
}

static void only_the_first_offer_of_several_is_fetched_at_once(void **state)
{
	assert_true(fetch_now(0));
	assert_memory_equal(received[0], sent[0], length);
	assert_false(fetch_now(1));
	assert_string_equal(story, "r0ab ");
}

static void reader_in_a_crowd_reports_the_cost_of_a_fetch_that_succeeds(void **state)
{
	const _Atomic uint16_t *report = &way.fetch_costs[RS_SHM_SIZE_CLASSES - 1];

	run(1, true, "r");
	assert_int_equal(*report, 0);
	shares_core = true;
	unmapped = sent[0];
	run(1, true, "r");
	assert_int_equal(*report, 0);
	assert_true(fetch_now(1));
	assert_int_not_equal(*report, 0);
}

static void nothing_is_fetched_at_once_ahead_of_a_fetch_under_way(void **state)
{
	run(1, true, "");
	assert_false(fetch_now(1));
	run(0, true, "r");
	assert_true(fetch_now(1));
	assert_string_equal(story, "r0ab 0! r1ab ");
}

static void fetch_at_once_fails_if_its_buffer_is_revoked_before_or_meanwhile(void **state)
{
	way.revocations++;
	assert_false(fetch_now(0));
	assert_string_equal(story, "");
	reader.fetched_now = false;
	exposed_after[1] = 1;
	writer_revokes = true;
	assert_false(fetch_now(1));
	assert_string_equal(story, "r1ab ");
	assert_false(way.reading);
}

static void fetch_at_once_fails_if_it_stops_short(void **state)
{
	unmapped = sent[0];
	assert_false(fetch_now(0));
	assert_string_equal(story, "r ");
}

static void only_reads_do_without_the_guard_of_a_peer_that_shows_life(void **state)
{
	bell.life.futex = bell.life.thread = 7;
	run(1, false, "wr");
	assert_string_equal(story, "w0b R0a 0! ");
}

static void unguarded_read_fails_if_it_stops_short(void **state)
{
	bell.life.futex = bell.life.thread = 7;
	unmapped = sent[0];
	run(1, true, "r");
	assert_string_equal(story, "R 0? ");
}

/* Another process may have got its id by then. */
static void unguarded_read_fails_if_the_peer_dies_meanwhile(void **state)
{
	bell.life.futex = bell.life.thread = 7;
	writer_dies = true;
	run(2, true, "rr");
	assert_string_equal(story, "R0ab 0? r1ab 1! ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(each_end_keeps_to_its_half_however_their_turns_fall),
		fixture_test(fetch_is_over_when_the_writer_has_copied_the_rest),
		fixture_test(reader_takes_the_halves_of_a_writer_that_is_away),
		fixture_test(writer_takes_the_halves_of_a_reader_that_is_away),
		fixture_test(lone_fetch_is_over_in_one_turn),
		fixture_test(crossing_fetches_take_one_call_each_and_no_help),
		fixture_test(short_pieces_share_a_call),
		fixture_test(own_halves_share_no_call_with_those_of_the_other_end),
		fixture_test(pull_that_stops_short_fails_each_of_its_fetches),
		fixture_test(push_that_stops_short_fails_each_of_its_fetches),
		fixture_test(revoked_buffers_are_not_read),
		fixture_test(reader_of_a_one_sided_operation_is_waited_for_however_late),
		fixture_test(reader_that_is_stopped_in_a_call_is_waited_for_only_once),
		fixture_test(call_with_one_revoked_buffer_among_others_is_not_made),
		fixture_test(only_the_first_offer_of_several_is_fetched_at_once),
		fixture_test(reader_in_a_crowd_reports_the_cost_of_a_fetch_that_succeeds),
		fixture_test(nothing_is_fetched_at_once_ahead_of_a_fetch_under_way),
		fixture_test(fetch_at_once_fails_if_its_buffer_is_revoked_before_or_meanwhile),
		fixture_test(fetch_at_once_fails_if_it_stops_short),
		fixture_test(only_reads_do_without_the_guard_of_a_peer_that_shows_life),
		fixture_test(unguarded_read_fails_if_it_stops_short),
		fixture_test(unguarded_read_fails_if_the_peer_dies_meanwhile),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
