/* knock.c: requests to connect, which outlast the path that brought them. */
#include "channel/knock.h"

#include "channel/callee.h"

#define KNOCK_LIMIT 4096
/* Time passes in steps, so that however long this process is stopped, that counts as one. */
#define STEPS_PER_TIMEOUT 8

void rs_introduction_make(struct rs_introduction *introduction, const struct rs_hub *hub,
			  const void *data, size_t length)
{
	introduction->identity = hub->identity;
	introduction->yielded = (struct rs_channel_id){ 0 };
	introduction->features = RS_WIRE_FEATURES;
	introduction->rank = hub->site->rank;
	introduction->port = hub->port;
	introduction->contact_count = rs_hub_contacts(hub, introduction->contacts);
	introduction->data_length = rs_min(length, RS_CONNECT_DATA_SIZE);
	rs_copy(introduction->data, data, introduction->data_length);
}

static void free_knock(struct rs_knock *knock)
{
	rs_timer_set(&knock->hub->site->agenda, &knock->expiry, RS_NEVER);
	rs_list_remove(&knock->node);
	free(knock);
}

static void start_step(struct rs_knock *knock)
{
	struct rs_agenda *agenda = &knock->hub->site->agenda;

	rs_timer_set(agenda, &knock->expiry,
		     agenda->now + knock->hub->peer_timeout / STEPS_PER_TIMEOUT);
}

static void on_expiry(struct rs_timer *timer)
{
	struct rs_knock *knock = rs_container_of(timer, struct rs_knock, expiry);

	if (--knock->steps_left)
		start_step(knock);
	else
		free_knock(knock);
}

static void answer(struct rs_knock *knock, uint8_t verdict)
{
	knock->verdict = verdict;
	/* A caller that was cut off before it heard asks again, until it gives this end up. */
	knock->steps_left = 2 * STEPS_PER_TIMEOUT;
	start_step(knock);
	if (knock->handshake)
		rs_callee_conclude(knock->handshake, verdict, &knock->answer);
}

void rs_knock_accept(struct rs_knock *knock, const struct rs_introduction *acceptor)
{
	knock->answer = *acceptor;
	answer(knock, RS_VERDICT_WELCOME);
}

void rs_knock_reject(struct rs_knock *knock, const void *data, size_t length)
{
	rs_introduction_make(&knock->answer, knock->hub, data, length);
	answer(knock, RS_VERDICT_REJECTED);
}

void rs_knock_close_all(struct rs_hub *hub)
{
	rs_list_for_each_safe(knock, &hub->knocks, struct rs_knock, node) {
		if (!knock->verdict)
			rs_knock_reject(knock, NULL, 0);
		free_knock(knock);
	}
}

static void hold_caller(struct rs_knock *knock, struct rs_handshake *handshake)
{
	if (knock->handshake)
		rs_callee_hang_up(knock->handshake);
	knock->handshake = handshake;
	handshake->knock = knock;
	rs_list_remove(&handshake->node);
	knock->hub->caller_count--;
	rs_timer_set(&knock->hub->site->agenda, &handshake->expiry, RS_NEVER);
}

void rs_knock_arrive(struct rs_hub *hub, struct rs_handshake *handshake,
		     const struct rs_invitation *invitation)
{
	struct rs_knock *fresh;
	size_t unanswered = 0;

	rs_list_for_each(knock, &hub->knocks, struct rs_knock, node) {
		unanswered += !knock->verdict;
		if (memcmp(&knock->invitation.id, &invitation->id, sizeof(invitation->id)) != 0)
			continue;
		hold_caller(knock, handshake);
		if (knock->verdict)
			answer(knock, knock->verdict);
		return;
	}
	fresh = unanswered < KNOCK_LIMIT ? calloc(1, sizeof(*fresh)) : NULL;
	if (!fresh) {
		rs_callee_hang_up(handshake);
		return;
	}
	fresh->invitation = *invitation;
	fresh->hub = hub;
	rs_timer_init(&fresh->expiry, on_expiry);
	rs_list_append(&hub->knocks, &fresh->node);
	hold_caller(fresh, handshake);
	hub->events->knocked(hub, fresh);
}
