/* share.c: sealed memfds and SCM_RIGHTS. */
#include "base/share.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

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
	fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return -errno;
	if (!ftruncate(fd, (off_t)size) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return fd;
	error = -errno;
	close(fd);
	return error;
}

void *rs_share_map(int fd, size_t size)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;
	void *memory;

	/* Memory that its maker could shrink would fault under this process. */
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) ||
	    (size_t)status.st_size != size)
		return NULL;
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTFORK);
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
