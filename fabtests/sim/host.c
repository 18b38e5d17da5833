/* host.c: a process's turns, and the device registry that it would have. */
#include "host.h"

#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>

#include "buffers.h"
#include "channel/park.h"
#include "tcp.h"

struct sim_setup sim_setup;
struct sim_host sim_hosts[SIM_HOST_LIMIT];

static struct sim_host *entered;

void __wrap_rs_log_user(const char *format, ...) RS_PRINTF(1);
void __wrap_rs_device_hold(struct rs_device *device);
void __wrap_rs_device_release(struct rs_device *device);

void __wrap_rs_device_hold(struct rs_device *device)
{
	rs_container_of(device, struct sim_interface, device)->holds++;
}

void __wrap_rs_device_release(struct rs_device *device)
{
	sim_check(rs_container_of(device, struct sim_interface, device)->holds-- > 0,
		  "%s is released more often than it was held", device->name);
}

void __wrap_rs_log_user(const char *format, ...)
{
	char line[1024];
	va_list arguments;

	entered->lines_logged++;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	sim_trace("host %zu says: %s", entered->index, line);
}

void sim_host_assign_addresses(struct sim_host *host)
{
	for (size_t cable = 0; cable < sim_setup.cable_count; cable++) {
		struct sim_interface *interface = &host->interfaces[cable];
		size_t slot = cable < 2 ? cable ^ host->traded : cable;

		interface->ip = rs_ip_from_v4((uint8_t[]){
			10, sim_setup.layout == SIM_ONE_SUBNET ? 0 : slot,
			sim_setup.layout == SIM_ROUTED ? host->index : 0,
			1 + host->index + 4 * slot + 16 * interface->impairments.readdressed });
		if (sim_setup.adjust)
			sim_setup.adjust(interface);
	}
}

struct sim_interface *sim_host_find_address(struct sim_host *host, const struct rs_ip *ip)
{
	sim_for_each_interface(interface, host) {
		if (rs_ip_equal(&interface->ip, ip))
			return interface;
	}
	return NULL;
}

bool sim_interface_up(const struct sim_interface *interface)
{
	return !interface->impairments.disabled && !interface->impairments.no_carrier;
}

static bool ranks_before(const struct rs_device *a, const struct rs_device *b)
{
	if (a->kind != b->kind)
		return a->kind < b->kind;
	return a->up != b->up ? a->up : a->speed > b->speed;
}

static void list_locals(struct sim_host *host)
{
	size_t count = 0;

	sim_for_each_interface(interface, host) {
		size_t at = count;

		if (!interface->device.enabled)
			continue;
		for (; at && ranks_before(&interface->device, host->locals[at - 1].device); at--)
			host->locals[at] = host->locals[at - 1];
		host->locals[at] = (struct rs_local){ .subnet = { interface->known_ip, 120 },
						      .device = &interface->device };
		count++;
	}
	host->site.locals = host->locals;
	host->site.local_count = count;
}

static void notice_changes(struct sim_interface *interface)
{
	struct rs_site *site = &interface->host->site;
	struct rs_device *device = &interface->device;
	bool enabled = !interface->impairments.disabled, was_up = device->up;
	bool readdressed = enabled != device->enabled ||
			   (enabled && !rs_ip_equal(&interface->ip, &interface->known_ip));

	if (device->rdma != (sim_setup.has_rdma && !interface->impairments.no_rdma)) {
		device->rdma = !device->rdma;
		rs_site_device_changed(site, device, RS_DEVICE_RDMA);
	}
	rs_site_drain(site, device->name, interface->impairments.drained);
	if (!readdressed && was_up == sim_interface_up(interface))
		return;
	device->enabled = enabled;
	device->up = sim_interface_up(interface);
	interface->known_ip = interface->ip;
	list_locals(interface->host);
	if (was_up && !device->up)
		rs_site_device_changed(site, device, RS_DEVICE_DOWN);
	if (readdressed)
		rs_site_device_changed(site, device, RS_DEVICE_ADDRESSES);
	if (!was_up && device->up)
		rs_site_device_changed(site, device, RS_DEVICE_UP);
}

static void do_duties(struct sim_host *host, struct rs_list *duties)
{
	rs_list_for_each_safe(duty, duties, struct sim_duty, node) {
		duty->run(duty);
		rs_agenda_run_tasks(&host->site.agenda);
	}
}

void sim_host_enter(struct sim_host *host)
{
	entered = host;
	sim_account_switch(host->account);
}

