/*
 * packet.h: writing a stream in whole packets.
 *
 * Linux cuts what one call writes into packets of almost 64 KiB, which the device or the driver
 * cuts into segments. It sends the rest at once, even if told that more will follow. A packet costs
 * about as much however short it is, and a power of two with its head is just too long for a whole
 * number of them. So a short rest had best be kept for the next call.
 */
#ifndef RS_LINK_TCP_PACKET_H
#define RS_LINK_TCP_PACKET_H

#include "base/compiler.h"

/* It fits a packet with each of the usual MTUs. */
#define RS_TCP_USUAL_PACKET 61440
/* The kernel keeps about 300 bytes of 64 KiB for headers. */
#define RS_TCP_PACKET_ROOM 65200

/* Over loopback a segment is as long as a packet, or for a time half as long. */
static inline uint16_t rs_tcp_packet_size(uint32_t segment)
{
	return segment && segment < RS_TCP_PACKET_ROOM / 4 ? RS_TCP_PACKET_ROOM / segment * segment
							   : RS_TCP_USUAL_PACKET;
}

/* How many of @length bytes, which more will follow, are best kept back. They are copied. */
static inline size_t rs_tcp_packet_rest(size_t length, size_t packet)
{
	size_t rest = length % packet;

	return rest == length || rest <= packet / 2 ? rest : 0;
}

#endif
