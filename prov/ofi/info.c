/* info.c: the answer to fi_getinfo(). */
#include "ofi/info.h"

#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/socket.h"
#include "ofi/domain.h"
#include "ofi/error.h"
#include "ofi/formats.h"
#include "xfer/endpoint.h"

/* These cost nothing and change nothing until they are used, so every answer has them. */
#define FREE_CAPS \
	(FI_MULTI_RECV | FI_FENCE | FI_TRIGGER | FI_LOCAL_COMM | FI_REMOTE_COMM | FI_SHARED_AV)
#define FREE_ORDERS (FI_ORDER_SAS | RS_ATOMIC_ORDERS)

/* 64 fields of one bit: any mask may be used. */
#define ANY_TAG_FORMAT UINT64_C(0xaaaaaaaaaaaaaaaa)

/* Only memory limits the objects of a domain. These are shown unless the hints ask for more. */
#define OBJECT_COUNT 1024
#define REGION_COUNT (1 << 24)

/* The program's hints, with zeros in place of whatever it left out. */
struct question {
	uint32_t version;
	struct fi_info info;
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	struct fi_ep_attr ep;
	struct fi_domain_attr domain;
	struct fi_fabric_attr fabric;
	struct rs_settings settings;
	struct rs_name source;
	struct rs_name destination; /* all zero if there is none */
};

static void copy_hints(struct question *question, const struct fi_info *hints)
{
	question->info = *hints;
	if (hints->tx_attr)
		question->tx = *hints->tx_attr;
	if (hints->rx_attr)
		question->rx = *hints->rx_attr;
	if (hints->ep_attr)
		question->ep = *hints->ep_attr;
	if (hints->domain_attr)
		question->domain = *hints->domain_attr;
	if (hints->fabric_attr)
		question->fabric = *hints->fabric_attr;
}

/* A program that hints a socket address, and no format, means that of the address. */
static uint32_t format_of(const struct fi_info *hints)
{
	size_t length = hints->src_addr ? hints->src_addrlen : hints->dest_addrlen;

	if (hints->addr_format != FI_FORMAT_UNSPEC || (!hints->src_addr && !hints->dest_addr))
		return hints->addr_format;
	if (length == sizeof(struct sockaddr_in))
		return FI_SOCKADDR_IN;
	return length == sizeof(struct sockaddr_in6) ? FI_SOCKADDR_IN6 : FI_FORMAT_UNSPEC;
}

static int read_address(const char *field, uint32_t format, const void *address, size_t length,
			struct rs_name *name)
{
	if (!address || !rs_address_to_name(format, address, length, name))
		return 0;
	rs_log_info("%s, of %zu bytes, is no address in format %u", field, length, format);
	return -FI_ENODATA;
}

/* Where the kernel gives no clear answer, the opening of an endpoint will. */
static int check_source(const struct rs_name *source)
{
	struct rs_ip ip = rs_address_ip(source);
	char text[RS_IP_TEXT_SIZE];
	union rs_sockaddr address;
	socklen_t length;
	bool foreign;
	int fd;

	if (source->kind != RS_NAME_SERVICE || rs_ip_is_unspecified(&ip))
		return 0;
	length = rs_ip_to_sockaddr(&ip, 0, &address);
	fd = rs_socket_open(address.any.sa_family, SOCK_DGRAM);
	if (fd < 0)
		return 0;
	foreign = bind(fd, &address.any, length) && errno == EADDRNOTAVAIL;
	rs_socket_close(fd);
	if (foreign)
		rs_log_info("the source address %s is not this host's", rs_ip_format(&ip, text));
	return foreign ? -FI_ENODATA : 0;
}

static int find_addresses(struct question *question, const char *node, const char *service,
			  uint64_t flags)
{
	const struct fi_info *hints = &question->info;
	uint32_t format = hints->addr_format;
	struct rs_name *named = NULL;
	int result = 0;

	rs_name_init(&question->source, RS_NAME_SERVICE, NULL, 0);
	if (node || service) {
		named = flags & FI_SOURCE ? &question->source : &question->destination;
		result = rs_address_resolve(format, node, service, flags, named);
	}
	if (!result && named != &question->source)
		result = read_address("src_addr", format, hints->src_addr, hints->src_addrlen,
				      &question->source);
	if (!result && named != &question->destination)
		result = read_address("dest_addr", format, hints->dest_addr, hints->dest_addrlen,
				      &question->destination);
	return result ? result : check_source(&question->source);
}

/* Adds what @caps leaves unsaid, out of @all: the classes of operation, and their directions. */
static uint64_t spell_out(uint64_t caps, uint64_t all)
{
	if (!(caps & RS_CLASS_CAPS))
		caps |= all & RS_CLASS_CAPS;
	if (caps & RS_MESSAGE_CAPS && !(caps & RS_MESSAGE_DIRECTIONS))
		caps |= all & RS_MESSAGE_DIRECTIONS;
	if (caps & RS_MEMORY_CAPS && !(caps & RS_MEMORY_DIRECTIONS))
		caps |= all & RS_MEMORY_DIRECTIONS;
	return caps;
}

