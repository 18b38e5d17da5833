/* name.c: tests of endpoints' names. */
#include "unit.h"

#include "channel/name.h"

static const uint8_t token[16] = { 0x1a, 0x2b, 0x3c, 0x4d };

static void addresses_of_both_families_are_kept_while_they_fit(void **state)
{
	struct rs_ip given[] = { ip_of("10.0.0.1"), ip_of("fd00::1"), ip_of("fd00::2"),
				 ip_of("10.0.0.2") };
	struct rs_ip got[RS_NAME_ADDRESS_LIMIT];
	struct rs_name name;

	rs_name_init(&name, RS_NAME_SECRET, token, 1);
	for (size_t i = 0; i < rs_count_of(given); i++)
		assert_true(rs_name_add(&name, &given[i]));
	assert_false(rs_name_add(&name, &given[0]));
	assert_true(rs_name_valid(&name));
	assert_int_equal(rs_name_addresses(&name, got), rs_count_of(given));
	assert_memory_equal(got, given, sizeof(given));
}

static void malformed_names_are_not_valid(void **state)
{
	static const struct rs_name bad[] = {
		{ .kind = RS_NAME_SECRET },
		{ .version = RS_NAME_VERSION },
		{ .version = RS_NAME_VERSION, .kind = RS_NAME_SERVICE + 1 },
		{ .version = RS_NAME_VERSION, .kind = RS_NAME_SECRET, .count = 255 },
		{ .version = RS_NAME_VERSION, .kind = RS_NAME_SECRET, .count = 3, .wide = 7 },
	};

	for (size_t i = 0; i < rs_count_of(bad); i++)
		assert_false(rs_name_valid(&bad[i]));
}

static void description_shows_the_identity_and_never_the_secret(void **state)
{
	struct rs_ip ip = ip_of("fd00::1");
	char text[RS_NAME_TEXT_SIZE];
	struct rs_name name;

	rs_name_init(&name, RS_NAME_IDENTITY, token, 4000);
	rs_name_add(&name, &ip);
	assert_string_equal(rs_name_describe(&name, text), "1a2b3c4d at [fd00::1]:4000");
	name.kind = RS_NAME_SECRET;
	assert_null(strstr(rs_name_describe(&name, text), "1a2b3c4d"));
	name.kind = RS_NAME_SERVICE;
	assert_string_equal(rs_name_describe(&name, text), "[fd00::1]:4000");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_of_both_families_are_kept_while_they_fit),
		cmocka_unit_test(malformed_names_are_not_valid),
		cmocka_unit_test(description_shows_the_identity_and_never_the_secret),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
