/* completion.c: when an operation completes, and what its queue then says. */
#include "rig/rig.h"

#define TAG 0x51
#define DATA 0x1122334455667788ULL

RS_TEST(each_format_fills_its_own_fields_and_no_more)
{
	const size_t entry_sizes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	enum {
		COUNT = 3
	};

	for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED;
	     format++) {
		RS_PAIR(a, b, .cq.format = format);
		size_t size = entry_sizes[format];
		uint8_t *entries = rs_bytes_blank((COUNT + 1) * size),
			*bytes = rs_bytes_blank(COUNT);

		b->away = true;
		for (size_t i = 0; i < COUNT; i++) {
			rs_receive(b, bytes + i, 1, TAG);
			RS_POST(fi_tinjectdata(a->ep, "x", 1, DATA + i, a->peer, TAG));
		}
		for (ssize_t read = 0, count; read < COUNT; read += count) {
			count = RS_RETRY(
				fi_cq_read(b->cq, entries + read * size, COUNT + 1 - read));
			RS_REQUIRE(count > 0);
		}
		for (size_t i = 0; i < COUNT; i++) {
			struct fi_cq_tagged_entry
				expected = { bytes + i, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA,
					     1,		NULL,
					     DATA + i,	TAG },
				got = expected;

			memcpy(&got, entries + i * size, size);
			/* It means something only for a multi-receive buffer. */
			got.buf = NULL;
			rs_bytes_expect(&got, &expected, sizeof(got));
		}
		rs_bytes_expect_blank(entries + COUNT * size, size);
	}
}

RS_TEST(queue_grows_past_the_size_that_was_asked)
{
	enum {
		COUNT = 3000
	};
	RS_PAIR(a, b, .cq.size = 4);
	uint8_t *sent = rs_bytes_random(COUNT), *received = rs_bytes_blank(COUNT);
	struct rs_wait wait = { 0 };

	/* A read of no entries moves the work on and takes nothing out. */
	a->away = b->away = true;
	for (size_t i = 0; i < COUNT; i++) {
		rs_receive(b, received + i, 1, TAG);
		while (fi_tsend(a->ep, sent + i, 1, NULL, a->peer, TAG, sent + i) == -FI_EAGAIN) {
			fi_cq_read(a->cq, NULL, 0);
			fi_cq_read(b->cq, NULL, 0);
			rs_wait_step(&wait, "room to send");
		}
	}
	rs_wait_for(RS_WHILE_MS);
	a->away = b->away = false;
	for (size_t i = 0; i < COUNT; i++) {
		rs_expect_message(b, received + i, sent + i, 1);
		rs_expect_done(a, sent + i);
	}
}

RS_TEST(each_direction_may_have_a_queue_of_its_own)
{
	struct rs_node *sends = rs_node_open_domain(RS_OPTIONS());
	struct rs_node *receives = rs_node_open_domain(RS_OPTIONS(.beside = sends));
	void *sent = rs_bytes_random(RS_SMALL);

	RS_OK(fi_endpoint(sends->domain, sends->info, &sends->ep, NULL));
	rs_node_own(receives, &sends->ep->fid);
	receives->ep = sends->ep;
	RS_OK(fi_ep_bind(sends->ep, &sends->av->fid, 0));
	RS_OK(fi_ep_bind(sends->ep, &sends->cq->fid, FI_TRANSMIT));
	RS_OK(fi_ep_bind(sends->ep, &receives->cq->fid, FI_RECV));
	RS_OK(fi_enable(sends->ep));
	rs_node_insert(sends, sends);
	rs_send(sends, sent, RS_SMALL, TAG, 0);
	rs_expect_next(receives, TAG, sent, RS_SMALL);
	rs_expect_done(sends, sent);
}

