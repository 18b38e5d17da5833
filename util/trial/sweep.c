/* sweep.c: a member has one worker for each link and address, which serves all its routes there. */
#include "trial/sweep.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "screen.h"
#include "text.h"
#include "trial/station.h"
#include "trial/worker.h"

struct post {
	struct rs_check_attr attr;
	struct rs_worker worker;
	json_t *last; /* its latest message */
	uint64_t heard;
};

/* One route, as one of its ends sees it. */
struct task {
	const struct rs_member *peer;
	const struct rs_end *remote;
	enum rs_link_id link;
	uint64_t id;
	bool calls;
	unsigned int mtu;
	struct post *post; /* NULL if an end is down */
	size_t party;
	json_t *result; /* once it is known */
};

struct share {
	const struct rs_roster *roster;
	struct post *posts;
	size_t post_count;
	struct task *tasks;
	size_t task_count, call_count;
};

/* Returns which of two members calls, so that each calls about half of its peers. */
static int caller_of(size_t first, size_t second)
{
	return !((first + second) & 1);
}

static json_t *failure(const char *step, json_t *error)
{
	return json_pack("{ss so}", "step", step, "error", error);
}

static bool shares_subnet(const struct rs_member *member, const struct rs_end *end)
{
	for (size_t i = 0; end && i < member->end_count; i++)
		if (strcmp(member->ends[i].interface, end->interface) != 0 &&
		    rs_subnet_contains(&member->ends[i].subnet, &end->subnet.ip))
			return true;
	return false;
}

static struct post *find_post(struct share *share, enum rs_link_id link, const struct rs_end *end)
{
	struct post *post = share->posts;

	for (; post < share->posts + share->post_count; post++)
		if (post->attr.link == link && post->attr.end == end)
			return post;
	share->post_count++;
	post->attr = (struct rs_check_attr){
		.link = link,
		.end = end,
		.shares_subnet = shares_subnet(share->roster->self, end),
	};
	return post;
}

static void add_tasks(struct share *share, size_t first, size_t second)
{
	const struct rs_member *pair[] = { &share->roster->members[first],
					   &share->roster->members[second] };
	int side = pair[1] == share->roster->self;
	struct rs_route routes[RS_ROUTE_LIMIT];
	size_t count = rs_route_list(pair[0], pair[1], routes);

	share->tasks = rs_reallocate(share->tasks, share->task_count + count, sizeof(struct task));
	for (size_t i = 0; i < count; i++) {
		const struct rs_end *const *ends = routes[i].ends;
		struct task *task = &share->tasks[share->task_count++];
		char *outage = rs_route_outage(&routes[i], pair[0], pair[1]);

		*task = (struct task){
			.peer = pair[!side],
			.remote = ends[!side],
			.link = routes[i].link,
			.id = (first * share->roster->count + second) * RS_ROUTE_LIMIT + i,
			.calls = caller_of(first, second) == side,
		};
		share->call_count += task->calls;
		if (ends[0] && !rs_roster_share_host(pair[0], pair[1]))
			task->mtu = rs_min(ends[0]->mtu, ends[1]->mtu);
		if (outage) {
			task->result = failure("link", rs_json_text(outage));
			free(outage);
			continue;
		}
		task->post = find_post(share, task->link, ends[side]);
		task->post->attr.within_host = rs_roster_share_host(pair[0], pair[1]);
		task->party = task->post->attr.party_count++;
	}
}

static void divide(struct share *share)
{
	const struct rs_roster *roster = share->roster;
	size_t self = roster->self - roster->members;

	share->posts = rs_allocate((roster->self->end_count + 1) * (RS_LINK_AUTO + 1),
				   sizeof(*share->posts));
	for (size_t peer = 0; peer < roster->count; peer++)
		if (peer != self)
			add_tasks(share, rs_min(peer, self), rs_max(peer, self));
}

/* Returns a string that the caller frees. */
static char *name_post(enum rs_link_id link, const struct rs_end *end)
{
	return rs_text_format("%u %s", link, end ? end->address : "");
}

static json_t *open_posts(struct share *share, const struct rs_check_plan *plan)
{
	json_t *cards = json_object();

	if (share->post_count)
		rs_station_prepare();
	for (struct post *post = share->posts; post < share->posts + share->post_count; post++) {
		post->attr.plan = *plan;
		rs_worker_start(&post->worker, rs_check_work, &post->attr);
	}
	for (struct post *post = share->posts; post < share->posts + share->post_count; post++) {
		char *name = name_post(post->attr.link, post->attr.end);

		post->last = rs_worker_hear(&post->worker, RS_WORKER_PATIENCE);
		json_object_set(cards, name, post->last);
		free(name);
	}
	return cards;
}

