/* socket.h: sockets that a forked child does not keep, since its copy would hide a death. */
#ifndef RS_BASE_SOCKET_H
#define RS_BASE_SOCKET_H

#include <stdbool.h>
#include <stdint.h>

/* The process's limit on descriptors; UINT64_MAX if it cannot be read. */
uint64_t rs_socket_limit(void);

/*
 * Fills each of stdin, stdout and stderr that is closed, for good, with a descriptor that cannot be
 * read or written either. Else the next one that the provider or a library opens would take its
 * number, and get what the program prints.
 */
void rs_socket_shield_standard(void);

/*
 * The program may also close one later, and then print to it or replace it. Takes the result of a
 * call that opens a descriptor, and returns one above those three, or a negative errno.
 */
int rs_socket_lift(int fd);

/* Both return a nonblocking descriptor above the standard three, or a negative errno. */
int rs_socket_open(int family, int type);
int rs_socket_accept(int listener);
/* Two such descriptors, once a socket has been opened. */
bool rs_socket_open_pipe(int ends[2]);

/* Sets an option whose value is an int. Returns 0 or a negative errno. */
int rs_socket_set(int fd, int level, int name, int value);

void rs_socket_close(int fd);

/* Keeps a library's descriptor from children too, until the library is about to close it. */
int rs_socket_adopt(int fd);
void rs_socket_disown(int fd);

#endif
