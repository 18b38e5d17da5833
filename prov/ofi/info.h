/* info.h: what the provider offers, and how that meets a program's hints. */
#ifndef RS_OFI_INFO_H
#define RS_OFI_INFO_H

#include <rdma/fabric.h>
#include <stdbool.h>

#define RS_PROVIDER_VERSION FI_VERSION(0, 1)

#define RS_PROTOCOL (FI_PROV_SPECIFIC | 0x5253)

#define RS_MESSAGE_CAPS (FI_MSG | FI_TAGGED)
#define RS_MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define RS_MEMORY_CAPS (FI_RMA | FI_ATOMIC)
#define RS_MEMORY_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define RS_CLASS_CAPS (RS_MESSAGE_CAPS | RS_MEMORY_CAPS)
#define RS_TRANSMIT_CAPS                                                                          \
	(RS_CLASS_CAPS | FI_SEND | FI_READ | FI_WRITE | FI_NAMED_RX_CTX | FI_FENCE | FI_TRIGGER | \
	 FI_RMA_PMEM)
#define RS_RECEIVE_CAPS                                                                  \
	(RS_CLASS_CAPS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | \
	 FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT | FI_TRIGGER | FI_RMA_PMEM)
#define RS_DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM | FI_SHARED_AV | FI_AV_USER_ID)

#define RS_ATOMIC_ORDERS \
	(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

int rs_info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
		const struct fi_info *hints, struct fi_info **list);

/*
 * Whether the provider can do all that @info asks for, apart from its addresses. If not, it logs
 * the field. Any of its attribute structs may be NULL.
 */
bool rs_info_acceptable(const struct fi_info *info);

/* Spells out what @caps implies, and drops directions that none of its operations has. */
uint64_t rs_caps_complete(uint64_t caps);

/* How many transmit or receive contexts an endpoint of @type can have. */
size_t rs_info_context_limit(enum fi_ep_type type);

#endif
