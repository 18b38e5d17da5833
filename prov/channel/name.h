/* name.h: an endpoint's name: the 64 bytes that programs exchange and insert. */
#ifndef RS_CHANNEL_NAME_H
#define RS_CHANNEL_NAME_H

#include "base/table.h"
#include "link/link.h"

#define RS_NAME_VERSION 1
#define RS_NAME_ADDRESS_LIMIT 10
#define RS_NAME_TEXT_SIZE 96

enum rs_name_kind {
	RS_NAME_SECRET = 1, /* the token is the secret, which lets its holder call */
	RS_NAME_IDENTITY,   /* the token is the identity: a caller, as its callee knows it */
	RS_NAME_SERVICE,    /* no token: whoever answers at the address and port */
};

struct rs_name {
	uint8_t version;
	uint8_t kind;
	uint16_t port;
	uint8_t count;
	uint8_t reserved;
	uint16_t wide; /* bit N: address N is IPv6 and takes 16 bytes, not 4 */
	uint8_t token[16];
	uint8_t addresses[40];
};

_Static_assert(sizeof(struct rs_name) == 64, "the MPIs allow no more");

/* A name with no address yet. @token is NULL for a service. */
void rs_name_init(struct rs_name *name, enum rs_name_kind kind, const uint8_t *token,
		  uint16_t port);

/* The bytes that @ip takes in a name. */
static inline size_t rs_name_size_of(const struct rs_ip *ip)
{
	return rs_ip_is_v4(ip) ? 4 : 16;
}

/* Appends an address, if it fits. */
bool rs_name_add(struct rs_name *name, const struct rs_ip *ip);

/* Whether the bytes are well formed. The calls below take only such names. */
bool rs_name_valid(const struct rs_name *name);

/* Returns their number. */
size_t rs_name_addresses(const struct rs_name *name, struct rs_ip ips[RS_NAME_ADDRESS_LIMIT]);

/* Returns false for a service, which has none. */
bool rs_name_identity(const struct rs_name *name, struct rs_identity *identity);

/* For people: "1a2b3c4d at 10.0.0.1:4000". It shows no secret. Returns @text. */
const char *rs_name_describe(const struct rs_name *name, char text[RS_NAME_TEXT_SIZE]);

static inline bool rs_identity_equal(const struct rs_identity *a, const struct rs_identity *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static inline uint64_t rs_identity_hash(const struct rs_identity *identity)
{
	return rs_hash_bytes(identity, sizeof(*identity));
}

/* The number by which messages and reports name it. */
static inline uint32_t rs_identity_short(const struct rs_identity *identity)
{
	uint32_t number;

	memcpy(&number, identity, sizeof(number));
	return __builtin_bswap32(number);
}

#endif