uint64_t rs_caps_complete(uint64_t caps)
{
	caps = spell_out(caps, UINT64_MAX);
	if (!(caps & RS_MESSAGE_CAPS))
		caps &= ~RS_MESSAGE_DIRECTIONS;
	if (!(caps & RS_MEMORY_CAPS))
		caps &= ~RS_MEMORY_DIRECTIONS;
	return caps;
}

static uint64_t grant_caps(uint64_t caps, uint64_t all)
{
	return spell_out(caps, all) | (caps & FI_SOURCE_ERR ? FI_SOURCE : 0) | FREE_CAPS;
}

static void answer_caps(const struct question *question, struct fi_info *info)
{
	/* MPICH turns on all that an answer to no hints shows, and uses nothing else. */
	uint64_t caps = question->info.caps ?: FI_DIRECTED_RECV;
	uint64_t transmit, receive;

	caps = grant_caps(caps, UINT64_MAX) | question->domain.caps;
	transmit = grant_caps(question->tx.caps ?: caps, caps) & RS_TRANSMIT_CAPS;
	receive = grant_caps(question->rx.caps ?: caps, caps) & RS_RECEIVE_CAPS;
	info->caps = caps | transmit | receive;
	info->tx_attr->caps = transmit;
	info->rx_attr->caps = receive;
	info->domain_attr->caps = caps & RS_DOMAIN_CAPS;
}

static void answer_contexts(const struct question *question, struct fi_info *info)
{
	const struct fi_tx_attr *tx = &question->tx;
	const struct fi_rx_attr *rx = &question->rx;
	/* The sender keeps every order, whichever side of the hints asked for it. */
	uint64_t order = FREE_ORDERS | tx->msg_order | rx->msg_order;

	/* No mode is needed, but a program may insist on a prefix, which can be empty. */
	info->mode = question->info.mode & FI_MSG_PREFIX;
	*info->tx_attr = (struct fi_tx_attr){
		.mode = info->mode,
		.op_flags = tx->op_flags,
		.msg_order = order,
		.comp_order = tx->comp_order,
		.inject_size = RS_INJECT_SIZE,
		.size = tx->size ?: RS_BACKLOG_LIMIT,
		.iov_limit = RS_IOV_LIMIT,
		.rma_iov_limit = RS_REMOTE_IOV_LIMIT,
		.tclass = tx->tclass,
	};
	*info->rx_attr = (struct fi_rx_attr){
		.mode = info->mode,
		.op_flags = rx->op_flags,
		.msg_order = order,
		.comp_order = rx->comp_order,
		.total_buffered_recv = question->settings.unexpected_data,
		.size = rx->size ?: RS_BACKLOG_LIMIT,
		.iov_limit = RS_IOV_LIMIT,
	};
}

static void answer_endpoint(const struct fi_ep_attr *hints, enum fi_ep_type type,
			    struct fi_ep_attr *attr)
{
	*attr = (struct fi_ep_attr){
		.type = type,
		.protocol = RS_PROTOCOL,
		.protocol_version = RS_WIRE_NEWEST,
		.max_msg_size = RS_MESSAGE_LIMIT,
		.max_order_raw_size = SIZE_MAX,
		.max_order_war_size = SIZE_MAX,
		.max_order_waw_size = SIZE_MAX,
		.mem_tag_format = hints->mem_tag_format ?: ANY_TAG_FORMAT,
		.tx_ctx_cnt = hints->tx_ctx_cnt ?: 1,
		.rx_ctx_cnt = hints->rx_ctx_cnt ?: 1,
	};
}

/* The two modes of before 1.5 are demands. The later bits are offers, and are declined. */
static int answer_mr_mode(const struct question *question)
{
	int mode = question->domain.mr_mode & ~FI_MR_LOCAL;

	if (mode == FI_MR_BASIC || mode == FI_MR_SCALABLE)
		return mode;
	return rs_api_is_old(question->version) ? FI_MR_SCALABLE : 0;
}

static void answer_domain(const struct question *question, enum fi_ep_type type,
			  struct fi_domain_attr *attr)
{
	const struct fi_domain_attr *hints = &question->domain;

