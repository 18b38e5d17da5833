/* frames.h: the arrival of frames, and their acknowledgement. channel.h declares their sending. */
#ifndef RS_CHANNEL_FRAMES_H
#define RS_CHANNEL_FRAMES_H

#include "link/link.h"

/* The frame events of a lane's path, on a link that is lossless and on one that is not. */
void rs_frames_arrive_bare(struct rs_path *path, const void *bytes, size_t length);
void rs_frames_arrive_numbered(struct rs_path *path, const void *bytes, size_t length);

#endif
