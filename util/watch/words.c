/* words.c: names, states and events, as every view tells of them. */
#include "watch/words.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "text.h"

#define NOTABLE_ABSENCE_MS 1000

struct rs_human rs_words_name_process(const json_t *process)
{
	const char *key = json_object_get(process, "rank") ? "rank" : "pid";
	struct rs_human name;

	snprintf(name.text, sizeof(name.text), "%s %" PRIu64, key,
		 rs_json_get_number(process, key));
	return name;
}

struct rs_human rs_words_name_peer(const json_t *object, const char *rank_key, const char *id_key)
{
	struct rs_human name = { "unknown peer" };

	if (json_object_get(object, rank_key))
		snprintf(name.text, sizeof(name.text), "rank %" PRIu64,
			 rs_json_get_number(object, rank_key));
	else if (json_object_get(object, id_key))
		snprintf(name.text, sizeof(name.text), "peer %s", rs_json_get_text(object, id_key));
	return name;
}

enum rs_tone rs_words_tone_of(const char *state)
{
	if (rs_items_have("open active up", ' ', state))
		return RS_TONE_GOOD;
	if (rs_items_have("unreachable dead down", ' ', state))
		return RS_TONE_BAD;
	return rs_items_have("connecting,drained,part drained,failing", ',', state)
		       ? RS_TONE_WARNING
		       : RS_TONE_PLAIN;
}

const char *rs_words_interface_state(const json_t *interface)
{
	if (!rs_json_get_flag(interface, "up"))
		return "down";
	if (rs_json_get_flag(interface, "drained"))
		return "drained";
	return rs_json_get_number(interface, "down_paths") ? "failing" : "up";
}

char *rs_words_describe_event(const json_t *event, enum rs_tone *tone)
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
	struct rs_human peer = rs_words_name_peer(event, "peer_rank", "peer"), more = { "" };

	if (rs_json_get_number(event, "count") > 1)
		snprintf(more.text, sizeof(more.text), " (and %" PRIu64 " more)",
			 rs_json_get_number(event, "count") - 1);
	*tone = RS_TONE_BAD;
	if (rs_json_is(event, "kind", "path_failed"))
		return rs_text_format("%s lost a path to %s%s: %s",
				      *interface ? interface : "a route", peer.text, more.text,
				      why);
	if (rs_json_is(event, "kind", "peer_dead"))
		return rs_text_format("%s%s is dead: %s", peer.text, more.text, why);
	for (size_t i = 0; i < rs_count_of(kinds); i++) {
		*tone = kinds[i].tone;
		if (rs_json_is(event, "kind", kinds[i].kind))
			return rs_text_format("%s %s", interface, kinds[i].text);
	}
	*tone = RS_TONE_PLAIN;
	return rs_text_format("%s %s %s", rs_json_get_text(event, "kind"), interface, why);
}

struct rs_human rs_words_time_of(const json_t *event)
{
	time_t seconds = (time_t)(rs_json_get_number(event, "unix_ms") / 1000);
	struct rs_human text = { "" };
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(text.text, sizeof(text.text), "%b %e %T", &local);
	return text;
}

void rs_words_print_process(const json_t *process)
{
	uint64_t away = rs_json_get_number(process, "away_ms");

	rs_screen_print(RS_TONE_HEADING, "%s", rs_words_name_process(process).text);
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

void rs_words_print_absences(const json_t *census)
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
