/* knock.c: how long a passive endpoint remembers what it answered. */
#include "unit.h"

#include "channel/callee.h"
#include "channel/knock.h"

static const struct rs_settings settings = { .peer_timeout = 10 * RS_SECOND };
static struct rs_site site;
static struct rs_hub hub;
static int requests;

static uint64_t read_clock(struct rs_site *of)
{
	return of->agenda.now;
}

static void reject(struct rs_hub *asked, struct rs_knock *knock)
{
	requests++;
	rs_knock_reject(knock, NULL, 0);
}

static bool take_frame(struct rs_path *path, const void *frame, size_t length,
		       enum rs_urgency urgency)
{
	return true;
}

static void close_path(struct rs_path *path, bool gently)
{
}

/* Always the same caller. */
static void ask(void)
{
	static const struct rs_link_ops ops = { .send = take_frame, .close = close_path };
	static const struct rs_invitation invitation;
	static struct rs_path path = { .ops = &ops };
	struct rs_link link = { .owner = &hub };

	rs_callee_begin(&link, &path);
	rs_knock_arrive(&hub, path.owner, &invitation);
}

static void run_for(uint64_t time)
{
	for (; time; time -= RS_SECOND / 4)
		rs_agenda_advance(&site.agenda, site.agenda.now + RS_SECOND / 4);
}

static void answer_is_kept_for_two_timeouts_in_which_the_process_ran(void **state)
{
	static const struct rs_hub_events events = { .knocked = reject };

	rs_site_init(&site, &settings, read_clock);
	rs_hub_init(&hub, &site, &(struct rs_hub_attr){ .kind = RS_HUB_PASSIVE }, &events);
	ask();
	run_for(19 * RS_SECOND);
	ask();
	rs_agenda_advance(&site.agenda, site.agenda.now + 3600 * RS_SECOND);
	run_for(settings.peer_timeout);
	ask();
	assert_int_equal(requests, 1);
	run_for(21 * RS_SECOND);
	ask();
	assert_int_equal(requests, 2);
	rs_hub_close(&hub);
	rs_hub_destroy(&hub);
	rs_site_destroy(&site);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(answer_is_kept_for_two_timeouts_in_which_the_process_ran),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
