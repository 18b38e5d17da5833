/* devices.c: `ripstop devices`, which lists the interfaces and RDMA devices. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "grid.h"
#include "host.h"
#include "human.h"
#include "options.h"

static void add_state(struct rs_grid *grid, const json_t *item)
{
	const char *state = rs_json_get_text(item, "state");
	uint64_t speed = rs_json_get_number(item, "bits_per_second");
	bool good = !strcmp(state, RS_STATE_UP) || !strcmp(state, "active");

	rs_grid_add(grid, good ? RS_TONE_PLAIN : RS_TONE_WARNING, "%s", state);
	rs_grid_add(grid, RS_TONE_PLAIN, "%s", speed ? rs_human_speed(speed).text : "-");
	rs_grid_add(grid, RS_TONE_PLAIN, "%" PRIu64, rs_json_get_number(item, "mtu"));
}

static void add_use(struct rs_grid *grid, const json_t *item)
{
	const char *reason = rs_json_get_text(item, "reason");

	rs_grid_add(grid, *reason ? RS_TONE_FAINT : RS_TONE_GOOD, "%s%s%s",
		    rs_json_get_text(item, "use"), *reason ? ": " : "", reason);
}

static void add_address(struct rs_grid *grid, const json_t *address)
{
	const char *port = rs_json_get_text(address, "rdma_port");

	if (!address)
		rs_grid_add(grid, RS_TONE_PLAIN, "-");
	else
		rs_grid_add(grid,
			    rs_json_get_flag(address, "allowed") ? RS_TONE_PLAIN : RS_TONE_FAINT,
			    "%s/%" PRIu64 "%s%s", rs_json_get_text(address, "address"),
			    rs_json_get_number(address, "prefix"), *port ? " on " : "", port);
}

static void add_interface(struct rs_grid *grid, const json_t *interface)
{
	const json_t *addresses = json_object_get(interface, "addresses");

	rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_json_get_text(interface, "name"));
	add_state(grid, interface);
	add_address(grid, json_array_get(addresses, 0));
	add_use(grid, interface);
	for (size_t i = 1; i < json_array_size(addresses); i++) {
		for (int column = 0; column < 4; column++)
			rs_grid_add(grid, RS_TONE_PLAIN, "%s", "");
		add_address(grid, json_array_get(addresses, i));
		rs_grid_end_row(grid);
	}
}

static void print_port(const json_t *port)
{
	struct rs_grid *grid = rs_grid_open("PORT|LINK|STATE|>RATE|>MTU|USE");

	rs_grid_add(grid, RS_TONE_PLAIN, "%" PRIu64, rs_json_get_number(port, "number"));
	rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_json_get_text(port, "link_layer"));
	add_state(grid, port);
	add_use(grid, port);
	rs_grid_print(grid, 2);

	grid = rs_grid_open("||||");
	rs_json_each(gid, port, "gids") {
		rs_grid_add(grid, RS_TONE_PLAIN, "GID %" PRIu64, rs_json_get_number(gid, "index"));
		rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_json_get_text(gid, "gid"));
		rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_json_get_text(gid, "type"));
		rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_json_get_text(gid, "interface"));
		rs_grid_add(grid, RS_TONE_GOOD, "%s", rs_json_get_flag(gid, "used") ? "used" : "");
	}
	rs_grid_print(grid, 8);
}

static void print_rdma_device(const json_t *device)
{
	const char *reason = rs_json_get_text(device, "reason");

	putchar('\n');
	rs_screen_print(RS_TONE_HEADING, "RDMA device %s", rs_json_get_text(device, "name"));
	rs_screen_print(RS_TONE_PLAIN, ", GUID %s", rs_json_get_text(device, "guid"));
	if (json_is_integer(json_object_get(device, "numa_node")))
		printf(", NUMA node %" PRIu64, rs_json_get_number(device, "numa_node"));
	putchar('\n');
	if (*reason)
		rs_screen_line(RS_TONE_WARNING, "  unused: %s", reason);
	rs_json_each(port, device, "ports")
		print_port(port);
}

static void print(const json_t *report)
{
	struct rs_grid *grid = rs_grid_open("INTERFACE|STATE|>SPEED|>MTU|ADDRESSES|USE");
	const json_t *devices = json_object_get(report, "rdma_devices");
	const char *problem = rs_json_get_text(report, "rdma_problem");

	rs_json_each(item, report, "interfaces")
		add_interface(grid, item);
	rs_grid_print(grid, 0);
	rs_json_each(item, report, "rdma_devices")
		print_rdma_device(item);
	if (*problem || !json_array_size(devices))
		putchar('\n');
	if (*problem)
		rs_screen_line(RS_TONE_WARNING, "RDMA is not used: %s", problem);
	else if (!json_array_size(devices))
		rs_screen_line(RS_TONE_PLAIN, "There is no RDMA device.");
}

static int run(char **arguments)
{
	bool json = false;
	const struct rs_option options[] = { { "json", .flag = &json }, { 0 } };
	struct rs_settings settings;
	json_t *report;

	rs_options_limit_operands(rs_options_take(&rs_command_devices, options, arguments), 0);
	if (rs_settings_load(&settings))
		rs_fail(RS_EXIT_FAILED, "no device will be used until the settings are corrected");
	report = rs_host_describe(&settings, NULL);
	if (json)
		rs_json_print(json_incref(report));
	else
		print(report);
	json_decref(report);
	return EXIT_SUCCESS;
}

const struct rs_command rs_command_devices = {
	.name = "devices",
	.summary = "list interfaces and RDMA devices, and which will be used",
	.help = "usage: ripstop devices [--json]\n"
		"\n"
		"Lists this host's network interfaces and RDMA devices. It says which of them a\n"
		"job will use under the present settings, and why not the others.\n"
		"\n"
		"  --json  print the report as JSON\n"
		"\n"
		"Example:\n"
		"  FI_RIPSTOP_IFACE='^docker*' ripstop devices\n"
		"\n"
		"Exit code: 0, or 2 for wrong usage, 125 if a setting is bad.\n",
	.run = run,
};