static void take_turn(const struct sim_event *event)
{
	struct sim_host *host = event->target;

	if (host->next_turn != event->time)
		return;
	host->next_turn = RS_NEVER;
	if (host->dead || host->stopped)
		return;
	sim_host_enter(host);
	rs_agenda_advance(&host->site.agenda, sim_now);
	for (size_t i = 0; i < sim_setup.cable_count; i++)
		notice_changes(&host->interfaces[i]);
	if (sim_setup.parks && sim_chance(50)) {
		host->crowded = true;
		rs_park_make_room(&host->site);
		host->crowded = false;
		rs_agenda_run_tasks(&host->site.agenda);
	}
	do_duties(host, &host->inputs);
	do_duties(host, &host->programs);
	do_duties(host, &host->outputs);
	sim_host_wake_at(host, rs_agenda_deadline(&host->site.agenda));
}

void sim_host_wake_at(struct sim_host *host, uint64_t time)
{
	time = rs_max(time, sim_now);
	if (time >= host->next_turn)
		return;
	host->next_turn = time;
	sim_schedule((struct sim_event){ .time = time, .run = take_turn, .target = host });
}

void sim_host_wake(struct sim_host *host)
{
	sim_host_wake_at(host, sim_now + sim_between(RS_MICROSECOND, sim_setup.reaction_time));
}

void sim_host_kill(struct sim_host *host)
{
	host->dead = true;
	sim_tcp_close_all(host);
	sim_account_clear(host->account);
}

static uint64_t read_clock(struct rs_site *site)
{
	return sim_now;
}

static enum rs_crowding read_crowding(struct rs_site *site)
{
	return rs_container_of(site, struct sim_host, site)->crowded ? RS_FULL : RS_ROOMY;
}

static void add_interface(struct sim_host *host, size_t cable)
{
	struct sim_interface *interface = &host->interfaces[cable];
	struct rs_device *device = &interface->device;

	*interface = (struct sim_interface){
		.host = host,
		.cable = cable,
		.device = { .index = (unsigned int)cable + 2,
			    .mtu = 1500,
			    .enabled = true,
			    .up = true },
	};
	if (cable == sim_setup.cable_count) {
		interface->ip = rs_ip_from_v4((uint8_t[]){ 127, 0, 0, 1 });
		device->kind = RS_DEVICE_LOOPBACK;
		strncpy(device->name, "lo", sizeof(device->name));
	} else if (cable > sim_setup.cable_count) {
		interface->ip = rs_ip_from_v4((uint8_t[]){ 172, 17, 0, 1 });
		device->kind = RS_DEVICE_BRIDGE;
		strncpy(device->name, "docker0", sizeof(device->name));
	} else {
		device->speed = sim_setup.hides_speed ? 0 : sim_setup.cables[cable].rate;
		device->rdma = sim_setup.has_rdma;
		strncpy(device->name, "eth0", sizeof(device->name));
		device->name[3] = (char)('0' + cable);
	}
}

void sim_setup_reset(void)
{
	static struct rs_settings defaults;

	if (!defaults.links)
		sim_check(sodium_init() >= 0 && !rs_settings_load(&defaults),
			  "the settings cannot be loaded");
	sim_setup = (struct sim_setup){ .settings = defaults };
}

void sim_hosts_start(void)
{
	sim_buffers_reset();
	sim_tcp_reset_counts();
	sim_for_each_host(host) {
		*host = (struct sim_host){ .index = (size_t)(host - sim_hosts),
					   .next_turn = RS_NEVER,
					   .account = sim_open_account() };
		rs_list_init(&host->listeners);
		rs_list_init(&host->sockets);
		rs_list_init(&host->inputs);
		rs_list_init(&host->programs);
		rs_list_init(&host->outputs);
		for (size_t cable = 0; cable <= sim_setup.cable_count + sim_setup.has_bridge;
		     cable++)
			add_interface(host, cable);
		sim_host_assign_addresses(host);
		sim_for_each_interface(interface, host)
			interface->known_ip = interface->ip;
		sim_host_enter(host);
		rs_site_init(&host->site, &sim_setup.settings, read_clock);
		host->site.crowding = read_crowding;
		rs_memory_init(&host->memory);
		list_locals(host);
		sim_host_wake_at(host, sim_now);
	}
}

void sim_hosts_finish(void)
{
	sim_for_each_host(host) {
		if (host->dead)
			continue;
		sim_host_enter(host);
		rs_agenda_run_tasks(&host->site.agenda);
		sim_check(rs_agenda_deadline(&host->site.agenda) == RS_NEVER,
			  "host %zu has a timer left", host->index);
		rs_memory_destroy(&host->memory);
		rs_site_destroy(&host->site);
		sim_check(!host->account->bytes, "host %zu leaks %zu bytes", host->index,
			  host->account->bytes);
		sim_for_each_interface(interface, host)
			sim_check(!interface->holds, "host %zu still holds %s", host->index,
				  interface->device.name);
	}
	sim_buffers_check();
}
