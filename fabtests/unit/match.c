/* match.c: tests of the match queues, against a plain search and for the work that they do. */
#include "unit.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "xfer/match.h"

#define SLOTS 300
#define DEPTH 2048

/* The same thing in both queues: a receive for its pattern, and a message with that tag. */
struct item {
	struct rs_posted posted;
	struct rs_arrived arrived;
	uint64_t source;
	uint64_t age; /* 0 while it is in no queue */
};

static struct rs_posted_queue receives;
static struct rs_arrived_queue messages;
static size_t page_size;
static volatile sig_atomic_t touched;

static void add(struct item *item, struct rs_pattern pattern, uint64_t source)
{
	static uint64_t age;

	*item = (struct item){ .posted.pattern = pattern,
			       .arrived = { .tag = pattern.tag, .source = &item->source },
			       .source = source,
			       .age = ++age };
	rs_posted_add(&receives, &item->posted);
	rs_arrived_add(&messages, &item->arrived);
}

static void take_out(struct item *item)
{
	if (!item->age)
		return;
	rs_posted_remove(&item->posted);
	rs_arrived_remove(&messages, &item->arrived);
	item->age = 0;
}

/* It has more shapes than a queue keeps views. */
static struct rs_pattern some_pattern(void)
{
	return (struct rs_pattern){ random_below(256), random_below(5),
				    random_below(4) ? random_below(3) : RS_ANY_SOURCE };
}

static void check_searches(struct item *items)
{
	struct rs_pattern wanted = some_pattern();
	struct item *receive = NULL, *message = NULL;
	uint64_t source = random_below(3);

	for (struct item *item = items; item < items + SLOTS; item++) {
		if (!item->age)
			continue;
		if (rs_pattern_matches(&item->posted.pattern, wanted.tag, source) &&
		    (!receive || item->age < receive->age))
			receive = item;
		if (rs_pattern_matches(&wanted, item->arrived.tag, item->source) &&
		    (!message || item->age < message->age))
			message = item;
	}
	assert_ptr_equal(rs_posted_find(&receives, wanted.tag, source),
			 receive ? &receive->posted : NULL);
	assert_ptr_equal(rs_arrived_find(&messages, &wanted), message ? &message->arrived : NULL);
}

static void oldest_match_is_found_as_by_a_plain_search(void **state)
{
	static struct item items[SLOTS];

	rs_posted_queue_init(&receives);
	rs_arrived_queue_init(&messages);
	for (int round = 0; round < 20; round++) {
		for (int step = 0; step < 2000; step++) {
			struct item *item = &items[random_below(SLOTS)];

			take_out(item);
			if (random_below(4))
				add(item, some_pattern(), random_below(3));
			if (random_below(2))
				check_searches(items);
		}
		for (size_t i = 0; i < SLOTS; i++)
			take_out(&items[i]);
	}
	rs_posted_queue_destroy(&receives);
}

static void on_touch(int number, siginfo_t *info, void *context)
{
	touched++;
	if (mprotect((void *)((uintptr_t)info->si_addr & ~(page_size - 1)), page_size,
		     PROT_READ | PROT_WRITE))
		abort();
}

static void match_tag(struct item *item, uint64_t tag)
{
	assert_ptr_equal(rs_posted_find(&receives, tag, 0), &item->posted);
	assert_ptr_equal(rs_arrived_find(&messages, &(struct rs_pattern){ .tag = tag }),
			 &item->arrived);
	take_out(item);
}

/* Each item has a page to itself, so the faults count the items that a match looks at. */
static void match_looks_at_few_items_however_deep_the_queue(void **state)
{
	struct sigaction action = { .sa_sigaction = on_touch, .sa_flags = SA_SIGINFO }, before;
	char *pages;

	page_size = getpagesize();
	pages = mmap(NULL, DEPTH * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		     -1, 0);
	assert_ptr_not_equal(pages, MAP_FAILED);
	rs_posted_queue_init(&receives);
	rs_arrived_queue_init(&messages);
	for (uint64_t tag = 0; tag < DEPTH; tag++)
		add((struct item *)(pages + tag * page_size), (struct rs_pattern){ .tag = tag }, 0);
	sigaction(SIGSEGV, &action, &before);
	for (uint64_t tag = DEPTH; tag--;) {
		bool counted = tag % 128 == 64;

		touched = 0;
		if (counted)
			mprotect(pages, DEPTH * page_size, PROT_NONE);
		match_tag((struct item *)(pages + tag * page_size), tag);
		if (counted)
			assert_in_range(touched, 1, 24);
		mprotect(pages, counted ? DEPTH * page_size : 0, PROT_READ | PROT_WRITE);
	}
	sigaction(SIGSEGV, &before, NULL);
	rs_posted_queue_destroy(&receives);
	munmap(pages, DEPTH * page_size);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(oldest_match_is_found_as_by_a_plain_search),
		cmocka_unit_test(match_looks_at_few_items_however_deep_the_queue),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
