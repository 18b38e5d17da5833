/* oddities.c: the host on a rail whose MTU, speed or RDMA is not that of the others. */
#include <inttypes.h>
#include <stdlib.h>

#include "doctor/examine.h"
#include "human.h"
#include "text.h"

struct trait {
	uint64_t (*read)(const struct rs_end *end); /* 0 if unknown; the higher, the better */
	struct rs_human (*describe)(uint64_t value);
	const char *remedy;
};

static uint64_t read_mtu(const struct rs_end *end)
{
	return end->mtu;
}

static struct rs_human describe_mtu(uint64_t mtu)
{
	struct rs_human human;

	snprintf(human.text, sizeof(human.text), "MTU %" PRIu64, mtu);
	return human;
}

static uint64_t read_speed(const struct rs_end *end)
{
	return end->speed;
}

static uint64_t read_rdma(const struct rs_end *end)
{
	return end->up ? 1 + end->rdma : 0;
}

static struct rs_human describe_rdma(uint64_t value)
{
	return value > 1 ? (struct rs_human){ "RDMA" } : (struct rs_human){ "no RDMA" };
}

static const struct trait traits[] = {
	{ read_mtu, describe_mtu,
	  "Give all hosts on the rail one MTU, with `ip link set INTERFACE mtu N`." },
	{ read_speed, rs_human_speed,
	  "Check the cable and the switch port: `ethtool INTERFACE` shows what they agreed on." },
	{ read_rdma, describe_rdma, "`ripstop devices` on the host with no RDMA says why." },
};

/* Returns a member that has the commonest value; of equally common ones, the best. */
static size_t find_usual(const uint64_t *values, size_t count, size_t *most)
{
	size_t usual = 0;

	*most = 0;
	for (size_t i = 0; i < count; i++) {
		size_t same = 0;

		for (size_t j = i; j < count && values[i]; j++)
			same += values[j] == values[i];
		if (same > *most || (same == *most && values[i] > values[usual])) {
			usual = i;
			*most = same;
		}
	}
	return usual;
}

static void compare(json_t *findings, const struct rs_roster *roster,
		    const struct rs_end *const *ends, const struct trait *trait)
{
	uint64_t *values = rs_allocate(roster->count, sizeof(*values));
	size_t usual, most;
	char *others;

	for (size_t i = 0; i < roster->count; i++)
		values[i] = ends[i] ? trait->read(ends[i]) : 0;
	usual = find_usual(values, roster->count, &most);
	others = most > 1 ? rs_text_format("%zu other hosts have", most)
			  : rs_text_format("%s has", roster->members[usual].name);
	for (size_t i = 0; i < roster->count; i++) {
		json_t *finding;

		if (!values[i] || values[i] == values[usual])
			continue;
		finding = rs_finding_add(findings, RS_FINDING_WARNING, "network",
					 "%s of %s has %s, where %s %s", ends[i]->interface,
					 roster->members[i].name, trait->describe(values[i]).text,
					 others, trait->describe(values[usual]).text);
		rs_finding_remedy(finding, "%s", trait->remedy);
		rs_finding_name_host(finding, roster->members[i].name);
	}
	free(others);
	free(values);
}

/* Each rack may have subnets of its own, so a host that has as many addresses lacks none. */
static void find_absent(json_t *findings, const struct rs_roster *roster, const char *subnet,
			const struct rs_end *const *ends)
{
	size_t present = 0, fewest = SIZE_MAX;

	for (size_t i = 0; i < roster->count; i++) {
		present += ends[i] != NULL;
		fewest = ends[i] ? rs_min(fewest, roster->members[i].end_count) : fewest;
	}
	for (size_t i = 0; i < roster->count && 2 * present > roster->count; i++) {
		json_t *finding;

		if (ends[i] || roster->members[i].end_count >= fewest)
			continue;
		finding = rs_finding_add(findings, RS_FINDING_WARNING, "network",
					 "%s has no address in %s, where %zu other hosts have one",
					 roster->members[i].name, subnet, present);
		rs_finding_remedy(finding, "`ripstop devices` there shows its interfaces.");
		rs_finding_name_host(finding, roster->members[i].name);
	}
}

void rs_examine_oddities(json_t *findings, const struct rs_roster *roster, const char *subnet,
			 const struct rs_end *const *ends)
{
	for (size_t i = 0; i < rs_count_of(traits); i++)
		compare(findings, roster, ends, &traits[i]);
	if (subnet)
		find_absent(findings, roster, subnet, ends);
}
