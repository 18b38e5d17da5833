/* records.c: tests of the limit on an answer, which no test job has peers enough to reach. */
#include "unit.h"

#include "status/protocol.h"
#include "status/record.h"

static void assert_ends_in(const struct rs_records *records, const char *end)
{
	assert_memory_equal(records->bytes + records->length - strlen(end), end, strlen(end));
}

static void text_is_spelt_so_that_it_cannot_end_its_field(void **state)
{
	struct rs_records records = { 0 };

	rs_record_begin(&records, "path");
	rs_record_text(&records, "on", "a b\n%\xff=");
	rs_record_text(&records, "none", "");
	rs_records_finish(&records);
	assert_ends_in(&records, "path on=\"a%20b%0a%25%ff=\nend truncated=false\n");
	free(records.bytes);
}

static void answer_past_its_limit_keeps_whole_lines_and_says_so(void **state)
{
	struct rs_records records = { 0 };

	for (size_t i = 0; i < RS_STATUS_ANSWER_LIMIT / 20; i++) {
		rs_record_begin(&records, "peer");
		rs_record_number(&records, "sent", i);
		rs_record_flag(&records, "whole", true);
	}
	rs_records_finish(&records);
	assert_in_range(records.length, RS_STATUS_ANSWER_LIMIT - 100, RS_STATUS_ANSWER_LIMIT);
	assert_ends_in(&records, " whole=true\nend truncated=true\n");
	free(records.bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_is_spelt_so_that_it_cannot_end_its_field),
		cmocka_unit_test(answer_past_its_limit_keeps_whole_lines_and_says_so),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
