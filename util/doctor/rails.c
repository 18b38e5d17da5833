/*
 * rails.c: from the pairs that have trouble on a rail to its cause. A host that has it with every
 * peer has a bad cable or port of its own, and trouble between all hosts is the network's.
 */
#include <stdlib.h>
#include <string.h>

#include "doctor/examine.h"
#include "host.h"
#include "text.h"

#define PAIRS_SHOWN 8

enum trouble {
	NO_TROUBLE,
	TOLD_ELSEWHERE,
	CORRUPT,
	SMALL_MTU,
	NOT_OPEN,
	NO_RDMA,
	BLOCKED,
	DEAD,
	LOSSY,
	UNSTEADY,
	TROUBLE_COUNT
};

static const char *const remedies[TROUBLE_COUNT] = {
	[CORRUPT] = "Run no job on this rail. Test the adapters and the memory of these hosts.",
	[SMALL_MTU] = "Raise the MTU of the switch or router on the way, or lower the hosts' to "
		      "what passes.",
	[NOT_OPEN] = "`FI_LOG_LEVEL=info ripstop ping` on that host says more.",
	[NO_RDMA] = "Compare the ports' GIDs and MTUs in `ripstop devices`, let UDP port 4791 "
		    "through for RoCE, and try `rping`.",
	[BLOCKED] = "UDP gets through, so the cable is good. Let TCP through the firewall "
		    "(FI_RIPSTOP_PORTS picks the ports), and give both ends the same auth key.",
	[DEAD] = "Check the cable and the switch port, then VLAN, routes and firewall. If no "
		 "traffic is meant to go this way, leave it out with FI_RIPSTOP_IFACE.",
	[LOSSY] = "Check the cable and the transceivers, and the errors in `ip -s link`. Other "
		  "traffic that fills the link has the same effect.",
	[UNSTEADY] = "Look for a link that flaps, a wrong MTU on the way, or a host that is "
		     "overloaded.",
};

/* One host on one rail. */
struct seat {
	const struct rs_end *end; /* NULL if it is not on it */
	size_t tried, troubles[TROUBLE_COUNT];
	const struct rs_outcome *examples[TROUBLE_COUNT];
};

/* The routes of one link in one subnet, or between routed interfaces of one name. */
struct rail {
	char *name;
	const struct rs_route *route; /* its first */
	struct seat *seats;
	size_t pairs, working, tried, troubles[TROUBLE_COUNT], shown;
	uint64_t slowest;
};

struct map {
	const struct rs_roster *roster;
	json_t *findings;
	json_t *places; /* of the rails, by link and name */
	struct rail *rails;
	size_t count;
};

/* A verbs route is followed by that for tcp between the same ends, and the last is auto. */
static enum trouble trouble_of(const struct rs_outcome *outcome)
{
	const struct rs_outcome *tcp = NULL;
	const char *step = outcome->failed_step;

	if (outcome->route.link == RS_LINK_VERBS && outcome[1].route.link == RS_LINK_TCP &&
	    outcome[1].route.ends[0] == outcome->route.ends[0])
		tcp = outcome + 1;
	if (outcome->corrupt)
		return CORRUPT;
	if ((step && !strcmp(step, "link")) || (tcp && (tcp->failed_step || tcp->small_mtu)))
		return TOLD_ELSEWHERE;
	if (outcome->small_mtu)
		return SMALL_MTU;
	if (step && !strcmp(step, "open"))
		return NOT_OPEN;
	if (rs_outcome_is_lossy(outcome))
		return tcp && rs_outcome_is_lossy(tcp) ? TOLD_ELSEWHERE : LOSSY;
	if (step && (tcp || outcome->packets))
		return outcome->route.link == RS_LINK_VERBS ? NO_RDMA : BLOCKED;
	if (step)
		return DEAD;
	return outcome->failovers ? UNSTEADY : NO_TROUBLE;
}

static char *name_rail(const struct rs_route *route)
{
	struct rs_subnet subnet = route->ends[0]->subnet;
	char text[RS_IP_TEXT_SIZE];

	if (route->routed)
		return rs_text_format("routed from %s", route->ends[0]->interface);
	for (unsigned int bit = subnet.prefix; bit < 8 * sizeof(subnet.ip); bit++)
		subnet.ip.bytes[bit / 8] &= ~(0x80U >> (bit % 8));
	return rs_text_format("%s/%u", rs_ip_format(&subnet.ip, text), rs_host_prefix(&subnet));
}

