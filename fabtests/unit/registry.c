/* registry.c: tests of the device registry, each in a new network namespace with real devices. */
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sock_diag.h>
#include <poll.h>
#include <sched.h>

#include "allocator.h"
#include "device/registry.h"

#define PATIENCE_MS 20000
#define LOOPBACK "lo=127.0.0.1/8"
#define FIRST "a0=10.1.0.1/24 "

struct mnl_socket *__real_mnl_socket_open2(int bus, int flags);

static struct rs_settings settings;
static struct rs_registry *registry;
static char events[4096];
static char locals_at_last_event[4096];
static int netlink_error;
static int netlink_successes; /* before @netlink_error sets in */

struct mnl_socket *__wrap_mnl_socket_open2(int bus, int flags)
{
	if (!netlink_error || netlink_successes-- > 0)
		return __real_mnl_socket_open2(bus, flags);
	errno = netlink_error;
	return NULL;
}

/* Runs commands of ip(8), one to a line. */
static int try_ip(const char *commands)
{
	FILE *input = popen("ip -batch - 2>/dev/null", "we");

	assert_non_null(input);
	fprintf(input, "%s\n", commands);
	return pclose(input);
}

static void ip(const char *commands)
{
	if (try_ip(commands))
		fail_msg("ip failed on: %s", commands);
}

static const char *locals(void)
{
	static char text[4096];
	size_t count;
	const struct rs_local *local = rs_registry_locals(registry, &count);

	text[0] = '\0';
	for (size_t i = 0; i < count; i++, local++) {
		char address[RS_IP_TEXT_SIZE];

		append_text(text, "%s%s=%s/%d", i ? " " : "", local->device->name,
			    rs_ip_format(&local->subnet.ip, address),
			    local->subnet.prefix - (rs_ip_is_v4(&local->subnet.ip) ? 96 : 0));
	}
	return text;
}

static struct rs_device *device_at(size_t place)
{
	size_t count;
	const struct rs_local *all = rs_registry_locals(registry, &count);

	assert_true(place < count);
	return all[place].device;
}

static void record(void *context, struct rs_device *device, enum rs_device_event event)
{
	static const char *const names[] = { [RS_DEVICE_UP] = "up",
					     [RS_DEVICE_DOWN] = "down",
					     [RS_DEVICE_ADDRESSES] = "addresses",
					     [RS_DEVICE_GONE] = "gone" };

	assert_ptr_equal(context, events);
	if (event == RS_DEVICE_UP || event == RS_DEVICE_DOWN)
		assert_int_equal(device->up, event == RS_DEVICE_UP);
	append_text(events, "%s:%s ", device->name, names[event]);
	snprintf(locals_at_last_event, sizeof(locals_at_last_event), "%s", locals());
}

static bool readable(int milliseconds)
{
	struct pollfd waiting = { .fd = rs_registry_fd(registry), .events = POLLIN };

	return poll(&waiting, 1, milliseconds) == 1;
}

static const char *update(void)
{
	events[0] = '\0';
	rs_registry_update(registry, record, events);
	return events;
}

/* The kernel may take a second to tell of carrier. */
static void await_events(const char *expected)
{
	events[0] = '\0';
	while (strlen(events) < strlen(expected) && readable(PATIENCE_MS))
		rs_registry_update(registry, record, events);
	assert_string_equal(events, expected);
}

static void open_registry(void)
{
	assert_int_equal(rs_registry_open(&settings, &registry), 0);
}

/* The cable a0-a1 is up, and a0 has an address. */
static int set_up(void **state)
{
	memset(&settings, 0, sizeof(settings));
	registry = NULL;
	netlink_error = 0;
	netlink_successes = 0;
	return unshare(CLONE_NEWNET) || try_ip("link set lo up\n"
					       "address flush dev lo to ::/0\n"
					       "link add a0 mtu 1400 type veth peer name a1\n"
					       "address add 10.1.0.1/24 dev a0\n"
					       "link set a0 up\n"
					       "link set a1 up");
}

static int tear_down(void **state)
{
	if (registry)
		rs_registry_close(registry);
	return 0;
}

