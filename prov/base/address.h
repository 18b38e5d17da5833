/* address.h: IP addresses and subnets, IPv4 and IPv6 in one form. */
#ifndef RS_BASE_ADDRESS_H
#define RS_BASE_ADDRESS_H

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/compiler.h"

#define RS_IP_TEXT_SIZE INET6_ADDRSTRLEN

/* In network order. IPv4 is held as ::ffff:a.b.c.d. All zero stands for no address. */
struct rs_ip {
	uint8_t bytes[16];
};

struct rs_subnet {
	struct rs_ip ip;
	uint8_t prefix; /* of all 128 bits: an IPv4 /24 has 120 */
};

union rs_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

bool rs_ip_equal(const struct rs_ip *a, const struct rs_ip *b);
bool rs_ip_is_v4(const struct rs_ip *ip);
bool rs_ip_is_unspecified(const struct rs_ip *ip); /* :: or 0.0.0.0 */
bool rs_ip_is_loopback(const struct rs_ip *ip);
bool rs_ip_is_link_local(const struct rs_ip *ip);
struct rs_ip rs_ip_from_v4(const void *four_bytes);

/* Returns @text. */
const char *rs_ip_format(const struct rs_ip *ip, char text[RS_IP_TEXT_SIZE]);

/* Returns the length of the socket address. @port is in host order, here and below. */
socklen_t rs_ip_to_sockaddr(const struct rs_ip *ip, uint16_t port, union rs_sockaddr *address);

/* Returns false if @address, of @length bytes, is neither AF_INET nor AF_INET6. */
bool rs_ip_from_sockaddr(const void *address, size_t length, struct rs_ip *ip, uint16_t *port);

/* Reads "ADDRESS" or "ADDRESS/PREFIX". Returns false if @text is neither. */
bool rs_subnet_parse(const char *text, struct rs_subnet *subnet);
bool rs_subnet_contains(const struct rs_subnet *subnet, const struct rs_ip *ip);

#endif