	*attr = (struct fi_domain_attr){
		.domain = hints->domain,
		.threading = hints->threading ?: FI_THREAD_SAFE,
		.control_progress = hints->control_progress ?: FI_PROGRESS_AUTO,
		.data_progress = hints->data_progress ?: FI_PROGRESS_AUTO,
		.resource_mgmt = hints->resource_mgmt ?: FI_RM_ENABLED,
		.av_type = hints->av_type,
		.mr_mode = answer_mr_mode(question),
		.mr_key_size = sizeof(uint64_t),
		.cq_data_size = sizeof(uint64_t),
		.cq_cnt = rs_max(hints->cq_cnt, OBJECT_COUNT),
		.ep_cnt = rs_max(hints->ep_cnt, OBJECT_COUNT),
		.tx_ctx_cnt = rs_max(hints->tx_ctx_cnt, OBJECT_COUNT),
		.rx_ctx_cnt = rs_max(hints->rx_ctx_cnt, OBJECT_COUNT),
		.max_ep_tx_ctx = rs_info_context_limit(type),
		.max_ep_rx_ctx = rs_info_context_limit(type),
		.max_ep_stx_ctx = rs_max(hints->max_ep_stx_ctx, OBJECT_COUNT),
		.max_ep_srx_ctx = rs_max(hints->max_ep_srx_ctx, OBJECT_COUNT),
		.cntr_cnt = rs_max(hints->cntr_cnt, OBJECT_COUNT),
		.mr_iov_limit = RS_REGION_IOV_LIMIT,
		.max_err_data = RS_ERROR_DATA_SIZE,
		.mr_cnt = rs_max(hints->mr_cnt, REGION_COUNT),
		.tclass = hints->tclass,
	};
}

static bool copy_key(const uint8_t *key, size_t size, uint8_t **copy, size_t *copy_size)
{
	if (!key || !size)
		return true;
	*copy = malloc(size);
	if (!*copy)
		return false;
	memcpy(*copy, key, size);
	*copy_size = size;
	return true;
}

/* The parts that fi_freeinfo() frees. The provider's name is libfabric's to fill in. */
static bool allocate_parts(const struct question *question, struct fi_info *info)
{
	info->fabric_attr->name = strdup(RS_PROVIDER_NAME);
	info->domain_attr->name = strdup(RS_PROVIDER_NAME);
	return info->fabric_attr->name && info->domain_attr->name &&
	       copy_key(question->ep.auth_key, question->ep.auth_key_size, &info->ep_attr->auth_key,
			&info->ep_attr->auth_key_size) &&
	       copy_key(question->domain.auth_key, question->domain.auth_key_size,
			&info->domain_attr->auth_key, &info->domain_attr->auth_key_size) &&
	       !rs_address_store(info->addr_format, &question->source, &info->src_addr,
				 &info->src_addrlen) &&
	       (!rs_name_valid(&question->destination) ||
		!rs_address_store(info->addr_format, &question->destination, &info->dest_addr,
				  &info->dest_addrlen));
}

/* A program uses the open objects that an answer names, in place of opening new ones. */
static bool open_objects_fit(const struct fi_info *info)
{
	if (info->fabric_attr->fabric && !rs_fabric_is_ours(info->fabric_attr->fabric)) {
		rs_log_info("fabric_attr->fabric is another provider's");
		return false;
	}
	if (info->domain_attr->domain && !rs_domain_fits(info->domain_attr->domain, info)) {
		rs_log_info("domain_attr->domain is another provider's, or differs from the hints "
			    "in threading, address format, mr_mode or auth key");
		return false;
	}
	return true;
}

/* Leaves *@entry for the caller to free, also when it fails. */
static int answer(const struct question *question, enum fi_ep_type type, struct fi_info **entry)
{
	struct fi_info *info = fi_allocinfo();

	*entry = info;
	if (!info)
		return -FI_ENOMEM;
	info->addr_format = question->info.addr_format;
	info->handle = question->info.handle;
	info->fabric_attr->fabric = question->fabric.fabric;
	answer_contexts(question, info);
	answer_endpoint(&question->ep, type, info->ep_attr);
	answer_domain(question, type, info->domain_attr);
	answer_caps(question, info);
	if (!allocate_parts(question, info))
		return -FI_ENOMEM;
	return open_objects_fit(info) ? 0 : -FI_ENODATA;
}

/* Whether the hints, which some type of endpoint can meet, are met by @type. */
static bool suits(const struct question *question, enum fi_ep_type type)
{
	size_t counts[] = { question->ep.tx_ctx_cnt, question->ep.rx_ctx_cnt,
			    question->domain.max_ep_tx_ctx, question->domain.max_ep_rx_ctx };

	for (size_t i = 0; i < rs_count_of(counts); i++)
		if (counts[i] != FI_SHARED_CONTEXT && counts[i] > rs_info_context_limit(type))
			return false;
	return question->ep.type == FI_EP_UNSPEC || question->ep.type == type;
}

int rs_info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
		const struct fi_info *hints, struct fi_info **list)
{
	/* MPICH takes the first of its best entries, whatever the type. */
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM };
	struct question question = { .version = version };
	struct fi_info **next = list;
	int result = rs_settings_load(&question.settings);

	*list = NULL;
	if (result)
		return result;
	if (hints) {
		if (!rs_info_acceptable(hints))
			return -FI_ENODATA;
		copy_hints(&question, hints);
		question.info.addr_format = format_of(hints);
	}
	result = find_addresses(&question, node, service, flags);
	for (size_t i = 0; !result && i < rs_count_of(types); i++) {
		if (!suits(&question, types[i]))
			continue;
		result = answer(&question, types[i], next);
		if (!result)
			next = &(*next)->next;
	}
	if (result) {
		fi_freeinfo(*list);
		*list = NULL;
	}
	return result;
}
