/* drain.c: `ripstop drain` and `undrain`: moving running jobs off an interface, and back. */
#include <glob.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "options.h"
#include "text.h"
#include "watch/commands.h"
#include "watch/words.h"

#define USUAL_TIMEOUT (60 * RS_SECOND)
#define ANSWER_TIMEOUT (5 * RS_SECOND)
/* Another rail may be between two calls, so a need for the interface must last so long. */
#define NEEDED_FOR (3 * RS_SECOND)
#define ROUND_PAUSE (50 * RS_MILLISECOND)
#define STACK_DEPTH 3

struct order {
	char interface[IF_NAMESIZE];
	bool exists, json;
	uint64_t timeout;
};

static void read_order(struct order *order, const struct rs_command *command, char **arguments)
{
	const char *timeout = NULL;
	const struct rs_option options[] = {
		{ "json", .flag = &order->json },
		{ "timeout", .value = &timeout },
		{ 0 },
	};
	char **operands = rs_options_take(command, options, arguments);
	unsigned int index;

	rs_options_limit_operands(operands, 1);
	if (!*operands)
		rs_usage_error("%s needs the name of an interface", command->name);
	order->timeout = timeout ? rs_option_duration("--timeout", timeout) : USUAL_TIMEOUT;
	index = if_nametoindex(*operands);
	order->exists = index && if_indextoname(index, order->interface);
	if (order->exists)
		return;
	/* One that was taken out for its maintenance can still be undrained. */
	if (command == &rs_command_drain || !**operands || strlen(*operands) >= IF_NAMESIZE ||
	    strpbrk(*operands, " \t\n"))
		rs_fail(RS_EXIT_USAGE,
			"there is no interface '%s'; for an RDMA port give its IP interface, as "
			"`ripstop devices` shows it",
			*operands);
	memcpy(order->interface, *operands, strlen(*operands) + 1);
}

static json_t *ask(const struct order *order, const char *verb)
{
	char *request = rs_text_format("%s %s", verb, order->interface);
	struct rs_question question = { .request = request,
					.timeout = rs_min(order->timeout, ANSWER_TIMEOUT) };
	json_t *census = rs_census_take(&question);

	free(request);
	return census;
}

/* A process that has not answered has its own state in place of the drain's. */
static size_t count_in_state(const json_t *census, const char *state)
{
	size_t count = 0;

	rs_json_each(process, census, "processes")
		count += rs_json_is(process, "drain", state) || rs_json_is(process, "state", state);
	return count;
}

/* Each round looks for processes afresh, and so catches those that have just started. */
static json_t *drain_and_wait(const struct order *order)
{
	const struct timespec pause = { .tv_nsec = ROUND_PAUSE };
	uint64_t began = rs_clock_now(), unneeded_at = began;

	for (;; nanosleep(&pause, NULL)) {
		json_t *census = ask(order, "drain");
		size_t busy = count_in_state(census, "busy") + count_in_state(census, "silent");
		size_t needing = count_in_state(census, "needed");
		uint64_t now = rs_clock_now();

		if (!needing)
			unneeded_at = now;
		if (now - began >= order->timeout ||
		    (!busy && (!needing || now - unneeded_at >= NEEDED_FOR)))
			return census;
		rs_screen_progress("waiting for %zu of %zu processes to leave %s", busy + needing,
				   json_array_size(json_object_get(census, "processes")),
				   order->interface);
		json_decref(census);
	}
}

static RS_PRINTF(2) void add_obstacle(json_t *census, const char *format, ...)
{
	va_list arguments;
	json_t *text;

	va_start(arguments, format);
	text = rs_json_format_list(format, arguments);
	va_end(arguments);
	json_array_append_new(json_object_get(census, "obstacles"), text);
}

static void list_obstacles(json_t *census)
{
	uint64_t hidden = rs_json_get_number(census, "hidden_processes");

	json_object_set_new(census, "obstacles", json_array());
	rs_json_each(process, census, "processes") {
		const char *why =
			!rs_census_has_answered(process)	 ? rs_json_get_text(process, "why")
			: rs_json_is(process, "drain", "needed") ? "it has no other way to a peer"
			: rs_json_is(process, "drain", "busy")
				? "a peer has not moved in time, and may be stopped"
				: NULL;

		if (why)
			add_obstacle(census, "%s (pid %" PRIu64 "): %s",
				     rs_json_get_text(process, "command"),
				     rs_json_get_number(process, "pid"), why);
	}
	if (hidden)
		add_obstacle(census,
			     "other users have %" PRIu64 " process%s here: run this as root",
			     hidden, hidden == 1 ? "" : "es");
}

static bool has_parked_path(const json_t *endpoint, const char *name)
{
	rs_json_each(peer, endpoint, "peers") {
		rs_json_each(path, peer, "paths") {
			if (rs_json_is(path, "state", "parked") &&
			    rs_json_is(path, "interface", name))
				return true;
		}
	}
	return false;
}

static bool is_in_use(const json_t *status, const char *name)
{
	rs_json_each(process, status, "processes") {
		rs_json_each(interface, process, "interfaces") {
			if (rs_json_is(interface, "name", name) &&
			    (rs_json_get_number(interface, "active_paths") ||
			     rs_json_get_number(interface, "standby_paths")))
				return true;
		}
		rs_json_each(endpoint, process, "endpoints") {
			if (has_parked_path(endpoint, name))
				return true;
		}
	}
	return false;
}