RS_TEST_ONCE(error_holds_the_queue_until_it_is_read)
{
	struct rs_node *node = RS_NODE();
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_tagged_entry entry;
	struct fi_context context;

	node->away = true;
	RS_RETURNS(-FI_EAGAIN, fi_cq_read(node->cq, &entry, 1));
	RS_RETURNS(-FI_EAGAIN, fi_cq_readerr(node->cq, &error, 0));
	rs_peek(node, TAG, 0, &context);
	RS_RETURNS(-FI_EAVAIL, RS_RETRY(fi_cq_read(node->cq, &entry, 1)));
	RS_RETURNS(-FI_EAVAIL, fi_cq_read(node->cq, &entry, 1));
	RS_RETURNS(1, fi_cq_readerr(node->cq, &error, 0));
	assert_ptr_equal(error.op_context, &context);
	assert_int_equal(error.err, FI_ENOMSG);
	RS_RETURNS(-FI_EAGAIN, fi_cq_read(node->cq, &entry, 1));
}

static struct fi_cq_err_entry truncate_one(struct rs_node *from, struct rs_node *to, void *err_data,
					   size_t room)
{
	struct fi_cq_err_entry error = { .err_data = err_data, .err_data_size = room };
	struct fi_cq_tagged_entry entry;

	to->away = true;
	rs_receive(to, rs_bytes_blank(1), 1, TAG);
	RS_POST(fi_tinject(from->ep, "xy", 2, from->peer, TAG));
	RS_RETURNS(-FI_EAVAIL, RS_RETRY(fi_cq_read(to->cq, &entry, 1)));
	RS_RETURNS(1, fi_cq_readerr(to->cq, &error, 0));
	return error;
}

RS_TEST(error_text_says_what_happened_and_with_which_peer)
{
	RS_PAIR(a, b);
	struct rs_node *c = RS_NODE();
	char texts[2][512];
	struct fi_cq_err_entry error;

	rs_node_insert(b, c);
	rs_node_insert(c, b);
	/* With no buffer for err_data, the provider lends its own. */
	error = truncate_one(a, b, NULL, 0);
	snprintf(texts[0], sizeof(texts[0]), "%s",
		 fi_cq_strerror(b->cq, error.prov_errno, error.err_data, NULL, 0));
	error = truncate_one(c, b, rs_bytes_blank(256), 256);
	fi_cq_strerror(b->cq, error.prov_errno, error.err_data, texts[1], sizeof(texts[1]));
	assert_non_null(strstr(texts[0], "peer"));
	assert_string_not_equal(texts[0], texts[1]);

	error = truncate_one(a, b, rs_bytes_blank(256), 256);
	fi_cq_strerror(b->cq, error.prov_errno, error.err_data, texts[1], sizeof(texts[1]));
	assert_string_equal(texts[0], texts[1]);
}

RS_TEST(error_data_and_text_keep_to_a_short_buffer)
{
	RS_PAIR(a, b);
	void *err_data = rs_bytes_blank(3);
	char *text = rs_bytes_blank(6);
	struct fi_cq_err_entry error = truncate_one(a, b, err_data, 3);

	assert_ptr_equal(error.err_data, err_data);
	assert_in_range(error.err_data_size, 0, 3);
	fi_cq_strerror(b->cq, error.prov_errno, NULL, text, 6);
	assert_int_equal(strnlen(text, 6), 5);
}

RS_TEST_ONCE(every_cause_has_a_text_of_its_own)
{
	char texts[FI_RIPSTOP_CAUSE_NOT_INSERTED + 2][256];
	struct rs_node *node = RS_NODE();

	/* The last is no cause at all. */
	for (int cause = 0; cause < (int)RS_COUNT(texts); cause++) {
		fi_cq_strerror(node->cq, cause, NULL, texts[cause], sizeof(texts[cause]));
		assert_true(strlen(texts[cause]) > 0);
		for (int other = 1; other < cause; other++)
			assert_string_not_equal(texts[cause], texts[other]);
	}
}