static void devices_are_described(void **state)
{
	struct rs_device *cable, *loopback;

	skip_if_emulated();
	open_registry();
	assert_string_equal(locals(), FIRST LOOPBACK);
	cable = device_at(0);
	loopback = device_at(1);
	assert_int_equal(cable->index, if_nametoindex("a0"));
	assert_true(cable->mtu == 1400 && cable->kind == RS_DEVICE_PHYSICAL);
	assert_int_equal(cable->speed, UINT64_C(10000000000));
	assert_true(cable->enabled && cable->up && !cable->gone);
	assert_true(loopback->up && loopback->kind == RS_DEVICE_LOOPBACK && !loopback->speed);
	assert_string_equal(update(), "");
}

static void addresses_that_come_and_go_are_told_with_the_locals_current(void **state)
{
	open_registry();
	ip("address add 10.2.0.1 peer 10.2.0.2/32 dev a0\n"
	   "address add 10.1.0.0/24 dev a0");
	assert_true(readable(0));
	assert_string_equal(update(), "a0:addresses a0:addresses ");
	assert_string_equal(locals_at_last_event, FIRST "a0=10.2.0.1/32 a0=10.1.0.0/24 " LOOPBACK);
	ip("address del 10.1.0.0/24 dev a0");
	await_events("a0:addresses ");
	assert_string_equal(locals_at_last_event, FIRST "a0=10.2.0.1/32 " LOOPBACK);
}

static void ipv6_address_counts_unless_tentative_or_link_local(void **state)
{
	/* With no carrier, the search for a duplicate never ends. */
	ip("link set a1 down");
	if (try_ip("address add fd00::1/64 dev a0"))
		skip();
	ip("address add fe80::2/64 dev a0 nodad\n"
	   "address add fd00::2/64 dev a0 nodad");
	open_registry();
	while (!strstr(locals(), "fd00::2") && readable(PATIENCE_MS))
		update();
	assert_string_equal(locals(), FIRST "a0=fd00::2/64 " LOOPBACK);
	ip("link set a1 up");
	await_events("a0:up a0:addresses ");
	assert_non_null(strstr(locals(), "a0=fd00::1/64"));
}

static void device_without_carrier_keeps_its_address_and_ranks_lower(void **state)
{
	ip("link add b0 type veth peer name b1\n"
	   "address add 169.254.0.1/16 dev b0\n"
	   "link set b0 up\n"
	   "link set b1 up");
	open_registry();
	ip("link set a1 down");
	await_events("a0:down ");
	assert_string_equal(locals_at_last_event, "b0=169.254.0.1/16 " FIRST LOOPBACK);
	ip("link set a1 up");
	await_events("a0:up ");
	assert_string_equal(locals_at_last_event, FIRST "b0=169.254.0.1/16 " LOOPBACK);
}

static void disabled_device_loses_its_locals_and_a_flap_is_seen(void **state)
{
	open_registry();
	ip("link set a0 down");
	await_events("a0:down a0:addresses ");
	assert_string_equal(locals(), LOOPBACK);
	ip("link set lo down\n"
	   "link set lo up");
	update();
	assert_non_null(strstr(events, "lo:down "));
	assert_non_null(strstr(events, "lo:up "));
}

static void held_device_outlives_its_removal_and_its_registry(void **state)
{
	struct rs_device *cable, *loopback;

	open_registry();
	cable = device_at(0);
	loopback = device_at(1);
	rs_device_hold(cable);
	rs_device_hold(loopback);
	ip("link del a0");
	await_events("a0:down a0:addresses a0:gone ");
	assert_string_equal(locals(), LOOPBACK);
	assert_true(cable->gone && !cable->up && !loopback->gone);
	rs_registry_close(registry);
	registry = NULL;
	assert_true(loopback->gone);
	assert_string_equal(cable->name, "a0");
	rs_device_release(cable);
	rs_device_release(loopback);
}

