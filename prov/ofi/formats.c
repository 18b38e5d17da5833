/* formats.c: converting between names, socket addresses and strings, and resolving host names. */
#include "ofi/formats.h"

#include <netdb.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"

/* FI_SOCKADDR_IP, which is newer than the oldest headers that the provider builds on. */
#define SOCKADDR_IP 17

#define DIGITS "0123456789"
#define PORT_TEXT_SIZE 6

/* The parts of an FI_ADDR_STR string. Either may be empty. */
struct parts {
	char host[NI_MAXHOST];
	char port[PORT_TEXT_SIZE];
};

union address {
	struct rs_name name;
	union rs_sockaddr socket;
	char text[RS_ADDRESS_SIZE];
};

bool rs_address_format_known(uint32_t format)
{
	return format == FI_FORMAT_UNSPEC || format == FI_SOCKADDR || format == FI_SOCKADDR_IN ||
	       format == FI_SOCKADDR_IN6 || format == SOCKADDR_IP || format == FI_ADDR_STR;
}

/* The one family of socket address that @format takes, or AF_UNSPEC. */
static int family_of_format(uint32_t format)
{
	if (format == FI_SOCKADDR_IN)
		return AF_INET;
	return format == FI_SOCKADDR_IN6 ? AF_INET6 : AF_UNSPEC;
}

static int family_of_address(const void *address)
{
	sa_family_t family;

	memcpy(&family, address, sizeof(family));
	return family;
}

size_t rs_address_size(uint32_t format, const void *address)
{
	int family = family_of_format(format);

	if (format == FI_FORMAT_UNSPEC)
		return sizeof(struct rs_name);
	if (format == FI_ADDR_STR)
		return strlen(address) + 1;
	if (family == AF_UNSPEC)
		family = family_of_address(address);
	return family == AF_INET6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
}

void rs_address_service(struct rs_name *name, const struct rs_ip *ip, uint16_t port)
{
	rs_name_init(name, RS_NAME_SERVICE, NULL, port);
	if (!rs_ip_is_unspecified(ip))
		rs_name_add(name, ip);
}

/* Splits "fi_sockaddr_in://HOST:PORT" and its kin. A path or a query may follow, and is ignored. */
static bool split(const char *text, struct parts *parts)
{
	static const char *const schemes[] = { "fi_sockaddr://", "fi_sockaddr_in://",
					       "fi_sockaddr_in6://", "fi_sockaddr_ip://" };
	const char *next = NULL;
	bool bracketed;
	size_t length;

	for (size_t i = 0; i < rs_count_of(schemes); i++)
		if (!strncmp(text, schemes[i], strlen(schemes[i])))
			next = text + strlen(schemes[i]);
	if (!next)
		return false;
	*parts = (struct parts){ 0 };
	bracketed = *next == '[';
	next += bracketed;
	length = strcspn(next, bracketed ? "]" : ":/?");
	if (length >= sizeof(parts->host) || (bracketed && !next[length]))
		return false;
	memcpy(parts->host, next, length);
	next += length + bracketed;
	if (*next == ':') {
		length = strspn(++next, DIGITS);
		if (length >= sizeof(parts->port))
			return false;
		memcpy(parts->port, next, length);
		next += length;
	}
	return !*next || *next == '/' || *next == '?';
}

static int text_to_name(const char *text, size_t length, struct rs_name *name)
{
	struct rs_subnet subnet = { 0 };
	struct parts parts;
	unsigned long port;

	if (strnlen(text, length) == length || !split(text, &parts))
		return -FI_EINVAL;
	port = strtoul(parts.port, NULL, 10);
	if (port > UINT16_MAX || (parts.host[0] && !rs_subnet_parse(parts.host, &subnet)))
		return -FI_EINVAL;
	rs_address_service(name, &subnet.ip, (uint16_t)port);
	return 0;
}

int rs_address_to_name(uint32_t format, const void *address, size_t length, struct rs_name *name)
{
	int family = family_of_format(format);
	struct rs_ip ip;
	uint16_t port;

	if (!address)
		return -FI_EINVAL;
	if (format == FI_ADDR_STR)
		return text_to_name(address, length, name);
	if (format == FI_FORMAT_UNSPEC) {
		if (length < sizeof(*name))
			return -FI_EINVAL;
		memcpy(name, address, sizeof(*name));
		return rs_name_valid(name) ? 0 : -FI_EINVAL;
	}
	if (!rs_ip_from_sockaddr(address, length, &ip, &port) ||
	    (family != AF_UNSPEC && family != family_of_address(address)))
		return -FI_EINVAL;
	rs_address_service(name, &ip, port);
	return 0;
}

/* How well @ip would do in @format: 0 if not at all. FI_SOCKADDR_IN6 holds IPv4 in mapped form. */
static unsigned int merit(uint32_t format, const struct rs_ip *ip)
{
	bool v4 = rs_ip_is_v4(ip);

	if (format == FI_SOCKADDR_IN && !v4)
		return 0;
	return 1 + (v4 != (format == FI_SOCKADDR_IN6)) +
	       (rs_ip_is_loopback(ip) || rs_ip_is_link_local(ip) ? 0 : 2);
}

