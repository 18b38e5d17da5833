/*
 * meeting.h: processes of the command that work together, and talk by other means than the network
 * that they test. A meeting that breaks ends the command.
 */
#ifndef RS_UTIL_MEET_MEETING_H
#define RS_UTIL_MEET_MEETING_H

#include <sys/types.h>

#include "meet/stream.h"

struct rs_meeting {
	unsigned int rank, size; /* rank 0 is where the user looks */
	/* Returns an array of what each rank gave, which may be left empty unless @wanted. */
	json_t *(*exchange)(struct rs_meeting *meeting, json_t *mine, bool wanted);
	void (*close)(struct rs_meeting *meeting);
};

/* Every rank calls each of these, in the same order. They drop the reference to @mine. */
static inline json_t *rs_meeting_share(struct rs_meeting *meeting, json_t *mine)
{
	return meeting->exchange(meeting, mine, true);
}

/* Only rank 0 is sure to get what the others gave. */
static inline json_t *rs_meeting_gather(struct rs_meeting *meeting, json_t *mine)
{
	return meeting->exchange(meeting, mine, !meeting->rank);
}

static inline void rs_meeting_close(struct rs_meeting *meeting)
{
	meeting->close(meeting);
}

/* The ranks of the launcher that started this process. NULL if none did, or if it is alone. */
struct rs_meeting *rs_meeting_of_launcher(void);

/* Each is NULL if the launcher does not offer that interface. */
struct rs_meeting *rs_meeting_by_pmi(void);
struct rs_meeting *rs_meeting_by_pmix(void);

/* With a child process, which calls @guest and ends. @guest closes its meeting. */
struct rs_meeting *rs_meeting_with_child(void (*guest)(struct rs_meeting *meeting));

/* With "ripstop @subcommand --stdio", started on @host by @shell, which is a command like ssh. */
struct rs_meeting *rs_meeting_by_shell(const char *shell, const char *host, const char *subcommand);
struct rs_meeting *rs_meeting_on_stdio(void);

/* Prints the command with which to join, and waits for the one process that has the key in it. */
struct rs_meeting *rs_meeting_listen(const char *subcommand, uint16_t port);
struct rs_meeting *rs_meeting_connect(const char *place);

/* Takes over @stream, and @child unless it is 0. @other names the other end in messages. */
struct rs_meeting *rs_meeting_over_stream(const struct rs_stream *stream, unsigned int rank,
					  pid_t child, const char *other);

#endif
