/* order.c: the order in which bytes are stored, and the orders that concern large sends. */
#include "rig/rig.h"

/* The keeper stores, while this thread watches the last byte as a polling program would. */
static void expect_whole_once_the_end_shows(const uint8_t *memory, const uint8_t *bytes,
					    size_t size)
{
	struct rs_wait wait = { 0 };

	for (size_t looks = 1;
	     __atomic_load_n(memory + size - 1, __ATOMIC_ACQUIRE) != bytes[size - 1]; looks++) {
		if (looks % 4096 == 0)
			rs_wait_step(&wait, "the last byte");
	}
	for (size_t back = 64; back < size; back += 64)
		assert_int_equal(memory[size - back], bytes[size - back]);
	rs_bytes_expect(memory, bytes, size);
}

RS_TEST_BULK(last_byte_of_an_ordered_write_is_never_seen_before_the_rest)
{
	RS_PAIR(a, b, .caps = FI_RMA, .data_order = true);
	struct rs_region region = rs_region_open_blank(b, RS_LARGE);
	uint8_t *bytes = rs_bytes_blank(RS_LARGE);

	b->away = true;
	for (size_t round = 1; round < rs_test_scale(100, 230); round++) {
		size_t size = RS_LARGE >> round % 12;

		memset(bytes, (int)round, size);
		rs_write(a, bytes, size, region.start, 0);
		expect_whole_once_the_end_shows(region.bytes, bytes, size);
		rs_expect_done(a, bytes);
	}
}

RS_TEST_BULK(access_waits_for_the_data_of_an_earlier_large_send_if_asked_to)
{
	for (int reads = 0; reads < 2; reads++) {
		RS_PAIR(a, b, .caps = FI_RMA, .order = reads ? FI_ORDER_RAS : FI_ORDER_WAS);
		struct rs_region region = rs_region_open_blank(b, RS_LARGE);
		uint8_t *sent = rs_bytes_random(RS_LARGE), *small = rs_bytes_random(8);
		struct rs_remote end = rs_region_at(&region, RS_LARGE - 8);

		rs_send(a, sent, RS_LARGE, 1, 0);
		if (reads)
			rs_read(a, small, 8, end, 0);
		else
			rs_write(a, small, 8, end, 0);
		rs_expect_arrival(b, 1);
		rs_expect_quiet(a);
		rs_receive(b, region.bytes, RS_LARGE, 1);
		rs_expect_done(b, region.bytes);
		rs_expect_done(a, sent);
		rs_expect_done(a, small);
		rs_bytes_expect(region.bytes, sent, RS_LARGE - 8);
		rs_bytes_expect(region.bytes + RS_LARGE - 8, small, 8);
	}
}

RS_TEST_BULK(ordered_small_send_lands_after_an_earlier_large_one)
{
	RS_PAIR(a, b, .data_order = true);
	uint8_t *large = rs_bytes_random(RS_LARGE), *small = rs_bytes_random(8);
	uint8_t *memory = rs_bytes_blank(RS_LARGE), *end = memory + RS_LARGE - 8;

	rs_exchange(a, b, RS_SMALL);
	rs_receive(b, memory, RS_LARGE, 1);
	rs_receive(b, end, 8, 2);
	rs_send(a, large, RS_LARGE, 1, 0);
	rs_send(a, small, 8, 2, 0);
	rs_expect_done(b, memory);
	rs_expect_message(b, end, small, 8);
	rs_expect_done(a, large);
	rs_expect_done(a, small);
}
