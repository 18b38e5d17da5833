/*
 * host.h: simulated hosts, each with one process and an interface on every cable.
 *
 * A process runs in turns, as an engine does, and learns of changes to its interfaces only then.
 */
#ifndef SIM_HOST_H
#define SIM_HOST_H

#include "channel/site.h"
#include "world.h"
#include "xfer/memory.h"

#define SIM_HOST_LIMIT 3
#define SIM_CABLE_LIMIT 3
#define SIM_INTERFACE_LIMIT (SIM_CABLE_LIMIT + 2)
#define SIM_MEGABIT UINT64_C(1000000)

struct sim_cable {
	uint64_t rate; /* in bit/s */
	uint64_t latency;
};

enum sim_layout {
	SIM_SUBNET_EACH, /* cable N is 10.N.0.0/24, and leads to no other */
	SIM_ONE_SUBNET,	 /* all are on one switch, as 10.0.0.0/24 */
	SIM_ROUTED,	 /* each interface has a subnet to itself, and routers join them all */
	SIM_LAYOUT_COUNT,
};

struct sim_interface;

/* What all hosts of a run have in common. */
struct sim_setup {
	size_t host_count, cable_count;
	struct sim_cable cables[SIM_CABLE_LIMIT];
	enum sim_layout layout;
	/* Optional: changes the address or the device that the layout gives an interface. */
	void (*adjust)(struct sim_interface *interface);
	/* Optional: whether the routers join two interfaces. */
	bool (*joins)(const struct sim_interface *from, const struct sim_interface *to);
	bool has_bridge;  /* for containers, with the same address on every host */
	bool has_rdma;	  /* a second link, which is the better one, on every cable */
	bool parks;	  /* processes are so short of descriptors that they park what they can */
	bool uncounted;	  /* sends have no counter, which lets their copies wait */
	bool hides_speed; /* devices do not say how fast they are */
	bool keeps_alive; /* the kernels probe idle connections, if asked to */
	size_t backlog;	  /* of each listener; 0 for no limit */
	size_t segment_size;  /* of TCP */
	size_t socket_buffer; /* each way, in each kernel */
	uint32_t eager_size, unanswered_size, piece_size, push_size, loan_size;
	bool lends_first;	  /* few seeds send enough to get beyond the first trial */
	bool strange_versions;	  /* each end hears the other offer only a later wire version */
	uint64_t reaction_time;	  /* the longest that a process takes to notice something */
	size_t further_receivers; /* of each endpoint; they start with no queue */
	struct rs_settings settings;
};

/* Each counts the faults of its kind that are in force. */
struct sim_impairments {
	int disabled, no_carrier;
	int drops_outgoing, drops_incoming, drops_large, drops_some;
	int refuses; /* a firewall answers with resets */
	int slow, readdressed;
	int no_rdma, drained;
	uint64_t delay;
};

struct sim_interface {
	struct sim_host *host;
	size_t cable; /* loopback, and then the bridge, come after the last */
	struct rs_ip ip;
	struct sim_impairments impairments;
	uint64_t busy_until;
	uint64_t bytes_sent;

	/* As the process knows it. */
	struct rs_device device;
	struct rs_ip known_ip;
	int holds;
};

/* Something that a process does in each of its turns. It may take itself off the list. */
struct sim_duty {
	struct rs_list node;
	void (*run)(struct sim_duty *duty);
};

struct sim_host {
	size_t index;
	struct sim_interface interfaces[SIM_INTERFACE_LIMIT];
	bool traded; /* the addresses of the first two */
	struct rs_list listeners, sockets;

	bool dead;
	bool crowded;
	int stopped;
	uint64_t next_turn;
	struct rs_list inputs, programs, outputs; /* duties, in the order of a turn */
	struct sim_account *account;
	struct rs_local locals[SIM_INTERFACE_LIMIT];
	struct rs_site site;
	struct rs_memory memory;
	size_t lines_logged;
};

extern struct sim_setup sim_setup;
extern struct sim_host sim_hosts[SIM_HOST_LIMIT];

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared, not evaluated */
#define sim_for_each_host(host) \
	for (struct sim_host *host = sim_hosts; host < sim_hosts + sim_setup.host_count; host++)
#define sim_for_each_interface(interface, host)                                              \
	for (struct sim_interface *interface = (host)->interfaces;                           \
	     interface <= (host)->interfaces + sim_setup.cable_count + sim_setup.has_bridge; \
	     interface++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Sets the provider's default settings, and nothing else, in a new sim_setup. */
void sim_setup_reset(void);

/* Makes the hosts of sim_setup. */
void sim_hosts_start(void);

/* Their endpoints are gone. Fails the run if a live process still holds anything. */
void sim_hosts_finish(void);

/* Makes the provider's allocations from here on that host's: for calls outside its turns. */
void sim_host_enter(struct sim_host *host);

/* Asks for a turn by @time, or soon. A turn forgets all such wishes. */
void sim_host_wake_at(struct sim_host *host, uint64_t time);
void sim_host_wake(struct sim_host *host);

void sim_host_kill(struct sim_host *host);

/* Gives its interfaces the addresses that the faults in force leave them. */
void sim_host_assign_addresses(struct sim_host *host);

/* The interface that has @ip, or NULL. */
struct sim_interface *sim_host_find_address(struct sim_host *host, const struct rs_ip *ip);

bool sim_interface_up(const struct sim_interface *interface);

#endif
