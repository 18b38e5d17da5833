/* mesh.c: every rank with every other: for the first time, and across an outage. */
#include <pthread.h>
#include <unistd.h>

#include "scene.h"

static int64_t most_shared;

/* Both ends of a pair count its rings, so half of those are this process's. */
static void note_shared(void)
{
	most_shared = (int64_t)rs_max((uint64_t)most_shared,
				      (uint64_t)(rs_gauge_rings() / 2 + rs_gauge_shelves()));
}

/* It takes a tenth of the time at most. */
static void watch_shared(void)
{
	static double next;
	double began = rs_gauge_now();

	if (began < next)
		return;
	note_shared();
	next = began + 10 * (rs_gauge_now() - began);
}

/* Returns the all-to-all of the plan's messages, after a first one of small messages. */
static struct rs_traffic enter(struct rs_party *party, const struct rs_plan *plan)
{
	struct rs_ranks all = { 0, plan->ranks };
	struct rs_traffic first = { 0, all, all, 1, 8, NULL };
	double began;

	rs_scene_enter(party, rs_team_share(all, rs_team.worker, plan->workers), all.end);
	began = rs_gauge_now();
	rs_scene_print("first_received",
		       (double)rs_team_sum((int64_t)rs_traffic_run(party, &first)));
	rs_scene_print("first_seconds", rs_gauge_now() - began);
	return (struct rs_traffic){ 1, all, all, plan->count, plan->size, NULL };
}

void rs_scene_all(const struct rs_plan *plan)
{
	struct rs_party party;
	struct rs_traffic traffic = enter(&party, plan);
	double began = rs_gauge_now();

	traffic.meanwhile = watch_shared;
	rs_scene_print("received", (double)rs_team_sum((int64_t)rs_traffic_run(&party, &traffic)));
	rs_scene_print("seconds", rs_gauge_now() - began);
	note_shared();
	/* Each rank has a page for its bell too. */
	rs_scene_print("shared_a_rank",
		       (double)rs_team_sum(most_shared) / (double)plan->ranks + getpagesize());
	rs_scene_leave(&party);
}

static void run_command(const char *command)
{
	/* NOLINTNEXTLINE(cert-env33-c): the option is a shell command */
	RS_REQUIRE(command && !system(command));
}

struct outage {
	const struct rs_plan *plan;
	int64_t calls; /* this host's, by which it will have redialled half of its peers */
	double mended_at;
};

static void *mend_later(void *argument)
{
	struct outage *outage = argument;

	sleep((unsigned int)outage->plan->seconds);
	/* A busy machine needs longer to raise a storm. */
	for (int naps = 0; naps < 600 && rs_gauge_calls() < outage->calls; naps++)
		usleep(100000);
	run_command(outage->plan->mend);
	outage->mended_at = rs_gauge_now();
	return NULL;
}

/* Each host has one worker, so no call is counted twice. */
void rs_scene_storm(const struct rs_plan *plan)
{
	struct rs_party party;
	struct rs_traffic traffic = enter(&party, plan);
	int64_t calls = rs_gauge_calls();
	struct outage outage = { plan, calls + (int64_t)(party.ranks.end * plan->ranks / 2), 0 };
	bool leads = !rs_team.worker;
	pthread_t mender;

	if (leads) {
		run_command(plan->cut);
		RS_REQUIRE(!pthread_create(&mender, NULL, mend_later, &outage));
	}
	rs_team_meet();
	rs_scene_print("received", (double)rs_team_sum((int64_t)rs_traffic_run(&party, &traffic)));
	if (leads)
		pthread_join(mender, NULL);
	rs_scene_print("seconds", rs_gauge_now() - outage.mended_at);
	rs_scene_print("redials", (double)rs_team_sum(rs_gauge_calls() - calls));
	rs_scene_leave(&party);
}
