/*
 * sentinel.h: ids that are bound to devices only to ask and to hear the connection manager.
 *
 * Some drivers (rxe, ocrdma) cannot take a device away from a process. Their removal waits until
 * every context is closed, librdmacm's too, and raises no asynchronous event; but it is told to
 * each id that is bound to the device.
 */
#ifndef RS_DEVICE_SENTINEL_H
#define RS_DEVICE_SENTINEL_H

#include "base/address.h"
#include "base/list.h"
#include "device/library.h"

struct rs_sentinels {
	struct rs_list all; /* one for each device that librdmacm has opened for them */
	struct rdma_event_channel *channel;
	int epoll; /* the channel's descriptor is added to it */
};

void rs_sentinels_init(struct rs_sentinels *sentinels, int epoll);
void rs_sentinels_destroy(struct rs_sentinels *sentinels);

/*
 * Binds an id to @ip, which becomes the sentinel of whichever device the kernel takes. Returns 0 or
 * a negative errno. *@id may be read until the next call here.
 */
int rs_sentinels_bind(struct rs_sentinels *sentinels, const struct rs_ip *ip,
		      struct rdma_cm_id **id);

/* Takes the events that wait. Returns whether there were any. */
bool rs_sentinels_drain(struct rs_sentinels *sentinels);

/* Makes librdmacm let go of each device that is not in @present, which ends with NULL. */
void rs_sentinels_dismiss(struct rs_sentinels *sentinels, struct ibv_device *const *present);

#endif
