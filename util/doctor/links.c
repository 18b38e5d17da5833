/* links.c: trying each link between two processes of this host. */
#include <stdlib.h>

#include "doctor/examine.h"
#include "trial/station.h"

static const char *remedy_for(const struct rs_outcome *outcome)
{
	if (outcome->corrupt)
		return "Run no job over this link, and report it with `ripstop ping --json`.";
	if (outcome->route.link == RS_LINK_SHM)
		return "Let processes use memfd_create and Unix sockets, which a sandbox may deny.";
	if (outcome->route.link == RS_LINK_VERBS)
		return "Check `ulimit -l` and the rights on /dev/infiniband, and try `rping`.";
	return "Check FI_RIPSTOP_LINKS and FI_RIPSTOP_PORTS, and that no firewall keeps this host "
	       "from calling itself. `FI_LOG_LEVEL=info ripstop ping` says more.";
}

static void judge_links(json_t *findings, const struct rs_sweep *sweep)
{
	json_t *working = json_array();
	char *list;

	for (const struct rs_outcome *outcome = sweep->outcomes;
	     outcome < sweep->outcomes + sweep->count; outcome++) {
		const struct rs_end *end = outcome->route.ends[0];
		bool chosen = outcome->route.link == RS_LINK_AUTO;
		json_t *name = rs_json_format(
			"%s%s%s", chosen ? "a job" : rs_route_link_name(&outcome->route),
			end ? " on " : "", end ? end->interface : "");

		if (outcome->failed_step)
			rs_finding_remedy(rs_finding_add(findings,
							 chosen || outcome->corrupt
								 ? RS_FINDING_ERROR
								 : RS_FINDING_WARNING,
							 "links", "%s fails within the host: %s",
							 json_string_value(name), outcome->error),
					  "%s", remedy_for(outcome));
		else if (!chosen)
			json_array_append(working, name);
		json_decref(name);
	}
	list = rs_findings_list(working);
	if (*list)
		rs_finding_add(findings, RS_FINDING_OK, "links",
			       "send, write and read work within the host by %s", list);
	free(list);
	json_decref(working);
}

static const struct rs_check_plan *local_plan;

static void try_links(struct rs_meeting *meeting, json_t *findings)
{
	struct rs_roster roster;
	struct rs_sweep sweep;

	rs_roster_open(&roster, meeting, true);
	rs_sweep_run(&sweep, meeting, &roster, local_plan);
	if (findings)
		judge_links(findings, &sweep);
	rs_sweep_close(&sweep);
	rs_roster_close(&roster);
	rs_meeting_close(meeting);
}

static void try_links_as_guest(struct rs_meeting *meeting)
{
	try_links(meeting, NULL);
}

void rs_examine_links(json_t *findings, const struct rs_check_plan *plan)
{
	local_plan = plan;
	rs_station_prepare();
	try_links(rs_meeting_with_child(try_links_as_guest), findings);
}
