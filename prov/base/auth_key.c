/* auth_key.c: hashing an authorization key. */
#include "base/auth_key.h"

#include <sodium.h>

void rs_auth_key_make(struct rs_auth_key *auth_key, const void *key, size_t size)
{
	*auth_key = (struct rs_auth_key){ .set = size != 0 };
	if (size)
		crypto_generichash(auth_key->digest, sizeof(auth_key->digest), key, size, NULL, 0);
}
