/* knock.c: how many requests a passive endpoint holds, and how long it remembers its answers. */
#include "unit.h"

#include "channel/callee.h"
#include "channel/knock.h"

#define MOST_REQUESTS 4096

static const struct rs_settings settings = { .peer_timeout = 10 * RS_SECOND };
static struct rs_site site;
static struct rs_hub hub;
static int requests, hang_ups;

static uint64_t read_clock(struct rs_site *of)
{
	return of->agenda.now;
}

static void reject(struct rs_hub *asked, struct rs_knock *knock)
{
	requests++;
	rs_knock_reject(knock, NULL, 0);
}

static void leave_unanswered(struct rs_hub *asked, struct rs_knock *knock)
{
	requests++;
}

static bool take_frame(struct rs_path *path, const void *frame, size_t length,
		       enum rs_urgency urgency)
{
	return true;
}

static void close_path(struct rs_path *path, bool gently)
{
	hang_ups++;
}

static void ask(uint32_t caller)
{
	static const struct rs_link_ops ops = { .send = take_frame, .close = close_path };
	static struct rs_path paths[MOST_REQUESTS + 1];
	struct rs_invitation invitation = { 0 };
	struct rs_link link = { .owner = &hub };

	memcpy(&invitation.id, &caller, sizeof(caller));
	paths[caller] = (struct rs_path){ .ops = &ops };
	rs_callee_begin(&link, &paths[caller]);
	rs_knock_arrive(&hub, paths[caller].owner, &invitation);
}

static void open_hub(const struct rs_hub_events *events)
{
	requests = hang_ups = 0;
	rs_site_init(&site, &settings, read_clock);
	rs_hub_init(&hub, &site, &(struct rs_hub_attr){ .kind = RS_HUB_PASSIVE }, events);
}

static void close_hub(void)
{
	rs_hub_close(&hub);
	rs_hub_destroy(&hub);
	rs_site_destroy(&site);
}

static void run_for(uint64_t time)
{
	for (; time; time -= RS_SECOND / 4)
		rs_agenda_advance(&site.agenda, site.agenda.now + RS_SECOND / 4);
}

static void answer_is_kept_for_two_timeouts_in_which_the_process_ran(void **state)
{
	static const struct rs_hub_events events = { .knocked = reject };

	open_hub(&events);
	ask(0);
	run_for(19 * RS_SECOND);
	ask(0);
	rs_agenda_advance(&site.agenda, site.agenda.now + 3600 * RS_SECOND);
	run_for(settings.peer_timeout);
	ask(0);
	assert_int_equal(requests, 1);
	run_for(21 * RS_SECOND);
	ask(0);
	assert_int_equal(requests, 2);
	close_hub();
}

static void caller_beyond_4096_unanswered_is_hung_up_on_until_one_is_answered(void **state)
{
	static const struct rs_hub_events events = { .knocked = leave_unanswered };

	open_hub(&events);
	for (uint32_t caller = 0; caller <= MOST_REQUESTS; caller++)
		ask(caller);
	assert_int_equal(requests, MOST_REQUESTS);
	assert_int_equal(hang_ups, 1);
	rs_knock_reject(rs_list_first(&hub.knocks, struct rs_knock, node), NULL, 0);
	ask(MOST_REQUESTS);
	assert_int_equal(requests, MOST_REQUESTS + 1);
	close_hub();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(answer_is_kept_for_two_timeouts_in_which_the_process_ran),
		cmocka_unit_test(caller_beyond_4096_unanswered_is_hung_up_on_until_one_is_answered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