static struct rs_ip best_ip(uint32_t format, const struct rs_name *name)
{
	static const uint8_t any_v4[4];
	struct rs_ip best = format == FI_SOCKADDR_IN6 ? (struct rs_ip){ 0 } : rs_ip_from_v4(any_v4);
	struct rs_ip ips[RS_NAME_ADDRESS_LIMIT];
	size_t count = rs_name_addresses(name, ips);
	unsigned int best_merit = 0;

	for (size_t i = 0; i < count; i++) {
		if (merit(format, &ips[i]) > best_merit) {
			best = ips[i];
			best_merit = merit(format, &best);
		}
	}
	return best;
}

/* Returns its size. */
static size_t compose(uint32_t format, const struct rs_name *name, union address *address)
{
	char text[RS_IP_TEXT_SIZE];
	struct rs_ip ip;

	if (format == FI_FORMAT_UNSPEC) {
		address->name = *name;
		return sizeof(*name);
	}
	ip = best_ip(format, name);
	if (format == FI_ADDR_STR)
		return 1 + (size_t)snprintf(address->text, sizeof(address->text),
					    rs_ip_is_v4(&ip) ? "fi_sockaddr_in://%s:%u"
							     : "fi_sockaddr_in6://[%s]:%u",
					    rs_ip_format(&ip, text), name->port);
	if (format != FI_SOCKADDR_IN6)
		return rs_ip_to_sockaddr(&ip, name->port, &address->socket);
	address->socket.v6 =
		(struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(name->port) };
	memcpy(&address->socket.v6.sin6_addr, &ip, sizeof(ip));
	return sizeof(address->socket.v6);
}

int rs_address_from_name(uint32_t format, const struct rs_name *name, void *address, size_t *length)
{
	size_t room = address ? *length : 0;
	union address whole;

	*length = compose(format, name, &whole);
	if (room)
		memcpy(address, &whole, rs_min(room, *length));
	return room < *length ? -FI_ETOOSMALL : 0;
}

int rs_address_store(uint32_t format, const struct rs_name *name, void **address, size_t *length)
{
	union address whole;
	size_t size = compose(format, name, &whole);
	void *copy = malloc(size);

	if (!copy)
		return -FI_ENOMEM;
	free(*address);
	*address = memcpy(copy, &whole, size);
	*length = size;
	return 0;
}

struct rs_ip rs_address_ip(const struct rs_name *name)
{
	struct rs_ip ips[RS_NAME_ADDRESS_LIMIT] = { 0 };

	rs_name_addresses(name, ips);
	return ips[0];
}

static int look_up(uint32_t format, const char *node, const char *service, uint64_t flags,
		   struct rs_name *name)
{
	struct addrinfo hints = {
		.ai_family = family_of_format(format),
		.ai_socktype = SOCK_STREAM,
		.ai_flags = AI_V4MAPPED | (flags & FI_SOURCE ? AI_PASSIVE : 0) |
			    (flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0),
	};
	unsigned int best_merit = 0;
	struct addrinfo *list;
	int error = getaddrinfo(node, service, &hints, &list);

	if (error) {
		rs_log_info("node \"%s\" and service \"%s\" do not resolve: %s", node ? node : "",
			    service, gai_strerror(error));
		return error == EAI_MEMORY ? -FI_ENOMEM : -FI_ENODATA;
	}
	for (const struct addrinfo *entry = list; entry; entry = entry->ai_next) {
		struct rs_ip ip;
		uint16_t port;

		if (rs_ip_from_sockaddr(entry->ai_addr, entry->ai_addrlen, &ip, &port) &&
		    merit(format, &ip) > best_merit) {
			best_merit = merit(format, &ip);
			rs_address_service(name, &ip, port);
		}
	}
	freeaddrinfo(list);
	return best_merit ? 0 : -FI_ENODATA;
}

int rs_address_resolve(uint32_t format, const char *node, const char *service, uint64_t flags,
		       struct rs_name *name)
{
	struct parts parts;
	unsigned long port;
	char *end;

	if (node && strstr(node, "://")) {
		if (!split(node, &parts)) {
			rs_log_info("node \"%s\" is not like fi_sockaddr_in://HOST:PORT", node);
			return -FI_ENODATA;
		}
		node = parts.host;
		if (parts.port[0])
			service = parts.port;
	}
	if (!service || !*service)
		service = "0";
	/* getaddrinfo() would take the number modulo 65536. */
	port = strtoul(service, &end, 10);
	if (!*end && port > UINT16_MAX) {
		rs_log_info("service \"%s\" is not a port from 0 to 65535", service);
		return -FI_ENODATA;
	}
	return look_up(format, node && *node ? node : NULL, service, flags, name);
}