static void device_is_silent_until_it_has_a_local(void **state)
{
	open_registry();
	ip("link set a1 mtu 1300\n"
	   "link set a0 mtu 1300\n"
	   "link add b0 type veth peer name b1\n"
	   "link del b0");
	assert_string_equal(update(), "");
	assert_int_equal(device_at(0)->mtu, 1300);
	ip("address add 10.3.0.1/24 dev a1");
	await_events("a1:addresses a1:up ");
}

static void filter_applies_to_later_addresses_too(void **state)
{
	settings.iface = (struct rs_interface_filter){
		2, { { .name = "a*" }, { .excludes = true, .subnet = subnet_of("10.9.0.0/16") } }
	};
	open_registry();
	ip("address add 10.9.0.1/24 dev a0\n"
	   "address add 10.8.0.1/24 dev a0");
	await_events("a0:addresses ");
	assert_string_equal(locals(), FIRST "a0=10.8.0.1/24");
}

static void bridge_is_known_and_a_port_that_leaves_it_is_not_gone(void **state)
{
	if (try_ip("link add br0 type bridge"))
		skip();
	ip("address add 10.4.0.1/24 dev br0\n"
	   "link set br0 up\n"
	   "link set a0 master br0");
	open_registry();
	assert_int_equal(device_at(1)->kind, RS_DEVICE_BRIDGE);
	ip("link set a0 nomaster");
	assert_null(strstr(update(), "a0:"));
	assert_string_equal(locals(), FIRST "br0=10.4.0.1/24 " LOOPBACK);
}

static void tunnel_is_known(void **state)
{
	if (try_ip("tuntap add t0 mode tap"))
		skip();
	ip("address add 10.5.0.1/24 dev t0\n"
	   "link set t0 up");
	open_registry();
	assert_int_equal(device_at(1)->kind, RS_DEVICE_TUNNEL);
}

static void source_of_the_default_route_is_marked(void **state)
{
	const struct rs_local *all;
	size_t count;

	ip("address add 10.2.0.1/24 dev a0\n"
	   "route add default via 10.2.0.2");
	open_registry();
	assert_string_equal(locals(), FIRST "a0=10.2.0.1/24 " LOOPBACK);
	all = rs_registry_locals(registry, &count);
	assert_true(!all[0].likeliest && all[1].likeliest && !all[2].likeliest);
	ip("route replace default via 10.1.0.2\n"
	   "link set a1 mtu 1300");
	update();
	all = rs_registry_locals(registry, &count);
	assert_true(all[0].likeliest && !all[1].likeliest);
}

/* Fills the registry's socket with news of no account, until the kernel drops some. */
static void cause_overrun(void)
{
	uint32_t memory[SK_MEMINFO_VARS];
	socklen_t size = sizeof(memory);
	int fd = rs_registry_fd(registry);
	int least = 0;

	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &least, sizeof(least)), 0);
	for (int i = 0; i < 4; i++)
		ip("link set a1 mtu 1300\nlink set a1 mtu 1301");
	assert_int_equal(getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &size), 0);
	assert_int_not_equal(memory[SK_MEMINFO_DROPS], 0);
}

static void overrun_leads_to_a_rescan_that_tells_the_differences(void **state)
{
	struct rs_device *kept;

	skip_if_emulated();
	ip("link add b0 type veth peer name b1\n"
	   "address add 10.2.0.1/24 dev b0\n"
	   "address add 10.6.0.1/24 dev a0\n"
	   "link set b0 up");
	open_registry();
	kept = device_at(0);
	cause_overrun();
	ip("link del b0\n"
	   "address del 10.6.0.1/24 dev a0\n"
	   "link add c0 type veth peer name c1\n"
	   "address add 10.3.0.1/24 dev c0\n"
	   "link set c0 up\n"
	   "link set c1 up");
	assert_string_equal(update(), "a0:addresses c0:addresses c0:up b0:addresses b0:gone ");
	assert_string_equal(locals(), FIRST "c0=10.3.0.1/24 " LOOPBACK);
	assert_ptr_equal(device_at(0), kept);
	/* The socket is still tiny, and may overrun again: either way this must get through. */
	ip("address del 10.3.0.1/24 dev c0");
	await_events("c0:addresses ");
}

