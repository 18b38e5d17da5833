/* inventory.c: tests of the order of locals, on devices that are made up. */
#include "unit.h"

#include "device/inventory.h"

struct made_up {
	const char *name; /* it starts with the speed */
	enum rs_device_kind kind;
	bool up;
	const char *address;
	bool secondary;
};

/* Each row beats the next by one rule, and loses to it by the rules that count for less. */
static const struct made_up best_first[] = {
	{ "100-a", RS_DEVICE_PHYSICAL, true, "fd00::9", true },
	{ "10-b", RS_DEVICE_PHYSICAL, true, "10.0.0.9", false },
	{ "10-c", RS_DEVICE_PHYSICAL, true, "10.0.0.8", true },
	{ "10-d", RS_DEVICE_PHYSICAL, true, "fd00::8", false },
	{ "unknown", RS_DEVICE_PHYSICAL, true, "10.0.0.7", false },
	{ "200-bridge", RS_DEVICE_BRIDGE, true, "10.0.0.6", false },
	{ "400-tunnel", RS_DEVICE_TUNNEL, true, "10.0.0.5", false },
	{ "800-link", RS_DEVICE_PHYSICAL, true, "169.254.0.1", false },
	{ "900-cut", RS_DEVICE_PHYSICAL, false, "10.0.0.4", false },
	{ "lo-routed", RS_DEVICE_LOOPBACK, true, "fd00::3", false },
	{ "lo-v4", RS_DEVICE_LOOPBACK, true, "127.0.0.1", false },
	{ "lo-v6", RS_DEVICE_LOOPBACK, true, "::1", false },
};

static unsigned int probes;

uint64_t __wrap_rs_probe_speed(int fd, const char *name)
{
	probes++;
	return strtoul(name, NULL, 10);
}

static void fill(struct rs_inventory *inventory, const struct rs_interface_filter *filter)
{
	rs_inventory_init(inventory, filter);
	for (unsigned int index = 1; index <= rs_count_of(best_first); index++) {
		const struct made_up *row = &best_first[rs_count_of(best_first) - index];
		struct rs_device device = {
			.index = index, .enabled = true, .up = row->up, .kind = row->kind
		};
		struct rs_address_facts address = { .index = index,
						    .subnet = subnet_of(row->address),
						    .secondary = row->secondary };

		append_text(device.name, "%s", row->name);
		assert_int_equal(rs_inventory_put_device(inventory, &device), 0);
		assert_int_equal(rs_inventory_put_address(inventory, &address), 0);
	}
	probes = 0;
	rs_inventory_publish(inventory, NULL, NULL);
}

static void locals_are_ranked_best_first(void **state)
{
	struct rs_inventory inventory;

	fill(&inventory, &(struct rs_interface_filter){ 0 });
	assert_int_equal(inventory.local_count, rs_count_of(best_first));
	for (size_t i = 0; i < inventory.local_count; i++)
		assert_string_equal(inventory.locals[i].device->name, best_first[i].name);
	rs_inventory_destroy(&inventory);
}

static void device_that_is_of_no_use_is_not_asked_its_speed(void **state)
{
	struct rs_inventory inventory;

	fill(&inventory, &(struct rs_interface_filter){ 1, { { .name = "100-a" } } });
	assert_int_equal(probes, 1);
	assert_int_equal(inventory.locals[0].device->speed, 100);
	rs_inventory_destroy(&inventory);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(locals_are_ranked_best_first),
		cmocka_unit_test(device_that_is_of_no_use_is_not_asked_its_speed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
