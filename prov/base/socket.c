/* socket.c: the process's list of provider sockets, which a fork handler closes in the child. */
#include "base/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/compiler.h"

/* Held from making a socket until it is listed, so that no fork falls between the two. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t handlers_installed = PTHREAD_ONCE_INIT;
static bool *listed; /* by descriptor */
static size_t list_size, list_count;

static void lock_list(void)
{
	pthread_mutex_lock(&list_lock);
}

static void unlock_list(void)
{
	pthread_mutex_unlock(&list_lock);
}

static void close_all_in_child(void)
{
	for (size_t fd = 0; fd < list_size; fd++) {
		if (listed[fd])
			close((int)fd);
		listed[fd] = false;
	}
	list_count = 0;
	unlock_list();
}

static void install_handlers(void)
{
	pthread_atfork(lock_list, unlock_list, close_all_in_child);
}

uint64_t rs_socket_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) ? UINT64_MAX : limit.rlim_cur;
}

void rs_socket_shield_standard(void)
{
	int fd;

	do
		fd = open("/", O_PATH | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

int rs_socket_lift(int fd)
{
	int lifted;

	if (fd < 0)
		return -errno;
	if (fd > STDERR_FILENO)
		return fd;
	lifted = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	close(fd);
	return lifted < 0 ? -EMFILE : lifted;
}

static int note(int fd)
{
	if ((size_t)fd >= list_size) {
		size_t size = 2 * (size_t)fd + 64;
		bool *grown = realloc(listed, size);

		if (!grown)
			return -ENOMEM;
		memset(grown + list_size, 0, size - list_size);
		listed = grown;
		list_size = size;
	}
	listed[fd] = true;
	list_count++;
	return 0;
}

static int add_to_list(int fd)
{
	fd = rs_socket_lift(fd);
	if (fd < 0 || !note(fd))
		return fd;
	close(fd);
	return -ENOMEM;
}

static void forget(int fd)
{
	if ((size_t)fd >= list_size || !listed[fd])
		return;
	listed[fd] = false;
	if (!--list_count) {
		free(listed);
		listed = NULL;
		list_size = 0;
	}
}

int rs_socket_open(int family, int type)
{
	int fd;

	pthread_once(&handlers_installed, install_handlers);
	lock_list();
	fd = add_to_list(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	unlock_list();
	return fd;
}

int rs_socket_accept(int listener)
{
	int fd;

	lock_list();
	fd = add_to_list(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
	unlock_list();
	return fd;
}

int rs_socket_set(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value)) ? -errno : 0;
}

void rs_socket_close(int fd)
{
	lock_list();
	close(fd);
	forget(fd);
	unlock_list();
}

bool rs_socket_open_pipe(int ends[2])
{
	lock_list();
	if (pipe2(ends, O_NONBLOCK | O_CLOEXEC))
		ends[0] = ends[1] = -1;
	ends[0] = add_to_list(ends[0]);
	ends[1] = add_to_list(ends[1]);
	unlock_list();
	if (ends[0] >= 0 && ends[1] >= 0)
		return true;
	for (int i = 0; i < 2; i++) {
		if (ends[i] >= 0)
			rs_socket_close(ends[i]);
	}
	return false;
}

int rs_socket_adopt(int fd)
{
	int error;

	pthread_once(&handlers_installed, install_handlers);
	lock_list();
	error = note(fd);
	unlock_list();
	return error;
}

void rs_socket_disown(int fd)
{
	lock_list();
	forget(fd);
	unlock_list();
}
