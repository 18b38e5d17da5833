/* meter.c: differences between counts, and keeping the events of processes that have ended. */
#include "watch/meter.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "text.h"

struct reading {
	struct rs_meter *meter;
	json_t *counts;
	double seconds;
	uint64_t pid;
};

static uint64_t count_in(const json_t *counts, size_t index)
{
	return json_integer_value(json_array_get(counts, index));
}

static double rate_of(const struct reading *reading, const json_t *before, size_t index,
		      uint64_t count)
{
	uint64_t earlier = count_in(before, index);

	return before && count > earlier ? (double)(count - earlier) / reading->seconds : 0;
}

/*
 * Adds to @flow what has moved since the last reading of the same @kind and @name. Two channels to
 * one peer have the same, and count together.
 */
static void measure(struct reading *reading, const char *kind, const char *name, uint64_t sent,
		    uint64_t received, struct rs_flow *flow)
{
	char *key = rs_text_format("%" PRIu64 " %s %s", reading->pid, kind, name);
	const json_t *before = json_object_get(reading->meter->counts, key);
	const json_t *twin = json_object_get(reading->counts, key);

	sent += count_in(twin, 0);
	received += count_in(twin, 1);
	flow->out +=
		rate_of(reading, before, 0, sent) - rate_of(reading, before, 0, count_in(twin, 0));
	flow->in += rate_of(reading, before, 1, received) -
		    rate_of(reading, before, 1, count_in(twin, 1));
	json_object_set_new(reading->counts, key,
			    json_pack("[II]", (json_int_t)sent, (json_int_t)received));
	free(key);
}

static struct rs_meter_rail *find_rail(struct rs_meter *meter, const char *name)
{
	for (size_t i = 0; i < meter->rail_count; i++) {
		if (!strcmp(meter->rails[i].name, name))
			return &meter->rails[i];
	}
	meter->rails = rs_reallocate(meter->rails, meter->rail_count + 1, sizeof(*meter->rails));
	meter->rails[meter->rail_count] = (struct rs_meter_rail){ .name = name, .state = "" };
	return &meter->rails[meter->rail_count++];
}

static void read_interface(struct reading *reading, const json_t *interface)
{
	struct rs_meter_rail *rail = find_rail(reading->meter, rs_json_get_text(interface, "name"));
	const char *state = rs_words_interface_state(interface);

	/* A job that started after a drain does not keep to it. */
	if (rs_items_have("up drained", ' ', state) &&
	    rs_items_have("up drained", ' ', rail->state) && strcmp(state, rail->state) != 0)
		rail->state = "part drained";
	else if (!*rail->state || rs_words_tone_of(state) > rs_words_tone_of(rail->state))
		rail->state = state;
	rail->active += rs_json_get_number(interface, "active_paths");
	rail->standby += rs_json_get_number(interface, "standby_paths");
	rail->down += rs_json_get_number(interface, "down_paths");
	measure(reading, "interface", rail->name, rs_json_get_number(interface, "sent_bytes"),
		rs_json_get_number(interface, "received_bytes"), &rail->flow);
}

static struct rs_meter_peer *add_peer(struct rs_meter *meter, const json_t *process,
				      const json_t *peer)
{
	/* It doubles whenever its count is a power of two. */
	if (!(meter->peer_count & (meter->peer_count - 1)))
		meter->peers = rs_reallocate(meter->peers, 2 * meter->peer_count + 1,
					     sizeof(*meter->peers));
	meter->peers[meter->peer_count] =
		(struct rs_meter_peer){ process, peer, .place = meter->peer_count };
	return &meter->peers[meter->peer_count++];
}

/* An MPI may reach a rank through several endpoints. They share a row, which shows the worst. */
static struct rs_meter_peer *row_for(struct rs_meter *meter, json_t *rows, const json_t *process,
				     const json_t *peer)
{
	struct rs_human name = rs_words_name_peer(peer, "rank", "id");
	const json_t *index = json_object_get(rows, name.text);
	struct rs_meter_peer *row =
		index ? &meter->peers[json_integer_value(index)] : add_peer(meter, process, peer);

	json_object_set_new(rows, name.text, json_integer(row - meter->peers));
	if (rs_census_is_troubled(peer))
		row->peer = peer;
	return row;
}

