/* census.c: joining the engines' answers to what the kernel says of their processes. */
#include "watch/census.h"

#include <pwd.h>
#include <stdio.h>

#include "host.h"
#include "process.h"
#include "screen.h"
#include "text.h"

bool rs_census_has_answered(const json_t *process)
{
	return rs_json_is(process, "state", "running");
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

static void take_reply(json_t *process, const struct rs_reply *reply,
		       const struct rs_question *question)
{
	char *why;

	switch (reply->state) {
	case RS_REPLY_ANSWERED:
		why = rs_answer_merge(process, reply->text, question);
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
		take_reply(json_object_get(by_key, key), reply, question);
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

bool rs_census_is_troubled(const json_t *peer)
{
	rs_json_each(path, peer, "paths") {
		if (rs_json_is(path, "state", "down"))
			return true;
	}
	return rs_json_get_flag(peer, "out_of_credit") ||
	       !(rs_json_is(peer, "state", "open") || rs_json_is(peer, "state", "closed"));
}
