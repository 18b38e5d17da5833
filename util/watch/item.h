/* item.h: a pending item, in the words of whoever wrote the program. */
#ifndef RS_UTIL_WATCH_ITEM_H
#define RS_UTIL_WATCH_ITEM_H

#include "watch/words.h"

struct rs_item {
	const json_t *json;
	enum {
		RS_ITEM_RECEIVE, /* or a probe */
		RS_ITEM_MESSAGE,
		RS_ITEM_SEND,
		RS_ITEM_ACCESS,
	} role;
	bool any_source, any_tag, collective;
	bool awaits_match; /* a send, or a message's, that cannot end before it is received */
	uint64_t age;
	const char *what; /* such as "receive from" */
	const char *peer_id;
	struct rs_human peer, communicator;
	char tag[64]; /* or the collective's name */
};

/*
 * Those of all its endpoints, for the caller to free. An MPI's untagged ones are left out: they are
 * the library's own, and always there.
 */
struct rs_item *rs_item_list(const json_t *process, size_t *count);

#endif