static void read_peers(struct reading *reading, const json_t *process)
{
	json_t *rows = json_object();

	rs_json_each(endpoint, process, "endpoints") {
		rs_json_each(peer, endpoint, "peers") {
			uint64_t sent = 0, received = 0;

			if (rs_json_is(peer, "state", "closed"))
				continue;
			rs_json_each(path, peer, "paths") {
				sent += rs_json_get_number(path, "sent_bytes");
				received += rs_json_get_number(path, "received_bytes");
			}
			measure(reading, rs_json_get_text(endpoint, "id"),
				rs_json_get_text(peer, "id"), sent, received,
				&row_for(reading->meter, rows, process, peer)->flow);
		}
	}
	if (!json_object_size(rows))
		add_peer(reading->meter, process, NULL);
	json_decref(rows);
}

static bool is_troubled(const struct rs_meter_peer *row)
{
	return !rs_census_has_answered(row->process) ||
	       (row->peer && rs_census_is_troubled(row->peer));
}

/* By the power of four of their rates, so that rows do not trade places at every reading. */
static int weight_of(const struct rs_meter_peer *row)
{
	uint64_t rate = (uint64_t)((row->flow.out + row->flow.in) / 4096);

	return is_troubled(row) * 64 + (rate ? (64 - __builtin_clzll(rate)) / 2 + 1 : 0);
}

static int compare_peers(const void *first, const void *second)
{
	const struct rs_meter_peer *a = first, *b = second;

	return weight_of(b) - weight_of(a) ?: (a->place > b->place) - (a->place < b->place);
}

/* What every process of the host sees, such as an interface going down, is kept once. */
static void keep_event(struct rs_meter *meter, const json_t *process, json_t *event)
{
	struct rs_human name = rs_words_name_process(process);

	for (size_t i = 0; i < json_array_size(meter->events); i++) {
		json_t *known = json_array_get(meter->events, i);

		if (!rs_answer_is_same_event(known, event))
			continue;
		if (!rs_json_is(known, "by", name.text)) {
			if (!rs_json_is(event, "kind", "path_failed"))
				return;
		} else if (rs_json_get_number(known, "unix_ms") ==
			   rs_json_get_number(event, "unix_ms")) {
			/* Its count may have risen since. */
			json_object_update(known, event);
			return;
		}
	}
	json_object_set_new(event, "by", json_string(name.text));
	rs_answer_insert_event(meter->events, event);
}

void rs_meter_update(struct rs_meter *meter, const struct rs_question *question)
{
	/* Processes answer at once, however long the census then waits for a silent one. */
	uint64_t now = rs_clock_now();
	struct reading reading = { meter, json_object(), (double)(now - meter->read_at) / RS_SECOND,
				   0 };
	struct rs_flow shared = { 0 };

	meter->has_rates = meter->census;
	json_decref(meter->census);
	meter->census = rs_census_take(question);
	meter->events = meter->events ?: json_array();
	meter->rail_count = meter->peer_count = 0;
	rs_json_each(process, meter->census, "processes") {
		const json_t *totals = json_object_get(process, "totals");

		reading.pid = rs_json_get_number(process, "pid");
		rs_json_each(interface, process, "interfaces")
			read_interface(&reading, interface);
		if (rs_census_has_answered(process))
			measure(&reading, "shm", "", rs_json_get_number(totals, "shm_sent_bytes"),
				rs_json_get_number(totals, "shm_received_bytes"), &shared);
		read_peers(&reading, process);
		rs_json_each(event, process, "events")
			keep_event(meter, process, event);
	}
	find_rail(meter, "shared memory")->flow = shared;
	if (meter->peer_count)
		qsort(meter->peers, meter->peer_count, sizeof(*meter->peers), compare_peers);
	json_decref(meter->counts);
	meter->counts = reading.counts;
	meter->read_at = now;
}

void rs_meter_destroy(struct rs_meter *meter)
{
	json_decref(meter->census);
	json_decref(meter->counts);
	json_decref(meter->events);
	free(meter->rails);
	free(meter->peers);
}
