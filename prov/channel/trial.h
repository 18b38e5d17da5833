/* trial.h: timing a sink within a host, for the choice between a direct fetch and pieces. */
#ifndef RS_CHANNEL_TRIAL_H
#define RS_CHANNEL_TRIAL_H

#include "channel/transfer.h"

/* These are for a sink that counts among its channel's deciding ones. */
void rs_trial_begin(struct rs_transfer *sink, bool untimed);

/* A piece is about to be copied into it. */
void rs_trial_note_piece(struct rs_transfer *sink);

/* All its bytes are in place. */
void rs_trial_end(const struct rs_transfer *sink);

#endif
