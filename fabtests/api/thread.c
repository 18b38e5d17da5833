/* thread.c: threads that share an endpoint, and threads that each have a domain. */
#include <pthread.h>
#include <stdatomic.h>

#include "rig/rig.h"

#define THREADS 4
#define ROOM (300 * RS_KIB)

struct worker {
	pthread_t thread;
	uint64_t number;
	void (*work)(const struct worker *worker);
	/* Shared by all. */
	struct rs_node *a, *b;
	struct rs_remote counter;
	uint64_t *word;
};

static void *start_worker(void *argument)
{
	const struct worker *worker = argument;

	rs_test_note("in thread %d", (int)worker->number);
	worker->work(worker);
	rs_node_finish_all();
	rs_bytes_free_all();
	return NULL;
}

/* This thread runs @meanwhile, if given. */
static void run_workers(struct worker model, size_t count, void (*meanwhile)(const struct worker *))
{
	struct worker workers[THREADS];

	for (size_t i = 0; i < count; i++) {
		workers[i] = model;
		workers[i].number = i;
		RS_OK(pthread_create(&workers[i].thread, NULL, start_worker, &workers[i]));
	}
	if (meanwhile)
		meanwhile(&model);
	for (size_t i = 0; i < count; i++)
		RS_OK(pthread_join(workers[i].thread, NULL));
}

static size_t rounds(void)
{
	return rs_test_scale(200, 5000);
}

static size_t size_in(size_t round)
{
	return round % 25 == 7 ? ROOM : round * 37 % 3000;
}

/* Whichever thread reads a completion marks its context, which is an atomic_bool. */
static void hand_out_completions(struct rs_node *node)
{
	struct fi_cq_tagged_entry entries[8];
	ssize_t count = fi_cq_read(node->cq, entries, RS_COUNT(entries));

	RS_REQUIRE(count > 0 || count == -FI_EAGAIN);
	for (ssize_t i = 0; i < count; i++)
		RS_REQUIRE(!atomic_exchange((atomic_bool *)entries[i].op_context, true));
}

static bool is_done(const struct worker *worker, atomic_bool *mark)
{
	hand_out_completions(worker->a);
	hand_out_completions(worker->b);
	return *mark;
}

/* The two halves of @bytes are what is sent and what is received. */
static void send_once(const struct worker *worker, uint64_t tag, size_t round, uint8_t *bytes)
{
	struct rs_node *from = tag % 2 ? worker->a : worker->b;
	struct rs_node *to = tag % 2 ? worker->b : worker->a;
	atomic_bool sent = false, received = false;
	size_t size = size_in(round);

	rs_bytes_fill(bytes, size, round * THREADS + tag);
	RS_POST(fi_tsend(from->ep, bytes, size, NULL, from->peer, tag, &sent));
	RS_POST(fi_trecv(to->ep, bytes + ROOM, ROOM, NULL, to->peer, tag, 0, &received));
	RS_UNTIL(is_done(worker, &received) && sent);
	rs_bytes_expect(bytes + ROOM, bytes, size);
}

static void send_on_shared_endpoints(const struct worker *worker)
{
	uint8_t *bytes = rs_bytes_blank(2 * ROOM);

	for (size_t round = 0; round < rounds(); round++)
		send_once(worker, worker->number, round, bytes);
}

RS_TEST_BULK(threads_share_endpoints_and_queues)
{
	RS_PAIR(a, b, .threading = FI_THREAD_SAFE);

	assert_int_equal(a->info->domain_attr->threading, FI_THREAD_SAFE);
	run_workers((struct worker){ .work = send_on_shared_endpoints, .a = a, .b = b }, THREADS,
		    NULL);
}

static atomic_bool visits_are_over;

static void visit_now_and_then(const struct worker *worker)
{
	uint8_t *bytes = rs_bytes_blank(2 * ROOM);

	for (size_t round = 0; round < rounds() / 5; round++) {
		usleep(5000);
		send_once(worker, worker->number, round, bytes);
	}
	visits_are_over = true;
}

/* It reads so often that it has the bias of both locks between the visits. */
static void send_between_long_waits(const struct worker *model)
{
	uint8_t *bytes = rs_bytes_blank(2 * ROOM);

	for (size_t round = 0; !visits_are_over; round++) {
		send_once(model, 1, round, bytes);
		for (int i = 0; i < 500; i++)
			is_done(model, &visits_are_over);
	}
}

RS_TEST(thread_that_seldom_calls_is_safe_beside_one_that_never_stops)
{
	RS_PAIR(a, b, .threading = FI_THREAD_SAFE);

	a->away = b->away = true;
	visits_are_over = false;
	run_workers((struct worker){ .work = visit_now_and_then, .a = a, .b = b }, 1,
		    send_between_long_waits);
}

static void access_through_shared_endpoints(const struct worker *worker)
{
	static const uint64_t one = 1;
	uint8_t *written = rs_bytes_blank(ROOM), *memory = rs_bytes_blank(ROOM);
	uint64_t key = worker->number, before, last = 0;
	struct rs_node *a = worker->a;

	for (size_t round = 0; round < rounds(); round++) {
		atomic_bool wrote = false, added = false;
		size_t size = size_in(round);
		struct fid_mr *mr;

		rs_bytes_fill(written, size, round * THREADS + key);
		RS_OK(fi_mr_reg(worker->b->domain, memory, ROOM, RS_READ_WRITE, 0, key, 0, &mr,
				NULL));
		RS_POST(fi_write(a->ep, written, size, NULL, a->peer, 0, key, &wrote));
		RS_POST(fi_fetch_atomic(a->ep, &one, 1, NULL, &before, NULL, a->peer, 0,
					worker->counter.key, FI_UINT64, FI_SUM, &added));
		RS_UNTIL(is_done(worker, &wrote) && added);
		RS_OK(fi_close(&mr->fid));
		rs_bytes_expect(memory, written, size);
		RS_REQUIRE(before >= last);
		last = before + 1;
	}
}

