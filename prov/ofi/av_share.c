/* av_share.c: meeting the other holders of a named address vector. */
#include "ofi/av_share.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/share.h"
#include "base/socket.h"

/* Part of the socket's name, so that builds with different layouts never meet. */
#define LAYOUT_VERSION 1
#define HEADER_SIZE RS_CACHE_LINE
#define BYTES_PER_ENTRY (sizeof(fi_addr_t) + sizeof(struct rs_av_entry))
/* The memory cannot grow, but only the pages that are written cost anything. */
#define LEAST_CAPACITY (UINT32_C(1) << 20)
#define PATIENCE_MS 10000

struct rendezvous {
	struct sockaddr_un address;
	socklen_t length;
};

/* The descriptors that a holder gives to an opener. */
enum {
	MEMORY,
	LISTENER,
	DESCRIPTOR_COUNT
};

/* A record lock belongs to the whole process, and ends when it closes any copy of the file. */
static pthread_mutex_t record_lock_holder = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handler_installed = PTHREAD_ONCE_INIT;

/* A child inherits no record lock, and a fork that took the mutex would wait for other holders. */
static void reset_in_child(void)
{
	pthread_mutex_init(&record_lock_holder, NULL);
}

static void install_fork_handler(void)
{
	pthread_atfork(NULL, NULL, reset_in_child);
}

static void close_memory(int fd)
{
	pthread_mutex_lock(&record_lock_holder);
	close(fd);
	pthread_mutex_unlock(&record_lock_holder);
}

static int set_record_lock(const struct rs_av_share *share, short type)
{
	struct flock lock = { .l_type = type, .l_whence = SEEK_SET };

	return TEMP_FAILURE_RETRY(fcntl(share->memory, F_SETLKW, &lock)) ? -errno : 0;
}

int rs_av_share_lock(struct rs_av_share *share)
{
	int result;

	pthread_mutex_lock(&record_lock_holder);
	result = set_record_lock(share, F_WRLCK);
	if (result)
		pthread_mutex_unlock(&record_lock_holder);
	return result;
}

void rs_av_share_unlock(struct rs_av_share *share)
{
	set_record_lock(share, F_UNLCK);
	pthread_mutex_unlock(&record_lock_holder);
}

static void make_rendezvous(struct rendezvous *place, const char *name)
{
	uint8_t digest[16];
	char text[2 * sizeof(digest) + 1];
	int length;

	crypto_generichash(digest, sizeof(digest), (const uint8_t *)name, strlen(name), NULL, 0);
	*place = (struct rendezvous){ .address.sun_family = AF_UNIX };
	length = snprintf(place->address.sun_path + 1, sizeof(place->address.sun_path) - 1,
			  "ripstop-av%d-%u-%s", LAYOUT_VERSION, geteuid(),
			  sodium_bin2hex(text, sizeof(text), digest, sizeof(digest)));
	place->length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* Names hold secrets, so each side makes sure of the other. */
static bool is_same_user(int fd)
{
	pid_t pid;

	return rs_share_is_own_user(fd, &pid);
}

static void hand_over(struct rs_av_share *share, int fd)
{
	const int fds[] = { [MEMORY] = share->memory, [LISTENER] = share->listener.fd };
	struct rs_av_header *header = share->storage.header;

	/* Only the maker finds it clear, and the maker's mapping can be written. */
	if (!atomic_load(&header->joined) && !share->read_only)
		atomic_store(&header->joined, true);
	/* An opener that gets nothing calls again. */
	rs_share_send(fd, "", 1, fds, DESCRIPTOR_COUNT);
}

static void on_call(struct rs_watch *watch, uint32_t events)
{
	struct rs_av_share *share = rs_container_of(watch, struct rs_av_share, listener);
	int fd = rs_socket_accept(watch->fd);

	if (fd >= 0) {
		if (is_same_user(fd))
			hand_over(share, fd);
		rs_socket_close(fd);
	} else if (fd != -EAGAIN) {
		rs_av_share_stop(share);
	}
}

int rs_av_share_serve(struct rs_av_share *share, struct rs_poller *poller)
{
	share->poller = poller;
	share->listener.ready = on_call;
	return rs_poller_watch(poller, &share->listener, EPOLLIN);
}

void rs_av_share_stop(struct rs_av_share *share)
{
	rs_poller_watch(share->poller, &share->listener, 0);
}

static int receive(int fd, int fds[DESCRIPTOR_COUNT])
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };
	char byte;
	int result;

	if (!TEMP_FAILURE_RETRY(poll(&wanted, 1, PATIENCE_MS)))
		return -FI_ETIMEDOUT;
	/* If only the memory comes, it is closed again. */
	pthread_mutex_lock(&record_lock_holder);
	result = rs_share_receive(fd, &byte, 1, fds, DESCRIPTOR_COUNT);
	pthread_mutex_unlock(&record_lock_holder);
	/* A holder of the same layout sends both, so there was no room for them here. */
	if (result == -EPROTO)
		return -FI_EMFILE;
	/* The last holder has closed meanwhile. */
	return result ? -FI_EAGAIN : 0;
}

