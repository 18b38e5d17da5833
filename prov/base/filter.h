/* filter.h: the interfaces, RDMA devices and subnets that the user allows. */
#ifndef RS_BASE_FILTER_H
#define RS_BASE_FILTER_H

#include "base/address.h"

#define RS_FILTER_RULE_LIMIT 16
#define RS_FILTER_NAME_SIZE 64 /* an RDMA device's name is the longest */

struct rs_interface_rule {
	bool excludes;
	char name[RS_FILTER_NAME_SIZE]; /* a shell pattern, in any case; empty if @subnet counts */
	struct rs_subnet subnet;
};

/* All zero allows everything. */
struct rs_interface_filter {
	size_t count;
	struct rs_interface_rule rules[RS_FILTER_RULE_LIMIT];
};

/*
 * Whether the address @ip of the device @name may be used: no rule excludes it and, if any rule
 * includes, one includes it.
 */
bool rs_interface_filter_allows(const struct rs_interface_filter *filter, const char *name,
				const struct rs_ip *ip);

#endif
