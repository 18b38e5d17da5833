/* latency.c: two pairs of ranks take turns at ping-pong. One rank of the first has idle peers. */
#include <sched.h>
#include <unistd.h>

#include "scene.h"

#define TURNS 31
#define WARM_UP_SHARE 4
#define PAIRED_RANKS 4

static void pin(void)
{
	cpu_set_t allowed, own;
	size_t skip = rs_team.worker;

	RS_REQUIRE(!sched_getaffinity(0, sizeof(allowed), &allowed) && CPU_COUNT(&allowed) >= 2);
	CPU_ZERO(&own);
	for (int cpu = 0; !CPU_COUNT(&own); cpu++) {
		if (CPU_ISSET(cpu, &allowed) && !skip--)
			CPU_SET(cpu, &own);
	}
	RS_REQUIRE(!sched_setaffinity(0, sizeof(own), &own));
}

static void send_word(struct rs_party *party, uint64_t word)
{
	ssize_t result;

	while ((result = fi_tinject(party->endpoints[0], &word, sizeof(word),
				    party->ranks.first ^ 1, UINT64_MAX)) == -FI_EAGAIN)
		fi_cq_read(party->cq, NULL, 0);
	RS_OK(result);
}

/* Returns the microseconds of half a round trip. */
static double ping_pong(struct rs_party *party, uint64_t count)
{
	double began = rs_gauge_now();

	for (uint64_t i = 0; i < count; i++) {
		struct fi_cq_tagged_entry entry;
		uint64_t word = UINT64_MAX;

		RS_OK(fi_trecv(party->endpoints[0], &word, sizeof(word), NULL, FI_ADDR_UNSPEC,
			       UINT64_MAX, 0, NULL));
		if (!rs_team.worker)
			send_word(party, i);
		while (!rs_party_read(party, &entry, 1, 0))
			;
		RS_REQUIRE(word == i);
		if (rs_team.worker)
			send_word(party, i);
	}
	return (rs_gauge_now() - began) * 1e6 / 2 / (double)count;
}

static void take_turns(struct rs_party pairs[2], uint64_t count)
{
	double times[2][TURNS], ratios[TURNS];

	pin();
	for (int turn = 0; turn < TURNS; turn++) {
		for (int pair = 0; pair < 2; pair++) {
			ping_pong(&pairs[pair], count / WARM_UP_SHARE + 1);
			times[pair][turn] = ping_pong(&pairs[pair], count);
		}
		ratios[turn] = times[0][turn] / times[1][turn];
	}
	rs_scene_print("microseconds_with", rs_gauge_median(times[0], TURNS));
	rs_scene_print("microseconds_without", rs_gauge_median(times[1], TURNS));
	rs_scene_print("ratio", rs_gauge_median(ratios, TURNS));
}

void rs_scene_latency(const struct rs_plan *plan)
{
	struct rs_ranks centre = { 0, 1 }, idle = { PAIRED_RANKS, PAIRED_RANKS + plan->ranks };
	struct rs_ranks own = { rs_team.worker, rs_team.worker + 1 };
	bool paired = rs_team.worker < 2;
	struct rs_party parties[2];

	if (paired)
		rs_party_open(&parties[1], (struct rs_ranks){ own.first + 2, own.end + 2 },
			      rs_team.names);
	else
		own = rs_team_share(idle, rs_team.worker - 2, plan->workers);
	rs_scene_enter(&parties[0], own, idle.end);
	rs_traffic_run(&parties[0], &(struct rs_traffic){ 0, centre, idle, 1, 8, NULL });
	rs_traffic_run(&parties[0], &(struct rs_traffic){ 0, idle, centre, 1, 8, NULL });
	rs_team_meet();
	if (paired) {
		rs_party_insert(&parties[1], rs_team.names, PAIRED_RANKS);
		sleep(1);
		take_turns(parties, plan->count);
		rs_party_close(&parties[1]);
	}
	rs_scene_leave(&parties[0]);
}
