/*
 * av_share.h: the memory of a named address vector, which its holders hand to later openers.
 *
 * The name is an abstract Unix socket, and the memory a memfd. Each holder has both descriptors,
 * so the name lives exactly as long as any holder does, and nothing is left in a file system.
 * Only processes of one user, in one network namespace, can meet.
 */
#ifndef RS_OFI_AV_SHARE_H
#define RS_OFI_AV_SHARE_H

#include "base/poller.h"
#include "ofi/av_table.h"

struct rs_av_share {
	struct rs_av_storage storage;
	void *mapping;
	size_t size;
	int memory;
	bool read_only;
	struct rs_watch listener;
	struct rs_poller *poller;
};

/*
 * Joins the holders of @name, or else makes it with room for at least @count entries. It waits for
 * a holder's engine, so no lock is held. Returns -FI_ENOENT if @read_only finds no holder,
 * -FI_EACCES if another user has taken the name, and -FI_ETIMEDOUT if no holder runs.
 */
int rs_av_share_open(struct rs_av_share *share, const char *name, size_t count, bool read_only);

/* It is not being served. */
void rs_av_share_close(struct rs_av_share *share);

/*
 * Both under the lock of @poller's engine. Serving pauses when the process runs out of descriptors,
 * so call rs_av_share_serve() again from time to time.
 */
int rs_av_share_serve(struct rs_av_share *share, struct rs_poller *poller);
void rs_av_share_stop(struct rs_av_share *share);

/* Excludes all other writers; the kernel lets go for one that dies. Before the engine's lock. */
int rs_av_share_lock(struct rs_av_share *share);
void rs_av_share_unlock(struct rs_av_share *share);

#endif
