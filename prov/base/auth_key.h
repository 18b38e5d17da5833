/* auth_key.h: an authorization key of any length, held as its digest. */
#ifndef RS_BASE_AUTH_KEY_H
#define RS_BASE_AUTH_KEY_H

#include <string.h>

#include "base/compiler.h"

/* All zero stands for no key. */
struct rs_auth_key {
	bool set;
	uint8_t digest[32];
};

/* A @size of 0 makes a key that is not set. */
void rs_auth_key_make(struct rs_auth_key *auth_key, const void *key, size_t size);

/* For two keys of this process: it does not take constant time. */
static inline bool rs_auth_key_equal(const struct rs_auth_key *a, const struct rs_auth_key *b)
{
	return a->set == b->set && !memcmp(a->digest, b->digest, sizeof(a->digest));
}

#endif
