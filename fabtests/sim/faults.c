/* faults.c: putting faults in force, and choosing them. */
#include "faults.h"

#include "tcp.h"

#define FAULT_LIMIT 12
/* A peer whose every address refuses for 3 s is dead. */
#define REFUSAL_LIMIT (2500 * RS_MILLISECOND)

struct planned {
	struct sim_fault fault;
	uint64_t packet; /* that sets it off, or 0 if the clock does */
	bool pending;
	bool cuts_off;
};

struct sim_weather sim_weather;

static struct {
	struct planned faults[FAULT_LIMIT];
	size_t count;
	uint64_t packets;
	uint64_t allowance; /* how much longer hosts may be out of reach, in all */
	uint64_t refusals_end;
} plan;

static const char *const fault_names[] = {
	"reset",	 "refusal", "outgoing loss", "incoming loss", "total loss", "large loss",
	"light loss",	 "delay",   "slowness",	     "no carrier",    "link down",  "new address",
	"moved address", "no RDMA", "drain",	     "no memory",     "stop",	    "kill",
};

static void reset_sockets(struct sim_interface *interface)
{
	rs_list_for_each_safe(socket, &interface->host->sockets, struct sim_socket, node) {
		if (socket->interface == interface)
			sim_tcp_reset(socket, sim_chance(50));
	}
}

static void impair(struct sim_interface *interface, const struct sim_fault *fault, int step)
{
	struct sim_impairments *impairments = &interface->impairments;
	int *const counts[] = {
		[SIM_FAULT_REFUSE] = &impairments->refuses,
		[SIM_FAULT_DROP_OUTGOING] = &impairments->drops_outgoing,
		[SIM_FAULT_DROP_INCOMING] = &impairments->drops_incoming,
		[SIM_FAULT_DROP_LARGE] = &impairments->drops_large,
		[SIM_FAULT_DROP_SOME] = &impairments->drops_some,
		[SIM_FAULT_SLOW] = &impairments->slow,
		[SIM_FAULT_NO_CARRIER] = &impairments->no_carrier,
		[SIM_FAULT_SET_DOWN] = &impairments->disabled,
		[SIM_FAULT_READDRESS] = &impairments->readdressed,
		[SIM_FAULT_NO_RDMA] = &impairments->no_rdma,
		[SIM_FAULT_DRAIN] = &impairments->drained,
	};

	switch (fault->kind) {
	case SIM_FAULT_RESET:
		if (step > 0)
			reset_sockets(interface);
		break;
	case SIM_FAULT_DROP_ALL:
		impairments->drops_outgoing += step;
		impairments->drops_incoming += step;
		break;
	case SIM_FAULT_DELAY:
		impairments->delay += (uint64_t)step * fault->duration;
		break;
	default:
		*counts[fault->kind] += step;
	}
}

static void apply(const struct sim_fault *fault, int step)
{
	struct sim_host *host = fault->host;

	sim_trace("FAULT %s: %s at host %zu, cables %x", step > 0 ? "begins" : "ends",
		  fault_names[fault->kind], host->index, fault->cables);
	sim_weather.last_change = sim_now;
	/* Programs give up their plans when a peer that they wait for is in trouble. */
	sim_for_each_host(any)
		sim_host_wake(any);
	if (fault->kind == SIM_FAULT_KILL) {
		sim_host_kill(host);
	} else if (fault->kind == SIM_FAULT_STOP) {
		host->stopped += step;
		sim_weather.stopped_long[host->index] |=
			fault->duration >= sim_setup.settings.peer_timeout / 4;
	} else if (fault->kind == SIM_FAULT_NO_MEMORY) {
		host->account->starved += step;
	} else if (fault->kind == SIM_FAULT_MOVE) {
		host->traded ^= sim_setup.cable_count > 1;
	} else {
		for (size_t cable = 0; cable < sim_setup.cable_count; cable++) {
			if (fault->cables & 1U << cable)
				impair(&host->interfaces[cable], fault, step);
		}
	}
	sim_weather.lost_address[host->index] |=
		fault->kind >= SIM_FAULT_SET_DOWN && fault->kind <= SIM_FAULT_MOVE;
	/* A process that is stopped cannot tell its peers of a new address. */
	sim_weather.cut_off[host->index] |=
		sim_weather.lost_address[host->index] && sim_weather.stopped_long[host->index];
	sim_host_assign_addresses(host);
}

static void on_heal(const struct sim_event *event)
{
	sim_weather.in_force--;
	apply(event->target, -1);
}

