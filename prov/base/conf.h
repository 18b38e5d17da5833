/* conf.h: the syntax of the site file: lines of NAME = VALUE, however an editor saved them. */
#ifndef RS_BASE_CONF_H
#define RS_BASE_CONF_H

#include "base/compiler.h"

struct rs_conf {
	char *text;
	char *rest;
	unsigned int line; /* the number of the one that was read last */
};

struct rs_conf_entry {
	const char *name;
	const char *value; /* with no quotes or comment; it may be empty */
	const char *error; /* NULL, or why the line is no entry; @name is then its text */
};

/*
 * Reads the whole file. Returns NULL, or why it cannot be used: errno is then ENOENT if and only
 * if there is no such file. Either way @conf can be read, and must be closed.
 */
const char *rs_conf_open(struct rs_conf *conf, const char *path);
void rs_conf_close(struct rs_conf *conf);

/* Takes the next line that is no comment. Its strings last until the file is closed. */
bool rs_conf_next(struct rs_conf *conf, struct rs_conf_entry *entry);

#endif