static json_t *introduce(struct task *task, const json_t *all_cards)
{
	char *name = name_post(task->link, task->remote);
	json_t *card = json_object_get(json_array_get(all_cards, task->peer->rank), name);

	free(name);
	if (!json_object_get(card, "name")) {
		task->result = failure("open", rs_json_format("%s: %s", task->peer->name,
							      rs_json_get_text(card, "error")));
		return json_object();
	}
	return json_pack("{sI sb sO ss si}", "id", (json_int_t)task->id, "calls", task->calls,
			 "card", card, "address", task->remote ? task->remote->address : "", "mtu",
			 task->mtu);
}

static void brief_posts(struct share *share, const json_t *all_cards)
{
	for (struct post *post = share->posts; post < share->posts + share->post_count; post++) {
		json_t *parties = json_array();

		for (size_t i = 0; i < share->task_count; i++)
			if (share->tasks[i].post == post)
				json_array_append_new(parties,
						      introduce(&share->tasks[i], all_cards));
		rs_stream_send(&post->worker.stream, parties);
		post->heard = rs_clock_now();
	}
}

static bool is_busy(const struct post *post)
{
	return post->worker.pid && !json_object_get(post->last, "results");
}

/* Returns false when all have finished. */
static bool hear_posts(struct share *share, struct pollfd *lines)
{
	size_t done = share->call_count, busy = 0;

	for (size_t i = 0; i < share->task_count; i++)
		done -= share->tasks[i].calls && share->tasks[i].post &&
			is_busy(share->tasks[i].post);
	for (size_t i = 0; i < share->post_count; i++) {
		struct post *post = &share->posts[i];

		lines[i] =
			(struct pollfd){ is_busy(post) ? post->worker.stream.in : -1, POLLIN, 0 };
		busy += is_busy(post);
		done += rs_json_get_number(post->last, "done");
	}
	if (!busy)
		return false;
	rs_screen_progress("Checking the paths from %s: %zu of %zu", share->roster->self->name,
			   done, share->call_count);
	poll(lines, share->post_count, 1000);
	for (size_t i = 0; i < share->post_count; i++) {
		struct post *post = &share->posts[i];
		uint64_t patience = RS_WORKER_PATIENCE + post->attr.plan.timeout;

		if (!lines[i].revents &&
		    (!is_busy(post) || rs_clock_now() < post->heard + patience))
			continue;
		json_decref(post->last);
		post->last = rs_worker_hear(&post->worker, 10 * RS_SECOND);
		post->heard = rs_clock_now();
	}
	return true;
}

static json_t *result_of(const struct share *share, const struct task *task)
{
	const json_t *last;

	if (task->result)
		return json_incref(task->result);
	last = task->post->last;
	return json_incref(json_array_get(json_object_get(last, "results"), task->party))
		       ?: failure("open", rs_json_format("%s: %s", share->roster->self->name,
							 rs_json_get_text(last, "error")));
}

static json_t *collect(struct share *share)
{
	struct pollfd *lines = rs_allocate(share->post_count, sizeof(*lines));
	json_t *results = json_array();

	while (hear_posts(share, lines))
		continue;
	free(lines);
	for (size_t i = 0; i < share->task_count; i++) {
		if (share->tasks[i].calls)
			json_array_append_new(results, result_of(share, &share->tasks[i]));
		json_decref(share->tasks[i].result);
	}
	return results;
}

static void read_result(struct rs_outcome *outcome, const json_t *result)
{
	outcome->failed_step = result ? json_string_value(json_object_get(result, "step")) : "open";
	outcome->error = result ? rs_json_get_text(result, "error") : "its host gave no result";
	outcome->corrupt = rs_json_get_flag(result, "corrupt");
	outcome->links = rs_json_get_text(result, "links");
	outcome->round_trip = rs_json_get_number(result, "rtt");
	outcome->failovers = rs_json_get_number(result, "failovers");
	outcome->packets = rs_json_get_number(result, "packets");
	outcome->lost = rs_json_get_number(result, "lost");
	outcome->small_mtu = rs_json_get_number(result, "mtu");
}

