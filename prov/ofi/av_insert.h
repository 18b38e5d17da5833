/* av_insert.h: fi_av_insert(), fi_av_insertsvc() and fi_av_insertsym(). */
#ifndef RS_OFI_AV_INSERT_H
#define RS_OFI_AV_INSERT_H

#include <rdma/fi_domain.h>

int rs_av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *results,
		 uint64_t flags, void *context);
int rs_av_insert_service(struct fid_av *fid, const char *node, const char *service,
			 fi_addr_t *result, uint64_t flags, void *context);
int rs_av_insert_symmetric(struct fid_av *fid, const char *node, size_t node_count,
			   const char *service, size_t service_count, fi_addr_t *results,
			   uint64_t flags, void *context);

#endif
