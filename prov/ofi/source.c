/* source.c: where an active or passive endpoint listens, and the address that it shows. */
#include "ofi/source.h"

#include <rdma/fi_errno.h>

#include "ofi/formats.h"

void rs_source_auth_key(const struct fi_info *info, struct rs_auth_key *auth_key)
{
	const struct fi_ep_attr *own = info->ep_attr;
	const struct fi_domain_attr *domain = info->domain_attr;

	if (own && own->auth_key && own->auth_key_size)
		rs_auth_key_make(auth_key, own->auth_key, own->auth_key_size);
	else if (domain && domain->auth_key)
		rs_auth_key_make(auth_key, domain->auth_key, domain->auth_key_size);
	else
		*auth_key = (struct rs_auth_key){ .set = false };
}

static uint32_t traffic_class(const struct fi_info *info)
{
	if (info->tx_attr && info->tx_attr->tclass != FI_TC_UNSPEC)
		return info->tx_attr->tclass;
	return info->domain_attr ? info->domain_attr->tclass : FI_TC_UNSPEC;
}

void rs_source_init(struct rs_source *source, struct rs_engine *engine, struct rs_hub *hub,
		    const struct fi_info *info, const struct fi_info *defaults)
{
	*source = (struct rs_source){
		.engine = engine,
		.hub = hub,
		.format = info->addr_format,
		.listen.tclass = traffic_class(info),
	};
	if (defaults && source->format == FI_FORMAT_UNSPEC)
		source->format = defaults->addr_format;
	if (defaults && source->listen.tclass == FI_TC_UNSPEC)
		source->listen.tclass = defaults->domain_attr->tclass;
}

static int give_links(struct rs_source *source, const struct rs_listen *listen)
{
	struct rs_hub *hub = source->hub;
	int error;

	/* Whoever is to be found by address and port cannot ask callers for its secret. */
	if (hub->kind == RS_HUB_PRIVATE || hub->kind == RS_HUB_SERVICE)
		hub->kind = listen->port || source->format != FI_FORMAT_UNSPEC ? RS_HUB_SERVICE
									       : RS_HUB_PRIVATE;
	error = rs_engine_give_links(source->engine, hub, listen);
	source->linked = !error;
	return error;
}

static int move_to(struct rs_source *source, const struct rs_ip *ip, uint16_t port)
{
	struct rs_listen listen = { .ip = *ip, .port = port, .tclass = source->listen.tclass };
	bool was_linked = source->linked;
	int error = give_links(source, &listen);

	if (!error)
		source->listen = listen;
	else if (was_linked)
		/* Should this fail too, rs_source_start() tries again and reports it. */
		give_links(source, &source->listen);
	return error;
}

int rs_source_borrow(struct rs_source *source, const struct rs_ip *ip, const struct rs_name *name)
{
	int error = move_to(source, ip, 0);

	if (error)
		return error;
	source->borrows = name->port != 0;
	source->borrowed = *name;
	return 0;
}

int rs_source_bind(struct rs_source *source, const void *address, size_t length)
{
	struct rs_ip ip = { { 0 } };
	struct rs_name name;

	if (source->started)
		return -FI_EOPBADSTATE;
	if (!address)
		return move_to(source, &ip, 0);
	if (rs_address_to_name(source->format, address, length, &name))
		return -FI_EINVAL;

	/* The addresses in an endpoint's own name are all that it had, not a restriction. */
	if (name.kind == RS_NAME_SERVICE)
		ip = rs_address_ip(&name);
	if (source->hub->kind == RS_HUB_CONNECTED)
		return rs_source_borrow(source, &ip, &name);
	return move_to(source, &ip, name.port);
}

int rs_source_start(struct rs_source *source)
{
	int error = source->linked ? 0 : give_links(source, &source->listen);

	if (!error)
		error = rs_hub_start(source->hub);
	source->started = !error;
	return error;
}

void rs_source_name(const struct rs_source *source, struct rs_name *name)
{
	if (source->borrows)
		*name = source->borrowed;
	else
		rs_hub_name(source->hub, name);
}

int rs_source_set(struct rs_source *source, const void *address, size_t length)
{
	int error;

	if (!address)
		return -FI_EINVAL;
	rs_engine_lock(source->engine);
	error = rs_source_bind(source, address, length);
	rs_engine_unlock(source->engine);
	return error;
}

int rs_source_get(struct rs_source *source, void *address, size_t *length)
{
	struct rs_name name;

	if (!length || (!address && *length))
		return -FI_EINVAL;
	rs_engine_lock(source->engine);
	rs_source_name(source, &name);
	rs_engine_unlock(source->engine);
	return rs_address_from_name(source->format, &name, address, length);
}
