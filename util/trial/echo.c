/*
 * echo.c: each question is a large packet, while the MTU is in doubt, and then a small one. Packets
 * keep their order, so when the small one is back alone the large one is lost: no verdict rests on
 * a time, which a busy host would miss.
 */
#include "trial/echo.h"

#include <net/if.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/socket.h"

#define PACKET_LIMIT 65535
#define SMALLEST_MTU 128
#define QUESTIONS 128
#define MISS_LIMIT 10
#define FIRST_PAUSE (10 * RS_MILLISECOND)
#define LONGEST_PAUSE (500 * RS_MILLISECOND)

struct header {
	uint8_t token[RS_ECHO_TOKEN_SIZE]; /* of the end that answers */
	uint32_t is_answer, id, number, trying;
};

static union {
	struct header header;
	uint8_t bytes[PACKET_LIMIT];
} packet;

void rs_echo_open(struct rs_echo *echo, const struct rs_ip *ip, const char *interface)
{
	union rs_sockaddr address;
	socklen_t length = rs_ip_to_sockaddr(ip, 0, &address);
	unsigned int index = interface ? htonl(if_nametoindex(interface)) : 0;

	randombytes_buf(echo->token, sizeof(echo->token));
	echo->fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (echo->fd < 0)
		return;
	rs_socket_set(echo->fd, SOL_SOCKET, SO_RCVBUF, 4 << 20);
	if (rs_ip_is_v4(ip)) {
		rs_socket_set(echo->fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
		rs_socket_set(echo->fd, IPPROTO_IP, IP_UNICAST_IF, (int)index);
	} else {
		rs_socket_set(echo->fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
		rs_socket_set(echo->fd, IPPROTO_IPV6, IPV6_UNICAST_IF, (int)index);
	}
	if (bind(echo->fd, &address.any, length)) {
		close(echo->fd);
		echo->fd = -1;
	}
}

void rs_echo_add_to_card(const struct rs_echo *echo, json_t *card)
{
	char text[2 * RS_ECHO_TOKEN_SIZE + 1];
	union rs_sockaddr address = { 0 };
	socklen_t length = sizeof(address);
	struct rs_ip ip;
	uint16_t port;

	if (echo->fd < 0 || getsockname(echo->fd, &address.any, &length) ||
	    !rs_ip_from_sockaddr(&address, length, &ip, &port))
		return;
	sodium_bin2hex(text, sizeof(text), echo->token, sizeof(echo->token));
	json_object_set_new(card, "port", json_integer(port));
	json_object_set_new(card, "token", json_string(text));
}

void rs_sounding_init(struct rs_sounding *sounding, uint32_t id, const json_t *card,
		      const char *address, unsigned int mtu)
{
	const char *token = rs_json_get_text(card, "token");
	struct rs_subnet subnet;

	if (!*token || mtu < SMALLEST_MTU || !rs_subnet_parse(address, &subnet) ||
	    sodium_hex2bin(sounding->token, sizeof(sounding->token), token, strlen(token), NULL,
			   NULL, NULL))
		return;
	rs_ip_to_sockaddr(&subnet.ip, rs_json_get_number(card, "port"), &sounding->address);
	sounding->id = id;
	sounding->mtu = sounding->high = sounding->trying = rs_min(mtu, PACKET_LIMIT);
	sounding->low = SMALLEST_MTU;
}

void rs_sounding_start(struct rs_sounding *sounding)
{
	if (sounding->mtu && !sounding->pause)
		sounding->next = sounding->pause = FIRST_PAUSE;
}

static size_t overhead(const struct rs_sounding *sounding)
{
	return 8 + (sounding->address.any.sa_family == AF_INET ? 20 : 40);
}

static bool send_packet(const struct rs_sounding *sounding, const struct rs_echo *echo, size_t size)
{
	return sendto(echo->fd, &packet, size, 0, &sounding->address.any,
		      sizeof(sounding->address)) > 0;
}

bool rs_sounding_advance(struct rs_sounding *sounding, struct rs_echo *echo, uint64_t now)
{
	if (!sounding->next || now < sounding->next)
		return sounding->next;
	/* The buffer may hold what a stranger sent, or another peer's token. */
	memset(&packet, 0, sounding->trying);
	packet.header = (struct header){ .id = sounding->id,
					 .number = sounding->sent + 1,
					 .trying = sounding->trying };
	memcpy(packet.header.token, sounding->token, sizeof(sounding->token));
	if (sounding->low < sounding->high)
		send_packet(sounding, echo, sounding->trying - overhead(sounding));
	sounding->sent += send_packet(sounding, echo, sizeof(packet.header));
	sounding->next = now + sounding->pause;
	sounding->pause = rs_min(2 * sounding->pause, LONGEST_PAUSE);
	return true;
}

static void narrow(struct rs_sounding *sounding, unsigned int low, unsigned int high)
{
	sounding->low = low;
	sounding->high = rs_max(low, high);
	sounding->trying = (sounding->low + sounding->high + 1) / 2;
	sounding->misses = 0;
}

static void take_answer(struct rs_sounding *sounding, const struct header *header, size_t size)
{
	if (size > sizeof(*header)) {
		if (size + overhead(sounding) > sounding->low)
			narrow(sounding, size + overhead(sounding), sounding->high);
		return;
	}
	sounding->answered++;
	sounding->last_answered = rs_max(sounding->last_answered, header->number);
	if (sounding->low < sounding->high && header->trying == sounding->trying &&
	    ++sounding->misses == MISS_LIMIT)
		narrow(sounding, sounding->low, sounding->trying - 1);
	if (sounding->low == sounding->high && sounding->last_answered >= QUESTIONS)
		sounding->next = 0;
	else if (header->number == sounding->sent)
		sounding->next = sounding->pause = FIRST_PAUSE;
}

bool rs_echo_serve(struct rs_echo *echo, struct rs_sounding *soundings, size_t count)
{
	struct header *header = &packet.header;
	unsigned int served = 0;

	/* A flood must not keep the caller from its other work. */
	for (; echo->fd >= 0 && served < QUESTIONS; served++) {
		union rs_sockaddr from;
		socklen_t length = sizeof(from);
		ssize_t size = recvfrom(echo->fd, &packet, sizeof(packet), 0, &from.any, &length);

		if (size < (ssize_t)sizeof(*header))
			break;
		if (!header->is_answer) {
			header->is_answer = true;
			if (!sodium_memcmp(header->token, echo->token, RS_ECHO_TOKEN_SIZE))
				sendto(echo->fd, &packet, size, 0, &from.any, length);
		} else if (header->id < count && soundings[header->id].next &&
			   !sodium_memcmp(header->token, soundings[header->id].token,
					  RS_ECHO_TOKEN_SIZE)) {
			take_answer(&soundings[header->id], header, size);
		}
	}
	return served;
}

void rs_sounding_report(struct rs_sounding *sounding, json_t *result)
{
	sounding->next = 0;
	if (!sounding->answered)
		return;
	json_object_set_new(result, "packets", json_integer(sounding->last_answered));
	json_object_set_new(
		result, "lost",
		json_integer(sounding->last_answered -
			     (json_int_t)rs_min(sounding->answered, sounding->last_answered)));
	if (sounding->low == sounding->high && sounding->high < sounding->mtu)
		json_object_set_new(result, "mtu", json_integer(sounding->high));
}
