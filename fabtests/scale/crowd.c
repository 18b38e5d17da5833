/* crowd.c: measures what many peers cost, with many endpoints in each of a few processes. */
#include <getopt.h>
#include <stdio.h>
#include <sys/resource.h>

#include "scene.h"

#define RANKS_PER_WORKER 256

static const char usage[] =
	"usage: crowd SCENE --ranks N [OPTION...]\n"
	"  idle      what rank 0 holds and uses for N idle peers, over --seconds\n"
	"  star      rank 0 and N peers send to each other, three times over\n"
	"  flood     N peers send to rank 0, which takes nothing until a quiet peer got through\n"
	"  latency   to one peer, with N idle ones and with none\n"
	"  all       a first all-to-all of 8 bytes, and then a second\n"
	"  storm     an all-to-all across --seconds between the commands --cut and --mend\n"
	"  --count N, --size BYTES   of the messages for each pair (1 of 8)\n"
	"  --workers N               processes for the ranks (one for each host, or 256 ranks)\n"
	"  --hosts N                 of the lab that this runs in\n"
	"  --descriptors N           the limit of rank 0's process; of all, in the last two scenes";

static const struct scene {
	const char *name;
	void (*run)(const struct rs_plan *plan);
	size_t further_workers;
} scenes[] = {
	{ "idle", rs_scene_idle, 1 },	{ "star", rs_scene_star, 1 },
	{ "flood", rs_scene_flood, 2 }, { "latency", rs_scene_latency, 2 },
	{ "all", rs_scene_all, 0 },	{ "storm", rs_scene_storm, 0 },
};

void rs_scene_enter(struct rs_party *party, struct rs_ranks ranks, size_t total)
{
	rs_party_open(party, ranks, rs_team.names);
	rs_team_meet();
	rs_party_insert(party, rs_team.names, total);
	rs_team_meet();
}

void rs_scene_leave(struct rs_party *party)
{
	rs_team_meet();
	rs_party_close(party);
}

static void read_options(int count, char **arguments, struct rs_plan *plan)
{
	static const struct option options[] = {
		{ "ranks", required_argument, NULL, 'n' },
		{ "workers", required_argument, NULL, 'n' },
		{ "hosts", required_argument, NULL, 'n' },
		{ "descriptors", required_argument, NULL, 'n' },
		{ "count", required_argument, NULL, 'n' },
		{ "size", required_argument, NULL, 'n' },
		{ "seconds", required_argument, NULL, 'n' },
		{ "cut", required_argument, NULL, 'c' },
		{ "mend", required_argument, NULL, 'm' },
		{ 0 },
	};
	size_t *numbers[] = { &plan->ranks, &plan->workers, &plan->hosts,  &plan->descriptors,
			      &plan->count, &plan->size,    &plan->seconds };
	int option, index;

	while ((option = getopt_long(count, arguments, "", options, &index)) != -1) {
		if (option == 'n')
			*numbers[index] = rs_require_number(optarg);
		else if (option == 'c')
			plan->cut = optarg;
		else if (option == 'm')
			plan->mend = optarg;
		else
			errx(2, "%s", usage);
	}
	if (optind != count - 1 || !plan->count)
		errx(2, "%s", usage);
	if (!plan->ranks || plan->ranks > RS_TEAM_RANK_LIMIT - 4)
		errx(2, "--ranks must be from 1 to %d", RS_TEAM_RANK_LIMIT - 4);
	if (!plan->workers)
		plan->workers = plan->hosts ?: (plan->ranks - 1) / RANKS_PER_WORKER + 1;
}

/* 0 stands for as many as it may have. */
static void limit_descriptors(size_t count)
{
	struct rlimit limit;

	RS_REQUIRE(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max = count ?: limit.rlim_max;
	RS_REQUIRE(!setrlimit(RLIMIT_NOFILE, &limit));
}

int main(int count, char **arguments)
{
	struct rs_plan plan = { .count = 1, .size = 8, .seconds = 2 };

	read_options(count, arguments, &plan);
	for (const struct scene *scene = scenes; scene < scenes + rs_count_of(scenes); scene++) {
		if (strcmp(scene->name, arguments[optind]) != 0)
			continue;
		rs_team_start(plan.workers + scene->further_workers, plan.hosts, arguments);
		limit_descriptors(scene->further_workers && rs_team.worker ? 0 : plan.descriptors);
		scene->run(&plan);
		return EXIT_SUCCESS;
	}
	errx(2, "%s", usage);
}
