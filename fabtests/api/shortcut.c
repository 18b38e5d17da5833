/* shortcut.c: the short ways for small messages, trails and pushes give what the long ways do. */
#include <pthread.h>
#include <rdma/fi_tagged.h>
#include <sched.h>
#include <stdatomic.h>

#include "rig/rig.h"

#define BURST 40
#define TAG 3

/* The short ways serve a peer that has lately sent a plain message, in a domain with one thread. */
static void warm_up(struct rs_node *from, struct rs_node *to)
{
	for (int i = 0; i < 3; i++) {
		rs_exchange(from, to, 8);
		rs_exchange(to, from, 8);
	}
}

static void inject(struct rs_node *from, const void *bytes, size_t size, uint64_t tag)
{
	if (tag % 2)
		RS_POST(fi_tinjectdata(from->ep, bytes, size, ~tag, from->peer, tag));
	else
		RS_POST(fi_tinject(from->ep, bytes, size, from->peer, tag));
}

RS_TEST(burst_of_each_small_size_is_read_in_order_in_batches)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	uint8_t *source = rs_bytes_random(2 * BURST), *targets[BURST];

	warm_up(a, b);
	b->away = true;
	for (size_t batch = 1; batch <= 7; batch += 3) {
		struct fi_cq_tagged_entry entries[BURST + 7];
		fi_addr_t sources[BURST + 7];
		size_t read = 0;

		for (size_t i = 0; i < BURST; i++)
			rs_receive(b, targets[i] = rs_bytes_blank(BURST), BURST, i);
		for (size_t i = 0; i < BURST; i++)
			inject(a, source + i, i, i);
		while (read < BURST) {
			ssize_t count = RS_RETRY(
				fi_cq_readfrom(b->cq, entries + read, batch, sources + read));

			assert_in_range(count, 1, batch);
			read += count;
		}
		assert_int_equal(read, BURST);
		for (size_t i = 0; i < BURST; i++) {
			assert_ptr_equal(entries[i].op_context, targets[i]);
			assert_int_equal(entries[i].flags,
					 FI_RECV | FI_TAGGED | (i % 2 ? FI_REMOTE_CQ_DATA : 0));
			assert_int_equal(entries[i].len, i);
			assert_int_equal(entries[i].tag, i);
			assert_true(i % 2 == 0 || entries[i].data == ~i);
			assert_int_equal(sources[i], b->peer);
			rs_bytes_expect(targets[i], source + i, i);
			rs_bytes_expect_blank(targets[i] + i, BURST - i);
		}
	}
}

#define RUN_LIMIT 100
#define SLOT 40

struct planned {
	size_t size;
	uint64_t tag;
	bool silent;
	uint8_t target[SLOT];
};

/* Now and then a message is too long for a run, has no entry, or has to be searched for. */
static void post_run(struct rs_node *a, struct rs_node *b, struct planned *plans, size_t count,
		     const uint8_t *source, uint64_t *random)
{
	size_t shift = rs_random_below(random, 4 * count);

	for (size_t i = 0; i < count; i++) {
		plans[i] =
			(struct planned){ .size = rs_random_below(random, 34),
					  .tag = i,
					  .silent = i + 1 < count && !rs_random_below(random, 50) };
		memset(plans[i].target, RS_BLANK, SLOT);
	}
	for (size_t i = 0; i < count; i++) {
		struct planned *plan = &plans[shift < count ? (i + shift) % count : i];
		struct iovec iov = { plan->target, SLOT };
		struct fi_msg_tagged receive = { &iov,	    NULL, 1,	FI_ADDR_UNSPEC,
						 plan->tag, 0,	  plan, 0 };

		RS_POST(fi_trecvmsg(b->ep, &receive, plan->silent ? 0 : FI_COMPLETION));
	}
	for (size_t i = 0; i < count; i++)
		inject(a, source + i, plans[i].size, i);
}

static void expect_entry(const char *bytes, size_t size, struct planned *plan)
{
	struct fi_cq_tagged_entry expected = { plan,
					       FI_RECV | FI_TAGGED |
						       (plan->tag % 2 ? FI_REMOTE_CQ_DATA : 0),
					       plan->size,
					       plan->target,
					       plan->tag % 2 ? ~plan->tag : 0,
					       plan->tag };

	assert_memory_equal(bytes, &expected, size);
}

