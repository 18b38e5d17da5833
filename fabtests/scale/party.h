/* party.h: the endpoints of consecutive ranks, on one domain, address vector and queue. */
#ifndef RS_SCALE_PARTY_H
#define RS_SCALE_PARTY_H

#include <rdma/fi_tagged.h>
#include <stdbool.h>

#include "channel/name.h"
#include "require.h"

/* Ranks from @first, up to but not including @end. */
struct rs_ranks {
	size_t first, end;
};

struct rs_party {
	struct rs_ranks ranks;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep **endpoints;
};

/* Writes the name of each of its @ranks to that place in @names. */
void rs_party_open(struct rs_party *party, struct rs_ranks ranks, struct rs_name *names);

/* Puts a new endpoint in the place of its first, and writes its name to @name. */
void rs_party_renew(struct rs_party *party, struct rs_name *name);

/* Afterwards a rank's address is its number. */
void rs_party_insert(struct rs_party *party, const struct rs_name *names, size_t count);

/* Waits up to @milliseconds, and returns how many it read. An error entry ends the program. */
size_t rs_party_read(struct rs_party *party, struct fi_cq_tagged_entry *entries, size_t count,
		     int milliseconds);

void rs_party_close(struct rs_party *party);

#endif
