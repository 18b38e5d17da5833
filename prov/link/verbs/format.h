/* format.h: what the two ends of a queue pair say to each other. All fields are little-endian. */
#ifndef RS_LINK_VERBS_FORMAT_H
#define RS_LINK_VERBS_FORMAT_H

#include "base/compiler.h"

#define RS_VERBS_MAGIC 0x62765352U /* "RSvb" */
#define RS_VERBS_VERSION 1

/* The receive buffers that each end starts with, and is always owed; and the most it is lent. */
#define RS_VERBS_CREDIT_FLOOR 4
#define RS_VERBS_CREDIT_LIMIT 64
#define RS_VERBS_SMALLEST_MESSAGE 1024
/* Announced or written pieces that are not confirmed, and grants that are open. */
#define RS_VERBS_PIECE_LIMIT 32
#define RS_VERBS_GRANT_LIMIT 32

/* The private data of a request and of its reply. Each end takes the lesser of both offers. */
struct RS_PACKED rs_verbs_greeting {
	uint32_t magic;
	uint8_t version;
	uint8_t mtu;	    /* enum ibv_mtu */
	uint8_t reads_out;  /* RDMA reads that it can have outstanding */
	uint8_t reads_in;   /* and that it can serve */
	uint32_t slot_size; /* of its receive buffers */
	uint16_t depth;	    /* of its send queue */
	uint16_t inline_size;
};

enum rs_verbs_flag {
	RS_VERBS_STARVED = 1,  /* the sender could use more credits */
	RS_VERBS_RECALL = 2,   /* it asks for those back that it lent */
	RS_VERBS_ADMITTED = 4, /* from now on its queue pair takes RDMA writes and reads */
};

/* Each SEND starts with this. What follows is the next stretch of a stream of records. */
struct RS_PACKED rs_verbs_head {
	uint8_t credits;  /* more messages that the other end may send */
	uint8_t returned; /* credits that the sender gives up */
	uint8_t landed; /* announced or written pieces that the sender is done with, oldest first */
	uint8_t flags;
};

/* A record starts with a word of this form, and so does the immediate of an RDMA write. */
#define RS_VERBS_WORD_SIZE sizeof(uint32_t)
#define RS_VERBS_LENGTH_BITS 24
#define RS_VERBS_LENGTH_LIMIT ((1U << RS_VERBS_LENGTH_BITS) - 1)

/* @tag is a record's kind, or the index of the grant that a write goes on with. */
static inline uint32_t rs_verbs_word(unsigned int tag, uint32_t length)
{
	return tag << RS_VERBS_LENGTH_BITS | length;
}

enum rs_verbs_record {
	RS_VERBS_FRAME,
	RS_VERBS_ANNOUNCEMENT,
	RS_VERBS_GRANT,
	RS_VERBS_PIECE, /* its bytes follow in records of the next kind */
	RS_VERBS_PIECE_BYTES,
};

struct RS_PACKED rs_verbs_wire_piece {
	uint64_t sink;
	uint64_t offset;
	uint32_t length;
};

/* A piece for the receiver to read. */
struct RS_PACKED rs_verbs_wire_announcement {
	struct rs_verbs_wire_piece piece;
	uint32_t key;
	uint64_t address;
};

/* The start of a sink, for the receiver to write in order. It replaces the last with its index. */
struct RS_PACKED rs_verbs_wire_grant {
	uint64_t sink;
	uint64_t address;
	uint32_t length;
	uint32_t key;
	uint32_t index;
};

#endif
