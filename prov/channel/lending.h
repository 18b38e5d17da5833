/* lending.h: whether a source's pieces are lent to its link or copied, by timing both ways. */
#ifndef RS_CHANNEL_LENDING_H
#define RS_CHANNEL_LENDING_H

#include "channel/choice.h"

struct rs_path;
struct rs_transfer;

enum rs_lending_way {
	RS_LENDING_UNDECIDED,
	RS_LENDING_COPIED,
	RS_LENDING_LENT,
};

/* One for a hub. */
struct rs_lending {
	struct rs_choice choice;
	unsigned int active; /* sources that are decided */
	uint64_t since;	     /* the first of them was, or the last answer came */
	struct rs_lending_sample {
		uint64_t bytes, time;
		unsigned int count;
	} samples[2]; /* so far: of sources that were copied, and lent */
};

void rs_lending_init(struct rs_lending *lending, enum rs_directness setting);

/* Whether to lend to @path. A source's way is decided when this is first asked and it could be. */
bool rs_lending_lends(struct rs_transfer *source, const struct rs_path *path);

/* Makes it undecided again. Its time counts if it was @answered. */
void rs_lending_stop(struct rs_transfer *source, bool answered);

#endif
