/* shelf.c: tests of the memory that a writer shares among its readers, and of the turns for it. */
#include "pairs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define QUARTER (128 * KIB)

static bool send_piece(struct peer *peer, size_t length)
{
	const struct rs_buffer *buffer = make_payload(length);
	const struct rs_piece piece = { .sink = payloads, .length = length };

	return rs_shm_send_piece(&peer->writer.path, &piece, buffer);
}

static void fill_for(struct peer *peer)
{
	show_shelf_to_all();
	for (int i = 0; i < 4; i++)
		assert_true(send_piece(peer, QUARTER));
	assert_int_equal(shm.shelf.taken, UINT32_MAX);
}

static const char *poll_once(void)
{
	story[0] = 0;
	rs_poller_probe(&poller);
	return story;
}

static void pass(uint64_t time)
{
	now += time;
	rs_agenda_advance(&agenda, now);
}

static size_t memory_of_shelf(void)
{
	struct stat status;

	assert_int_equal(fstat(shm.shelf.fd, &status), 0);
	return (size_t)status.st_blocks * 512;
}

static void reader_finds_the_shelf_with_a_piece_that_comes_by_the_ring(void **state)
{
	assert_true(send_piece(peers, KIB));
	assert_false(shm.shelf.taken);
	assert_int_equal(read_all(peers), 1);
	assert_true(send_piece(peers, QUARTER));
	assert_int_equal(read_all(peers), 1);
	assert_int_equal(peers->writer.rings.writer.limit, RS_RING_FIRST_LIMIT);
	assert_int_equal(peers->writer.path.ops->piece_size, QUARTER);
}

static void no_payload_is_overwritten_before_it_is_read(void **state)
{
	unsigned int unread[PEERS] = { 0 }, sent = 0;

	show_shelf_to_all();
	for (int step = 0; step < 4000; step++) {
		size_t i = random_below(PEERS),
		       length = 1 + random_below(sizeof(payload) >> step % 5);

		if (!random_below(3)) {
			assert_int_equal(read_all(&peers[i]), unread[i]);
			unread[i] = 0;
		} else if (rs_shelf_look(&peers[i].writer, length) == RS_SHELF_FREE) {
			assert_true(send_piece(&peers[i], length) || peers[i].writer.blocked);
			unread[i] += !peers[i].writer.blocked;
			sent++;
		}
	}
	assert_true(sent > 1000);
}

static void slots_that_were_read_are_used_first(void **state)
{
	show_shelf_to_all();
	for (int i = 0; i < 100; i++) {
		assert_true(send_piece(&peers[i % PEERS], QUARTER));
		assert_int_equal(read_all(&peers[i % PEERS]), 1);
	}
	assert_in_range(memory_of_shelf(), QUARTER, QUARTER + 64 * KIB);
}

static void send_to_all(void)
{
	for (int i = 0; i < PEERS; i++) {
		assert_true(send_piece(&peers[i], KIB));
		assert_int_equal(read_all(&peers[i]), 1);
	}
}

static void idle_view_is_mapped_anew_and_still_shows_the_shelf(void **state)
{
	const char *first;

	show_shelf_to_all();
	first = peers->reader.view;
	for (int i = 0; i < 6; i++) {
		send_to_all();
		pass(400 * RS_MILLISECOND);
	}
	assert_ptr_equal(peers->reader.view, first);
	pass(600 * RS_MILLISECOND);
	pass(600 * RS_MILLISECOND);
	assert_ptr_not_equal(peers->reader.view, first);
	assert_int_equal(readers_shm.view_review.deadline, RS_NEVER);
	send_to_all();
}

static void pieces_wait_for_room_in_the_order_they_came(void **state)
{
	fill_for(peers);
	assert_false(send_piece(&peers[2], QUARTER));
	assert_false(send_piece(&peers[1], QUARTER));
	assert_false(send_piece(&peers[2], QUARTER));
	assert_string_equal(poll_once(), "");
	assert_true(rs_poller_arm(&poller) < RS_MILLISECOND);
	assert_int_equal(read_all(peers), 4);
	assert_false(send_piece(&peers[3], KIB));
	assert_string_equal(poll_once(), "2 1 3 ");
	assert_true(rs_list_empty(&poller.probes));
	assert_true(send_piece(&peers[1], QUARTER));
}

