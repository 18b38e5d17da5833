/* address.c: tests of IP addresses and subnets. */
#include "unit.h"

static void addresses_are_told_apart_by_class(void **state)
{
	static const char *const cases[][2] = {
		{ "0.0.0.0", "v4 unspecified" },
		{ "::", " unspecified" },
		{ "127.0.0.1", "v4 loopback" },
		{ "127.9.9.9", "v4 loopback" },
		{ "::1", " loopback" },
		{ "0.0.0.1", "v4" },
		{ "169.254.3.4", "v4 link" },
		{ "169.253.3.4", "v4" },
		{ "fe80::1", " link" },
		{ "febf::1", " link" },
		{ "fec0::1", "" },
		{ "::127.0.0.1", "" },
		{ "::ffff:10.0.0.1", "v4" },
	};

	for (size_t i = 0; i < rs_count_of(cases); i++) {
		struct rs_ip ip = ip_of(cases[i][0]);
		char classes[64] = "";

		append_text(classes, "%s%s%s%s", rs_ip_is_v4(&ip) ? "v4" : "",
			    rs_ip_is_unspecified(&ip) ? " unspecified" : "",
			    rs_ip_is_loopback(&ip) ? " loopback" : "",
			    rs_ip_is_link_local(&ip) ? " link" : "");
		assert_string_equal(classes, cases[i][1]);
	}
}

static void round_trip(const char *text, int family, socklen_t length)
{
	char misaligned[sizeof(union rs_sockaddr) + 1];
	struct rs_ip ip = ip_of(text), back;
	char formatted[RS_IP_TEXT_SIZE];
	union rs_sockaddr address;
	uint16_t port = 0;

	assert_int_equal(rs_ip_to_sockaddr(&ip, 0x1234, &address), length);
	assert_int_equal(address.any.sa_family, family);
	assert_memory_equal(&address.v4.sin_port, "\x12\x34", 2);
	memcpy(misaligned + 1, &address, length);
	assert_false(rs_ip_from_sockaddr(misaligned + 1, length - 1, &back, &port));
	assert_true(rs_ip_from_sockaddr(misaligned + 1, length, &back, &port));
	assert_true(rs_ip_equal(&ip, &back));
	assert_int_equal(port, 0x1234);
	assert_string_equal(rs_ip_format(&back, formatted), text);
}

static void address_survives_a_socket_address_and_text(void **state)
{
	round_trip("192.0.2.7", AF_INET, sizeof(struct sockaddr_in));
	round_trip("2001:db8::7", AF_INET6, sizeof(struct sockaddr_in6));
}

static void socket_address_of_another_family_is_refused(void **state)
{
	struct sockaddr_storage address = { .ss_family = AF_UNIX };
	struct rs_ip ip;
	uint16_t port;

	assert_false(rs_ip_from_sockaddr(&address, sizeof(address), &ip, &port));
	assert_false(rs_ip_from_sockaddr(NULL, 0, &ip, &port));
}

static void malformed_subnets_are_refused(void **state)
{
	static const char *const texts[] = {
		"",
		"/8",
		"eth0",
		"10.0.0",
		"10.0.0.256",
		"10.0.0.0/",
		"::/129",
		"10.0.0.0/33",
		"10.0.0.0/-1",
		"10.0.0.0/8x",
		"::/ 8",
		"::/4294967304",
		"fe80::1%a",
		"1111:2222:3333:4444:5555:6666:7777:8888:9999:aaaa:bbbb",
	};
	struct rs_subnet subnet;

	for (size_t i = 0; i < rs_count_of(texts); i++)
		if (rs_subnet_parse(texts[i], &subnet))
			fail_msg("\"%s\" was accepted", texts[i]);
}

static bool contains(const char *subnet_text, const char *ip_text)
{
	struct rs_subnet subnet = subnet_of(subnet_text);
	struct rs_ip ip = ip_of(ip_text);

	return rs_subnet_contains(&subnet, &ip);
}

static void subnet_ends_at_its_prefix(void **state)
{
	assert_int_equal(subnet_of("10.0.0.0/24").prefix, 120);
	assert_true(contains("10.0.17.9/20", "10.0.16.0") &&
		    contains("10.0.17.9/20", "10.0.31.255"));
	assert_false(contains("10.0.17.9/20", "10.0.15.255") ||
		     contains("10.0.17.9/20", "10.0.32.0"));
	assert_true(contains("10.0.0.1", "10.0.0.1") && !contains("10.0.0.1", "10.0.0.0"));
	assert_true(contains("fd00::/127", "fd00::1") && !contains("fd00::/127", "fd00::2"));
}

static void subnet_holds_only_its_own_family(void **state)
{
	assert_true(contains("0.0.0.0/0", "192.0.2.1") && contains("::/0", "fd00::1"));
	assert_false(contains("0.0.0.0/0", "fd00::1") || contains("::/0", "192.0.2.1"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_are_told_apart_by_class),
		cmocka_unit_test(address_survives_a_socket_address_and_text),
		cmocka_unit_test(socket_address_of_another_family_is_refused),
		cmocka_unit_test(malformed_subnets_are_refused),
		cmocka_unit_test(subnet_ends_at_its_prefix),
		cmocka_unit_test(subnet_holds_only_its_own_family),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