static void scan_takes_in_an_answer_of_many_datagrams(void **state)
{
	static char commands[32768];
	size_t count;

	for (int i = 0; i < 600; i++)
		append_text(commands, "address add 10.7.%d.%d/32 dev a1\n", i / 200, i % 200);
	ip(commands);
	open_registry();
	rs_registry_locals(registry, &count);
	assert_int_equal(count, 602);
}

/* Counts the open descriptors: all, or those that a program started by exec would inherit. */
static int descriptors(bool inherited_only)
{
	int count = 0;

	for (int fd = 0; fd < 256; fd++) {
		int flags = fcntl(fd, F_GETFD);

		count += flags >= 0 && !(inherited_only && (flags & FD_CLOEXEC));
	}
	return count;
}

/* Opens with each allocation failing in turn, and at last with none. */
static void open_despite_failures(void)
{
	int before = descriptors(false), inherited = descriptors(true);
	unsigned int refusals = 0;
	bool failed = true;

	for (unsigned int successes = 0; failed; successes++) {
		int error;

		allocator_fail_after(successes);
		error = rs_registry_open(&settings, &registry);
		failed = allocator_restore();
		if (error) {
			assert_int_equal(error, -FI_ENOMEM);
			refusals++;
		} else {
			assert_string_equal(locals(), FIRST LOOPBACK);
			assert_int_equal(descriptors(true), inherited);
			rs_registry_close(registry);
		}
		registry = NULL;
		assert_int_equal(descriptors(false), before);
	}
	assert_true(refusals >= 5);
}

static void open_unwinds_from_every_failure(void **state)
{
	int before = descriptors(false);

	open_despite_failures();
	netlink_error = EMFILE;
	netlink_successes = 1;
	assert_int_equal(rs_registry_open(&settings, &registry), -FI_EMFILE);
	assert_int_equal(descriptors(false), before);
}

static void change_lost_for_lack_of_memory_is_made_good(void **state)
{
	open_registry();
	ip("address add 10.2.0.1/24 dev a0");
	allocator_fail_after(0);
	update();
	assert_true(allocator_restore());
	assert_string_equal(locals(), FIRST LOOPBACK);
	assert_string_equal(update(), "a0:addresses ");
	assert_string_equal(locals(), FIRST "a0=10.2.0.1/24 " LOOPBACK);
}

static void without_netlink_the_ipv4_addresses_are_read_once(void **state)
{
	netlink_error = EACCES;
	open_despite_failures();
	ip("address add 10.2.0.1/19 dev a0 label a0:x");
	open_registry();
	assert_int_equal(device_at(0)->mtu, 1400);
	assert_ptr_equal(device_at(0), device_at(1));
	ip("link del a0");
	assert_false(readable(0));
	assert_string_equal(update(), "");
	assert_string_equal(locals(), FIRST "a0=10.2.0.1/19 " LOOPBACK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(devices_are_described),
		fixture_test(addresses_that_come_and_go_are_told_with_the_locals_current),
		fixture_test(ipv6_address_counts_unless_tentative_or_link_local),
		fixture_test(device_without_carrier_keeps_its_address_and_ranks_lower),
		fixture_test(disabled_device_loses_its_locals_and_a_flap_is_seen),
		fixture_test(held_device_outlives_its_removal_and_its_registry),
		fixture_test(device_is_silent_until_it_has_a_local),
		fixture_test(filter_applies_to_later_addresses_too),
		fixture_test(bridge_is_known_and_a_port_that_leaves_it_is_not_gone),
		fixture_test(tunnel_is_known),
		fixture_test(source_of_the_default_route_is_marked),
		fixture_test(overrun_leads_to_a_rescan_that_tells_the_differences),
		fixture_test(scan_takes_in_an_answer_of_many_datagrams),
		fixture_test(open_unwinds_from_every_failure),
		fixture_test(change_lost_for_lack_of_memory_is_made_good),
		fixture_test(without_netlink_the_ipv4_addresses_are_read_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
