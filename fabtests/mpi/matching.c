/* matching.c: which receive gets which message: order, wildcards, probes, cancels, truncation. */
#include "suite.h"

#define MESSAGES 48

/* Sizes jump about, so that a small message has the chance to overtake a large one. */
static int size_of(int message)
{
	return rs_kind_size[message * 5 % RS_KINDS];
}

/* Sends the messages, with tags that repeat after @tags. Returns once all have been started. */
static struct rs_batch start_sends(int peer, int tags)
{
	struct rs_batch batch = rs_batch_open(MESSAGES);

	for (int i = 0; i < MESSAGES; i++)
		rs_batch_send(&batch, peer, i % tags, size_of(i), i);
	return batch;
}

static void send_all(int peer, int tags)
{
	struct rs_batch batch = start_sends(peer, tags);

	rs_batch_finish(&batch);
}

/* Every receive could take any of several messages, so only the order decides. */
static struct rs_batch post_mixed_wildcards(int peer)
{
	struct rs_batch batch = rs_batch_open(MESSAGES);

	for (int i = 0; i < MESSAGES; i++)
		rs_batch_receive(&batch, i % 4 < 2 ? peer : MPI_ANY_SOURCE,
				 i % 5 < 3 ? i % 3 : MPI_ANY_TAG, size_of(i), i);
	return batch;
}

static void posted_wildcards_match_in_order(int peer, bool sending)
{
	struct rs_batch batch;

	if (!sending)
		batch = post_mixed_wildcards(peer);
	rs_signal(peer, !sending);
	if (sending)
		batch = start_sends(peer, 3);
	rs_batch_finish(&batch);
}

static void late_wildcards_match_in_order(int peer, bool sending)
{
	struct rs_batch batch;

	if (sending)
		batch = start_sends(peer, 3);
	rs_signal(peer, sending);
	if (!sending)
		batch = post_mixed_wildcards(peer);
	rs_batch_finish(&batch);
}

static void receives_pick_messages_in_any_order(int peer, bool sending)
{
	if (sending)
		send_all(peer, MESSAGES);
	for (int i = 1; !sending && i <= MESSAGES; i++) {
		int message = i * 29 % MESSAGES;

		rs_receive(peer, message, size_of(message), message);
	}
}

static void any_source_keeps_each_senders_order(void)
{
	int largest = rs_kind_size[RS_KINDS - 1], seen[RS_MOST_RANKS] = { 0 };

	if (rs_world.rank) {
		send_all(0, MESSAGES);
		return;
	}
	for (int i = 0; i < MESSAGES * (rs_world.size - 1); i++) {
		char *buffer = rs_buffer_blank(largest);
		MPI_Status status;
		int message;

		MPI_Recv(buffer, largest, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, rs_world.comm,
			 &status);
		RS_EQUAL(status.MPI_SOURCE > 0 && status.MPI_SOURCE < rs_world.size, true);
		message = seen[status.MPI_SOURCE]++;
		rs_expect_status(&status, MPI_ANY_SOURCE, message, size_of(message));
		rs_buffer_check(buffer, size_of(message), message);
	}
}

static void receives_tell_senders_apart(void)
{
	struct rs_batch batch = rs_batch_open(rs_world.size);

	for (int peer = 0; peer < rs_world.size; peer++)
		rs_batch_send(&batch, peer, 0, 100, rs_world.rank);
	MPI_Barrier(rs_world.comm);
	for (int peer = rs_world.size - 1; peer >= 0; peer--)
		rs_receive(peer, 0, 100, peer);
	rs_batch_finish(&batch);
}

static void communicators_and_the_highest_tag_stay_apart(void)
{
	struct rs_batch batch = rs_batch_open(3);
	MPI_Comm first = rs_world.comm, second;
	int *highest, found;

	MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest, &found);
	MPI_Comm_dup(first, &second);
	rs_batch_send(&batch, rs_world.next, *highest / 2, 64, 1);
	rs_batch_send(&batch, rs_world.next, *highest, 64, 2);
	rs_world.comm = second;
	rs_batch_send(&batch, rs_world.next, *highest, 64, 3);
	rs_receive(MPI_ANY_SOURCE, MPI_ANY_TAG, 64, 3);
	rs_world.comm = first;
	rs_receive(rs_world.previous, *highest, 64, 2);
	rs_receive(rs_world.previous, *highest / 2, 64, 1);
	rs_batch_finish(&batch);
	MPI_Comm_free(&second);
}

static void probe_describes_a_message_and_leaves_it(int peer, bool sending)
{
	if (sending)
		send_all(peer, MESSAGES);
	for (int i = 0; !sending && i < MESSAGES; i++) {
		MPI_Status status;
		int found;

		MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, rs_world.comm, &status);
		rs_expect_status(&status, peer, i, size_of(i));
		MPI_Iprobe(peer, i, rs_world.comm, &found, &status);
		RS_EQUAL(found, 1);
		rs_expect_status(&status, peer, i, size_of(i));
		rs_receive(peer, i, size_of(i), i);
		MPI_Iprobe(peer, i, rs_world.comm, &found, &status);
		RS_EQUAL(found, 0);
	}
}

