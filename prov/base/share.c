/* share.c: sealed memfds, which pass by SCM_RIGHTS or through /proc. */
#include "base/share.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/socket.h"

union control {
	struct cmsghdr head;
	char bytes[CMSG_SPACE(RS_SHARE_FD_LIMIT * sizeof(int))];
};

int rs_share_make(const char *name, size_t size)
{
	struct rlimit limit;
	int fd, error;

	/* Beyond that limit the kernel would kill the process with SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < size)
		return -EPERM;
	fd = rs_socket_lift(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	if (fd < 0)
		return fd;
	if (!ftruncate(fd, (off_t)size) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return fd;
	error = -errno;
	close(fd);
	return error;
}

static void *map(int fd, size_t size, int protection, uintptr_t near)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;
	void *memory;

	/* Memory that its maker could shrink would fault under this process. */
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) ||
	    (size_t)status.st_size != size)
		return NULL;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): any address will do */
	memory = mmap((void *)near, size, protection, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTFORK);
	return memory;
}

void *rs_share_map(int fd, size_t size)
{
	return map(fd, size, PROT_READ | PROT_WRITE, 0);
}

bool rs_share_mark(int fd, struct rs_share_mark *mark)
{
	struct stat status;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		return false;
	*mark = (struct rs_share_mark){ fd, status.st_dev, status.st_ino };
	return true;
}

/* The number may be another file's by now, which even opening could disturb. */
static int open_marked(pid_t pid, const struct rs_share_mark *mark)
{
	struct rs_share_mark found;
	int handle, fd = -1;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%" PRIu64, pid, mark->fd);
	handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	if (rs_share_mark(handle, &found) && found.device == mark->device &&
	    found.inode == mark->inode)
		fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	close(handle);
	return fd;
}

const void *rs_share_view(pid_t pid, const struct rs_share_mark *mark, size_t size, uintptr_t near)
{
	int fd = open_marked(pid, mark);
	const void *memory;

	if (fd < 0)
		return NULL;
	memory = map(fd, size, PROT_READ, near);
	close(fd);
	return memory;
}

int rs_share_send(int socket, const void *bytes, size_t length, const int *fds, size_t count)
{
	struct iovec iov = { (void *)bytes, length };
	union control control = { .bytes = { 0 } };
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(count * sizeof(int)),
	};

	control.head.cmsg_len = CMSG_LEN(count * sizeof(int));
	control.head.cmsg_level = SOL_SOCKET;
	control.head.cmsg_type = SCM_RIGHTS;
	memcpy(control.bytes + CMSG_LEN(0), fds, count * sizeof(int));
	return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int rs_share_receive(int socket, void *bytes, size_t length, int *fds, size_t count)
{
	struct iovec iov = { bytes, length };
	union control control = { .bytes = { 0 } };
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t received = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
	int came[RS_SHARE_FD_LIMIT];
	size_t came_count = 0;

	if (received <= 0)
		return received ? -errno : -ECONNRESET;
	if (message.msg_controllen && control.head.cmsg_type == SCM_RIGHTS)
		came_count = rs_min((control.head.cmsg_len - CMSG_LEN(0)) / sizeof(int),
				    RS_SHARE_FD_LIMIT);
	memcpy(came, control.bytes + CMSG_LEN(0), came_count * sizeof(int));
	if ((size_t)received == length && came_count == count) {
		memcpy(fds, came, count * sizeof(int));
		return 0;
	}
	while (came_count)
		close(came[--came_count]);
	return -EPROTO;
}

bool rs_share_is_own_user(int socket, pid_t *pid)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length))
		return false;
	*pid = peer.pid;
	/* In a user namespace, every user that it does not map has that one number. */
	return peer.uid == geteuid() &&
	       (peer.uid != RS_OVERFLOW_USER || (peer.pid && !kill(peer.pid, 0)));
}
