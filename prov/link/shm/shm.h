/* shm.h: the link through shared memory, between processes of one user on one host. */
#ifndef RS_LINK_SHM_SHM_H
#define RS_LINK_SHM_SHM_H

#include "base/agenda.h"
#include "base/poller.h"
#include "base/witness.h"
#include "link/link.h"

struct rs_shm_attr {
	struct rs_poller *poller;
	struct rs_agenda *agenda;
	const struct rs_identity *identity; /* peers find it by this */
	const atomic_bool *shares_core;
	struct rs_witness *witness;
	bool direct; /* it may copy straight between processes */
};

int rs_shm_open(const struct rs_shm_attr *attr, struct rs_link **link);

#endif
