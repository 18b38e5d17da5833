/* gid_pins.h: turning the GIDs of FI_RIPSTOP_PATHS into IP addresses. */
#ifndef RS_DEVICE_GID_PINS_H
#define RS_DEVICE_GID_PINS_H

#include "base/settings.h"
#include "device/roster.h"

/* As rs_registry_resolve_pins() says, for one pin. */
void rs_gid_pin_resolve(const struct rs_rdma *rdma, struct rs_pin *pin);

#endif