RS_TEST(selective_binding_reports_only_what_was_asked_and_errors)
{
	RS_PAIR(a, b, .selective = true);

	RS_EACH_SIZE(size) {
		void *silent = rs_bytes_random(size), *told = rs_bytes_random(size);
		struct iovec iov = { rs_bytes_blank(size), size };
		struct fi_msg_tagged message = { &iov, NULL, 1, b->peer, 2, 0, iov.iov_base, 0 };
		void *unreported = rs_bytes_blank(size), *too_short = rs_bytes_blank(1);

		rs_receive(b, unreported, size, 1);
		RS_POST(fi_trecvmsg(b->ep, &message, FI_COMPLETION));
		rs_receive(b, too_short, 1, 3);
		RS_POST(fi_tsend(a->ep, silent, size, NULL, a->peer, 1, silent));
		rs_send(a, told, size, 2, FI_COMPLETION);
		rs_send(a, silent, size, 3, 0);
		rs_expect_done(a, told);
		rs_expect_message(b, iov.iov_base, told, size);
		rs_expect_error(b, too_short, FI_RIPSTOP_CAUSE_TRUNCATED);
		RS_UNTIL(!memcmp(unreported, silent, size));
		rs_expect_quiet(a);
	}
}

static void set_default_flags(struct fid_ep *ep, uint64_t direction, uint64_t flags)
{
	uint64_t value = direction | flags;

	RS_OK(fi_control(&ep->fid, FI_SETOPSFLAG, &value));
	value = direction;
	RS_OK(fi_control(&ep->fid, FI_GETOPSFLAG, &value));
	assert_int_equal(value & ~direction, flags);
}

RS_TEST(default_flags_apply_to_calls_that_take_none)
{
	RS_PAIR(a, b, .selective = true, .tx_flags = FI_COMPLETION);
	uint8_t *bytes = rs_bytes_random(4);
	uint64_t both = FI_TRANSMIT | FI_RECV;

	set_default_flags(b->ep, FI_RECV, FI_COMPLETION);
	RS_POST(fi_tsend(a->ep, bytes, 1, NULL, a->peer, TAG, bytes));
	rs_expect_done(a, bytes);
	rs_send(a, bytes + 1, 1, TAG, 0);
	RS_POST(fi_tinject(a->ep, bytes + 2, 1, a->peer, TAG));
	set_default_flags(a->ep, FI_TRANSMIT, 0);
	RS_POST(fi_tsend(a->ep, bytes + 3, 1, NULL, a->peer, TAG, bytes + 3));
	for (size_t i = 0; i < 4; i++)
		rs_expect_next(b, TAG, bytes + i, 1);
	rs_expect_quiet(a);
	RS_RETURNS(-FI_EINVAL, fi_control(&a->ep->fid, FI_SETOPSFLAG, &both));
}

RS_TEST(alias_has_default_flags_of_its_own)
{
	RS_PAIR(a, b, .selective = true);
	uint8_t *bytes = rs_bytes_random(2), *received = rs_bytes_blank(2);
	struct fid_ep *sender = NULL, *receiver = NULL;

	RS_OK(fi_ep_alias(a->ep, &sender, FI_TRANSMIT | FI_COMPLETION));
	rs_node_own(a, &sender->fid);
	RS_OK(fi_ep_alias(b->ep, &receiver, FI_RECV | FI_COMPLETION));
	rs_node_own(b, &receiver->fid);
	rs_receive(b, received, 1, TAG);
	RS_POST(fi_trecv(receiver, received + 1, 1, NULL, b->peer, TAG, 0, received + 1));
	RS_POST(fi_tsend(a->ep, bytes, 1, NULL, a->peer, TAG, bytes));
	RS_POST(fi_tsend(sender, bytes + 1, 1, NULL, a->peer, TAG, bytes + 1));
	rs_expect_done(a, bytes + 1);
	rs_expect_done(b, received + 1);
	rs_bytes_expect(received, bytes, 2);
	rs_expect_quiet(a);
	RS_RETURNS(-FI_EBUSY, rs_node_release(a, &a->ep->fid));
}

/* Opens an endpoint, and does no more once it has had one message. */
static void take_one_message(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE();

	rs_child_introduce(parent, node);
	rs_expect_next(node, 0, "", 1);
	rs_child_meet(parent);
	rs_child_linger();
}

