/* lending.h: whether a piece is lent to its link or copied, by timing both ways. */
#ifndef RS_CHANNEL_LENDING_H
#define RS_CHANNEL_LENDING_H

#include "channel/choice.h"

struct rs_path;
struct rs_piece;
struct rs_transfer;

/* One for a hub. */
struct rs_lending {
	struct rs_choice choice;
	uint64_t since; /* when the last piece went, if another waited behind it; or 0 */
	struct rs_lending_sample {
		uint64_t bytes, time;
	} samples[2]; /* so far: of pieces that were copied, and lent */
};

/* Whether it is large enough, and may be read late. */
bool rs_lending_suits(const struct rs_transfer *source, const struct rs_path *path);

/* For a piece of a source that suits: whether to lend it. Once the link has taken it, say so. */
bool rs_lending_decide(const struct rs_transfer *source);
void rs_lending_note_sent(const struct rs_transfer *source, const struct rs_piece *piece);

/* Any other piece has gone, so the time since the last says nothing. */
static inline void rs_lending_note_other(struct rs_lending *lending)
{
	lending->since = 0;
}

#endif