static void read_runs(enum fi_cq_format format, size_t entry_size)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN, .cq.format = format, .selective = true);
	uint8_t *source = rs_bytes_random(RUN_LIMIT + SLOT);
	uint64_t random = format;

	b->away = true;
	for (size_t round = 0; round < rs_test_scale(1000, 20000); round++) {
		size_t count = 1 + rs_random_below(&random, RUN_LIMIT), awaited = 0, read = 0;
		struct fi_cq_tagged_entry room[RUN_LIMIT + 1];
		struct planned plans[RUN_LIMIT];
		char *entries = memset(room, RS_BLANK, sizeof(room));

		post_run(a, b, plans, count, source, &random);
		for (size_t i = 0; i < count; i++)
			awaited += !plans[i].silent;
		while (read < awaited)
			read += RS_RETRY(fi_cq_read(b->cq, entries + read * entry_size,
						    1 + rs_random_below(&random, awaited - read)));
		rs_bytes_expect_blank(entries + awaited * entry_size, entry_size);
		for (size_t i = 0; i < count; i++) {
			rs_bytes_expect(plans[i].target, source + i, plans[i].size);
			rs_bytes_expect_blank(plans[i].target + plans[i].size,
					      SLOT - plans[i].size);
			if (!plans[i].silent)
				expect_entry(entries, entry_size, &plans[i]);
			entries += plans[i].silent ? 0 : entry_size;
		}
	}
	rs_node_close(a);
	rs_node_close(b);
}

RS_TEST(runs_of_short_messages_give_each_format_its_entries)
{
	read_runs(FI_CQ_FORMAT_CONTEXT, sizeof(struct fi_cq_entry));
	read_runs(FI_CQ_FORMAT_MSG, sizeof(struct fi_cq_msg_entry));
	read_runs(FI_CQ_FORMAT_DATA, sizeof(struct fi_cq_data_entry));
	read_runs(FI_CQ_FORMAT_TAGGED, sizeof(struct fi_cq_tagged_entry));
}

RS_TEST(unusual_message_keeps_its_place_among_plain_ones)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	uint8_t *source = rs_bytes_random(64), *target = rs_bytes_blank(64);

	warm_up(a, b);
	rs_receive(b, target, 8, TAG);
	rs_receive(b, target + 8, 4, TAG);
	rs_receive(b, target + 16, 8, TAG);
	inject(a, source, 8, TAG);
	inject(a, source + 24, 8, TAG + 1);
	inject(a, source + 8, 8, TAG);
	inject(a, source + 16, 8, TAG);
	rs_expect_message(b, target, source, 8);
	rs_expect_error(b, target + 8, FI_RIPSTOP_CAUSE_TRUNCATED);
	rs_bytes_expect_blank(target + 12, 4);
	rs_expect_message(b, target + 16, source + 16, 8);
	rs_expect_next(b, TAG + 1, source + 24, 8);
}

RS_TEST(steady_partner_does_not_starve_another_peer)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	struct rs_node *c = RS_NODE(.threading = FI_THREAD_DOMAIN);
	uint8_t *source = rs_bytes_random(8), *target = rs_bytes_blank(8),
		*other = rs_bytes_blank(8);
	struct fi_cq_tagged_entry entry = { 0 };
	int turns = 0, unread = 0;

	rs_node_insert(c, b);
	rs_exchange(c, b, 8);
	warm_up(a, b);
	b->away = true;
	rs_receive(b, other, 8, TAG + 1);
	inject(c, source, 8, TAG + 1);
	for (; entry.op_context != other; turns++) {
		RS_REQUIRE(turns < 100000);
		rs_receive(b, target, 8, TAG);
		inject(a, source, 8, TAG);
		RS_RETURNS(1, RS_RETRY(fi_cq_read(b->cq, &entry, 1)));
		unread += entry.op_context == other;
	}
	/* A round comes after 8 reads, or 32 if other tests take turns on the core. */
	RS_REQUIRE(!rs_test_is_on("shm") || turns < 40);
	while (unread--)
		RS_RETURNS(1, RS_RETRY(fi_cq_read(b->cq, &entry, 1)));
	rs_bytes_expect(other, source, 8);
}

RS_TEST(directed_receive_takes_its_own_peers_message_past_anothers)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	struct rs_node *senders[] = { a, RS_NODE(.threading = FI_THREAD_DOMAIN) };
	fi_addr_t sources[2] = { b->peer };
	uint8_t *source = rs_bytes_random(BURST), *target = rs_bytes_blank(1);

	rs_node_insert(senders[1], b);
	sources[1] = rs_node_insert(b, senders[1]);
	for (size_t i = 0; i < BURST; i += 2) {
		inject(senders[0], source + i, 1, TAG);
		inject(senders[1], source + i + 1, 1, TAG);
		for (size_t turn = 0; turn < 2; turn++) {
			size_t from = (i / 2 + turn) % 2;

			RS_POST(fi_trecv(b->ep, target, 1, NULL, sources[from], TAG, 0, target));
			assert_int_equal(rs_expect_message(b, target, source + i + from, 1).source,
					 sources[from]);
		}
	}
}