/* Of several interfaces that a host has in one subnet, each is on a rail of its own. */
static unsigned int rank_in_subnet(const struct rs_member *member, const struct rs_end *end)
{
	unsigned int rank = 0;

	for (const struct rs_end *other = member->ends; other < end; other++)
		rank += strcmp(other->interface, end->interface) != 0 &&
			rs_subnet_contains(&other->subnet, &end->subnet.ip);
	return rank;
}

static struct rail *find_rail(struct map *map, const struct rs_outcome *outcome)
{
	const struct rs_route *route = &outcome->route;
	char *name = name_rail(route);
	char *key = rs_text_format("%u %u %s", route->link,
				   rank_in_subnet(outcome->members[0], route->ends[0]), name);
	json_t *place = json_object_get(map->places, key);

	if (place) {
		free(name);
	} else {
		place = json_integer((json_int_t)map->count);
		json_object_set_new(map->places, key, place);
		map->rails = rs_reallocate(map->rails, map->count + 1, sizeof(*map->rails));
		map->rails[map->count++] = (struct rail){
			.name = name,
			.route = route,
			.seats = rs_allocate(map->roster->count, sizeof(struct seat)),
		};
	}
	free(key);
	return &map->rails[json_integer_value(place)];
}

static struct seat *seat_of(const struct map *map, const struct rail *rail,
			    const struct rs_outcome *outcome, int side)
{
	return &rail->seats[outcome->members[side] - map->roster->members];
}

static void count_outcome(struct map *map, const struct rs_outcome *outcome)
{
	struct rail *rail = find_rail(map, outcome);
	enum trouble trouble = trouble_of(outcome);

	rail->pairs++;
	rail->working += !outcome->failed_step;
	rail->tried += trouble != TOLD_ELSEWHERE;
	rail->troubles[trouble]++;
	rail->slowest = rs_max(rail->slowest, outcome->round_trip);
	for (int side = 0; side < 2; side++) {
		struct seat *seat = seat_of(map, rail, outcome, side);

		seat->end = outcome->route.ends[side];
		seat->tried += trouble != TOLD_ELSEWHERE;
		seat->troubles[trouble]++;
		seat->examples[trouble] = outcome;
	}
}

static char *describe_trouble(enum trouble trouble, const struct rs_outcome *outcome)
{
	const char *link = rs_route_link_name(&outcome->route);

	switch (trouble) {
	case SMALL_MTU:
		return rs_text_format("packets over %u bytes are lost, though the MTU is %u",
				      outcome->small_mtu,
				      (unsigned int)rs_min(outcome->route.ends[0]->mtu,
							   outcome->route.ends[1]->mtu));
	case LOSSY:
		return rs_text_format("%u of %u packets were lost", outcome->lost,
				      outcome->packets);
	case UNSTEADY:
		return rs_text_format("the %s connection broke and was made good", link);
	case DEAD:
		return rs_text_format("nothing gets through (%s)", outcome->error);
	default:
		return rs_text_format("%s fails (%s)", link, outcome->error);
	}
}

/* Frees @where. */
static json_t *tell(const struct map *map, char *where, enum trouble trouble,
		    const struct rs_outcome *example)
{
	char *what = describe_trouble(trouble, example);
	json_t *finding = rs_finding_add(map->findings,
					 trouble == CORRUPT ? RS_FINDING_ERROR : RS_FINDING_WARNING,
					 "network", "%s: %s", where, what);

	rs_finding_remedy(finding, "%s", remedies[trouble]);
	free(what);
	free(where);
	return finding;
}

static bool is_everywhere(const struct rail *rail, enum trouble trouble)
{
	return rail->tried > 2 && rail->troubles[trouble] == rail->tried;
}

static bool is_at_fault(const struct seat *seat, enum trouble trouble)
{
	return seat->tried > 1 && seat->troubles[trouble] == seat->tried;
}

