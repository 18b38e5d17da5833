/* host.h: this host's interfaces and RDMA devices, and what the provider will make of them. */
#ifndef RS_UTIL_HOST_H
#define RS_UTIL_HOST_H

#include "base/settings.h"
#include "json.h"

const char *rs_host_name(void);

/*
 * Returns the report of `ripstop devices --json`. Unless @pins is NULL, it gets FI_RIPSTOP_PATHS
 * with addresses in place of GIDs.
 */
json_t *rs_host_describe(const struct rs_settings *settings, struct rs_pins *pins);

/* The "state" of an interface in that report. */
#define RS_STATE_UP "up"
#define RS_STATE_DOWN "down"
#define RS_STATE_NO_CARRIER "no carrier"

/* The prefix as people write it: 24 for an IPv4 /24. */
unsigned int rs_host_prefix(const struct rs_subnet *subnet);

#endif