RS_TEST(threads_register_write_and_add_through_one_endpoint)
{
	RS_PAIR(a, b, .threading = FI_THREAD_SAFE, .caps = RS_ONE_SIDED);
	uint64_t *word = memset(rs_bytes_blank(8), 0, 8);

	run_workers((struct worker){ .work = access_through_shared_endpoints,
				     .a = a,
				     .b = b,
				     .counter = rs_region_open(b, word, 8, RS_READ_WRITE).start },
		    THREADS, NULL);
	rs_node_poll_all();
	assert_int_equal(*word, THREADS * rounds());
}

static void sleep_for_messages(const struct worker *worker)
{
	for (size_t round = 0; round < rounds(); round++) {
		struct fi_cq_tagged_entry entry;

		RS_RETURNS(1, fi_cq_sread(worker->b->cq, &entry, 1, NULL, -1));
		assert_int_equal((*(uint64_t *)entry.op_context)++, entry.tag);
	}
}

static void feed_sleepers(const struct worker *model)
{
	model->b->away = true;
	for (uint64_t i = 0; i < THREADS * rounds(); i++) {
		rs_receive(model->b, &model->word[i], 8, i);
		RS_POST(fi_tinject(model->a->ep, &i, 8, model->a->peer, i));
		if (i % 16 == 0)
			usleep(300);
	}
}

RS_TEST(threads_asleep_on_one_queue_get_each_entry_once)
{
	RS_PAIR(a, b, .threading = FI_THREAD_SAFE, .cq.wait_obj = FI_WAIT_UNSPEC);
	uint64_t *words = rs_bytes_blank(THREADS * rounds() * 8);

	run_workers((struct worker){ .work = sleep_for_messages, .a = a, .b = b, .word = words },
		    THREADS, feed_sleepers);
	for (uint64_t i = 0; i < THREADS * rounds(); i++)
		assert_int_equal(words[i], i + 1);
}

static void work_in_own_domains(const struct worker *worker)
{
	RS_PAIR(a, b, .caps = RS_ONE_SIDED);
	struct rs_region region = rs_region_open(b, worker->word, 8, RS_READ_WRITE);
	uint64_t before;

	for (size_t round = 0; round < rounds(); round++) {
		rs_exchange(a, b, size_in(round) % 70000);
		rs_increment(a, &before, region.start);
		/* Long enough for the keepers to take over, and to be made to hand back. */
		if (round % 40 == 0)
			usleep(10000);
		rs_expect_done(a, &before);
	}
}

RS_TEST(threads_with_a_domain_each_need_no_locks_and_their_atomics_agree)
{
	uint64_t *word = memset(rs_bytes_blank(8), 0, 8);

	/* libfabric loads its providers on the first call, which is no business of this test. */
	rs_node_close(RS_NODE());
	run_workers((struct worker){ .work = work_in_own_domains, .word = word }, THREADS, NULL);
	assert_int_equal(*word, THREADS * rounds());
}

static void take_a_turn(const struct worker *worker)
{
	atomic_bool done = false;
	uint64_t word = 0;

	RS_POST(fi_trecv(worker->b->ep, &word, 8, NULL, FI_ADDR_UNSPEC, 1, 0, &done));
	RS_POST(fi_tinject(worker->a->ep, worker->word, 8, worker->a->peer, 1));
	RS_UNTIL(is_done(worker, &done));
	*worker->word = word + 1;
}

RS_TEST(domain_can_pass_from_thread_to_thread)
{
	RS_PAIR(a, b);
	uint64_t turns = 0;

	for (uint64_t i = 1; i <= 20; i++) {
		run_workers((struct worker){ .work = take_a_turn, .a = a, .b = b, .word = &turns },
			    1, NULL);
		assert_int_equal(turns, i);
		rs_exchange(b, a, RS_SMALL);
	}
}

static void make_control_calls(const struct worker *worker)
{
	for (size_t round = 0; round < rounds() / 10; round++) {
		struct rs_node *guest = RS_NODE(.beside = worker->a, .caps = FI_RMA);
		struct rs_name name = rs_name_of(&guest->ep->fid);
		fi_addr_t address;

		rs_region_open_blank(guest, RS_SMALL);
		RS_RETURNS(1, fi_av_insert(worker->a->av, name.bytes, 1, &address, 0, NULL));
		RS_OK(fi_av_remove(worker->a->av, &address, 1, 0));
		rs_node_close(guest);
	}
}

static void keep_exchanging(const struct worker *model)
{
	for (size_t round = 0; round < 5 * rounds(); round++)
		rs_exchange(model->a, model->b, RS_SMALL);
}

RS_TEST(control_calls_are_safe_beside_the_data_path_at_any_level)
{
	const enum fi_threading levels[] = { FI_THREAD_DOMAIN, FI_THREAD_SAFE };

	for (size_t i = 0; i < RS_COUNT(levels); i++) {
		RS_PAIR(a, b, .threading = levels[i], .caps = FI_RMA);

		run_workers((struct worker){ .work = make_control_calls, .a = a, .b = b }, 2,
			    keep_exchanging);
	}
}
