/* station.h: a worker's endpoint, of any provider, with its memory. A failure ends the worker. */
#ifndef RS_UTIL_TRIAL_STATION_H
#define RS_UTIL_TRIAL_STATION_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_ext_ripstop.h>

#include "trial/route.h"

#define RS_PROVIDER_NAME "ripstop"

struct rs_station_attr {
	const char *provider;
	const char *domain; /* or NULL */
	enum rs_link_id link;
	const struct rs_end *end; /* the one address to use, or NULL */
	uint64_t caps;
	bool sleeps; /* on the queue's descriptor */
	size_t memory_size;
};

struct rs_station {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq; /* of FI_CQ_FORMAT_TAGGED */
	int wait_fd;
	struct fid_ep *ep;
	struct fid_mr *region;
	void *descriptor;
	uint8_t *memory;
};

/*
 * Starts libfabric with Ripstop as its one provider. That can take half a second, which workers are
 * spared if their parent has called this.
 */
void rs_station_prepare(void);

/* Returns NULL if the provider offers nothing that fits. It changes this process's settings. */
struct fi_info *rs_station_find(const struct rs_station_attr *attr);

/* Returns false if rs_station_find() gives nothing. A call to Ripstop's needs its card. */
bool rs_station_open(struct rs_station *station, const struct rs_station_attr *attr);
void rs_station_close(struct rs_station *station);

/* Its "name", and the "key" and "base" of its memory. */
json_t *rs_station_card(const struct rs_station *station);
fi_addr_t rs_station_insert(struct rs_station *station, const json_t *card);

/* Takes the error that is next in the queue. Returns it in words, for the caller to free. */
char *rs_station_take_error(struct rs_station *station, void **context);

/* Ripstop's paths, for the caller to free. Another provider has none. */
struct fi_ripstop_path *rs_station_paths(const struct rs_station *station, size_t *count);

/* The links of those that work and lead to @peer, with commas, for the caller to free; or NULL. */
char *rs_station_links(const struct fi_ripstop_path *paths, size_t count, fi_addr_t peer);

#endif
