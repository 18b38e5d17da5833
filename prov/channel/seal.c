/* seal.c: the cryptography of the handshake, all of it keyed BLAKE2b. */
#include "channel/seal.h"

#include <errno.h>
#include <sodium.h>

#include "base/log.h"

#define COMPLAINT_PERIOD (10 * RS_SECOND)
#define SEAL_SIZE sizeof(((struct rs_wire_card *)0)->seal)
#define CARD_LIMIT                                                                         \
	(sizeof(struct rs_wire_card) + RS_CONTACT_LIMIT * sizeof(struct rs_wire_contact) + \
	 RS_CONNECT_DATA_SIZE)

void rs_seal_derive_key(uint8_t key[32], const uint8_t *secret, const struct rs_auth_key *auth_key,
			const struct rs_channel_id *id)
{
	uint8_t master[16 + sizeof(auth_key->digest)] = { 0 };

	if (secret)
		memcpy(master, secret, 16);
	if (auth_key->set)
		memcpy(master + 16, auth_key->digest, sizeof(auth_key->digest));
	crypto_generichash(key, 32, id->bytes, sizeof(*id), master, sizeof(master));
	sodium_memzero(master, sizeof(master));
}

void rs_seal_greet(struct rs_hub *hub, struct rs_wire_greeting *greeting)
{
	*greeting = (struct rs_wire_greeting){
		.magic = RS_WIRE_MAGIC,
		.oldest = RS_WIRE_OLDEST,
		.newest = RS_WIRE_NEWEST,
		.features = RS_WIRE_FEATURES,
		.identity = hub->identity,
	};
	rs_hub_draw(hub, greeting->nonce, sizeof(greeting->nonce));
}

bool rs_seal_may_complain(struct rs_hub *hub)
{
	return rs_hub_may_log(hub, &hub->quiet_until, COMPLAINT_PERIOD);
}

bool rs_seal_agree(struct rs_hub *hub, const struct rs_wire_greeting *theirs)
{
	if (theirs->oldest <= RS_WIRE_NEWEST && theirs->newest >= RS_WIRE_OLDEST)
		return true;
	if (rs_hub_may_log(hub, &hub->version_quiet_until, COMPLAINT_PERIOD))
		rs_log_user("peer %08x speaks wire versions %u to %u, and this end %u to %u: "
			    "upgrade the older Ripstop",
			    rs_identity_short(&theirs->identity), theirs->oldest, theirs->newest,
			    RS_WIRE_OLDEST, RS_WIRE_NEWEST);
	return false;
}

/* The role keeps one side's card from being played back as the other's. */
static void make_seal(uint8_t *seal, const struct rs_transcript *transcript, uint8_t role,
		      const uint8_t *card, size_t length)
{
	crypto_generichash_state state;

	crypto_generichash_init(&state, transcript->key, sizeof(transcript->key), SEAL_SIZE);
	crypto_generichash_update(&state, &role, 1);
	crypto_generichash_update(&state, (const uint8_t *)&transcript->hello,
				  sizeof(transcript->hello));
	crypto_generichash_update(&state, (const uint8_t *)&transcript->challenge,
				  sizeof(transcript->challenge));
	crypto_generichash_update(&state, card + SEAL_SIZE, length - SEAL_SIZE);
	crypto_generichash_final(&state, seal, SEAL_SIZE);
}

void rs_seal_send(struct rs_path *path, const struct rs_transcript *transcript,
		  enum rs_seal_role role, uint8_t verdict, const struct rs_introduction *card)
{
	struct rs_wire_card head = {
		.identity = card->identity,
		.yielded = card->yielded,
		.rank = card->rank,
		.port = card->port,
		.data_length = card->data_length,
		.contact_count = card->contact_count,
		.verdict = verdict,
	};
	uint8_t bytes[CARD_LIMIT];
	char *end = rs_wire_put((char *)bytes, &head, sizeof(head));
	size_t length;

	end = rs_wire_put(end, card->contacts, card->contact_count * sizeof(card->contacts[0]));
	length = (size_t)(rs_wire_put(end, card->data, card->data_length) - (char *)bytes);
	/* A caller that has proved nothing gets nothing with which to guess at the key. */
	if (verdict < RS_VERDICT_WRONG_KEY)
		make_seal(bytes, transcript, role, bytes, length);
	path->ops->send(path, bytes, length, RS_SEND_SOON);
}

bool rs_seal_open(const struct rs_transcript *transcript, enum rs_seal_role role, const void *bytes,
		  size_t length, uint8_t *verdict, struct rs_introduction *card)
{
	uint8_t copy[CARD_LIMIT], seal[SEAL_SIZE];
	struct rs_reader reader = { (const char *)copy, length };
	struct rs_wire_card head;

	*verdict = 0;
	if (length > sizeof(copy))
		return false;
	memcpy(copy, bytes, length);
	if (!rs_reader_take(&reader, &head, sizeof(head)) ||
	    head.contact_count > RS_CONTACT_LIMIT || head.data_length > RS_CONNECT_DATA_SIZE ||
	    !rs_reader_take(&reader, card->contacts,
			    head.contact_count * sizeof(card->contacts[0])) ||
	    !rs_reader_take(&reader, card->data, head.data_length))
		return false;
	card->features = role == RS_SEAL_CALLER ? transcript->hello.greeting.features
						: transcript->challenge.features;
	card->asked_at = transcript->began_at;
	card->identity = head.identity;
	card->yielded = head.yielded;
	card->rank = head.rank;
	card->port = head.port;
	card->contact_count = head.contact_count;
	card->data_length = head.data_length;
	*verdict = head.verdict;
	make_seal(seal, transcript, role, copy, length);
	return !sodium_memcmp(seal, head.seal, sizeof(seal));
}

const struct rs_buffer *rs_seal_no_place(struct rs_path *path, const struct rs_piece *piece)
{
	path->events->broken(path, EPROTO);
	return NULL;
}

void rs_seal_no_landing(struct rs_path *path, const struct rs_piece *piece)
{
}

const struct rs_buffer *rs_seal_no_source(struct rs_path *path, uint64_t id, uint64_t length)
{
	return NULL;
}

void rs_seal_no_room(struct rs_path *path)
{
}