static void stopped_reader_holds_the_others_up_only_once_and_briefly(void **state)
{
	struct peer *other = &peers[1];

	show_shelf_to_all();
	for (int i = 0; i < 4; i++)
		assert_true(send_piece(peers, 100 * KIB));
	assert_true(send_piece(other, 32 * KIB));
	assert_int_equal(read_all(other), 1);
	assert_false(send_piece(other, QUARTER));
	assert_string_equal(poll_once(), "");
	now += 5 * RS_MILLISECOND;
	assert_string_equal(poll_once(), "1 ");
	/* It is asked for a piece that suits a ring. */
	assert_false(send_piece(other, QUARTER));
	assert_int_equal(read_all(other), 0);
	for (int i = 0; i < 3; i++) {
		assert_true(send_piece(other, other->writer.path.ops->piece_size));
		assert_int_equal(read_all(other), 1);
	}

	assert_int_equal(read_all(peers), 4);
	fill_for(&peers[2]);
	assert_false(send_piece(other, QUARTER));
	assert_string_equal(poll_once(), "");
}

static void closed_pair_and_its_slots_are_kept_until_they_are_read(void **state)
{
	struct rs_shm_pair *closed = calloc(1, sizeof(*closed));

	fill_for(peers);
	*closed = (struct rs_shm_pair){
		.shm = &shm, .closed = true, .in = peers->writer.in, .out = peers->writer.out
	};
	for (int i = 0; i < shm.shelf.lease_count; i++)
		shm.shelf.leases[i].pair = closed;
	rs_list_init(&closed->active_node);
	rs_list_append(&shm.closed, &closed->node);
	rs_task_schedule(&agenda, &shm.sweep);
	for (int i = 0; i < 3; i++) {
		rs_agenda_run_tasks(&agenda);
		pass(RS_SECOND);
	}
	assert_int_equal(rs_shelf_look(&peers[1].writer, 1), RS_SHELF_FULL);
	assert_false(rs_list_empty(&shm.closed));
	assert_int_equal(read_all(peers), 4);
	assert_int_equal(rs_shelf_look(&peers[1].writer, 1), RS_SHELF_FREE);
	rs_agenda_run_tasks(&agenda);
	assert_true(rs_list_empty(&shm.closed));
}

static void slots_of_a_reader_that_is_gone_are_free(void **state)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	assert_int_equal(waitpid(child, NULL, 0), child);
	fill_for(peers);
	peers[0].writer.closed = peers[0].writer.peer_lost = true;
	fill_for(&peers[1]);
	peers[1].writer.closed = true;
	peers[1].writer.in->presence = RS_SHM_CLOSED;
	fill_for(&peers[2]);
	peers[2].writer.closed = true;
	peers[2].writer.pid = child;
	pass(RS_SECOND);
	assert_false(shm.shelf.taken);
}

static void nothing_is_shelved_before_the_setup_is_over(void **state)
{
	peers->writer.peer_bell = NULL;
	assert_false(show_shelf(peers));
}

static void idle_shelf_gives_its_memory_back_once_it_is_read(void **state)
{
	skip_if_emulated();
	fill_for(peers);
	for (int i = 0; i < 5; i++)
		pass(RS_SECOND);
	assert_true(shm.spent >= RS_SHELF_SIZE);
	assert_int_equal(read_all(peers), 4);
	pass(RS_SECOND);
	assert_int_equal(memory_of_shelf(), 0);
	assert_int_equal(shm.spent, 0);
	pass(RS_SECOND);
	assert_null(agenda.earliest);
	fill_for(peers);
	assert_int_equal(read_all(peers), 4);
}

static void shelf_comes_out_of_the_allowance(void **state)
{
	assert_true(show_shelf(peers));
	shm.spent = 2048 * KIB;
	assert_int_equal(rs_shelf_look(&peers->writer, 1), RS_SHELF_NONE);
	assert_true(shm.wanting);
}

static void reader_maps_nothing_but_the_shelf_that_it_was_told_of(void **state)
{
	int other = rs_share_make("other", RS_SHELF_SIZE);

	for (int i = 0; i < 3; i++)
		assert_int_equal(rs_shelf_look(&peers[i].writer, 1), RS_SHELF_NONE);
	peers[0].reader.pid = 0;
	peers[1].writer.out->shelf.fd = other;
	peers[2].writer.out->shelf.fd = 1 << 20;
	for (int i = 0; i < 3; i++) {
		assert_false(rs_view_open(&peers[i].reader));
		assert_true(send_piece(&peers[i], KIB));
		assert_int_equal(read_all(&peers[i]), 1);
		assert_false(shm.shelf.taken);
	}
	close(other);
}

