/* settings.h: what the user can set, through FI_RIPSTOP_* in the environment or the site file. */
#ifndef RS_BASE_SETTINGS_H
#define RS_BASE_SETTINGS_H

#include <rdma/providers/fi_prov.h>

#include "base/auth_key.h"
#include "base/filter.h"

enum rs_link_id {
	RS_LINK_SELF,
	RS_LINK_SHM,
	RS_LINK_VERBS,
	RS_LINK_TCP,
	RS_LINK_COUNT
};

/* Whether large messages go straight from their buffer, or by way of a copy. */
enum rs_directness {
	RS_DIRECT_IF_FASTER,
	RS_DIRECT_NEVER,
	RS_DIRECT_ALWAYS,
};

/* 0 and 0 stand for any port. */
struct rs_port_range {
	uint16_t low;
	uint16_t high;
};

#define RS_PIN_LIMIT 16

/* One item of FI_RIPSTOP_PATHS. An address is a subnet of one. */
struct rs_pin {
	bool has_source;
	struct rs_subnet source, destination;
};

struct rs_pins {
	size_t count;
	struct rs_pin items[RS_PIN_LIMIT];
};

/* A plain value: it can be copied, and needs no freeing. */
struct rs_settings {
	unsigned int links; /* 1 << rs_link_id for each; RS_LINK_SELF is always among them */
	struct rs_interface_filter iface;
	struct rs_port_range ports;
	uint64_t peer_timeout; /* in nanoseconds */
	uint64_t unexpected_data;
	uint64_t unexpected_headers;
	struct rs_auth_key auth_key;
	bool report;
	enum rs_directness shm_copy;
	enum rs_directness tcp_lend;
	struct rs_pins paths;
	struct rs_interface_filter prefer, standby; /* with no rule, neither marks anything */
	unsigned int streams;
	unsigned int dscp;
	uint64_t mr_cache; /* in bytes; 0 for none */
};

const char *rs_link_name(enum rs_link_id link);

/* Makes each setting known to libfabric, with its help and default, for `fi_info -e`. */
void rs_settings_define(const struct fi_provider *provider);

/*
 * Reads the site file, and the environment, which overrides it. Returns -FI_EINVAL if the file
 * cannot be read or a value in force is bad; that setting then holds its default. Each such fault,
 * and each name that is no setting, gets a line on stderr the first time that this process meets
 * it. Any thread may call this.
 */
int rs_settings_load(struct rs_settings *settings);

enum rs_setting_source {
	RS_FROM_DEFAULT,
	RS_FROM_SITE_FILE,
	RS_FROM_ENVIRONMENT,
};

/* Its strings last for the call that is given it. */
struct rs_setting_choice {
	const char *name, *help, *allowed, *fallback;
	const char *value; /* as it was written */
	enum rs_setting_source source;
	unsigned int line; /* of the site file */
	bool valid;
};

struct rs_settings_listener {
	void (*problem)(struct rs_settings_listener *listener, bool fatal, const char *text);
	/* Both are optional. The first is not called if there is to be no site file. */
	void (*site_file)(struct rs_settings_listener *listener, const char *path, bool exists);
	void (*chosen)(struct rs_settings_listener *listener,
		       const struct rs_setting_choice *choice);
};

/* The same, but it tells @listener, every time, and prints nothing. */
int rs_settings_explain(struct rs_settings *settings, struct rs_settings_listener *listener);

#endif
