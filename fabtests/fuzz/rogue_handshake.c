/* rogue_handshake.c: the peer's half of a handshake, at either end of the call. */
#include "channel/rail.h"
#include "rogue.h"

static const uint8_t secret[16] = "the peer's own";
static struct rs_identity identity;
static struct rs_hub *hub;
static bool is_insider;
static uint32_t epoch;
static uint8_t card[sizeof(((struct puppet_path *)0)->last)];
static size_t card_length;

void rogue_open(struct node *node, struct rs_hub *target, bool insider)
{
	struct rs_ip ips[] = { node_ip(0, PUPPET_PEER_HOST), node_ip(1, PUPPET_PEER_HOST) };

	hub = target;
	is_insider = insider;
	epoch = 1;
	rs_name_init(&node->peers[0], RS_NAME_SECRET, secret, NODE_PORT);
	rs_name_add(&node->peers[0], &ips[0]);
	rs_name_add(&node->peers[0], &ips[1]);
	rs_name_identity(&node->peers[0], &identity);
	rs_name_init(&node->peers[1], RS_NAME_SERVICE, NULL, NODE_PORT);
	rs_name_add(&node->peers[1], &ips[0]);
}

static void scribble(void *bytes, size_t length)
{
	while (fuzz_rarely()) {
		size_t at = fuzz_byte() % length;

		((uint8_t *)bytes)[at] ^= fuzz_byte();
	}
}

size_t rogue_contacts(struct rs_wire_contact contacts[RS_CONTACT_LIMIT], bool strays)
{
	size_t count = strays ? fuzz_near(2) % (RS_CONTACT_LIMIT + 1) : 2;

	for (size_t i = 0; i < count; i++) {
		contacts[i] =
			(struct rs_wire_contact){ .ip = node_ip(i % 2, PUPPET_PEER_HOST + i / 2),
						  .megabits = 1000,
						  .prefix = 120,
						  .device = i,
						  .role = RS_RAIL_NORMAL,
						  .links = 1 << RS_LINK_TCP };
		if (strays)
			scribble(&contacts[i], sizeof(contacts[i]));
	}
	return count;
}

static struct rs_wire_greeting greeting(void)
{
	return (struct rs_wire_greeting){ .magic = RS_WIRE_MAGIC,
					  .oldest = RS_WIRE_OLDEST,
					  .newest = RS_WIRE_NEWEST,
					  .identity = identity };
}

static void say_hello(struct puppet_path *path, bool strays)
{
	struct rs_channel *channel = rs_hub_find(hub, &identity);
	struct rs_wire_hello *hello = &path->transcript.hello;

	epoch += 2;
	*hello = (struct rs_wire_hello){ .greeting = greeting(),
					 .channel = { { 1, epoch } },
					 .epoch = epoch,
					 .purpose = hub->kind == RS_HUB_PASSIVE ? RS_PURPOSE_CONNECT
										: RS_PURPOSE_OPEN };
	if (channel && channel->opened && !(strays && fuzz_rarely())) {
		hello->channel = channel->id;
		hello->purpose = RS_PURPOSE_JOIN;
	}
	if (strays) {
		hello->purpose = fuzz_near(hello->purpose);
		scribble(hello, sizeof(*hello));
	}
	puppet_deliver(path, hello,
		       rs_min(sizeof(*hello), strays ? fuzz_near(sizeof(*hello)) : SIZE_MAX));
}

static void challenge(struct puppet_path *path, bool strays)
{
	struct rs_wire_greeting *own = &path->transcript.challenge;

	memcpy(&path->transcript.hello, path->last, sizeof(path->transcript.hello));
	*own = greeting();
	if (strays)
		scribble(own, sizeof(*own));
	puppet_deliver(path, own,
		       rs_min(sizeof(*own), strays ? fuzz_near(sizeof(*own)) : SIZE_MAX));
}

static void find_key(struct puppet_path *path)
{
	static const struct rs_auth_key none;
	struct rs_transcript *transcript = &path->transcript;
	const struct rs_wire_hello *hello = &transcript->hello;
	struct rs_channel *channel = rs_hub_find_id(hub, &hello->channel);

	if (!is_insider)
		rs_seal_derive_key(transcript->key, NULL, &none, &hello->channel);
	else if (channel && (path->dialed || hello->purpose == RS_PURPOSE_JOIN))
		memcpy(transcript->key, channel->key, sizeof(transcript->key));
	else
		rs_seal_derive_key(transcript->key,
				   hello->purpose == RS_PURPOSE_OPEN ? hub->secret : NULL,
				   &hub->auth_key, &hello->channel);
}

static bool keep_card(struct rs_path *path, const void *frame, size_t length,
		      enum rs_urgency urgency)
{
	memcpy(card, frame, card_length = length);
	return true;
}

/* Returns whether the card is now another. */
static bool tamper(const struct puppet_path *path)
{
	uint8_t sealed[sizeof(card)];
	size_t length = card_length;

	memcpy(sealed, card, length);
	scribble(card, length);
	card_length = fuzz_near(length) % sizeof(card);
	/* The other end's own card, played back. */
	if (fuzz_rarely())
		memcpy(card, path->last, card_length = path->last_length);
	return card_length != length || memcmp(card, sealed, length) != 0;
}

static void show_card(struct puppet_path *path, bool strays)
{
	static const struct rs_link_ops ops = { .send = keep_card };
	struct rs_introduction own = { .identity = identity, .port = NODE_PORT };
	uint8_t verdict = path->dialed ? RS_VERDICT_WELCOME : 0;

	if (!path->dialed) {
		memcpy(&path->transcript.challenge, path->last, sizeof(path->transcript.challenge));
		own.identity = path->transcript.hello.greeting.identity;
	}
	own.contact_count = rogue_contacts(own.contacts, strays);
	if (strays) {
		verdict = fuzz_near(verdict);
		own.data_length = fuzz_near(0) % (RS_CONNECT_DATA_SIZE + 1);
		scribble(&own, offsetof(struct rs_introduction, contact_count));
	}
	find_key(path);
	memset(card, 0, sizeof(card));
	rs_seal_send(&(struct rs_path){ .ops = &ops }, &path->transcript,
		     path->dialed ? RS_SEAL_CALLEE : RS_SEAL_CALLER, verdict, &own);
	path->forged = (strays && tamper(path)) || !is_insider;
	puppet_deliver(path, card, card_length);
}

void rogue_shake(struct puppet_path *path, bool strays)
{
	if (path->stage++)
		show_card(path, strays);
	else if (path->dialed)
		challenge(path, strays);
	else
		say_hello(path, strays);
}