/* On success @fd has become the listener, so that a forked child closes that like any other. */
static int join(struct rs_av_share *share, int fd)
{
	int fds[DESCRIPTOR_COUNT];
	int result = is_same_user(fd) ? receive(fd, fds) : -FI_EACCES;

	if (result)
		return result;
	share->memory = fds[MEMORY];
	if (dup3(fds[LISTENER], fd, O_CLOEXEC) < 0) {
		result = -errno;
		close_memory(fds[MEMORY]);
	}
	close(fds[LISTENER]);
	return result;
}

static int make_memory(struct rs_av_share *share, size_t count)
{
	size_t capacity = rs_min(rs_max(count, LEAST_CAPACITY), RS_AV_LIMIT);
	size_t size = HEADER_SIZE + capacity * BYTES_PER_ENTRY;
	struct rlimit limit;

	/* Going past this limit would raise a signal. */
	if (!getrlimit(RLIMIT_FSIZE, &limit))
		size = rs_min(size, limit.rlim_cur);
	share->memory = rs_share_make("ripstop-av", size);
	return rs_min(share->memory, 0);
}

static int found(struct rs_av_share *share, int fd, const struct rendezvous *place, size_t count)
{
	if (bind(fd, (const struct sockaddr *)&place->address, place->length))
		return errno == EADDRINUSE ? -FI_EAGAIN : -errno;
	return listen(fd, SOMAXCONN) ? -errno : make_memory(share, count);
}

/* Returns -FI_EAGAIN if it lost a race with another opener or closer. */
static int try_to_meet(struct rs_av_share *share, const struct rendezvous *place, size_t count)
{
	int fd = rs_socket_open(AF_UNIX, SOCK_STREAM);
	int result;

	if (fd < 0)
		return fd;
	if (!connect(fd, (const struct sockaddr *)&place->address, place->length))
		result = join(share, fd);
	else if (errno != ECONNREFUSED)
		result = -errno;
	else
		result = share->read_only ? -FI_ENOENT : found(share, fd, place, count);
	if (result)
		rs_socket_close(fd);
	else
		share->listener.fd = fd;
	return result;
}

static int meet(struct rs_av_share *share, const char *name, size_t count)
{
	uint64_t deadline = rs_clock_now() + PATIENCE_MS * RS_MILLISECOND;
	struct rendezvous place;
	int result;

	make_rendezvous(&place, name);
	while ((result = try_to_meet(share, &place, count)) == -FI_EAGAIN) {
		if (rs_clock_now() > deadline)
			return -FI_ETIMEDOUT;
		poll(NULL, 0, 1);
	}
	return result;
}

static int map(struct rs_av_share *share)
{
	struct rs_av_storage *storage = &share->storage;
	int seals = fcntl(share->memory, F_GET_SEALS);
	struct stat status;

	/* Memory that could shrink under its mapping would raise SIGBUS. */
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(share->memory, &status))
		return -FI_EIO;
	share->size = (size_t)status.st_size;
	if (share->size < HEADER_SIZE + BYTES_PER_ENTRY)
		return -FI_ENOSPC;
	share->mapping = mmap(NULL, share->size, PROT_READ | (share->read_only ? 0 : PROT_WRITE),
			      MAP_SHARED, share->memory, 0);
	if (share->mapping == MAP_FAILED)
		return -errno;
	storage->capacity = rs_min((share->size - HEADER_SIZE) / BYTES_PER_ENTRY, RS_AV_LIMIT);
	storage->header = share->mapping;
	storage->addresses = (void *)((char *)share->mapping + HEADER_SIZE);
	storage->entries = (void *)(storage->addresses + storage->capacity);
	return 0;
}

static void leave(struct rs_av_share *share)
{
	rs_socket_close(share->listener.fd);
	close_memory(share->memory);
}

int rs_av_share_open(struct rs_av_share *share, const char *name, size_t count, bool read_only)
{
	int result;

	pthread_once(&fork_handler_installed, install_fork_handler);
	*share = (struct rs_av_share){ .read_only = read_only };
	result = meet(share, name, count);
	if (!result) {
		result = map(share);
		if (result)
			leave(share);
	}
	if (result)
		rs_log_info("cannot open the address vector \"%s\": %s", name,
			    fi_strerror(-result));
	return result;
}

void rs_av_share_close(struct rs_av_share *share)
{
	munmap(share->mapping, share->size);
	leave(share);
}
