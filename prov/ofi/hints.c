/* hints.c: whether the provider can do what an fi_info asks for, and if not, which field. */
#include <inttypes.h>
#include <strings.h>

#include "base/log.h"
#include "ofi/context.h"
#include "ofi/error.h"
#include "ofi/formats.h"
#include "ofi/info.h"
#include "xfer/endpoint.h"

#define ALL_CAPS (RS_TRANSMIT_CAPS | RS_RECEIVE_CAPS | RS_DOMAIN_CAPS)
#define ALL_ORDERS                                                               \
	(FI_ORDER_STRICT | FI_ORDER_DATA | RS_ATOMIC_ORDERS | FI_ORDER_RMA_RAR | \
	 FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW)
#define TRANSMIT_FLAGS (FI_COMPLETION | FI_INJECT | FI_FENCE | RS_COMPLETION_LEVELS)
#define RECEIVE_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* Both are newer than the oldest headers that the provider builds on. */
#define PROGRESS_CONTROL_UNIFIED 3
#define AV_AUTH_KEY SIZE_MAX

#define FLAGS_TEXT_SIZE 512

/* The log names a field as it is written here, so the variables are named as in struct fi_info. */
#define AT_MOST(field, limit) at_most(#field, field, limit)
#define ONLY(field, offered, type) only(#field, field, offered, type)

static bool at_most(const char *field, uint64_t value, uint64_t limit)
{
	if (value > limit)
		rs_log_info("%s is %" PRIu64 ", and the most on offer is %" PRIu64, field, value,
			    limit);
	return value <= limit;
}

static bool only(const char *field, uint64_t bits, uint64_t offered, enum fi_type type)
{
	uint64_t unmet = bits & ~offered;
	char text[FLAGS_TEXT_SIZE];

	if (unmet)
		rs_log_info("%s asks for %#" PRIx64 " [%s], which is not on offer", field, unmet,
			    fi_tostr_r(text, sizeof(text), &unmet, type));
	return !unmet;
}

static bool offered(const char *field, uint64_t value, bool is_offered)
{
	if (!is_offered)
		rs_log_info("%s is %" PRIu64 ", which is not on offer", field, value);
	return is_offered;
}

static bool named_right(const char *field, const char *name)
{
	if (!name || !strcasecmp(name, RS_PROVIDER_NAME))
		return true;
	rs_log_info("%s is \"%s\", and the only one is \"" RS_PROVIDER_NAME "\"", field, name);
	return false;
}

static bool tclass_known(const char *field, uint32_t tclass)
{
	return offered(field, tclass,
		       tclass == FI_TC_UNSPEC ||
			       (tclass >= FI_TC_DSCP && tclass <= FI_TC_NETWORK_CTRL));
}

static bool transmit_acceptable(const struct fi_tx_attr *tx_attr)
{
	return ONLY(tx_attr->caps, ALL_CAPS, FI_TYPE_CAPS) &&
	       ONLY(tx_attr->op_flags, TRANSMIT_FLAGS, FI_TYPE_OP_FLAGS) &&
	       ONLY(tx_attr->msg_order, ALL_ORDERS, FI_TYPE_MSG_ORDER) &&
	       ONLY(tx_attr->comp_order, FI_ORDER_DATA, FI_TYPE_MSG_ORDER) &&
	       AT_MOST(tx_attr->inject_size, RS_INJECT_SIZE) &&
	       AT_MOST(tx_attr->iov_limit, RS_IOV_LIMIT) &&
	       AT_MOST(tx_attr->rma_iov_limit, RS_REMOTE_IOV_LIMIT) &&
	       tclass_known("tx_attr->tclass", tx_attr->tclass);
}