/* The last receive matches anything, so the oldest that does must be told from the newest. */
static void pass_standing_receives(struct rs_node *a, struct rs_node *b, size_t count, size_t size)
{
	uint8_t *source = rs_bytes_random(size + BURST), *target = rs_bytes_blank(size);
	uint8_t *standing[BURST];

	for (size_t i = 0; i < count; i++)
		rs_receive(b, standing[i] = rs_bytes_blank(size), size, TAG + 1 + i);
	for (size_t left = count; left--;) {
		for (int turn = 0; turn < 3; turn++) {
			RS_POST(fi_trecv(b->ep, target, size, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX,
					 target));
			if (turn == 2) {
				rs_send(a, source + left, size, TAG + 1 + left, 0);
				rs_expect_message(b, standing[left], source + left, size);
				rs_expect_done(a, source + left);
			}
			rs_send(a, source + turn, size, TAG, 0);
			rs_expect_message(b, target, source + turn, size);
			rs_expect_done(a, source + turn);
		}
	}
}

RS_TEST(standing_receives_are_passed_but_keep_their_own_messages)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);

	warm_up(a, b);
	for (size_t count = 1; count < BURST; count *= 4) {
		pass_standing_receives(a, b, count, 8);
		pass_standing_receives(a, b, count, 4000);
	}
}

RS_TEST(partner_that_is_gone_is_not_read)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);

	warm_up(a, b);
	RS_OK(fi_av_remove(b->av, &b->peer, 1, 0));
	rs_node_close(a);
	rs_expect_quiet(b);
	a = RS_NODE(.threading = FI_THREAD_DOMAIN);
	rs_node_insert(a, b);
	rs_exchange(a, b, 8);
}

/* Each way in which a receive can fail to be ready for bytes that come unasked. */
enum readiness {
	POSTED,
	LATE,
	TOO_SHORT,
	SCATTERED,
	READINESS_COUNT
};

static void move(struct rs_node *a, struct rs_node *b, const uint8_t *source, uint8_t *target,
		 size_t size, enum readiness readiness)
{
	size_t room = readiness == TOO_SHORT ? size / 3 : size;
	struct iovec pieces[3];

	memset(target, RS_BLANK, size);
	if (readiness == SCATTERED) {
		rs_bytes_cut(pieces, RS_COUNT(pieces), target, size);
		RS_POST(fi_trecvv(b->ep, pieces, NULL, RS_COUNT(pieces), FI_ADDR_UNSPEC, TAG, 0,
				  target));
	} else if (readiness != LATE) {
		rs_receive(b, target, room, TAG);
	}
	rs_send(a, source, size, TAG, 0);
	if (readiness == LATE) {
		rs_expect_arrival(b, TAG);
		rs_receive(b, target, room, TAG);
	}
	if (readiness == TOO_SHORT)
		rs_expect_error(b, target, FI_RIPSTOP_CAUSE_TRUNCATED);
	else
		assert_int_equal(rs_expect_done(b, target).entry.len, size);
	rs_expect_done(a, source);
	rs_bytes_expect(target, source, room);
	rs_bytes_expect_blank(target + room, size - room);
}

/* The provider learns whether it shares its core by yielding, after many polls for nothing. */
static void idle(struct rs_node *node)
{
	for (int i = 0; i < 1100; i++)
		rs_completion_collect(node);
}

/* Both ways are earned by a run of receives that were ready. */
static void move_each_size(void)
{
	static const size_t sizes[] = { 8 * RS_KIB + 1,	 16 * RS_KIB,  16 * RS_KIB + 1,
					32 * RS_KIB,	 40000,	       64 * RS_KIB,
					64 * RS_KIB + 1, 128 * RS_KIB, 128 * RS_KIB + 1,
					RS_MIB,		 RS_MIB + 1 };
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	uint8_t *source = rs_bytes_random(2 * RS_MIB), *target = rs_bytes_blank(2 * RS_MIB);
	uint64_t random = 1;

	idle(a);
	idle(b);
	for (size_t i = 0; i < RS_COUNT(sizes); i++) {
		for (size_t turn = 0; turn < rs_test_scale(48, 2000); turn++) {
			enum readiness readiness =
				turn % 12 == 11 ? turn / 12 % READINESS_COUNT : POSTED;

			rs_test_note("with %zu bytes, in turn %zu", sizes[i], turn);
			move(a, b, source + rs_random_below(&random, 4096), target, sizes[i],
			     readiness);
		}
	}
}

