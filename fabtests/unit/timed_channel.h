/* timed_channel.h: a bare channel, on a site whose clock moves only when the test moves it. */
#ifndef RS_UNIT_TIMED_CHANNEL_H
#define RS_UNIT_TIMED_CHANNEL_H

#include "channel/channel.h"

static uint64_t now = RS_SECOND;

static uint64_t read_clock(struct rs_site *site)
{
	return now;
}

static struct rs_site site = { .clock = read_clock };
static struct rs_hub hub = { .site = &site };
static struct rs_channel channel = { .hub = &hub };

#endif
