/* links.c: opening the links that the settings allow. */
#include "engine/links.h"

#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/socket.h"
#include "link/self/self.h"
#include "link/shm/shm.h"
#include "link/tcp/tcp.h"
#include "link/verbs/verbs.h"

#define PORT_TRIES 32

void rs_engine_hub_attr(struct rs_engine *engine, enum rs_hub_kind kind,
			const struct rs_auth_key *auth_key, struct rs_hub_attr *attr)
{
	attr->kind = kind;
	attr->auth_key = auth_key && auth_key->set ? *auth_key : engine->site.settings.auth_key;
	randombytes_buf(attr->seed, sizeof(attr->seed));
}

/* The code points are those that RFC 4594 and RFC 8622 give to such traffic. */
static unsigned int dscp_of(uint32_t tclass, const struct rs_settings *settings)
{
	switch (tclass) {
	case FI_TC_BEST_EFFORT:
		return 0;
	case FI_TC_LOW_LATENCY:
		return 18;
	case FI_TC_DEDICATED_ACCESS:
		return 32;
	case FI_TC_BULK_DATA:
		return 10;
	case FI_TC_SCAVENGER:
		return 1;
	case FI_TC_NETWORK_CTRL:
		return 48;
	default:
		return tclass & FI_TC_DSCP ? fi_tc_dscp_get(tclass) : settings->dscp;
	}
}

/* The lowest free descriptor tells how many are in use, the program's own among them. */
static enum rs_crowding measure_crowding(struct rs_site *site)
{
	int fd =
		fcntl(rs_container_of(site, struct rs_engine, site)->poller.fd, F_DUPFD_CLOEXEC, 0);
	uint64_t limit;

	if (fd < 0)
		return RS_FULL;
	close(fd);
	limit = rs_socket_limit();
	if ((uint64_t)fd < limit / 4 * 3)
		return RS_ROOMY;
	return (uint64_t)fd < limit / 8 * 7 ? RS_CROWDED : RS_FULL;
}

static bool allows(const struct rs_engine *engine, enum rs_link_id link)
{
	return engine->site.settings.links & (1U << link);
}

static void explain_failure(const struct rs_link_attr *attr, bool named, int error)
{
	char address[RS_IP_TEXT_SIZE];

	if (!named && attr->ports.low && error == -FI_EADDRINUSE)
		rs_log_user("every port of FI_RIPSTOP_PORTS=%u-%u is in use: each endpoint on a "
			    "host needs one",
			    attr->ports.low, attr->ports.high);
	else if (!named && error != -FI_ENOMEM && rs_ip_is_unspecified(&attr->ip))
		rs_log_user("cannot listen for peers: %s; see FI_RIPSTOP_PORTS and `ulimit -n`",
			    fi_strerror(-error));
	else
		rs_log_info("cannot listen on %s, port %u: %s", rs_ip_format(&attr->ip, address),
			    attr->ports.low, fi_strerror(-error));
}

static void follow_interfaces(struct rs_hub *hub)
{
	const struct rs_site *site = hub->site;

	for (size_t i = 0; i < site->local_count; i++) {
		const struct rs_local *local = &site->locals[i];

		if (rs_site_is_ambiguous(site, local->device, &local->subnet.ip))
			rs_tcp_answer_through(hub->links[RS_LINK_TCP], local->device->index);
	}
}

/* Even where it may carry no data, TCP makes the first contact with a host:port. */
static int open_tcp(struct rs_engine *engine, struct rs_hub *hub, const struct rs_listen *listen)
{
	const struct rs_settings *settings = &engine->site.settings;
	struct rs_link_attr attr = {
		.listens = allows(engine, RS_LINK_TCP) || hub->kind == RS_HUB_SERVICE ||
			   hub->kind == RS_HUB_PASSIVE,
		.ip = listen->ip,
		.ports = listen->port ? (struct rs_port_range){ listen->port, listen->port }
				      : settings->ports,
		.traffic_class = dscp_of(listen->tclass, settings) << 2,
		.lends = settings->tcp_lend != RS_DIRECT_NEVER,
	};
	struct rs_link *link;
	int error = rs_tcp_open(&engine->poller, &engine->site.agenda, &attr, &link, &hub->port);

	if (error) {
		explain_failure(&attr, listen->port, error);
		return error;
	}
	hub->bound = listen->ip;
	hub->traffic_class = attr.traffic_class;
	rs_hub_add_link(hub, link);
	follow_interfaces(hub);
	return 0;
}

