/* connection.c: a passive endpoint that answers one request, and the checks of that exchange. */
#include "connection.h"

#include "buffers.h"
#include "checker.h"
#include "fake_link.h"
#include "faults.h"

static struct {
	struct sim_actor *caller, *acceptor;
	struct rs_hub hub;
	struct sim_duty duty;
	enum sim_party_state state;
	size_t request_length, answer_length;
	bool rejects, knocked;
	struct rs_knock *knock; /* until it is answered */
	uint64_t answer_time;
} passive;

#define REQUEST sim_payload(SIM_OPERATION_LIMIT)
#define ANSWER sim_payload(SIM_OPERATION_LIMIT + 1)

static bool is_answer(const void *data, size_t length)
{
	return length == passive.answer_length && (!length || !memcmp(data, ANSWER, length));
}

static void on_knock(struct rs_hub *hub, struct rs_knock *knock)
{
	const struct rs_introduction *caller = &knock->invitation.caller;

	sim_trace("host %zu is asked to connect", passive.acceptor->host->index);
	if (passive.knocked) {
		const struct sim_host *host = passive.caller->host;

		/* An answer is kept for only some seconds. */
		sim_check(sim_weather.stopped_long[host->index] ||
				  sim_is_troubled(passive.caller, passive.acceptor),
			  "one request to connect is raised twice");
		rs_knock_reject(knock, ANSWER, passive.answer_length);
		return;
	}
	sim_check(caller->data_length == passive.request_length &&
			  !memcmp(caller->data, REQUEST, caller->data_length),
		  "a request to connect has the wrong data");
	passive.knocked = true;
	passive.knock = knock;
	passive.answer_time = sim_now + sim_scaled(1, sim_script.span);
}

static void answer(struct rs_knock *knock)
{
	struct sim_account *account = passive.acceptor->host->account;
	struct rs_introduction introduction;
	int starved = account->starved;

	if (passive.rejects) {
		rs_knock_reject(knock, ANSWER, passive.answer_length);
		return;
	}
	/* A program that gets -FI_ENOMEM from its accept would try again. */
	account->starved = 0;
	sim_check(!rs_endpoint_accept(&passive.acceptor->party.endpoint, &knock->invitation, ANSWER,
				      passive.answer_length, &introduction),
		  "a request cannot be accepted");
	account->starved = starved;
	rs_knock_accept(knock, &introduction);
}

static void take_turn(struct sim_duty *duty)
{
	struct sim_host *host = passive.acceptor->host;

	if (passive.state == SIM_PARTY_OPEN && sim_script.act == SIM_ACT_CLOSE) {
		passive.state = SIM_PARTY_CLOSING;
		rs_hub_close(&passive.hub);
		sim_host_wake(host);
	} else if (passive.state == SIM_PARTY_CLOSING) {
		if (!rs_hub_closed(&passive.hub))
			return;
		rs_hub_destroy(&passive.hub);
		rs_list_remove(&duty->node);
		passive.state = SIM_PARTY_GONE;
	} else if (passive.knock && passive.answer_time > sim_now) {
		sim_host_wake_at(host, passive.answer_time);
	} else if (passive.knock) {
		answer(passive.knock);
		passive.knock = NULL;
	}
}

static void listen_on(uint16_t port, struct rs_name *name)
{
	static const struct rs_hub_events events = { .knocked = on_knock };
	struct sim_host *host = passive.acceptor->host;
	struct rs_hub_attr attr;

	sim_host_enter(host);
	sim_hub_attr(&attr, RS_HUB_PASSIVE);
	rs_hub_init(&passive.hub, &host->site, &attr, &events);
	sim_link_add(&passive.hub, host, port);
	sim_check(!rs_hub_start(&passive.hub), "a passive endpoint cannot listen");
	passive.duty.run = take_turn;
	rs_list_append(&host->programs, &passive.duty.node);
	if (sim_chance(50))
		sim_service_name(name, host, port);
	else
		rs_hub_name(&passive.hub, name);
}

void sim_connection_start(uint16_t port)
{
	struct rs_name name;

	memset(&passive, 0, sizeof(passive));
	if (sim_script.actor_count == sim_setup.host_count)
		return;
	passive.caller = &sim_script.actors[sim_setup.host_count];
	passive.acceptor = passive.caller->partner;
	passive.rejects = sim_chance(10);
	passive.request_length = sim_between(0, RS_CONNECT_DATA_SIZE);
	passive.answer_length = sim_between(0, RS_CONNECT_DATA_SIZE);
	listen_on(port, &name);
	sim_host_enter(passive.caller->host);
	sim_check(!rs_endpoint_connect(&passive.caller->party.endpoint, &name, REQUEST,
				       passive.request_length),
		  "an endpoint cannot connect");
}

void sim_connection_made(struct sim_actor *actor, const void *data, size_t length)
{
	sim_check(!actor->connected && !actor->lost && !passive.rejects,
		  "host %zu is told of a connection that it cannot have", actor->host->index);
	sim_check(actor != passive.caller || is_answer(data, length),
		  "an acceptance has the wrong data");
	actor->connected = true;
}

void sim_connection_lost(struct sim_actor *actor, enum fi_ripstop_cause cause, const void *data,
			 size_t length)
{
	bool rejected = passive.rejects && passive.knocked && !passive.knock &&
			cause == FI_RIPSTOP_CAUSE_PEER_REFUSED && is_answer(data, length);

	sim_check(!actor->lost, "a connection is lost twice");
	if (!rejected)
		sim_check_loss(actor, actor->partner, cause);
	actor->lost = true;
	/* Neither has anybody to talk to. */
	if (!actor->connected) {
		actor->left = true;
		sim_host_wake(actor->partner->host);
	}
}

const char *sim_connection_unfinished(void)
{
	const struct sim_actor *caller = passive.caller;

	if (!caller)
		return NULL;
	if (sim_script.act == SIM_ACT_CLOSE)
		return passive.state == SIM_PARTY_GONE || passive.acceptor->host->dead
			       ? NULL
			       : "a passive endpoint never closes";
	return caller->connected || caller->lost || caller->host->dead
		       ? NULL
		       : "a request to connect never ends";
}
