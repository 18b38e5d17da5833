/* star.c: one rank with many peers: idle ones, busy ones, and ones that flood it. */
#include <unistd.h>

#include "scene.h"

#define BATCHES 10
#define STAR_ROUNDS 3
#define QUIET_ROUNDS 20
/* Longer than the shm link takes to shrink an idle ring. */
#define SETTLED_SECONDS 1.5
#define FLOODED_SECONDS 0.5

static const struct rs_ranks centre = { 0, 1 };

/* The first @alone workers have one rank each. Returns the ranks of the others. */
static struct rs_ranks enter(struct rs_party *party, const struct rs_plan *plan, size_t alone)
{
	struct rs_ranks peers = { alone, alone + plan->ranks };
	struct rs_ranks own = { rs_team.worker, rs_team.worker + 1 };

	if (rs_team.worker >= alone)
		own = rs_team_share(peers, rs_team.worker - alone, plan->workers);
	rs_scene_enter(party, own, peers.end);
	return peers;
}

/* Returns how many messages the party received. */
static size_t there_and_back(struct rs_party *party, struct rs_traffic traffic)
{
	struct rs_ranks senders = traffic.from;
	size_t received = rs_traffic_run(party, &traffic);

	traffic.from = traffic.to;
	traffic.to = senders;
	return received + rs_traffic_run(party, &traffic);
}

/* Returns what @gauge shows once that has not changed for @seconds of this process's naps. */
static int64_t settled(int64_t (*gauge)(void), double seconds)
{
	int64_t value = gauge();

	for (int naps = 0; naps < (int)(10 * seconds); naps++) {
		int64_t before = value;

		usleep(100000);
		value = gauge();
		if (value != before)
			naps = -1;
	}
	return value;
}

static void watch_idling(const struct rs_plan *plan)
{
	double seconds = rs_gauge_now(), used = rs_gauge_processor_seconds();
	int64_t wake_ups = rs_gauge_wake_ups();

	sleep((unsigned int)plan->seconds);
	used = rs_gauge_processor_seconds() - used;
	wake_ups = rs_gauge_wake_ups() - wake_ups;
	seconds = rs_gauge_now() - seconds;
	rs_gauge_print("core_percent", 100 * used / seconds);
	rs_gauge_print("wake_ups_a_second", (double)(wake_ups - 1) / seconds);
}

static void print_busy_memory(double peers)
{
	rs_scene_print("rings_a_busy_peer", (double)rs_gauge_rings() / peers);
	rs_scene_print("workers_with_shelves", (double)rs_team_sum(rs_gauge_shelves() > 0));
}

/*
 * Peers connect in batches. Now and then one adds to the endpoint's pools or tables, so the heap is
 * given both for the median batch, and for all that follow the first.
 */
void rs_scene_idle(const struct rs_plan *plan)
{
	struct rs_party party;
	struct rs_ranks peers = enter(&party, plan, 1);
	double all = (double)plan->ranks, steps[BATCHES], later_heap = 0, later_peers = 0;
	int64_t heap = 0, tables = rs_gauge_page_tables(), descriptors = rs_gauge_descriptors();

	RS_REQUIRE(plan->ranks >= BATCHES);
	for (unsigned int batch = 0; batch < BATCHES; batch++) {
		struct rs_ranks some = rs_team_share(peers, batch, BATCHES);
		double count = (double)(some.end - some.first);
		int64_t before = heap;

		there_and_back(&party, (struct rs_traffic){ batch, centre, some, plan->count,
							    plan->size, NULL });
		if (!batch)
			print_busy_memory(count);
		if (rs_team.worker)
			continue;
		heap = settled(rs_gauge_heap, 0.1);
		steps[batch] = (double)(heap - before) / count;
		later_heap += batch ? (double)(heap - before) : 0;
		later_peers += batch ? count : 0;
	}
	if (!rs_team.worker) {
		double rings = (double)settled(rs_gauge_rings, SETTLED_SECONDS) / all;
		double usual = rs_gauge_median(steps + 1, BATCHES - 1);

		tables = rs_gauge_page_tables() - tables;
		rs_gauge_print("heap_a_peer", usual);
		rs_gauge_print("heap_a_peer_with_pools", later_heap / later_peers);
		rs_gauge_print("rings_a_peer", rings);
		rs_gauge_print("touched_a_peer", rings + usual);
		rs_gauge_print("page_tables_a_peer", (double)tables / all);
		rs_gauge_print("descriptors", (double)(rs_gauge_descriptors() - descriptors));
		watch_idling(plan);
	}
	rs_team_meet();
	/* Whatever was given back while they were idle, they still work. */
	there_and_back(&party, (struct rs_traffic){ BATCHES, peers, centre, plan->count, plan->size,
						    NULL });
	rs_scene_leave(&party);
}

void rs_scene_star(const struct rs_plan *plan)
{
	struct rs_party party;
	struct rs_ranks peers = enter(&party, plan, 1);
	struct rs_ranks half = rs_team_share(peers, 0, 2);
	double began = rs_gauge_now();
	size_t received;

	/* So half of the peers are first heard from as callers, and half are called. */
	received = there_and_back(
		&party, (struct rs_traffic){ 0, half, centre, plan->count, plan->size, NULL });
	for (unsigned int round = 1; round < STAR_ROUNDS; round++) {
		rs_team_meet();
		received += there_and_back(
			&party,
			(struct rs_traffic){ round, centre, peers, plan->count, plan->size, NULL });
	}
	rs_scene_print("received", (double)rs_team_sum((int64_t)received));
	rs_scene_print("seconds", rs_gauge_now() - began);
	rs_scene_leave(&party);
}

static void await_flood(int64_t heap)
{
	double deadline = rs_gauge_now() + 60;

	/* On a busy machine the senders may be slow to start. */
	while (rs_gauge_heap() - heap < 1 << 20 && rs_gauge_now() < deadline)
		usleep(10000);
	settled(rs_gauge_heap, FLOODED_SECONDS);
}

void rs_scene_flood(const struct rs_plan *plan)
{
	const struct rs_ranks quiet = { 1, 2 };
	struct rs_party party;
	struct rs_ranks peers = enter(&party, plan, 2);
	struct rs_traffic flood = { 1, peers, centre, plan->count, plan->size, NULL };
	size_t from_quiet = 0;
	int64_t heap;

	there_and_back(&party, (struct rs_traffic){ 0, peers, centre, 1, 8, NULL });
	heap = rs_gauge_heap();
	rs_team_meet();
	if (!rs_team.worker)
		await_flood(heap);
	for (unsigned int round = 0; round < QUIET_ROUNDS && rs_team.worker < 2; round++) {
		size_t size = round % 2 ? RS_TRAFFIC_LARGEST : 8;

		from_quiet += there_and_back(
			&party, (struct rs_traffic){ 2 + round, centre, quiet, 1, size, NULL });
	}
	/* By now the queue has been searched, and so has its hash tables too. */
	rs_scene_print("heap", (double)(rs_gauge_heap() - heap));
	rs_scene_print("from_quiet", (double)from_quiet);
	rs_scene_print("received", (double)rs_traffic_run(&party, &flood));
	rs_scene_leave(&party);
}