RS_TEST_BULK(bytes_that_come_unasked_land_once_however_ready_the_receive)
{
	move_each_size();
}

/* Each end sends before it reads, so the later one finds the other's payload in its ring. */
RS_TEST_BULK(payloads_that_cross_land_whole_before_or_after_their_receives)
{
	static const size_t sizes[] = { 16 * RS_KIB + 1, 40000, 64 * RS_KIB, 64 * RS_KIB + 1 };
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	struct rs_node *nodes[] = { a, b };
	uint8_t *sources[] = { rs_bytes_random(RS_MIB), rs_bytes_random(RS_MIB) };
	uint8_t *targets[] = { rs_bytes_blank(RS_MIB), rs_bytes_blank(RS_MIB) };

	for (size_t turn = 0; turn < rs_test_scale(400, 20000); turn++) {
		size_t size = sizes[turn / 100 % RS_COUNT(sizes)], first = turn / 3 % 2;
		bool early = turn % 7 == 6;

		rs_test_note("with %zu bytes, in turn %zu", size, turn);
		for (size_t i = 0; i < 2 && !early; i++)
			rs_receive(nodes[i], targets[i], size, TAG);
		for (size_t i = first; i < first + 2; i++)
			rs_send(nodes[i % 2], sources[i % 2] + turn, size, TAG, 0);
		for (size_t i = 0; i < 2 && early; i++) {
			rs_expect_arrival(nodes[i], TAG);
			rs_receive(nodes[i], targets[i], size, TAG);
		}
		for (size_t i = 0; i < 2; i++) {
			rs_expect_message(nodes[i], targets[i], sources[!i] + turn, size);
			rs_expect_done(nodes[i], sources[i] + turn);
		}
	}
}

static atomic_bool rival_stays;

static void *take_turns(void *unused)
{
	while (rival_stays)
		sched_yield();
	return unused;
}

/* Runs @body on one core, which another thread wants too. */
static void share_core(void (*body)(void))
{
	cpu_set_t all, one;
	pthread_t rival;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	RS_OK(sched_getaffinity(0, sizeof(all), &all));
	RS_OK(sched_setaffinity(0, sizeof(one), &one));
	rival_stays = true;
	RS_OK(pthread_create(&rival, NULL, take_turns, NULL));
	body();
	rival_stays = false;
	RS_OK(pthread_join(rival, NULL));
	RS_OK(sched_setaffinity(0, sizeof(all), &all));
}

/* Whether a first message of its size completes before it has a receive. */
static bool first_goes_unasked(size_t size, uint64_t flags)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	void *source = rs_bytes_random(size);
	bool done;

	warm_up(a, b);
	idle(a);
	rs_send(a, source, size, TAG, flags);
	rs_expect_arrival(b, TAG);
	rs_completion_collect(a);
	done = rs_completion_count(a);
	rs_expect_next(b, TAG, source, size);
	rs_expect_done(a, source);
	rs_node_close(a);
	rs_node_close(b);
	return done;
}

RS_TEST_ON(RS_TCP, payload_of_up_to_128_kib_is_copied_if_that_spares_an_answer)
{
	RS_REQUIRE(first_goes_unasked(64 * RS_KIB + 1, 0));
	RS_REQUIRE(first_goes_unasked(128 * RS_KIB, 0));
	RS_REQUIRE(!first_goes_unasked(128 * RS_KIB + 1, 0));
	RS_REQUIRE(!first_goes_unasked(128 * RS_KIB, FI_DELIVERY_COMPLETE));
}

static void expect_only_short_trails(void)
{
	/* The scheduler is free to turn a yield down. */
	for (int tries = 0; !first_goes_unasked(17 * RS_KIB, 0); tries++)
		RS_REQUIRE(tries < 200);
	RS_REQUIRE(!first_goes_unasked(256 * RS_KIB + 1, 0));
	move_each_size();
	setenv("FI_RIPSTOP_SHM_COPY", "direct", 1);
	RS_REQUIRE(!first_goes_unasked(17 * RS_KIB, 0));
}

RS_TEST_ON(RS_SHM, sender_that_shares_its_core_does_not_wait_to_be_asked_for_a_trail)
{
	share_core(expect_only_short_trails);
}
