/* settings.c: the table of settings, and loading it from the site file and the environment. */
#include "base/settings.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <rdma/fi_errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/conf.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/table.h"

#define PREFIX "FI_RIPSTOP_"
#define PREFIX_LENGTH (sizeof(PREFIX) - 1)
#define NAME_SIZE 64
#define SHOWN_SIZE 256
#define PLACE_SIZE (SHOWN_SIZE + 32)
#define SITE_FILE_SETTING PREFIX "CONFIG"

struct setting {
	const char *name;
	const struct rs_value_type *type;
	size_t offset;
	const char *fallback; /* the default, as a user would write it */
	const char *help;
};

#define FIELD(member) offsetof(struct rs_settings, member)

static const struct setting table[] = {
	{ PREFIX "LINKS", &rs_type_links, FIELD(links), "all", "The links that may carry data" },
	{ PREFIX "IFACE", &rs_type_interfaces, FIELD(iface), "all",
	  "The interfaces, RDMA devices and subnets that may be used" },
	{ PREFIX "PORTS", &rs_type_ports, FIELD(ports), "any", "The ports to listen on" },
	{ PREFIX "PEER_TIMEOUT", &rs_type_duration, FIELD(peer_timeout), "120s",
	  "How long a peer may be unreachable on every path before it counts as dead" },
	{ PREFIX "UNEXPECTED_DATA", &rs_type_size, FIELD(unexpected_data), "32M",
	  "An endpoint's budget for payloads that no receive has matched" },
	{ PREFIX "UNEXPECTED_HEADERS", &rs_type_size, FIELD(unexpected_headers), "64M",
	  "An endpoint's budget for unmatched headers, with payloads up to the inject size" },
	{ PREFIX "AUTH_KEY_FILE", &rs_type_key_file, FIELD(auth_key), "none",
	  "The file that holds the job's auth key, for programs that pass none" },
	{ PREFIX "REPORT", &rs_type_switch, FIELD(report), "off",
	  "Whether a closing endpoint prints each peer's links, bytes and failovers on stderr" },
	{ PREFIX "SHM_COPY", &rs_type_shm_copy, FIELD(shm_copy), "auto",
	  "Whether large messages within a host move through the shared ring, directly between "
	  "the processes, or whichever way measures faster" },
	{ PREFIX "TCP_LEND", &rs_type_tcp_lend, FIELD(tcp_lend), "auto",
	  "Whether TCP sends large messages from their own pages, from a copy in the kernel, or "
	  "whichever way measures faster" },
	{ PREFIX "PATHS", &rs_type_pins, FIELD(paths), "auto",
	  "The pairs of addresses on which to open paths, in place of the automatic pairing" },
	{ PREFIX "PREFER", &rs_type_marks, FIELD(prefer), "none",
	  "The interfaces and subnets that carry all traffic for as long as one of them works" },
	{ PREFIX "STANDBY", &rs_type_marks, FIELD(standby), "none",
	  "The interfaces and subnets that are used only when all others have failed" },
	{ PREFIX "STREAMS", &rs_type_streams, FIELD(streams), "1",
	  "The connections on each rail, for a network that caps each flow" },
	{ PREFIX "DSCP", &rs_type_dscp, FIELD(dscp), "0",
	  "The code point of the packets of endpoints that ask for no traffic class" },
	{ PREFIX "MR_CACHE", &rs_type_size_or_off, FIELD(mr_cache), "1G",
	  "How much of the program's memory stays registered with each RDMA device for its next "
	  "use" },
	{ SITE_FILE_SETTING, &rs_type_site_file, 0, "auto",
	  "The site file, which holds defaults for the other settings" },
};

/* One reading of all settings. */
struct load {
	struct rs_settings *settings;
	struct rs_settings_listener *listener;
	bool failed;
	char path[PATH_MAX]; /* of the site file */
	struct {
		const char *value;
		unsigned int line;
	} site[rs_count_of(table)];
};

const char *rs_link_name(enum rs_link_id link)
{
	static const char *const names[RS_LINK_COUNT] = {
		[RS_LINK_SELF] = "self",
		[RS_LINK_SHM] = "shm",
		[RS_LINK_VERBS] = "verbs",
		[RS_LINK_TCP] = "tcp",
	};

	return names[link];
}