static bool passes_udp_in_subnet(const struct rs_outcome *outcomes, size_t count,
				 const struct rs_end *end)
{
	for (size_t i = 0; i < count; i++) {
		if (outcomes[i].packets && outcomes[i].route.ends[0] &&
		    rs_subnet_contains(&end->subnet, &outcomes[i].route.ends[0]->subnet.ip))
			return true;
	}
	return false;
}

/*
 * With two interfaces in one subnet, the provider gets round a dead cable by the other. The UDP
 * packets cannot, and their silence is no firewall's doing if they pass elsewhere in that subnet.
 */
static void expose_detours(struct rs_outcome *outcomes, size_t count)
{
	for (struct rs_outcome *outcome = outcomes; outcome < outcomes + count; outcome++) {
		if (outcome->packets || outcome->failed_step ||
		    !shares_subnet(outcome->members[0], outcome->route.ends[0]) ||
		    !passes_udp_in_subnet(outcomes, count, outcome->route.ends[0]))
			continue;
		outcome->failed_step = "contact";
		outcome->error = "it answers only through another interface in its subnet";
	}
}

/* Each member gave the results of its own calls, in the order in which they are met with here. */
static void sort_out(struct rs_sweep *sweep, const struct rs_roster *roster)
{
	size_t *taken = rs_allocate(roster->count, sizeof(*taken)), room = 0;
	struct rs_route routes[RS_ROUTE_LIMIT];

	for (size_t i = 0; i < roster->count; i++) {
		for (size_t j = i + 1; j < roster->count; j++) {
			const struct rs_member *members = roster->members;
			size_t count = rs_route_list(&members[i], &members[j], routes);
			size_t caller = caller_of(i, j) ? j : i;
			const json_t *results =
				json_array_get(sweep->results, members[caller].rank);

			if (sweep->count + count > room) {
				room = 2 * room + count;
				sweep->outcomes = rs_reallocate(sweep->outcomes, room,
								sizeof(*sweep->outcomes));
			}
			for (size_t k = 0; k < count; k++) {
				struct rs_outcome *outcome = &sweep->outcomes[sweep->count++];

				*outcome = (struct rs_outcome){
					.members = { &members[i], &members[j] },
					.route = routes[k],
				};
				read_result(outcome, json_array_get(results, taken[caller]++));
			}
			expose_detours(sweep->outcomes + sweep->count - count, count);
		}
	}
	free(taken);
}

void rs_sweep_run(struct rs_sweep *sweep, struct rs_meeting *meeting,
		  const struct rs_roster *roster, const struct rs_check_plan *plan)
{
	struct share share = { .roster = roster };
	json_t *all_cards;

	if (roster->self)
		divide(&share);
	all_cards = rs_meeting_share(meeting, open_posts(&share, plan));
	brief_posts(&share, all_cards);
	json_decref(all_cards);
	*sweep = (struct rs_sweep){ .results = rs_meeting_gather(meeting, collect(&share)) };

	/* Only now have all the peers finished with them. */
	for (size_t i = 0; i < share.post_count; i++) {
		rs_worker_stop(&share.posts[i].worker, 0);
		json_decref(share.posts[i].last);
	}
	free(share.posts);
	free(share.tasks);
	if (!meeting->rank)
		sort_out(sweep, roster);
}

void rs_sweep_close(struct rs_sweep *sweep)
{
	free(sweep->outcomes);
	json_decref(sweep->results);
}

bool rs_outcome_is_lossy(const struct rs_outcome *outcome)
{
	return outcome->lost > 1 && 100 * outcome->lost >= RS_LOSS_PERCENT * outcome->packets;
}

json_t *rs_outcome_describe(const struct rs_outcome *outcome)
{
	const struct rs_route *route = &outcome->route;

	return json_pack("{ss so so sb ss? ss? sb ss? so si si si so}", "link",
			 rs_route_link_name(route), "from",
			 rs_route_describe_end(outcome->members[0], route->ends[0]), "to",
			 rs_route_describe_end(outcome->members[1], route->ends[1]), "works",
			 !outcome->failed_step, "failed_step", outcome->failed_step, "error",
			 outcome->failed_step ? outcome->error : NULL, "corrupt", outcome->corrupt,
			 "chosen_links", *outcome->links ? outcome->links : NULL, "round_trip_ns",
			 rs_json_known(outcome->round_trip), "failovers", outcome->failovers,
			 "packets", outcome->packets, "packets_lost", outcome->lost, "small_mtu",
			 rs_json_known(outcome->small_mtu));
}
