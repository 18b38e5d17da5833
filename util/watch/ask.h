/* ask.h: finding the engines on this host, and putting one request to them all at once. */
#ifndef RS_UTIL_WATCH_ASK_H
#define RS_UTIL_WATCH_ASK_H

#include <sys/types.h>

#include "base/compiler.h"

enum rs_reply_state {
	RS_REPLY_AWAITED,
	RS_REPLY_ANSWERED,
	RS_REPLY_STOPPED,
	RS_REPLY_SILENT,
	RS_REPLY_REFUSED,
	RS_REPLY_FOREIGN, /* another user's, so it was not asked */
	RS_REPLY_NONE,	  /* it has closed, or is not among the chosen */
};

struct rs_reply {
	char *socket;
	enum rs_reply_state state;
	pid_t pid;
	bool visible; /* otherwise @pid is its own word, from another PID namespace */
	uid_t user;
	char *text; /* anybody can listen on such a socket, so it is not to be trusted */
	size_t length;
	int fd;
};

struct rs_question {
	const char *request; /* a verb, with its argument */
	uint64_t timeout;
	const pid_t *pids; /* if there are any, only these are asked */
	size_t pid_count;
	bool skips_peers; /* which are most of a large job's report */
};

/* Returns a reply for each socket, none of them awaited. */
struct rs_reply *rs_ask(const struct rs_question *question, size_t *count);
void rs_replies_free(struct rs_reply *replies, size_t count);

/* Takes the process ids that a command line ends in, and the text of its --timeout, or NULL. */
void rs_question_read(struct rs_question *question, char **operands, const char *timeout);

#endif
