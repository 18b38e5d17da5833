/*
 * protocol.h: how the `ripstop` command asks an engine, and how it is answered.
 *
 * Each engine listens on an abstract Unix stream socket named PREFIX, its process id, "/" and a
 * random number, which only keeps others from taking the name first. Both ends go by SO_PEERCRED.
 *
 * A request is one line: "VERSION VERB", and " INTERFACE" for drain and undrain. The answer is
 * lines of "TYPE NAME=VALUE NAME=VALUE...", after which the engine hangs up. A value is a decimal
 * number, true, false, or a quote and then text, with %XX for a space, a % and all but printable
 * ASCII. The first line is of type "answer" and the last of type "end". The client keeps its side
 * open until the answer has come.
 *
 * The command and the provider may be of different releases. Types, names and verbs may be added,
 * and a reader passes over those that it does not know. Any other change needs a new version.
 */
#ifndef RS_STATUS_PROTOCOL_H
#define RS_STATUS_PROTOCOL_H

#define RS_STATUS_PREFIX "ripstop-status/"
#define RS_STATUS_VERSION 1
#define RS_STATUS_REQUEST_LIMIT 128
/* What does not fit is left out, whole lines at a time, and the last line says so. */
#define RS_STATUS_ANSWER_LIMIT ((size_t)4 << 20)

#endif
