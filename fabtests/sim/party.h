/* party.h: an endpoint of a simulated program, with its queue, its counters and its directory. */
#ifndef SIM_PARTY_H
#define SIM_PARTY_H

#include "host.h"
#include "xfer/endpoint.h"

enum sim_party_state {
	SIM_PARTY_OPEN,
	SIM_PARTY_CLOSING,
	SIM_PARTY_GONE,
};

struct sim_party;

/* Its program. All but the first are optional, and all run in turns of its host. */
struct sim_party_events {
	void (*completed)(struct sim_party *party, const struct rs_completion *completion);
	/* Once in each turn, after the completions. */
	void (*act)(struct sim_party *party);
	void (*connected)(struct sim_party *party, const void *data, size_t length);
	void (*lost)(struct sim_party *party, fi_addr_t address, const struct rs_failure *failure,
		     const void *data, size_t length);
};

/* A directory has one entry for each host, under that host's index. */
struct sim_entry {
	bool listed;
	struct rs_name name;
	struct rs_identity identity;
};

struct sim_party {
	struct sim_host *host;
	const struct sim_party_events *events;
	enum sim_party_state state;
	struct sim_duty duty;
	struct rs_name name;

	struct rs_endpoint endpoint;
	struct rs_sender sender;
	struct rs_completions completions;
	struct rs_counter sends;
	struct rs_directory directory;
	struct sim_entry entries[SIM_HOST_LIMIT];
};

void sim_hub_attr(struct rs_hub_attr *attr, enum rs_hub_kind kind);

/* The name of whoever listens at @port of the first interface of @host. */
void sim_service_name(struct rs_name *name, const struct sim_host *host, uint16_t port);

void sim_party_open(struct sim_party *party, struct sim_host *host, enum rs_hub_kind kind,
		    uint16_t port, const struct sim_party_events *events);

void sim_party_insert(struct sim_party *party, const struct sim_party *peer);
void sim_party_remove(struct sim_party *party, const struct sim_party *peer);

/* As rs_sender_post(), by the short way where there is one. */
int sim_party_post(struct sim_party *party, const struct rs_request *request);

/* Hands its completions to its program, as each turn does. */
void sim_party_read_queue(struct sim_party *party);

/* In a turn of its host, and with no trigger armed. It lingers, and is then gone. */
void sim_party_close(struct sim_party *party);

/* Whether it is gone, or its process is. */
bool sim_party_ended(const struct sim_party *party);

#endif
