/* lending.c: tests of timing pieces that are lent against those that are copied. */
#include "unit.h"

#include "channel/transfer.h"

#define PIECE (128 << 10)
#define WINDOW 64

/* In nanoseconds: for a piece of each kind, and for the receipt of one that was lent. */
struct costs {
	uint64_t copied, lent, receipt;
};

static uint64_t now = RS_SECOND;

static uint64_t read_clock(struct rs_site *site)
{
	return now;
}

/* Returns the percentage of pieces that were lent, in windows with long pauses between them. */
static int share_lent(struct costs costs)
{
	static struct rs_site site = { .clock = read_clock };
	static struct rs_channel channel;
	static struct rs_hub hub;
	struct rs_transfer source = { .channel = &channel, .length = PIECE };
	int lent = 0, unreceipted = 0;

	hub = (struct rs_hub){ .site = &site };
	channel.hub = &hub;
	rs_choice_init(&hub.lending.choice, RS_DIRECT_IF_FASTER);
	for (int window = 0; window < 100; window++, now += RS_SECOND) {
		for (uint64_t left = WINDOW; left; left--) {
			struct rs_piece piece = { .length = PIECE };

			channel.outflow_bytes = left * PIECE;
			piece.lent = rs_lending_decide(&source);
			now += piece.lent ? costs.lent : costs.copied;
			rs_lending_note_sent(&source, &piece);
			lent += piece.lent;
			unreceipted += piece.lent;
			if (left % 4 == 0) {
				now += unreceipted * costs.receipt;
				unreceipted = 0;
			}
		}
	}
	return lent / WINDOW;
}

static void cheaper_way_takes_nearly_all(void **state)
{
	assert_in_range(share_lent((struct costs){ .copied = 20000, .lent = 15000 }), 95, 99);
	assert_in_range(share_lent((struct costs){ .copied = 15000, .lent = 20000 }), 1, 5);
}

static void receipts_that_come_in_batches_count_against_lending(void **state)
{
	assert_in_range(share_lent((struct costs){ 20000, 15000, .receipt = 10000 }), 1, 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cheaper_way_takes_nearly_all),
		cmocka_unit_test(receipts_that_come_in_batches_count_against_lending),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
