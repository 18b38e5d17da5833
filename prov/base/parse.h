/* parse.h: the types that a setting can have, and how each is read from text. */
#ifndef RS_BASE_PARSE_H
#define RS_BASE_PARSE_H

#include <limits.h>

#include "base/compiler.h"

/* White space, quotes and commas, which job scripts tend to leave around a value. */
#define RS_PARSE_LITTER " \t\n\v\f\r\"',"

struct rs_value_type {
	const char *allowed; /* completes "expected ..." */

	/*
	 * Reads @text, which is trimmed and not empty, and may change it. Returns false if it is
	 * bad; *@value is then undefined, and *@why may be set to say more than @allowed does.
	 */
	bool (*parse)(char *text, void *value, const char **why);
};

extern const struct rs_value_type rs_type_switch;      /* bool */
extern const struct rs_value_type rs_type_size;	       /* uint64_t, in bytes */
extern const struct rs_value_type rs_type_size_or_off; /* the same; off is 0 */
extern const struct rs_value_type rs_type_duration;    /* uint64_t, in nanoseconds */
extern const struct rs_value_type rs_type_ports;       /* struct rs_port_range */
extern const struct rs_value_type rs_type_links;       /* unsigned int, 1 << rs_link_id for each */
extern const struct rs_value_type rs_type_interfaces;  /* struct rs_interface_filter */
extern const struct rs_value_type rs_type_key_file;    /* struct rs_auth_key */
extern const struct rs_value_type rs_type_tcp_lend;    /* enum rs_directness */
extern const struct rs_value_type rs_type_shm_copy;    /* enum rs_directness */
extern const struct rs_value_type rs_type_pins;	       /* struct rs_pins */
extern const struct rs_value_type rs_type_marks;       /* struct rs_interface_filter */
extern const struct rs_value_type rs_type_streams;     /* unsigned int */
extern const struct rs_value_type rs_type_dscp;	       /* unsigned int */
extern const struct rs_value_type rs_type_site_file;   /* nothing: see rs_parse_site_file() */

/* Cuts litter from both ends of @text. Returns what remains. */
char *rs_parse_trim(char *text);

/* The file that @text names, which is @usual if it is blank or "auto". Returns false for none. */
bool rs_parse_site_file(const char *text, const char *usual, char path[PATH_MAX]);

#endif
