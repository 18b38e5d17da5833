/* probe.h: asking about interfaces by ioctl. @fd is a socket, and names the network namespace. */
#ifndef RS_DEVICE_PROBE_H
#define RS_DEVICE_PROBE_H

#include "base/compiler.h"

struct rs_inventory;

/* In bit/s; 0 if unknown. */
uint64_t rs_probe_speed(int fd, const char *name);

/* For want of netlink: puts each IPv4 address, and its device, in @inventory. @fd is AF_INET. */
int rs_probe_scan(int fd, struct rs_inventory *inventory);

#endif
