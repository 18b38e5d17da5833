/* ports.h: finding a port to listen on, within a range. */
#ifndef RS_LINK_PORTS_H
#define RS_LINK_PORTS_H

#include <errno.h>
#include <sodium.h>

#include "link/link.h"

/*
 * Calls @listen_on until it finds a port that is free, and returns its last result. Ranks that
 * start together begin at different ports, so that each needs few tries.
 */
static inline int rs_ports_try(struct rs_port_range ports, struct rs_link *link,
			       int (*listen_on)(struct rs_link *link, uint16_t port))
{
	unsigned int count = ports.high - ports.low + 1U, first = randombytes_uniform(count);
	int error = -EADDRINUSE;

	/* A range may begin among the ports that take privileges. */
	for (unsigned int i = 0; i < count && (error == -EADDRINUSE || error == -EACCES); i++)
		error = listen_on(link, ports.low + (first + i) % count);
	return error;
}

#endif
