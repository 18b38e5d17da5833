/* venue.c: from the options to a meeting. */
#include "trial/venue.h"

#include <string.h>

#include "libfabric.h"
#include "screen.h"

static int (*chosen_work)(struct rs_meeting *meeting, const json_t *request);
static const char *chosen_subcommand;

static int attend(struct rs_meeting *meeting, json_t *request)
{
	json_t *all = rs_meeting_share(
		meeting, json_pack("{ss so}", "subcommand", chosen_subcommand, "request", request));
	const json_t *item;
	int status;
	size_t i;

	json_array_foreach(all, i, item)
		if (!rs_json_is(item, "subcommand", chosen_subcommand))
			rs_fail(RS_EXIT_FAILED, "the other end runs `ripstop %s`",
				rs_json_get_text(item, "subcommand"));
	if (meeting->rank)
		rs_note_silence();
	status = chosen_work(meeting, json_object_get(json_array_get(all, 0), "request"));
	json_decref(all);
	/* A launcher ends the whole job as soon as one rank has failed. */
	rs_screen_finish(status);
	rs_meeting_close(meeting);
	return status;
}

static void attend_as_guest(struct rs_meeting *meeting)
{
	attend(meeting, json_null());
}

static struct rs_meeting *meet(const struct rs_venue *venue, const char *host)
{
	struct rs_meeting *meeting;

	if (venue->stdio)
		return rs_meeting_on_stdio();
	if (venue->listen)
		return rs_meeting_listen(
			chosen_subcommand,
			rs_option_number("--port", venue->port ?: "0", 0, UINT16_MAX));
	if (venue->connect)
		return rs_meeting_connect(venue->connect);
	if (host)
		return rs_meeting_by_shell(venue->shell ?: "ssh", host, chosen_subcommand);
	meeting = rs_meeting_of_launcher();
	if (meeting)
		return meeting;
	rs_libfabric_load(NULL);
	return rs_meeting_with_child(attend_as_guest);
}

int rs_venue_run(const struct rs_venue *venue, const char *subcommand, char **operands,
		 json_t *request, int (*work)(struct rs_meeting *meeting, const json_t *request))
{
	const char *host = *operands;

	rs_options_limit_operands(operands, 1);
	if (!!host + !!venue->connect + venue->listen + venue->stdio > 1)
		rs_usage_error("give only one of a host, --listen and --connect");
	if (venue->port && !venue->listen)
		rs_usage_error("--port goes with --listen");
	if (venue->shell && !host)
		rs_usage_error("--rsh goes with a host");
	/* The remote shell would take it for an option. */
	if (host && (*host == '-' || !*host))
		rs_usage_error("'%s' is no host name", host);
	chosen_work = work;
	chosen_subcommand = subcommand;
	return attend(meet(venue, host), request);
}
