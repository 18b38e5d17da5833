/* role.h: which rails carry, and which stand by. Both ends of a rail find the same. */
#ifndef RS_CHANNEL_ROLE_H
#define RS_CHANNEL_ROLE_H

#include "channel/rail.h"

enum rs_rail_role rs_role_of_local(const struct rs_site *site, const struct rs_local *local);

/* In Mbit/s, of the slower end that tells it; or 0. Either may be NULL. */
uint64_t rs_role_speed(const struct rs_device *device, const struct rs_wire_contact *contact);

/* Whether traffic loses little by going from @rail to @other. Preferred need not mean fast. */
bool rs_role_is_about_as_good(const struct rs_rail *other, const struct rs_rail *rail);

void rs_role_give_all(struct rs_channel *channel);

#endif
