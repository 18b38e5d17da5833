/* census.c: joining the engines' answers to what the kernel says of their processes. */
#include "watch/census.h"

#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "host.h"
#include "text.h"
#include "watch/process.h"

#define NOTABLE_ABSENCE_MS 1000

bool rs_census_is(const json_t *object, const char *key, const char *value)
{
	return !strcmp(rs_json_get_text(object, key), value);
}

bool rs_census_has_answered(const json_t *process)
{
	return rs_census_is(process, "state", "running");
}

static json_t *name_of_user(uid_t user)
{
	const struct passwd *entry = getpwuid(user);

	return entry ? rs_json_text(entry->pw_name) : rs_json_format("%u", user);
}

static json_t *make_process(const struct rs_reply *reply)
{
	struct rs_process known = { 0 };
	json_t *process;

	if (reply->visible)
		rs_process_read(reply->pid, &known);
	process = json_pack("{si si so so ss}", "pid", reply->pid, "parent", known.parent,
			    "command", rs_json_text(known.command), "user",
			    name_of_user(reply->user), "state", "running");
	json_object_update_new(process, rs_answer_blank());
	return process;
}

static void mark_unanswered(json_t *process, const struct rs_reply *reply, const char *state,
			    const char *why)
{
	struct rs_launch launch = { .rank = RS_NO_RANK };

	json_object_set_new(process, "state", json_string(state));
	json_object_set_new(process, "why", rs_json_text(why));
	if (reply->visible)
		rs_process_read_launch(reply->pid, &launch);
	if (launch.rank != RS_NO_RANK)
		json_object_set_new(process, "rank", json_integer(launch.rank));
	if (launch.job[0])
		json_object_set_new(process, "job", rs_json_text(launch.job));
}

static void take_reply(json_t *process, const struct rs_reply *reply, bool pending)
{
	char *why;

	switch (reply->state) {
	case RS_REPLY_ANSWERED:
		why = rs_answer_merge(process, reply->text, pending);
		if (why)
			mark_unanswered(process, reply, "refused", why);
		free(why);
		break;
	case RS_REPLY_STOPPED:
		mark_unanswered(process, reply, "stopped",
				"it is stopped, by a signal or a debugger");
		break;
	case RS_REPLY_SILENT:
		mark_unanswered(
			process, reply, "silent",
			"it did not answer in time: it may be frozen, or out of descriptors");
		break;
	default:
		mark_unanswered(process, reply, "refused",
				"it hung up: in a container it may not know this user");
	}
}

static int compare_processes(const void *first, const void *second)
{
	static const char *const numbers[] = { "parent", "rank", "pid" };
	const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
	int order = strcmp(rs_json_get_text(a, "job"), rs_json_get_text(b, "job"));

	for (size_t i = 0; i < rs_count_of(numbers) && !order; i++)
		order = (rs_json_get_number(a, numbers[i]) > rs_json_get_number(b, numbers[i])) -
			(rs_json_get_number(a, numbers[i]) < rs_json_get_number(b, numbers[i]));
	return order;
}

static json_t *in_order(json_t *by_key)
{
	json_t **sorted = rs_allocate(json_object_size(by_key) + 1, sizeof(json_t *));
	json_t *processes = json_array(), *process;
	size_t count = 0;
	const char *key;

	json_object_foreach(by_key, key, process)
		sorted[count++] = process;
	qsort(sorted, count, sizeof(json_t *), compare_processes);
	for (size_t i = 0; i < count; i++)
		json_array_append(processes, sorted[i]);
	free(sorted);
	return processes;
}

json_t *rs_census_take(const struct rs_question *question)
{
	json_t *by_key = json_object(), *hidden = json_object(), *census;
	size_t count;
	struct rs_reply *replies = rs_ask(question, &count);

	for (const struct rs_reply *reply = replies; reply < replies + count; reply++) {
		char key[48];

		snprintf(key, sizeof(key), "%d %d %u", reply->pid, reply->visible, reply->user);
		if (reply->state == RS_REPLY_FOREIGN)
			json_object_set_new(hidden, key, json_true());
		if (reply->state >= RS_REPLY_FOREIGN)
			continue;
		if (!json_object_get(by_key, key))
			json_object_set_new(by_key, key, make_process(reply));
		take_reply(json_object_get(by_key, key), reply,
			   !strcmp(question->request, "pending"));
	}
	census = json_pack("{so si so}", "host", rs_json_text(rs_host_name()), "hidden_processes",
			   (int)json_object_size(hidden), "processes", in_order(by_key));
	rs_replies_free(replies, count);
	json_decref(by_key);
	json_decref(hidden);
	return census;
}

bool rs_census_has_chosen(const json_t *census, const struct rs_question *question)
{
	bool all = true;

	for (size_t i = 0; i < question->pid_count; i++) {
		bool found = false;

		rs_json_each(process, census, "processes")
			found |= rs_json_get_number(process, "pid") == (uint64_t)question->pids[i];
		if (!found)
			rs_note("process %d does not use Ripstop, or is not yours",
				question->pids[i]);
		all &= found;
	}
	return all;
}

struct rs_human rs_census_name_process(const json_t *process)
{
	const char *key = json_object_get(process, "rank") ? "rank" : "pid";
	struct rs_human name;

	snprintf(name.text, sizeof(name.text), "%s %" PRIu64, key,
		 rs_json_get_number(process, key));
	return name;
}

