/* formats.h: names in each of libfabric's address formats. */
#ifndef RS_OFI_FORMATS_H
#define RS_OFI_FORMATS_H

#include <rdma/fabric.h>

#include "channel/name.h"

/* No address is longer, in any format. */
#define RS_ADDRESS_SIZE 80

/*
 * FI_FORMAT_UNSPEC is a struct rs_name. The other formats hold one IP address and a port, and
 * stand for an RS_NAME_SERVICE name; the unspecified IP address stands for one with no address.
 */
bool rs_address_format_known(uint32_t format);

/* How many bytes the address at @address takes: the step in an array. A string's NUL counts. */
size_t rs_address_size(uint32_t format, const void *address);

/* Returns -FI_EINVAL unless @address, within @length bytes, is well formed. */
int rs_address_to_name(uint32_t format, const void *address, size_t length, struct rs_name *name);

/*
 * Writes as much as fits in *@length bytes and sets *@length to the whole size, as fi_getname()
 * does; returns -FI_ETOOSMALL if that was more. It shows the name's best address that the format
 * can hold, IPv4 first where it can hold both, or else the unspecified one.
 */
int rs_address_from_name(uint32_t format, const struct rs_name *name, void *address,
			 size_t *length);

/*
 * Makes the RS_NAME_SERVICE name of a host name, IP address or FI_ADDR_STR string and a port or
 * service name, with one address that @format can hold. No @service is port 0. No @node is no
 * address under FI_SOURCE, and otherwise loopback. It heeds FI_NUMERICHOST, and may block.
 * Returns -FI_ENODATA, and logs why, or -FI_ENOMEM.
 */
int rs_address_resolve(uint32_t format, const char *node, const char *service, uint64_t flags,
		       struct rs_name *name);

/* Makes the RS_NAME_SERVICE name of @ip and @port. */
void rs_address_service(struct rs_name *name, const struct rs_ip *ip, uint16_t port);

/* The first address of @name, or the unspecified one. */
struct rs_ip rs_address_ip(const struct rs_name *name);

/* Puts a copy of @name, in @format, in place of an address of an fi_info. Returns -FI_ENOMEM. */
int rs_address_store(uint32_t format, const struct rs_name *name, void **address, size_t *length);

#endif
