/* status.h: what an engine tells the `ripstop` command, and does for it. All is under its lock. */
#ifndef RS_STATUS_STATUS_H
#define RS_STATUS_STATUS_H

#include "link/verbs/verbs.h"
#include "status/desk.h"
#include "status/journal.h"
#include "status/launch.h"
#include "status/ledger.h"

struct rs_status;

/* What only the engine knows. */
struct rs_status_ops {
	/* For how long the program has neither polled nor waited in a call. */
	uint64_t (*away_for)(const struct rs_status *status);
	/* As rs_rdma_find_address() and rs_verbs_get_usage(). */
	const struct rs_rdma_address *(*find_rdma)(const struct rs_status *status,
						   const struct rs_ip *ip);
	bool (*get_usage)(const struct rs_status *status, size_t index,
			  struct rs_verbs_usage *usage);
};

struct rs_status {
	struct rs_site *site;
	const struct rs_status_ops *ops;
	struct rs_launch launch;
	struct rs_ledger ended; /* the peers whose channels have */
	struct rs_journal journal;
	struct rs_desk desk;
};

/* @status is all zero. It cannot fail: a job runs without the socket if it must. */
void rs_status_open(struct rs_status *status, struct rs_site *site, struct rs_poller *poller,
		    const struct rs_status_ops *ops);
void rs_status_close(struct rs_status *status);

/* Its owner passes on what the site and the registry tell. */
void rs_status_observe(struct rs_status *status, enum rs_incident incident,
		       const struct rs_device *device, const struct rs_channel *channel,
		       const char *why);
void rs_status_device_changed(struct rs_status *status, const struct rs_device *device,
			      enum rs_device_event event);

#endif
