/* hotplug.h: the kernel's word that an RDMA device may have come or gone. */
#ifndef RS_DEVICE_HOTPLUG_H
#define RS_DEVICE_HOTPLUG_H

#include "base/compiler.h"

/* Returns a nonblocking socket, or -1 where a sandbox denies it. */
int rs_hotplug_open(void);

/* Empties the socket. Returns whether any of it was of RDMA, or was lost. */
bool rs_hotplug_drain(int fd);

#endif
