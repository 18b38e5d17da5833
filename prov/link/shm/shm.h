/* shm.h: the link through shared memory, between processes of one user on one host. */
#ifndef RS_LINK_SHM_SHM_H
#define RS_LINK_SHM_SHM_H

#include "base/agenda.h"
#include "base/poller.h"
#include "link/link.h"

/* Peers find it by @identity. Unless @direct, it never copies straight between processes. */
int rs_shm_open(struct rs_poller *poller, struct rs_agenda *agenda,
		const struct rs_identity *identity, bool direct, struct rs_link **link);

#endif