static void shelf_does_not_take_the_place_of_a_closed_stream(void **state)
{
	int saved = dup(STDIN_FILENO);

	close(STDIN_FILENO);
	assert_true(show_shelf(peers));
	assert_int_equal(fcntl(STDIN_FILENO, F_GETFD), -1);
	dup2(saved, STDIN_FILENO);
	close(saved);
}

static int error_after(struct peer *peer, struct rs_shm_shelved record)
{
	memcpy(rs_shm_reserve(&peer->writer.path, sizeof(record)), &record, sizeof(record));
	rs_ring_commit(&peer->writer.rings.writer, RS_RING_SHELVED, sizeof(record));
	read_all(peer);
	return peer->error;
}

static void record_that_points_beyond_the_shelf_breaks_the_path(void **state)
{
	const uint32_t end = RS_SHELF_SIZE;

	assert_int_equal(error_after(&peers[0], (struct rs_shm_shelved){ 0, 0, 8, 0 }), EPROTO);
	show_shelf(&peers[1]);
	assert_int_equal(error_after(&peers[1], (struct rs_shm_shelved){ 0, 0, 8, end - 8 }), 0);
	assert_int_equal(error_after(&peers[1], (struct rs_shm_shelved){ 0, 0, 9, end - 8 }),
			 EPROTO);
	show_shelf(&peers[2]);
	assert_int_equal(error_after(&peers[2], (struct rs_shm_shelved){ 0, 0, 8, -8 }), EPROTO);
}

static void offer(struct peer *peer)
{
	struct rs_exposure exposure;

	rs_shm_expose(&peer->writer.path, make_payload(1), &exposure);
}

static bool fetches(struct peer *peer, bool optional)
{
	const struct rs_fetch request = { .buffer = &peer->buffer,
					  .length = QUARTER,
					  .optional = optional };

	peer->reader.fetching = 0;
	return rs_shm_fetch(&peer->reader.path, &request, true);
}

static void reader_pulls_only_from_a_writer_that_has_polled_since_its_offer(void **state)
{
	offer(peers);
	poll_once();
	assert_true(fetches(peers, true));
	offer(peers);
	assert_true(fetches(peers, true));
	poll_once();
	assert_false(fetches(peers, true));
	assert_true(fetches(peers, false));
	offer(peers);
	assert_true(fetches(peers, true));
	poll_once();
	rs_shm_arm(&shm.probe);
	assert_true(fetches(peers, true));
}

static void offer_may_come_before_the_writers_bell(void **state)
{
	offer(peers);
	peers->reader.peer_bell = NULL;
	peers->reader.reach_tried = peers->reader.reaches = false;
	assert_false(fetches(peers, true));
	assert_non_null(peers->reader.view);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		pairs_test(reader_finds_the_shelf_with_a_piece_that_comes_by_the_ring),
		pairs_test(no_payload_is_overwritten_before_it_is_read),
		pairs_test(slots_that_were_read_are_used_first),
		pairs_test(idle_view_is_mapped_anew_and_still_shows_the_shelf),
		pairs_test(pieces_wait_for_room_in_the_order_they_came),
		pairs_test(stopped_reader_holds_the_others_up_only_once_and_briefly),
		pairs_test(closed_pair_and_its_slots_are_kept_until_they_are_read),
		pairs_test(slots_of_a_reader_that_is_gone_are_free),
		pairs_test(nothing_is_shelved_before_the_setup_is_over),
		pairs_test(idle_shelf_gives_its_memory_back_once_it_is_read),
		pairs_test(shelf_comes_out_of_the_allowance),
		pairs_test(reader_maps_nothing_but_the_shelf_that_it_was_told_of),
		pairs_test(shelf_does_not_take_the_place_of_a_closed_stream),
		pairs_test(record_that_points_beyond_the_shelf_breaks_the_path),
		pairs_test(reader_pulls_only_from_a_writer_that_has_polled_since_its_offer),
		pairs_test(offer_may_come_before_the_writers_bell),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