RS_TEST(send_completes_no_sooner_than_its_level_allows)
{
	struct rs_child child = rs_child_start(take_one_message);
	uint8_t *bytes = rs_bytes_random(4);
	struct rs_node *node = RS_NODE();

	rs_child_introduce(&child, node);
	RS_POST(fi_tinject(node->ep, "", 1, node->peer, 0));
	rs_child_meet(&child);
	rs_child_stop(&child);
	rs_send(node, bytes, 1, TAG, 0);
	rs_send(node, bytes + 1, 1, TAG, FI_INJECT_COMPLETE);
	rs_send(node, bytes + 2, 1, TAG, FI_TRANSMIT_COMPLETE);
	rs_send(node, bytes + 3, 1, TAG, FI_DELIVERY_COMPLETE);
	rs_expect_done(node, bytes);
	rs_expect_done(node, bytes + 1);
	/* A message has arrived once it is in the peer's ring, but not while it is in a socket. */
	rs_wait_for(RS_WHILE_MS);
	if (rs_completion_count(node) && rs_test_is_on("shm")) {
		rs_expect_done(node, bytes + 2);
		rs_expect_quiet(node);
		RS_OK(kill(child.pid, SIGCONT));
	} else {
		rs_expect_quiet(node);
		RS_OK(kill(child.pid, SIGCONT));
		rs_expect_done(node, bytes + 2);
	}
	/* The peer has posted no receive, and these levels need none. */
	rs_expect_done(node, bytes + 3);
	rs_node_close(node);
	rs_child_kill(&child);
}

RS_TEST(delivery_complete_means_that_the_posted_buffer_is_filled)
{
	RS_PAIR(a, b);

	b->away = true;
	RS_EACH_SIZE(size) {
		void *sent = rs_bytes_random(size), *received = rs_bytes_blank(size);

		rs_receive(b, received, size, TAG);
		rs_send(a, sent, size, TAG, FI_DELIVERY_COMPLETE);
		rs_expect_done(a, sent);
		rs_bytes_expect(received, sent, size);
	}
}

RS_TEST(match_complete_waits_for_a_receive)
{
	RS_PAIR(a, b);

	RS_EACH_SIZE(size) {
		void *sent = rs_bytes_random(size);

		rs_send(a, sent, size, TAG, FI_MATCH_COMPLETE);
		rs_expect_arrival(b, TAG);
		rs_exchange(a, b, RS_SMALL);
		rs_expect_quiet(a);
		rs_expect_next(b, TAG, sent, size);
		rs_expect_done(a, sent);
	}
}

RS_TEST(every_level_completes_exactly_once)
{
	const uint64_t levels[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE,
				    FI_MATCH_COMPLETE };
	RS_PAIR(a, b);

	for (size_t i = 0; i < 2 * RS_COUNT(levels); i++) {
		/* The second half go from b to b. */
		struct rs_node *from = i < RS_COUNT(levels) ? a : b;

		if (i == RS_COUNT(levels))
			rs_node_insert(b, b);
		for (size_t size = 0; size < RS_MIB; size = size * 30 + 8) {
			void *sent = rs_bytes_random(size);

			rs_send(from, sent, size, TAG, levels[i % RS_COUNT(levels)]);
			rs_expect_next(b, TAG, sent, size);
			rs_expect_done(from, sent);
		}
	}
	rs_expect_quiet(a);
}

/* Upstream's fi_rdm_tagged_peek reads a miss into an entry that it has not initialised. */
RS_TEST(miss_and_cancellation_leave_the_callers_error_buffer_alone)
{
	RS_PAIR(a, b);
	char *stray = rs_bytes_blank(256), byte;
	struct fi_context peek;

	rs_exchange(b, a, RS_SMALL);
	a->away = true;
	rs_peek(a, 1, 0, &peek);
	RS_POST(fi_trecv(a->ep, &byte, 1, NULL, a->peer, 1, 0, &byte));
	RS_OK(fi_cancel(&a->ep->fid, &byte));
	for (int i = 0; i < 2; i++) {
		struct fi_cq_err_entry error = { .err_data = stray, .err_data_size = 256 };

		RS_RETURNS(1, fi_cq_readerr(a->cq, &error, 0));
		assert_int_equal(error.err, i ? FI_ECANCELED : FI_ENOMSG);
		assert_int_equal(error.err_data_size, 0);
		rs_bytes_expect_blank(stray, 256);
		assert_null(
			strchr(fi_cq_strerror(a->cq, error.prov_errno, stray, NULL, 0), RS_BLANK));
	}
}
