/* share.h: memory that has no name in any file system, and passing it over a Unix socket. */
#ifndef RS_BASE_SHARE_H
#define RS_BASE_SHARE_H

#include <sys/types.h>

#include "base/compiler.h"

#define RS_SHARE_FD_LIMIT 2
/* What the kernel calls every user whom this process's user namespace does not map. */
#define RS_OVERFLOW_USER 65534

/* Returns a descriptor of @size zeroed bytes, whose size is sealed; or a negative errno. */
int rs_share_make(const char *name, size_t size);

/* Returns NULL unless @fd is such memory, of @size bytes. A forked child does not get it. */
void *rs_share_map(int fd, size_t size);

/* What another process needs to find such memory among this one's descriptors. */
struct rs_share_mark {
	uint64_t fd, device, inode;
};

bool rs_share_mark(int fd, struct rs_share_mark *mark);

/*
 * As rs_share_map(), to be read only, for memory that @pid has marked and still holds. The kernel
 * allows it to a process that may look into that one, and has it in /proc. It is put at the address
 * @near, if that is free.
 */
const void *rs_share_view(pid_t pid, const struct rs_share_mark *mark, size_t size, uintptr_t near);

/* One message of exactly @length bytes and @count descriptors. Both return a negative errno. */
int rs_share_send(int socket, const void *bytes, size_t length, const int *fds, size_t count);
int rs_share_receive(int socket, void *bytes, size_t length, int *fds, size_t count);

/* Whether the other end is this user's. *@pid is its process, or 0 in another PID namespace. */
bool rs_share_is_own_user(int socket, pid_t *pid);

#endif