static bool receive_acceptable(const struct fi_rx_attr *rx_attr)
{
	return ONLY(rx_attr->caps, ALL_CAPS, FI_TYPE_CAPS) &&
	       ONLY(rx_attr->op_flags, RECEIVE_FLAGS, FI_TYPE_OP_FLAGS) &&
	       ONLY(rx_attr->msg_order, ALL_ORDERS, FI_TYPE_MSG_ORDER) &&
	       ONLY(rx_attr->comp_order, FI_ORDER_DATA, FI_TYPE_MSG_ORDER) &&
	       AT_MOST(rx_attr->iov_limit, RS_IOV_LIMIT);
}

size_t rs_info_context_limit(enum fi_ep_type type)
{
	return type == FI_EP_MSG ? 1 : RS_CONTEXT_LIMIT;
}

static bool endpoint_acceptable(const struct fi_ep_attr *ep_attr)
{
	size_t contexts = rs_info_context_limit(ep_attr->type);

	return offered("ep_attr->type", ep_attr->type, ep_attr->type <= FI_EP_RDM) &&
	       offered("ep_attr->protocol", ep_attr->protocol,
		       !ep_attr->protocol || ep_attr->protocol == RS_PROTOCOL) &&
	       AT_MOST(ep_attr->protocol_version, RS_WIRE_NEWEST) &&
	       AT_MOST(ep_attr->max_msg_size, RS_MESSAGE_LIMIT) &&
	       (ep_attr->tx_ctx_cnt == FI_SHARED_CONTEXT ||
		AT_MOST(ep_attr->tx_ctx_cnt, contexts)) &&
	       (ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT || AT_MOST(ep_attr->rx_ctx_cnt, contexts));
}

static bool domain_acceptable(const struct fi_domain_attr *domain_attr, enum fi_ep_type type)
{
	return named_right("domain_attr->name", domain_attr->name) &&
	       AT_MOST(domain_attr->threading, FI_THREAD_ENDPOINT) &&
	       AT_MOST(domain_attr->control_progress, PROGRESS_CONTROL_UNIFIED) &&
	       AT_MOST(domain_attr->data_progress, FI_PROGRESS_MANUAL) &&
	       AT_MOST(domain_attr->resource_mgmt, FI_RM_ENABLED) &&
	       AT_MOST(domain_attr->av_type, FI_AV_TABLE) &&
	       AT_MOST(domain_attr->mr_key_size, sizeof(uint64_t)) &&
	       AT_MOST(domain_attr->cq_data_size, sizeof(uint64_t)) &&
	       AT_MOST(domain_attr->max_ep_tx_ctx, rs_info_context_limit(type)) &&
	       AT_MOST(domain_attr->max_ep_rx_ctx, rs_info_context_limit(type)) &&
	       AT_MOST(domain_attr->mr_iov_limit, RS_REGION_IOV_LIMIT) &&
	       AT_MOST(domain_attr->max_err_data, RS_ERROR_DATA_SIZE) &&
	       ONLY(domain_attr->caps, RS_DOMAIN_CAPS, FI_TYPE_CAPS) &&
	       offered("domain_attr->auth_key_size", domain_attr->auth_key_size,
		       domain_attr->auth_key_size != AV_AUTH_KEY) &&
	       tclass_known("domain_attr->tclass", domain_attr->tclass);
}

bool rs_info_acceptable(const struct fi_info *info)
{
	enum fi_ep_type type = info->ep_attr ? info->ep_attr->type : FI_EP_UNSPEC;

	return only("caps", info->caps, ALL_CAPS, FI_TYPE_CAPS) &&
	       offered("addr_format", info->addr_format,
		       rs_address_format_known(info->addr_format)) &&
	       (!info->tx_attr || transmit_acceptable(info->tx_attr)) &&
	       (!info->rx_attr || receive_acceptable(info->rx_attr)) &&
	       (!info->ep_attr || endpoint_acceptable(info->ep_attr)) &&
	       (!info->domain_attr || domain_acceptable(info->domain_attr, type)) &&
	       (!info->fabric_attr || named_right("fabric_attr->name", info->fabric_attr->name));
}