static void blame_hosts(const struct map *map, const struct rail *rail, enum trouble trouble)
{
	json_t *everywhere = NULL;

	for (size_t i = 0; i < map->roster->count; i++) {
		const char *name = map->roster->members[i].name;
		const struct seat *seat = &rail->seats[i];
		const struct rs_outcome *example = seat->examples[trouble];

		if (example && is_everywhere(rail, trouble)) {
			if (!everywhere)
				everywhere = tell(map,
						  rs_text_format("between all hosts on %s (%s)",
								 seat->end->interface, rail->name),
						  trouble, example);
			rs_finding_name_host(everywhere, name);
		} else if (example && is_at_fault(seat, trouble)) {
			rs_finding_name_host(
				tell(map,
				     rs_text_format("%s of %s (%s), to every other host",
						    seat->end->interface, name, seat->end->address),
				     trouble, example),
				name);
		}
	}
}

static void blame_pair(struct map *map, const struct rs_outcome *outcome)
{
	struct rail *rail = find_rail(map, outcome);
	const struct rs_end *const *ends = outcome->route.ends;
	enum trouble trouble = trouble_of(outcome);
	json_t *finding;

	if (!remedies[trouble] || is_everywhere(rail, trouble) ||
	    is_at_fault(seat_of(map, rail, outcome, 0), trouble) ||
	    is_at_fault(seat_of(map, rail, outcome, 1), trouble) ||
	    (++rail->shown > PAIRS_SHOWN && trouble != CORRUPT))
		return;
	finding =
		tell(map,
		     rs_text_format("between %s of %s (%s) and %s of %s (%s)", ends[0]->interface,
				    outcome->members[0]->name, ends[0]->address, ends[1]->interface,
				    outcome->members[1]->name, ends[1]->address),
		     trouble, outcome);
	rs_finding_name_host(finding, outcome->members[0]->name);
	rs_finding_name_host(finding, outcome->members[1]->name);
}

static json_t *describe_rail(const struct rail *rail)
{
	return json_pack("{ss ss ss sI sI so}", "rail", rail->name, "interface",
			 rail->route->ends[0]->interface, "link", rs_route_link_name(rail->route),
			 "pairs", (json_int_t)rail->pairs, "working_pairs",
			 (json_int_t)rail->working, "slowest_round_trip_ns",
			 rs_json_known(rail->slowest));
}

static void conclude_rail(const struct map *map, const struct rail *rail)
{
	const struct rs_end **ends = rs_allocate(map->roster->count, sizeof(void *));

	if (rail->shown > PAIRS_SHOWN)
		rs_finding_remedy(rs_finding_add(map->findings, RS_FINDING_WARNING, "network",
						 "%zu more pairs have trouble on %s",
						 rail->shown - PAIRS_SHOWN, rail->name),
				  "--json lists them all.");
	for (size_t i = 0; i < map->roster->count; i++)
		ends[i] = rail->seats[i].end;
	/* With both links on a rail, it is looked at once. */
	if (rail->route->link == RS_LINK_TCP ||
	    !(map->roster->members->links & (1U << RS_LINK_TCP)))
		rs_examine_oddities(map->findings, map->roster,
				    rail->route->routed ? NULL : rail->name, ends);
	free(ends);
}

json_t *rs_examine_rails(json_t *findings, const struct rs_roster *roster,
			 const struct rs_sweep *sweep)
{
	struct map map = { .roster = roster, .findings = findings, .places = json_object() };
	json_t *rails = json_array();

	for (size_t i = 0; i < sweep->count; i++)
		if (sweep->outcomes[i].route.ends[0])
			count_outcome(&map, &sweep->outcomes[i]);
	for (size_t i = 0; i < map.count; i++)
		for (enum trouble trouble = CORRUPT; trouble < TROUBLE_COUNT; trouble++)
			blame_hosts(&map, &map.rails[i], trouble);
	for (size_t i = 0; i < sweep->count; i++)
		if (sweep->outcomes[i].route.ends[0])
			blame_pair(&map, &sweep->outcomes[i]);
	for (size_t i = 0; i < map.count; i++) {
		conclude_rail(&map, &map.rails[i]);
		json_array_append_new(rails, describe_rail(&map.rails[i]));
		free(map.rails[i].name);
		free(map.rails[i].seats);
	}
	free(map.rails);
	json_decref(map.places);
	return rails;
}
