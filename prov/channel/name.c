/* name.c: building and reading names. */
#include "channel/name.h"

#include <sodium.h>
#include <stdio.h>

static size_t address_size(const struct rs_name *name, unsigned int index)
{
	return name->wide & (1U << index) ? 16 : 4;
}

static size_t bytes_used(const struct rs_name *name)
{
	size_t used = 0;

	for (unsigned int i = 0; i < name->count; i++)
		used += address_size(name, i);
	return used;
}

void rs_name_init(struct rs_name *name, enum rs_name_kind kind, const uint8_t *token, uint16_t port)
{
	*name = (struct rs_name){ .version = RS_NAME_VERSION, .kind = kind, .port = port };
	if (token)
		memcpy(name->token, token, sizeof(name->token));
}

bool rs_name_add(struct rs_name *name, const struct rs_ip *ip)
{
	size_t size = rs_name_size_of(ip);
	size_t used = bytes_used(name);

	if (used + size > sizeof(name->addresses))
		return false;
	memcpy(name->addresses + used, ip->bytes + sizeof(*ip) - size, size);
	if (size == 16)
		name->wide |= 1U << name->count;
	name->count++;
	return true;
}

bool rs_name_valid(const struct rs_name *name)
{
	return name->version == RS_NAME_VERSION && name->kind >= RS_NAME_SECRET &&
	       name->kind <= RS_NAME_SERVICE && name->count <= RS_NAME_ADDRESS_LIMIT &&
	       bytes_used(name) <= sizeof(name->addresses);
}

size_t rs_name_addresses(const struct rs_name *name, struct rs_ip ips[RS_NAME_ADDRESS_LIMIT])
{
	const uint8_t *next = name->addresses;

	for (unsigned int i = 0; i < name->count; i++) {
		if (address_size(name, i) == 4)
			ips[i] = rs_ip_from_v4(next);
		else
			memcpy(&ips[i], next, sizeof(ips[i]));
		next += address_size(name, i);
	}
	return name->count;
}

bool rs_name_identity(const struct rs_name *name, struct rs_identity *identity)
{
	if (name->kind == RS_NAME_SECRET)
		crypto_generichash(identity->bytes, sizeof(*identity), name->token,
				   sizeof(name->token), NULL, 0);
	else
		memcpy(identity, name->token, sizeof(*identity));
	return name->kind != RS_NAME_SERVICE;
}

const char *rs_name_describe(const struct rs_name *name, char text[RS_NAME_TEXT_SIZE])
{
	struct rs_ip ips[RS_NAME_ADDRESS_LIMIT];
	char address[RS_IP_TEXT_SIZE];
	struct rs_identity identity;
	size_t used = 0;

	text[0] = '\0';
	if (rs_name_identity(name, &identity))
		used = (size_t)snprintf(text, RS_NAME_TEXT_SIZE, "%08x",
					rs_identity_short(&identity));
	if (rs_name_addresses(name, ips) && name->port)
		snprintf(text + used, RS_NAME_TEXT_SIZE - used,
			 rs_ip_is_v4(&ips[0]) ? "%s%s:%u" : "%s[%s]:%u", used ? " at " : "",
			 rs_ip_format(&ips[0], address), name->port);
	return text;
}