/* Jobs know a VLAN, a bond or a bridge by its own name, but its packets pass through the port. */
static void check_stacked(json_t *census, const struct order *order)
{
	struct rs_question question = { .request = "status",
					.timeout = rs_min(order->timeout, ANSWER_TIMEOUT) };
	char *pattern = rs_text_format("/sys/class/net/%s", order->interface);
	json_t *status = NULL;

	for (int depth = 0; depth < STACK_DEPTH; depth++) {
		glob_t uppers = { 0 };

		pattern = rs_reallocate(pattern, strlen(pattern) + sizeof("/upper_*"), 1);
		memcpy(pattern + strlen(pattern), "/upper_*", sizeof("/upper_*"));
		glob(pattern, 0, NULL, &uppers);
		for (size_t i = 0; i < uppers.gl_pathc; i++) {
			const char *name = strrchr(uppers.gl_pathv[i], '/') + strlen("/upper_");

			status = status ?: rs_census_take(&question);
			if (is_in_use(status, name))
				add_obstacle(census, "it carries %s, which is in use: drain that",
					     name);
		}
		globfree(&uppers);
	}
	json_decref(status);
	free(pattern);
}

static void print_json(json_t *census, const struct order *order, bool done)
{
	json_t *blank = rs_answer_blank(), *unused;
	const char *key;

	rs_json_each(process, census, "processes") {
		json_object_foreach(blank, key, unused)
			json_object_del(process, key);
	}
	json_decref(blank);
	json_object_set_new(census, "interface", rs_json_text(order->interface));
	json_object_set_new(census, "done", json_boolean(done));
	rs_json_print(json_incref(census));
}

/* Returns whether it is left to the caller to tell of success. */
static bool report(json_t *census, const struct order *order, const char *failure, int *status)
{
	bool done = !json_array_size(json_object_get(census, "obstacles"));

	rs_screen_clear_progress();
	*status = done ? EXIT_SUCCESS : RS_EXIT_NO;
	if (order->json) {
		print_json(census, order, done);
	} else if (!done) {
		rs_screen_line(RS_TONE_BAD, "%s %s:", order->interface, failure);
		rs_json_each(obstacle, census, "obstacles")
			rs_screen_line(RS_TONE_PLAIN, "  %s", json_string_value(obstacle));
	}
	return done && !order->json;
}

static int run_drain(char **arguments)
{
	struct order order = { 0 };
	json_t *census;
	size_t count;
	int status;

	read_order(&order, &rs_command_drain, arguments);
	census = drain_and_wait(&order);
	list_obstacles(census);
	check_stacked(census, &order);
	count = count_in_state(census, "quiet");
	if (report(census, &order, "is not quiet", &status)) {
		if (count)
			rs_screen_line(
				RS_TONE_GOOD,
				"%s is quiet: %zu process%s off it until `ripstop undrain %s`.",
				order.interface, count, count == 1 ? " keeps" : "es keep",
				order.interface);
		else
			rs_screen_line(RS_TONE_GOOD, "%s is quiet: no process uses Ripstop here.",
				       order.interface);
		rs_screen_line(RS_TONE_PLAIN,
			       "A job that starts later will use it, unless it is set down.");
	} else if (!order.json &&
		   count + count_in_state(census, "busy") + count_in_state(census, "needed")) {
		rs_screen_line(
			RS_TONE_PLAIN,
			"Those that answered leave it when they can, until `ripstop undrain %s`.",
			order.interface);
	}
	json_decref(census);
	return status;
}

static int run_undrain(char **arguments)
{
	struct order order = { 0 };
	json_t *census;
	size_t count;
	int status;

	read_order(&order, &rs_command_undrain, arguments);
	census = ask(&order, "undrain");
	count = count_in_state(census, "undrained");
	if (!count && !order.exists)
		rs_fail(RS_EXIT_USAGE,
			"there is no interface '%s', and none of that name was drained",
			order.interface);
	list_obstacles(census);
	if (report(census, &order, "may still be drained for some", &status)) {
		if (count)
			rs_screen_line(RS_TONE_GOOD, "%zu process%s may use %s again.", count,
				       count == 1 ? "" : "es", order.interface);
		else
			rs_screen_line(RS_TONE_PLAIN, "No process had %s drained.",
				       order.interface);
	}
	json_decref(census);
	return status;
}

const struct rs_command rs_command_drain = {
	.name = "drain",
	.summary = "move running jobs off an interface before maintenance",
	.help = "usage: ripstop drain [--timeout TIME] [--json] IFACE\n"
		"\n"
		"Moves the traffic of your processes on this host, or as root of everybody's, to\n"
		"other rails, in both directions and with no stall. It returns once the interface\n"
		"is quiet. Jobs that start later are not told: set the interface down.\n"
		"\n"
		"  --timeout TIME  how long to wait (default: 60s)\n"
		"  --json          for programs\n"
		"\n"
		"It exits 1, and says why, if the interface may still be in use.\n"
		"\n"
		"Example:\n"
		"  ripstop drain eth1 && ip link set eth1 down\n",
	.run = run_drain,
};

const struct rs_command rs_command_undrain = {
	.name = "undrain",
	.summary = "let running jobs use a drained interface again",
	.help = "usage: ripstop undrain [--timeout TIME] [--json] IFACE\n"
		"\n"
		"Takes a drain back. Traffic returns as soon as paths on the interface work.\n"
		"\n"
		"  --timeout TIME  how long to wait for an answer (default and most: 5s)\n"
		"  --json          for programs\n"
		"\n"
		"It exits 1 if a process could not be told.\n"
		"\n"
		"Example:\n"
		"  ip link set eth1 up && ripstop undrain eth1\n",
	.run = run_undrain,
};