struct rs_human rs_census_name_peer(const json_t *object, const char *rank_key, const char *id_key)
{
	struct rs_human name = { "unknown peer" };

	if (json_object_get(object, rank_key))
		snprintf(name.text, sizeof(name.text), "rank %" PRIu64,
			 rs_json_get_number(object, rank_key));
	else if (json_object_get(object, id_key))
		snprintf(name.text, sizeof(name.text), "peer %s", rs_json_get_text(object, id_key));
	return name;
}

enum rs_tone rs_census_tone_of(const char *state)
{
	if (rs_items_have("open active up", ' ', state))
		return RS_TONE_GOOD;
	if (rs_items_have("unreachable dead down", ' ', state))
		return RS_TONE_BAD;
	return rs_items_have("connecting,drained,part drained,failing", ',', state)
		       ? RS_TONE_WARNING
		       : RS_TONE_PLAIN;
}

bool rs_census_is_troubled(const json_t *peer)
{
	rs_json_each(path, peer, "paths") {
		if (rs_census_is(path, "state", "down"))
			return true;
	}
	return rs_json_get_flag(peer, "out_of_credit") ||
	       !(rs_census_is(peer, "state", "open") || rs_census_is(peer, "state", "closed"));
}

const char *rs_census_interface_state(const json_t *interface)
{
	if (!rs_json_get_flag(interface, "up"))
		return "down";
	if (rs_json_get_flag(interface, "drained"))
		return "drained";
	return rs_json_get_number(interface, "down_paths") ? "failing" : "up";
}

char *rs_census_describe_event(const json_t *event, enum rs_tone *tone)
{
	static const struct {
		const char *kind, *text;
		enum rs_tone tone;
	} kinds[] = {
		{ "interface_down", "went down", RS_TONE_BAD },
		{ "interface_removed", "was removed", RS_TONE_BAD },
		{ "interface_up", "came up", RS_TONE_GOOD },
		{ "paths_back", "has working paths again", RS_TONE_GOOD },
		{ "drained", "was told to drain", RS_TONE_WARNING },
		{ "undrained", "was undrained", RS_TONE_GOOD },
	};
	const char *interface = rs_json_get_text(event, "interface");
	const char *why = rs_json_get_text(event, "why");
	struct rs_human peer = rs_census_name_peer(event, "peer_rank", "peer"), more = { "" };

	if (rs_json_get_number(event, "count") > 1)
		snprintf(more.text, sizeof(more.text), " (and %" PRIu64 " more)",
			 rs_json_get_number(event, "count") - 1);
	*tone = RS_TONE_BAD;
	if (rs_census_is(event, "kind", "path_failed"))
		return rs_text_format("%s lost a path to %s%s: %s",
				      *interface ? interface : "a route", peer.text, more.text,
				      why);
	if (rs_census_is(event, "kind", "peer_dead"))
		return rs_text_format("%s%s is dead: %s", peer.text, more.text, why);
	for (size_t i = 0; i < rs_count_of(kinds); i++) {
		*tone = kinds[i].tone;
		if (rs_census_is(event, "kind", kinds[i].kind))
			return rs_text_format("%s %s", interface, kinds[i].text);
	}
	*tone = RS_TONE_PLAIN;
	return rs_text_format("%s %s %s", rs_json_get_text(event, "kind"), interface, why);
}

struct rs_human rs_census_time_of(const json_t *event)
{
	time_t seconds = (time_t)(rs_json_get_number(event, "unix_ms") / 1000);
	struct rs_human text = { "" };
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(text.text, sizeof(text.text), "%b %e %T", &local);
	return text;
}

void rs_census_print_process(const json_t *process)
{
	uint64_t away = rs_json_get_number(process, "away_ms");

	rs_screen_print(RS_TONE_HEADING, "%s", rs_census_name_process(process).text);
	if (json_object_get(process, "ranks"))
		rs_screen_print(RS_TONE_PLAIN, " of %" PRIu64,
				rs_json_get_number(process, "ranks"));
	rs_screen_print(RS_TONE_PLAIN, ": %s", rs_json_get_text(process, "command"));
	if (json_object_get(process, "rank"))
		rs_screen_print(RS_TONE_PLAIN, ", pid %" PRIu64,
				rs_json_get_number(process, "pid"));
	rs_screen_print(RS_TONE_PLAIN, ", user %s", rs_json_get_text(process, "user"));
	if (json_object_get(process, "job"))
		rs_screen_print(RS_TONE_PLAIN, ", job %s", rs_json_get_text(process, "job"));
	if (!rs_census_has_answered(process))
		rs_screen_line(RS_TONE_BAD, ": %s", rs_json_get_text(process, "why"));
	else if (away >= NOTABLE_ABSENCE_MS)
		rs_screen_line(RS_TONE_PLAIN, ", has not polled for %s",
			       rs_human_duration(away * RS_MILLISECOND).text);
	else
		putchar('\n');
}

void rs_census_print_absences(const json_t *census)
{
	uint64_t hidden = rs_json_get_number(census, "hidden_processes");

	if (!json_array_size(json_object_get(census, "processes")))
		rs_screen_line(RS_TONE_PLAIN, "No process%s uses Ripstop on %s.",
			       hidden ? " of yours" : "", rs_json_get_text(census, "host"));
	if (hidden)
		rs_screen_line(RS_TONE_FAINT,
			       "Other users have %" PRIu64
			       " here, which only they and root can see.",
			       hidden);
}