void rs_settings_define(const struct fi_provider *provider)
{
	/* All are strings to libfabric, whose own types know no units. It adds the prefix. */
	for (size_t i = 0; i < rs_count_of(table); i++)
		fi_param_define(provider, table[i].name + PREFIX_LENGTH, FI_PARAM_STRING,
				"%s: %s (default: %s)", table[i].help, table[i].type->allowed,
				table[i].fallback);
}

static RS_PRINTF(3) void complain(struct load *load, bool fatal, const char *format, ...)
{
	char text[4 * SHOWN_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	load->failed |= fatal;
	load->listener->problem(load->listener, fatal, text);
}

/* Makes the user's text fit for a message of one line. Returns @shown. */
static const char *show(const char *text, char shown[SHOWN_SIZE])
{
	if (snprintf(shown, SHOWN_SIZE, "%s", text) >= SHOWN_SIZE)
		memcpy(shown + SHOWN_SIZE - sizeof("..."), "...", sizeof("..."));
	for (char *at = shown; *at; at++)
		if (iscntrl((unsigned char)*at))
			*at = ' ';
	return shown;
}

static bool assign(const struct setting *setting, const char *value, struct rs_settings *settings,
		   const char **why)
{
	char copy[PATH_MAX];

	if (snprintf(copy, sizeof(copy), "%s", value) >= (int)sizeof(copy)) {
		*why = "it is too long";
		return false;
	}
	return setting->type->parse(rs_parse_trim(copy), (char *)settings + setting->offset, why);
}

static bool is_blank(const char *value)
{
	return !value || !value[strspn(value, RS_PARSE_LITTER)];
}

/* What a message about that line of the site file begins with: nothing for line 0. */
static const char *place_of(const struct load *load, unsigned int line, char place[PLACE_SIZE])
{
	char shown[SHOWN_SIZE];

	place[0] = '\0';
	if (line)
		snprintf(place, PLACE_SIZE, "%s, line %u: ", show(load->path, shown), line);
	return place;
}

static void settle(struct load *load, size_t index)
{
	const struct setting *setting = &table[index];
	struct rs_setting_choice choice = {
		.name = setting->name,
		.help = setting->help,
		.allowed = setting->type->allowed,
		.fallback = setting->fallback,
		.value = getenv(setting->name),
		.source = RS_FROM_ENVIRONMENT,
	};
	char shown[SHOWN_SIZE], place[PLACE_SIZE];
	const char *why = NULL;

	if (is_blank(choice.value)) {
		bool from_site = !is_blank(load->site[index].value);

		choice.source = from_site ? RS_FROM_SITE_FILE : RS_FROM_DEFAULT;
		choice.value = from_site ? load->site[index].value : setting->fallback;
		choice.line = from_site ? load->site[index].line : 0;
	}
	choice.valid = assign(setting, choice.value, load->settings, &why);
	if (!choice.valid) {
		complain(load, true, "%sbad value %s=\"%s\": %s%sexpected %s",
			 place_of(load, choice.line, place), setting->name,
			 show(choice.value, shown), why ? why : "", why ? "; " : "",
			 setting->type->allowed);
		assign(setting, setting->fallback, load->settings, &why);
	}
	if (load->listener->chosen)
		load->listener->chosen(load->listener, &choice);
}

/*
 * How unlike @name the user's @typed is: the cost of the cheapest edit. A letter left out costs
 * least, so that TIMEOUT is nearer to PEER_TIMEOUT than to the short names.
 */
static size_t distance(const char *typed, const char *name)
{
	const size_t omitted = 1, added = 3, mistaken = 3;
	size_t length = strnlen(typed, NAME_SIZE);
	size_t costs[NAME_SIZE + 1];

	for (size_t i = 0; i <= length; i++)
		costs[i] = i * added;
	for (; *name; name++) {
		size_t diagonal = costs[0];

		costs[0] += omitted;
		for (size_t i = 1; i <= length; i++) {
			bool same = toupper((unsigned char)typed[i - 1]) == *name;
			size_t aligned = diagonal + (same ? 0 : mistaken);

			diagonal = costs[i];
			costs[i] =
				rs_min(aligned, rs_min(costs[i] + omitted, costs[i - 1] + added));
		}
	}
	return costs[length];
}

/* Returns the setting @name, or NULL after a warning. */
static const struct setting *find(struct load *load, const char *name, unsigned int line)
{
	const char *nearest = table[0].name;
	char place[PLACE_SIZE];

	for (size_t i = 0; i < rs_count_of(table); i++) {
		if (!strcmp(name, table[i].name))
			return &table[i];
		if (distance(name, table[i].name) < distance(name, nearest))
			nearest = table[i].name;
	}
	complain(load, false, "%s%s is not a setting and is ignored; the nearest is %s",
		 place_of(load, line, place), name, nearest);
	return NULL;
}

static void check_spelling(struct load *load, const char *variable)
{
	char name[SHOWN_SIZE];

	show(variable, name);
	name[strcspn(name, "=")] = '\0';
	find(load, name, 0);
}

/* In the site file, a name may be in any case, and may leave the prefix out. */
static void take_entry(struct load *load, const struct rs_conf_entry *entry, unsigned int line)
{
	char full[SHOWN_SIZE], place[PLACE_SIZE];
	const struct setting *setting;
	const char *name = full;

	if (entry->error) {
		complain(load, true, "%scannot read \"%s\": %s", place_of(load, line, place),
			 show(entry->name, full), entry->error);
		return;
	}
	snprintf(full, sizeof(full), PREFIX "%s", entry->name);
	for (char *at = full; *at; at++)
		*at = (char)(*at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at);
	if (!strncmp(full + PREFIX_LENGTH, "FI_", strlen("FI_")))
		name += PREFIX_LENGTH;
	setting = find(load, name, line);
	if (!setting)
		return;
	if (setting->type == &rs_type_site_file) {
		complain(load, true, "%sonly the environment can set " SITE_FILE_SETTING,
			 place_of(load, line, place));
		return;
	}
	load->site[setting - table].value = entry->value;
	load->site[setting - table].line = line;
}

static void read_site_file(struct load *load, struct rs_conf *conf)
{
	/* Messages quote the file, so a privileged program must not be pointed at another. */
	const char *named = secure_getenv(SITE_FILE_SETTING);
	struct rs_conf_entry entry;
	char shown[SHOWN_SIZE];
	const char *why;
	bool missing;

	if (!rs_parse_site_file(named ? named : "", RS_SITE_FILE, load->path))
		return;
	why = rs_conf_open(conf, load->path);
	missing = errno == ENOENT;
	if (why && !(missing && !strcmp(load->path, RS_SITE_FILE)))
		complain(load, true, "cannot use the site file %s: %s", show(load->path, shown),
			 why);
	if (load->listener->site_file)
		load->listener->site_file(load->listener, load->path, !missing);
	while (rs_conf_next(conf, &entry))
		take_entry(load, &entry, conf->line);
}

int rs_settings_explain(struct rs_settings *settings, struct rs_settings_listener *listener)
{
	struct load load = { .settings = settings, .listener = listener };
	struct rs_conf conf = { 0 };

	read_site_file(&load, &conf);
	for (char **variable = environ; variable && *variable; variable++)
		if (!strncasecmp(*variable, PREFIX, PREFIX_LENGTH))
			check_spelling(&load, *variable);
	memset(settings, 0, sizeof(*settings));
	for (size_t i = 0; i < rs_count_of(table); i++)
		settle(&load, i);
	rs_conf_close(&conf);
	return load.failed ? -FI_EINVAL : 0;
}

/*
 * An MPI calls fi_getinfo() many times, with no object in common, so only the process can remember
 * what was said. Once that memory is full, a complaint is repeated rather than lost.
 */
static void log_once(struct rs_settings_listener *listener, bool fatal, const char *text)
{
	static _Atomic uint64_t made[256];
	uint64_t complaint = rs_hash_bytes(text, strlen(text));

	for (size_t i = 0; i < rs_count_of(made); i++) {
		uint64_t found = 0;

		if (atomic_compare_exchange_strong(&made[i], &found, complaint))
			break;
		if (found == complaint)
			return;
	}
	rs_log_user("%s", text);
}

int rs_settings_load(struct rs_settings *settings)
{
	return rs_settings_explain(settings, &(struct rs_settings_listener){ .problem = log_once });
}