void sim_fault_start(const struct sim_fault *fault)
{
	struct sim_fault *kept;

	apply(fault, 1);
	if (fault->duration == RS_NEVER)
		return;
	kept = sim_allocate(sizeof(*kept));
	*kept = *fault;
	sim_weather.in_force++;
	sim_schedule((struct sim_event){
		.time = sim_now + fault->duration, .run = on_heal, .target = kept });
}

static void on_due(const struct sim_event *event)
{
	struct planned *planned = event->target;
	struct sim_fault *fault = &planned->fault;

	if (!planned->pending)
		return;
	planned->pending = false;
	if (fault->kind == SIM_FAULT_REFUSE) {
		if (!plan.refusals_end)
			plan.refusals_end = sim_now + REFUSAL_LIMIT;
		if (sim_now + fault->duration > plan.refusals_end)
			return;
	}
	sim_weather.cut_off[fault->host->index] |= planned->cuts_off;
	sim_fault_start(fault);
}

static void schedule(struct planned *planned, uint64_t delay)
{
	sim_schedule(
		(struct sim_event){ .time = sim_now + delay, .run = on_due, .target = planned });
}

/* Counting packets aims at the stages that take little time: a handshake, a piece, a close. */
static void on_packet(uint64_t count)
{
	plan.packets = count;
	for (size_t i = 0; i < plan.count; i++) {
		if (plan.faults[i].packet == count)
			schedule(&plan.faults[i], 0);
	}
}

static struct planned *add(enum sim_fault_kind kind, uint64_t duration)
{
	struct planned *planned = &plan.faults[plan.count++];

	*planned = (struct planned){ .fault = { .kind = kind, .duration = duration },
				     .pending = true };
	planned->fault.host = &sim_hosts[sim_below(sim_setup.host_count)];
	planned->fault.cables =
		sim_chance(35) ? SIM_ALL_CABLES : 1U << sim_below(sim_setup.cable_count);
	return planned;
}

static struct planned *add_passing(void)
{
	enum sim_fault_kind kind = sim_chance(20) ? SIM_FAULT_RESET : sim_below(SIM_FAULT_KILL);
	uint64_t longest = sim_chance(90) ? RS_SECOND : plan.allowance / 2;
	uint64_t duration =
		rs_min(sim_scaled(RS_MILLISECOND, rs_max(longest, RS_SECOND)), plan.allowance / 2);
	struct planned *planned = add(kind, duration);

	/* What is sent as a delay ends is held up as long again. */
	plan.allowance -= kind == SIM_FAULT_DELAY ? 2 * duration : duration;
	/* The first cable always heals, so that a way remains. */
	if (!(planned->fault.cables & 1) && kind != SIM_FAULT_DELAY && kind != SIM_FAULT_STOP &&
	    kind != SIM_FAULT_REFUSE && kind != SIM_FAULT_MOVE && kind != SIM_FAULT_NO_MEMORY &&
	    sim_chance(25))
		planned->fault.duration = RS_NEVER;
	return planned;
}

static void set_off(struct planned *planned, uint64_t span)
{
	if (sim_chance(60))
		planned->packet = sim_scaled(1, 600);
	else
		schedule(planned, sim_between(0, span));
}

void sim_weather_plan(uint64_t span, uint64_t longest_stop)
{
	uint64_t timeout = sim_setup.settings.peer_timeout;

	memset(&plan, 0, sizeof(plan));
	sim_weather = (struct sim_weather){ .last_change = sim_now };
	sim_tcp_on_packet = on_packet;
	plan.allowance = timeout / 2;
	for (size_t count = sim_below(7); count; count--)
		set_off(add_passing(), span);
	if (sim_chance(4))
		set_off(add(SIM_FAULT_STOP, sim_between(longest_stop / 2, longest_stop)), span);
	if (sim_chance(6))
		set_off(add(SIM_FAULT_KILL, RS_NEVER), span);
	if (sim_chance(3)) {
		uint64_t duration = sim_between(timeout / 2, 2 * timeout);
		struct planned *partition =
			add(sim_chance(50) ? SIM_FAULT_DROP_ALL : SIM_FAULT_NO_CARRIER, duration);

		partition->fault.cables = SIM_ALL_CABLES;
		partition->cuts_off = true;
		set_off(partition, span);
	}
}

void sim_weather_calm(void)
{
	for (size_t i = 0; i < plan.count; i++)
		plan.faults[i].pending = false;
}

void sim_weather_gust(void)
{
	if (plan.count < FAULT_LIMIT && sim_chance(50)) {
		uint64_t packet = plan.packets + sim_scaled(1, 12);

		add_passing()->packet = packet;
	}
}
