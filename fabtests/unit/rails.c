/* rails.c: the limits on the addresses that a hub tells, and on a channel's rails. */
#include "unit.h"

#include "channel/rail.h"

#define ADDRESSES 20

static struct rs_device device;
static struct rs_local locals[ADDRESSES];
static struct rs_site site = { .locals = locals };
static struct rs_hub hub = { .site = &site };

static struct rs_ip address(uint8_t number)
{
	return (struct rs_ip){ { 0xfd, [15] = number } };
}

/* Of as many as @count: returns the numbers of those that are told, each as a letter. */
static const char *tell(size_t count, size_t likeliest)
{
	static char letters[RS_CONTACT_LIMIT + 1];
	struct rs_wire_contact contacts[RS_CONTACT_LIMIT];

	for (size_t i = 0; i < count; i++)
		locals[i] = (struct rs_local){ .subnet = { address(i), 64 },
					       .device = &device,
					       .likeliest = i == likeliest };
	site.local_count = count;
	count = rs_hub_contacts(&hub, contacts);
	for (size_t i = 0; i < count; i++)
		letters[i] = (char)('a' + contacts[i].ip.bytes[15]);
	letters[count] = 0;
	return letters;
}

static void peers_are_told_the_best_16_addresses(void **state)
{
	assert_string_equal(tell(16, 15), "abcdefghijklmnop");
	assert_string_equal(tell(ADDRESSES, 0), "abcdefghijklmnop");
}

static void likeliest_address_takes_the_last_place_if_it_would_have_none(void **state)
{
	assert_string_equal(tell(ADDRESSES, ADDRESSES - 1), "abcdefghijklmnot");
}

static struct rs_rail *get_rail(struct rs_channel *channel, size_t number)
{
	const struct rs_ip local = address(100), remote = address(number / 16);

	return rs_rail_get(channel, NULL, &local, &remote, number % 16);
}

static void channel_has_128_rails_and_another_only_once_one_is_gone(void **state)
{
	struct rs_channel channel = { .hub = &hub };
	struct rs_rail *last = NULL;

	rs_list_init(&channel.rails);
	rs_list_init(&channel.calls);
	for (size_t i = 0; i < 128; i++)
		assert_non_null(last = get_rail(&channel, i));
	assert_null(get_rail(&channel, 128));
	assert_ptr_equal(get_rail(&channel, 127), last);
	rs_rail_free(&channel, last);
	assert_non_null(get_rail(&channel, 128));
	rs_rail_free_all(&channel);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(peers_are_told_the_best_16_addresses),
		cmocka_unit_test(likeliest_address_takes_the_last_place_if_it_would_have_none),
		cmocka_unit_test(channel_has_128_rails_and_another_only_once_one_is_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
