/* layout.h: the memory that two ends of a shm path share. Either may scribble on any of it. */
#ifndef RS_LINK_SHM_LAYOUT_H
#define RS_LINK_SHM_LAYOUT_H

#include <stdalign.h>

#include "base/share.h"
#include "base/witness.h"
#include "link/ring.h"

/* A new layout takes a new number. Every setup starts with "RSM", and that number as a digit. */
#define RS_SHM_LAYOUT 6
#define RS_SHM_MAGIC_OF(layout) (0x4d5352 | (uint32_t)('0' + (layout)) << 24)
#define RS_SHM_MAGIC RS_SHM_MAGIC_OF(RS_SHM_LAYOUT)
#define RS_SHM_JOBS 8

/* Processors fetch cache lines in pairs. */
#define RS_SHM_APART 128

/* What it means when an end has closed its socket. */
enum rs_shm_presence {
	RS_SHM_ON_SOCKET, /* that it is dead */
	RS_SHM_DETACHED,  /* nothing: it is there for as long as its name is taken */
	RS_SHM_CLOSED,
};

/* It fills the rest of a piece's first line, so that the payload is aligned. */
struct rs_shm_piece_head {
	uint64_t sink;
	uint64_t offset;
	uint8_t padding[40];
};

/* A writer's shelf: see shelf.h. The margin keeps aligned buffers from a slow distance. */
#define RS_SHELF_SLOTS 32
#define RS_SHELF_SLOT ((size_t)16384)
#define RS_SHELF_MARGIN 1024
#define RS_SHELF_SIZE (RS_SHELF_MARGIN + RS_SHELF_SLOTS * RS_SHELF_SLOT)
/* The powers of two from 8 KiB on. The last has all longer payloads too. */
#define RS_SHM_SIZE_CLASSES 5

struct rs_shm_shelved {
	uint64_t sink;
	uint64_t offset;
	uint32_t length;
	uint32_t place; /* on the shelf */
};

/*
 * A direct fetch. Its pieces are claimed from the front by the reader, which pulls them, and from
 * the back by the writer, which pushes them.
 */
struct rs_shm_job {
	alignas(RS_CACHE_LINE) _Atomic uint64_t claims; /* generation:16, back:24, front:24 */
	_Atomic uint32_t pushed;			/* pieces that the writer is done with */
	_Atomic uint32_t push_failed;
	_Atomic uint64_t source;  /* the writer's id for its buffer */
	_Atomic uint64_t address; /* of the reader's buffer */
	_Atomic uint64_t length;
	_Atomic uint64_t piece_size;
};

/* One direction. Its fields are grouped by who writes them, and how often. */
struct rs_shm_way {
	alignas(RS_SHM_APART) _Atomic uint64_t consumed;
	/* What the reader's copies cost, as route.h has it. They are hints, and may stay 0. */
	_Atomic uint16_t fetch_costs[RS_SHM_SIZE_CLASSES]; /* the writer clears what it has seen */
	_Atomic uint16_t read_costs[RS_SHELF_SLOTS];	   /* by a piece's first slot */

	alignas(RS_SHM_APART) _Atomic uint32_t polled; /* the reader needs no bell */
	_Atomic uint32_t sees_shelf;		       /* it has mapped the writer's */

	alignas(RS_SHM_APART) _Atomic uint32_t open_jobs; /* a bit for each */

	alignas(RS_SHM_APART) _Atomic uint32_t
		wants_room;	      /* the writer sleeps until there is some */
	_Atomic uint64_t revocations; /* how often the writer has taken back an exposed buffer */
	_Atomic uint32_t presence;    /* the writer's */
	_Atomic uint32_t own_limit;   /* see owning.c */
	_Atomic uint32_t has_shelf;
	struct rs_share_mark shelf;

	alignas(RS_SHM_APART) _Atomic uint32_t reading; /* the reader is in the writer's memory */

	alignas(RS_SHM_APART) struct rs_shm_job jobs[RS_SHM_JOBS];
};

/* Way 0 leads from the caller to the callee. Only pages that are used take memory. */
struct rs_shm_segment {
	struct rs_shm_way ways[2];
	alignas(4096) char rings[2][RS_RING_SIZE];
};

/* One for each endpoint, shared with all of its peers. */
struct rs_shm_bell {
	alignas(RS_SHM_APART) _Atomic uint64_t rung; /* a bit for each group of paths */
	alignas(RS_SHM_APART) _Atomic uint32_t asleep;
	alignas(RS_SHM_APART) _Atomic uint32_t
		feeds; /* it is there to answer a pull, and prefers one */
	alignas(RS_SHM_APART) struct rs_life_sign life; /* see reach.c */
};

/* What each end sends on the socket first. The bell, and the caller's segment, come with it. */
struct rs_shm_setup {
	uint32_t magic;
	uint8_t bit;	  /* of the bell, for this path */
	uint8_t barriers; /* this process makes and takes global memory barriers */
	uint8_t reserved[2];
	uint64_t guard; /* the address of a private page, at random, that starts with @cookie */
	uint64_t cookie;
	uint8_t identity[16]; /* which gives the name that it listens on */
};

#endif