/* Claims all the messages, which have one tag, and then receives them last to first. */
static void claim_all(int peer, bool polling)
{
	MPI_Message claims[MESSAGES];
	MPI_Status status;

	for (int i = 0; i < MESSAGES; i++) {
		for (int found = !polling; !found;)
			MPI_Improbe(peer, 0, rs_world.comm, &found, &claims[i], &status);
		if (!polling)
			MPI_Mprobe(MPI_ANY_SOURCE, 0, rs_world.comm, &claims[i], &status);
		rs_expect_status(&status, peer, 0, size_of(i));
	}
	for (int i = MESSAGES - 1; i >= 0; i--) {
		char *buffer = rs_buffer_blank(size_of(i));

		MPI_Mrecv(buffer, size_of(i), MPI_BYTE, &claims[i], MPI_STATUS_IGNORE);
		rs_buffer_check(buffer, size_of(i), i);
	}
}

static void matched_probe_claims_its_message(int peer, bool sending)
{
	if (sending)
		send_all(peer, 1);
	else
		claim_all(peer, false);
}

static void polled_matched_probe_claims_its_message(int peer, bool sending)
{
	if (!sending)
		claim_all(peer, true);
	else
		send_all(peer, 1);
}

static void cancelled_receive_leaves_the_message_to_the_next(int peer, bool sending)
{
	for (int kind = 0; kind < RS_KINDS; kind++) {
		int size = rs_kind_size[kind], cancelled;
		MPI_Request request;
		MPI_Status status;
		char *buffer;

		if (sending) {
			rs_signal(peer, false);
			rs_send(peer, 0, size, kind);
			continue;
		}
		buffer = rs_buffer_blank(size);
		MPI_Irecv(buffer, size, MPI_BYTE, kind % 2 ? peer : MPI_ANY_SOURCE, 0,
			  rs_world.comm, &request);
		MPI_Cancel(&request);
		MPI_Wait(&request, &status);
		MPI_Test_cancelled(&status, &cancelled);
		RS_EQUAL(cancelled, 1);
		rs_signal(peer, true);
		rs_receive(peer, 0, size, kind);
		rs_buffer_check(buffer, 0, 0);
	}
}

static void cancel_that_races_a_message_loses_nothing(int peer, bool sending)
{
	for (int i = 0; i < MESSAGES; i++) {
		char *buffer = rs_buffer_blank(size_of(i));
		int cancelled = 0;
		MPI_Request request;
		MPI_Status status;

		rs_signal(peer, !sending);
		if (sending) {
			rs_send(peer, 0, size_of(i), i);
			rs_buffer_free(buffer);
			continue;
		}
		MPI_Irecv(buffer, size_of(i), MPI_BYTE, peer, 0, rs_world.comm, &request);
		for (int polls = 0, found; polls < i; polls++)
			MPI_Iprobe(peer, 1, rs_world.comm, &found, MPI_STATUS_IGNORE);
		MPI_Cancel(&request);
		MPI_Wait(&request, &status);
		MPI_Test_cancelled(&status, &cancelled);
		if (cancelled)
			rs_receive(peer, 0, size_of(i), i);
		rs_buffer_check(buffer, cancelled ? 0 : size_of(i), i);
	}
}

static void receive_truncated(int peer, int size, bool early)
{
	char *buffer = rs_buffer_blank(size / 2);
	MPI_Request request;
	int class;

	if (!early) {
		rs_signal(peer, true);
		MPI_Probe(peer, 0, rs_world.comm, MPI_STATUS_IGNORE);
	}
	MPI_Irecv(buffer, size / 2, MPI_BYTE, peer, 0, rs_world.comm, &request);
	if (early)
		rs_signal(peer, true);
	MPI_Error_class(MPI_Wait(&request, MPI_STATUS_IGNORE), &class);
	RS_EQUAL(class, MPI_ERR_TRUNCATE);
	/* MPI leaves the contents open, but not the bytes beyond them. */
	rs_buffer_free(buffer);
}

static void truncation_is_an_error_that_spoils_nothing_else(int peer, bool sending)
{
	/* Some MPIs raise a request's error on the world. */
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	MPI_Comm_set_errhandler(rs_world.comm, MPI_ERRORS_RETURN);
	for (int i = 2; i < 2 * RS_KINDS; i++) {
		int size = rs_kind_size[i / 2];

		if (sending) {
			rs_signal(peer, false);
			rs_send(peer, 0, size, 0);
		} else {
			receive_truncated(peer, size, i % 2);
		}
		(sending ? rs_send : rs_receive)(peer, 0, size, i);
	}
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

const struct rs_case rs_matching_cases[] = {
	RS_PAIRED(posted_wildcards_match_in_order),
	RS_PAIRED(late_wildcards_match_in_order),
	RS_PAIRED(receives_pick_messages_in_any_order),
	RS_TOGETHER(any_source_keeps_each_senders_order),
	RS_TOGETHER(receives_tell_senders_apart),
	RS_TOGETHER(communicators_and_the_highest_tag_stay_apart),
	RS_PAIRED(probe_describes_a_message_and_leaves_it),
	RS_PAIRED(matched_probe_claims_its_message),
	RS_PAIRED(polled_matched_probe_claims_its_message),
	RS_PAIRED(cancelled_receive_leaves_the_message_to_the_next),
	RS_PAIRED(cancel_that_races_a_message_loses_nothing),
	RS_PAIRED(truncation_is_an_error_that_spoils_nothing_else),
	{ 0 },
};
