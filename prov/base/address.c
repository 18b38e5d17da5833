/* address.c: reading, writing and comparing IP addresses. */
#include "base/address.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#define V4_OFFSET 12
#define V4_SIZE 4

static const struct rs_ip any_v4 = { .bytes = { [10] = 0xff, [11] = 0xff } };

bool rs_ip_equal(const struct rs_ip *a, const struct rs_ip *b)
{
	return !memcmp(a->bytes, b->bytes, sizeof(a->bytes));
}

bool rs_ip_is_v4(const struct rs_ip *ip)
{
	return !memcmp(ip->bytes, any_v4.bytes, V4_OFFSET);
}

bool rs_ip_is_unspecified(const struct rs_ip *ip)
{
	static const struct rs_ip any_v6;

	return rs_ip_equal(ip, &any_v4) || rs_ip_equal(ip, &any_v6);
}

bool rs_ip_is_loopback(const struct rs_ip *ip)
{
	static const struct rs_ip loopback_v6 = { .bytes = { [15] = 1 } };

	return rs_ip_is_v4(ip) ? ip->bytes[V4_OFFSET] == 127 : rs_ip_equal(ip, &loopback_v6);
}

bool rs_ip_is_link_local(const struct rs_ip *ip)
{
	if (rs_ip_is_v4(ip))
		return ip->bytes[V4_OFFSET] == 169 && ip->bytes[V4_OFFSET + 1] == 254;
	return ip->bytes[0] == 0xfe && (ip->bytes[1] & 0xc0) == 0x80;
}

struct rs_ip rs_ip_from_v4(const void *four_bytes)
{
	struct rs_ip ip = any_v4;

	memcpy(&ip.bytes[V4_OFFSET], four_bytes, V4_SIZE);
	return ip;
}

const char *rs_ip_format(const struct rs_ip *ip, char text[RS_IP_TEXT_SIZE])
{
	if (rs_ip_is_v4(ip))
		return inet_ntop(AF_INET, &ip->bytes[V4_OFFSET], text, RS_IP_TEXT_SIZE);
	return inet_ntop(AF_INET6, ip->bytes, text, RS_IP_TEXT_SIZE);
}

socklen_t rs_ip_to_sockaddr(const struct rs_ip *ip, uint16_t port, union rs_sockaddr *address)
{
	memset(address, 0, sizeof(*address));
	if (rs_ip_is_v4(ip)) {
		address->v4.sin_family = AF_INET;
		address->v4.sin_port = htons(port);
		memcpy(&address->v4.sin_addr, &ip->bytes[V4_OFFSET], V4_SIZE);
		return sizeof(address->v4);
	}
	address->v6.sin6_family = AF_INET6;
	address->v6.sin6_port = htons(port);
	memcpy(&address->v6.sin6_addr, ip->bytes, sizeof(ip->bytes));
	return sizeof(address->v6);
}

bool rs_ip_from_sockaddr(const void *address, size_t length, struct rs_ip *ip, uint16_t *port)
{
	union rs_sockaddr aligned;

	if (length < sizeof(aligned.v4))
		return false;
	memcpy(&aligned, address, rs_min(length, sizeof(aligned)));
	if (aligned.any.sa_family == AF_INET) {
		*ip = rs_ip_from_v4(&aligned.v4.sin_addr);
		*port = ntohs(aligned.v4.sin_port);
		return true;
	}
	if (aligned.any.sa_family != AF_INET6 || length < sizeof(aligned.v6))
		return false;
	memcpy(ip->bytes, &aligned.v6.sin6_addr, sizeof(ip->bytes));
	*port = ntohs(aligned.v6.sin6_port);
	return true;
}

bool rs_subnet_parse(const char *text, struct rs_subnet *subnet)
{
	const char *slash = strchrnul(text, '/');
	char address[RS_IP_TEXT_SIZE] = "";
	unsigned long prefix = 128;
	unsigned long implied = 0;
	struct rs_ip ip = any_v4;

	if ((size_t)(slash - text) >= sizeof(address))
		return false;
	memcpy(address, text, slash - text);
	if (inet_pton(AF_INET, address, &ip.bytes[V4_OFFSET]) == 1)
		implied = 96;
	else if (inet_pton(AF_INET6, address, ip.bytes) != 1)
		return false;
	if (*slash) {
		size_t digits = strspn(slash + 1, "0123456789");

		if (digits < 1 || digits > 3 || slash[1 + digits])
			return false;
		prefix = implied + strtoul(slash + 1, NULL, 10);
	}
	if (prefix > 128)
		return false;
	*subnet = (struct rs_subnet){ .ip = ip, .prefix = (uint8_t)prefix };
	return true;
}

bool rs_subnet_contains(const struct rs_subnet *subnet, const struct rs_ip *ip)
{
	size_t whole = subnet->prefix / 8;
	unsigned int bits = subnet->prefix % 8;

	/* Or else ::/0 would take in all of IPv4. */
	if (rs_ip_is_v4(&subnet->ip) != rs_ip_is_v4(ip))
		return false;
	if (memcmp(subnet->ip.bytes, ip->bytes, whole) != 0)
		return false;
	return !bits || !((subnet->ip.bytes[whole] ^ ip->bytes[whole]) >> (8 - bits));
}
