/* starving.c: with no memory to be had, calls are refused, and nothing accepted is lost. */
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <rdma/fi_tagged.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "untidy.h"

#define TAG 5
#define ROUNDS 150

/* This program's allocator stands in for the C library's, and fails the provider's calls alone. */
static uintptr_t provider_start, provider_size;
static atomic_uint failing_percent, failed;
static atomic_bool rings_fail;

static bool must_fail(const void *caller)
{
	static _Thread_local uint64_t seed = 1;

	if (!failing_percent || (uintptr_t)caller - provider_start >= provider_size ||
	    rs_random_below(&seed, 100) >= failing_percent)
		return false;
	failed++;
	errno = ENOMEM;
	return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter lists. */
#define STAND_IN(name, real, parameters, arguments)                                    \
	void *real parameters;                                                         \
	void *name parameters                                                          \
	{                                                                              \
		return must_fail(__builtin_return_address(0)) ? NULL : real arguments; \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
STAND_IN(malloc, __libc_malloc, (size_t size), (size))
STAND_IN(calloc, __libc_calloc, (size_t count, size_t size), (count, size))
STAND_IN(realloc, __libc_realloc, (void *old, size_t size), (old, size))
STAND_IN(aligned_alloc, allocate_aligned, (size_t alignment, size_t size), (alignment, size))

void *__libc_memalign(size_t alignment, size_t size);

/* Only the ring of a completion queue is an aligned block of such a size. */
void *allocate_aligned(size_t alignment, size_t size)
{
	return rings_fail && size > 16384 && !(size & (size - 1))
		       ? NULL
		       : __libc_memalign(alignment, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static int find_provider(struct dl_phdr_info *object, size_t size, void *unused)
{
	if (!strstr(object->dlpi_name, "libripstop-fi"))
		return 0;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		if (object->dlpi_phdr[i].p_flags & PF_X) {
			provider_start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
			provider_size = object->dlpi_phdr[i].p_memsz;
		}
	}
	return 1;
}

/* The shortage lasts while so many calls are refused, and then lets up until one is accepted. */
#define REFUSALS_IN_A_SHORTAGE 20

#define INSIST(call)                                                                        \
	do {                                                                                \
		unsigned int percent_ = failing_percent;                                    \
		struct rs_wait wait_ = { 0 };                                               \
		ssize_t result_;                                                            \
		for (int tries_ = 0;                                                        \
		     (result_ = RS_AT(call)) == -FI_ENOMEM || result_ == -FI_EAGAIN;) {     \
			failing_percent = ++tries_ < REFUSALS_IN_A_SHORTAGE ? percent_ : 0; \
			rs_wait_step(&wait_, #call);                                        \
		}                                                                           \
		rs_test_expect_result(result_, 0, #call);                                   \
		failing_percent = percent_;                                                 \
	} while (0)

struct round {
	size_t size;
	uint8_t *sent, *received, *read;
	uint64_t before;
};

static void post_receive(struct rs_node *node, struct round *round)
{
	INSIST(fi_trecv(node->ep, round->received, round->size, NULL, FI_ADDR_UNSPEC, TAG, 0,
			round->received));
}

static void post_operations(struct rs_node *node, struct round *round, struct rs_remote shown,
			    struct rs_remote counter, struct rs_remote slot)
{
	static const uint64_t one = 1;
	struct fid_ep *ep = node->ep;

	INSIST(fi_tsend(ep, round->sent, round->size, NULL, node->peer, TAG, round->sent));
	INSIST(fi_read(ep, round->read, round->size, NULL, node->peer, shown.address, shown.key,
		       round->read));
	INSIST(fi_write(ep, round->sent, round->size, NULL, node->peer, slot.address, slot.key,
			&round->size));
	INSIST(fi_fetch_atomic(ep, &one, 1, NULL, &round->before, NULL, node->peer, counter.address,
			       counter.key, FI_UINT64, FI_SUM, &round->before));
}

static void run_traffic(unsigned int percent, bool connected, uint64_t seed)
{
	static const size_t limits[] = { 64, 1024, 8192, 65536, 200000 };
	static struct round rounds[ROUNDS];
	const size_t most = limits[RS_COUNT(limits) - 1];
	RS_PAIR(origin, target, .caps = RS_ONE_SIDED);
	struct rs_region shown = rs_region_open(target, rs_bytes_random(most), most, RS_READ_WRITE);
	struct rs_region slots = rs_region_open_blank(target, most * ROUNDS);
	uint64_t count = 0;
	struct rs_region counter = rs_region_open(target, &count, sizeof(count), RS_READ_WRITE);
	size_t posted = 0;

	RS_RETURNS(1, dl_iterate_phdr(find_provider, NULL));
	if (connected)
		rs_exchange(origin, target, RS_SMALL);
	failing_percent = percent;
	for (size_t i = 0; i < ROUNDS; i++) {
		size_t size = 1 + rs_random_below(&seed, limits[i % RS_COUNT(limits)]);

		rounds[i] = (struct round){ size, rs_bytes_random(size), rs_bytes_blank(size),
					    rs_bytes_blank(size), 0 };
		post_operations(origin, &rounds[i], shown.start, counter.start,
				rs_region_at(&slots, i * most));
		/* Most messages arrive before their receives. */
		while (i % 16 == 15 && posted <= i)
			post_receive(target, &rounds[posted++]);
		rs_node_poll_all();
	}
	while (posted < ROUNDS)
		post_receive(target, &rounds[posted++]);
	failing_percent = 0;
	for (size_t i = 0; i < ROUNDS; i++) {
		struct round *round = &rounds[i];

		rs_expect_message(target, round->received, round->sent, round->size);
		rs_expect_done(origin, round->sent);
		rs_expect_done(origin, round->read);
		rs_bytes_expect(round->read, shown.bytes, round->size);
		rs_expect_done(origin, &round->size);
		rs_bytes_expect(slots.bytes + i * most, round->sent, round->size);
		rs_expect_done(origin, &round->before);
		assert_int_equal(round->before, i);
	}
	assert_int_equal(count, ROUNDS);
	rs_node_finish_all();
	rs_bytes_free_all();
}

static void run_with_failing(unsigned int percent, bool connected)
{
	for (uint64_t seed = 1; seed <= rs_test_scale(1, 20); seed++) {
		rs_test_note("with seed %zu", (size_t)seed);
		run_traffic(percent, connected, seed);
	}
	assert_true(failed > 0);
}

RS_TEST(all_arrives_though_a_tenth_of_the_allocations_fail)
{
	run_with_failing(10, true);
}

RS_TEST(all_arrives_though_every_allocation_fails_for_a_while)
{
	run_with_failing(100, true);
}

RS_TEST(all_arrives_though_allocations_fail_from_before_the_first_contact)
{
	run_with_failing(50, false);
}

RS_TEST(first_call_gets_in_once_the_callee_has_memory_again)
{
	struct rs_child caller = rs_child_start(rs_untidy_send_a_word);
	struct rs_node *node = RS_NODE();

	rs_child_introduce(&caller, node);
	RS_RETURNS(1, dl_iterate_phdr(find_provider, NULL));
	failing_percent = 100;
	rs_child_meet(&caller);
	RS_UNTIL(failed >= 5);
	failing_percent = 0;
	rs_expect_next(node, 0, "word", 4);
	rs_child_join(&caller);
}

#define UNDER_WAY 1000
#define OFFERED_SIZE 140000

/* Nothing reads the sender's queue until all have finished, and by then it cannot grow. */
RS_TEST(queue_that_cannot_grow_has_a_place_for_all_that_was_under_way)
{
	RS_PAIR(a, b, .cq.size = 1);
	uint8_t *sent = rs_bytes_random(OFFERED_SIZE), *received = rs_bytes_blank(OFFERED_SIZE);
	static char contexts[UNDER_WAY];
	struct fi_cq_tagged_entry entry;

	RS_RETURNS(1, dl_iterate_phdr(find_provider, NULL));
	rs_exchange(a, b, RS_SMALL);
	for (size_t i = 0; i < UNDER_WAY; i++) {
		struct iovec iov = { sent, OFFERED_SIZE };
		struct fi_msg_tagged message = { &iov, NULL, 1, a->peer, TAG, 0, &contexts[i], 0 };

		RS_POST(fi_tsendmsg(a->ep, &message, FI_COMPLETION | FI_MATCH_COMPLETE));
	}
	a->away = true;
	rings_fail = true;
	for (size_t i = 0; i < UNDER_WAY; i++) {
		rs_receive(b, received, OFFERED_SIZE, TAG);
		rs_expect_message(b, received, sent, OFFERED_SIZE);
	}
	/* This comes behind the last answer. */
	rs_receive(a, &entry, sizeof(entry), TAG + 1);
	rs_send(b, received, 1, TAG + 1, FI_DELIVERY_COMPLETE);
	rs_expect_done(b, received);
	for (size_t i = 0; i <= UNDER_WAY; i++)
		RS_RETURNS(1, RS_RETRY(fi_cq_read(a->cq, &entry, 1)));
	rings_fail = false;
	a->away = false;
	assert_int_equal(rs_test_count_lines("completions are lost"), 0);
}

#define FETCHES 60

/* An endpoint on the queue of @owner matches long messages, and closes before it polls again. */
static void close_amid_fetches(struct rs_node *owner, struct rs_node *sender)
{
	static char sent[OFFERED_SIZE], received[OFFERED_SIZE];
	struct rs_name name;
	struct fid_ep *ep;

	RS_OK(fi_endpoint(owner->domain, owner->info, &ep, NULL));
	RS_OK(fi_ep_bind(ep, &owner->av->fid, 0));
	RS_OK(fi_ep_bind(ep, &owner->cq->fid, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION));
	RS_OK(fi_enable(ep));
	name = rs_name_of(&ep->fid);
	rs_node_insert_name(sender, &name);
	for (size_t i = 0; i < FETCHES; i++)
		rs_send(sender, sent, sizeof(sent), TAG, 0);
	rs_send(sender, sent + 1, 1, TAG + 1, FI_DELIVERY_COMPLETE);
	rs_expect_done(sender, sent + 1);
	for (size_t i = 0; i < FETCHES; i++)
		RS_OK(fi_trecv(ep, received, sizeof(received), NULL, FI_ADDR_UNSPEC, TAG, 0, NULL));
	RS_OK(fi_close(&ep->fid));
	for (size_t i = 0; i < FETCHES; i++)
		rs_completion_take(sender, sent);
}

RS_TEST_ON(RS_TCP, queue_gets_its_places_back_from_endpoints_that_close)
{
	RS_PAIR(owner, sender, .cq.size = 1);

	rings_fail = true;
	for (int i = 0; i < 5; i++)
		close_amid_fetches(owner, sender);
	rings_fail = false;
}

#define FLOOD 20000
#define FLOOD_SIZE 1000
#define HEADROOM (4 * RS_MIB)

static void limit_address_space(void)
{
	FILE *sizes = fopen("/proc/self/statm", "re");
	char pages[64];
	rlim_t limit;

	RS_REQUIRE(sizes && fgets(pages, sizeof(pages), sizes));
	fclose(sizes);
	limit = strtoul(pages, NULL, 10) * getpagesize() + HEADROOM;
	RS_OK(setrlimit(RLIMIT_AS, &(struct rlimit){ limit, RLIM_INFINITY }));
}

static bool is_out_of_memory(void)
{
	void *volatile block = malloc(RS_MIB);
	bool none = !block;

	free(block);
	return none;
}

static void receive_under_a_limit(struct rs_child *parent)
{
	uint8_t got[FLOOD_SIZE], expected[FLOOD_SIZE];
	struct rs_node *node;

	/* Another arena would have its address space from before the limit. */
	mallopt(M_ARENA_MAX, 1);
	node = RS_NODE();
	rs_child_introduce(parent, node);
	rs_expect_next(node, 0, "hello", 5);
	limit_address_space();
	rs_child_meet(parent);
	RS_UNTIL(is_out_of_memory());
	rs_wait_for(100);
	for (size_t i = 0; i < FLOOD; i++) {
		INSIST(fi_trecv(node->ep, got, sizeof(got), NULL, FI_ADDR_UNSPEC, TAG, 0, got));
		rs_bytes_fill(expected, sizeof(expected), i);
		rs_expect_message(node, got, expected, sizeof(expected));
	}
	rs_child_meet(parent);
}

/* The budget for unmatched messages is far above what the limit leaves. */
RS_TEST(receiver_at_its_ulimit_holds_the_sender_back_and_then_gets_everything)
{
	struct rs_child receiver = rs_child_start(receive_under_a_limit);
	struct rs_node *node = RS_NODE();
	uint8_t bytes[FLOOD_SIZE];

	rs_child_introduce(&receiver, node);
	RS_POST(fi_tinject(node->ep, "hello", 5, node->peer, 0));
	rs_child_meet(&receiver);
	for (size_t i = 0; i < FLOOD; i++) {
		rs_bytes_fill(bytes, sizeof(bytes), i);
		RS_POST(fi_tinject(node->ep, bytes, sizeof(bytes), node->peer, TAG));
	}
	rs_child_meet(&receiver);
	rs_child_join(&receiver);
}