/* A name has one port, so it listens on the number that TCP has. */
static int open_verbs(struct rs_engine *engine, struct rs_hub *hub)
{
	const struct rs_settings *settings = &engine->site.settings;
	struct rs_link_attr attr = {
		.listens = true,
		.ip = hub->bound,
		.ports = hub->port ? (struct rs_port_range){ hub->port, hub->port }
				   : settings->ports,
		.traffic_class = hub->traffic_class,
	};
	struct rs_link *link;
	uint16_t port;
	int error = 0;

	if (!engine->verbs)
		error = rs_verbs_shared_open(&engine->poller, &engine->site.agenda,
					     rs_registry_rdma(engine->registry), settings->mr_cache,
					     &engine->verbs);
	if (!error)
		error = rs_verbs_open(engine->verbs, &attr, &link, &port);
	if (error)
		return error;
	error = hub->started ? link->ops->start(link) : 0;
	if (error) {
		link->ops->destroy(link);
		return error;
	}
	hub->port = port;
	rs_hub_add_link(hub, link);
	return 0;
}

/* Opens the link once the host has a device for it. A failure is noted for the user. */
static int follow_rdma(struct rs_engine *engine, struct rs_hub *hub)
{
	int error = 0;

	_Static_assert(sizeof(hub->rdma_trouble) >= RS_RDMA_REASON_SIZE, "the reason must fit");
	hub->rdma_expected = allows(engine, RS_LINK_VERBS) && hub->kind != RS_HUB_PASSIVE &&
			     rs_rdma_explain(rs_registry_rdma(engine->registry), hub->rdma_trouble);
	if (hub->rdma_expected && !hub->links[RS_LINK_VERBS] && !hub->closing)
		error = open_verbs(engine, hub);
	if (error && !hub->rdma_trouble[0])
		snprintf(hub->rdma_trouble, sizeof(hub->rdma_trouble),
			 "it cannot listen for RDMA: %s", fi_strerror(-error));
	return error;
}

static int open_far_links(struct rs_engine *engine, struct rs_hub *hub,
			  const struct rs_listen *listen)
{
	for (int tries = 1;; tries++) {
		int error = open_tcp(engine, hub, listen);

		if (error)
			return error;
		error = follow_rdma(engine, hub);
		if (error != -FI_EADDRINUSE || listen->port || tries == PORT_TRIES)
			return error == -FI_ENOMEM ? error : 0;
		rs_hub_drop_links(hub);
	}
}

static int open_near_links(struct rs_engine *engine, struct rs_hub *hub)
{
	const struct rs_shm_attr shm = {
		.poller = &engine->poller,
		.agenda = &engine->site.agenda,
		.identity = &hub->identity,
		.shares_core = &engine->site.shares_core,
		.witness = &engine->keeper.witness,
		.direct = engine->site.settings.shm_copy != RS_DIRECT_NEVER,
	};
	struct rs_link *link;
	int error = rs_self_open(&engine->poller, &link);

	if (error)
		return error;
	rs_hub_add_link(hub, link);
	if (!allows(engine, RS_LINK_SHM))
		return 0;
	error = rs_shm_open(&shm, &link);
	if (!error)
		rs_hub_add_link(hub, link);
	if (!error || error == -FI_ENOMEM || error == -FI_EMFILE || error == -ENFILE)
		return error;
	/* A sandbox may deny what it needs, and TCP then reaches this host too. */
	if (allows(engine, RS_LINK_TCP)) {
		rs_log_info("no shared memory: %s", fi_strerror(-error));
		return 0;
	}
	rs_log_user("cannot use shared memory (%s): add tcp to FI_RIPSTOP_LINKS",
		    fi_strerror(-error));
	return error;
}

int rs_engine_give_links(struct rs_engine *engine, struct rs_hub *hub,
			 const struct rs_listen *listen)
{
	int error;

	engine->site.crowding = measure_crowding;
	rs_hub_drop_links(hub);
	error = open_far_links(engine, hub, listen);
	if (!error && hub->kind != RS_HUB_PASSIVE)
		error = open_near_links(engine, hub);
	if (error)
		rs_hub_drop_links(hub);
	return error;
}

void rs_links_follow_registry(struct rs_engine *engine)
{
	rs_registry_resolve_pins(engine->registry, &engine->pins, &engine->site.settings.paths);
	rs_list_for_each(hub, &engine->site.hubs, struct rs_hub, node) {
		if (!hub->links[RS_LINK_TCP])
			continue;
		follow_interfaces(hub);
		follow_rdma(engine, hub);
	}
}

void rs_links_close(struct rs_engine *engine)
{
	if (engine->verbs)
		rs_verbs_shared_close(engine->verbs);
}
