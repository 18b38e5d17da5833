/* vigil.c: the userfaultfd, the thread that reads it, and the log that it writes. */
#include "mem/vigil.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/socket.h"
#include "base/thread.h"
#include "mem/mappings.h"

/* With more anonymous mappings than this, only one in so many new ones is watched. */
#define MANY_MAPPINGS 2048
#define WATCHES_PER_COUNT 251 /* a prime, so that each of a cycle of buffers has its turn */

/* Of Linux 5.11 and 5.13, which older headers lack. */
#define USER_MODE_ONLY 1
struct probe {
	struct uffdio_range range;
	uint64_t mode, result;
};
#define PROBE _IOWR(UFFDIO, 7, struct probe) /* UFFDIO_CONTINUE */

/* A fork's child finds it all zero. */
struct rs_vigil {
	bool here;
	int fd;
	uintptr_t page;
	/* Odd while the thread may have let a call return that it has not yet logged. */
	_Atomic uint64_t phase;
	_Atomic uint64_t head;
	atomic_uint new_watches;
	atomic_bool has_many_mappings;
	pthread_t thread;
	sem_t started;
	struct {
		_Atomic uintptr_t start, end;
	} log[RS_VIGIL_LOG_SIZE];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
	struct rs_vigil *vigil;
	unsigned int holders;
	int fd, bell;
	bool denied;
} shared;

static void nap(void)
{
	const struct timespec time = { .tv_nsec = 10 * RS_MICROSECOND };

	nanosleep(&time, NULL);
}

static struct uffdio_range pages_of(const struct rs_vigil *vigil, struct rs_span span)
{
	uintptr_t start = span.start & ~(vigil->page - 1);

	return (struct uffdio_range){ start, rs_round_up(span.end, vigil->page) - start };
}

/* Fails with EBUSY if the mapping is another userfaultfd's. */
static bool enrol(struct rs_vigil *vigil, struct rs_span span)
{
	struct uffdio_register request = { .range = pages_of(vigil, span),
					   .mode = UFFDIO_REGISTER_MODE_WP };

	return !ioctl(vigil->fd, UFFDIO_REGISTER, &request);
}

static bool withdraw(struct rs_vigil *vigil, struct rs_span span)
{
	struct uffdio_range range = pages_of(vigil, span);

	return !ioctl(vigil->fd, UFFDIO_UNREGISTER, &range);
}

/* The request is one that anonymous memory always refuses. The reason given is the answer. */
enum rs_vigil_answer rs_vigil_check(struct rs_vigil *vigil, struct rs_span span)
{
	struct probe probe = { .range = pages_of(vigil, span) };

	if (!ioctl(vigil->fd, PROBE, &probe))
		return RS_VIGIL_UNWATCHED;
	if (errno == EINVAL)
		return RS_VIGIL_WATCHED;
	return errno == EAGAIN ? RS_VIGIL_CHANGING : RS_VIGIL_UNWATCHED;
}

static void record(struct rs_vigil *vigil, uintptr_t start, uintptr_t end)
{
	uint64_t head = atomic_load(&vigil->head);

	atomic_store(&vigil->log[head % RS_VIGIL_LOG_SIZE].start, start);
	atomic_store(&vigil->log[head % RS_VIGIL_LOG_SIZE].end, end);
	atomic_store(&vigil->head, head + 1);
}

static void read_event(struct rs_vigil *vigil)
{
	struct uffd_msg message;

	atomic_fetch_add(&vigil->phase, 1);
	if (read(vigil->fd, &message, sizeof(message)) == sizeof(message)) {
		if (message.event == UFFD_EVENT_REMAP)
			record(vigil, message.arg.remap.from,
			       message.arg.remap.from + message.arg.remap.len);
		else
			record(vigil, message.arg.remove.start, message.arg.remove.end);
	}
	atomic_fetch_add(&vigil->phase, 1);
}

static void *keep_vigil(void *argument)
{
	struct rs_vigil *vigil = argument;
	struct pollfd fds[] = { { vigil->fd, POLLIN, 0 }, { shared.bell, POLLIN, 0 } };

	pthread_setname_np(pthread_self(), "ripstop-vigil");
	sem_post(&vigil->started);
	while (!fds[1].revents) {
		if (poll(fds, rs_count_of(fds), -1) < 0)
			nap();
		/* The program closed a descriptor that is not its own. Every check fails now. */
		if (fds[0].revents & POLLNVAL)
			return NULL;
		read_event(vigil);
	}
	/* On its way out a thread discards its stack, and nobody would read of that. */
	close(vigil->fd);
	return NULL;
}

bool rs_vigil_next(struct rs_vigil *vigil, uint64_t *cursor, struct rs_span *span)
{
	uint64_t phase = atomic_load(&vigil->phase), head;

	while (rs_unlikely(phase % 2) && atomic_load(&vigil->phase) == phase)
		nap();
	if (rs_likely(atomic_load(&vigil->head) == *cursor))
		return false;
	span->start = atomic_load(&vigil->log[*cursor % RS_VIGIL_LOG_SIZE].start);
	span->end = atomic_load(&vigil->log[*cursor % RS_VIGIL_LOG_SIZE].end);
	head = atomic_load(&vigil->head);
	if (head - *cursor < RS_VIGIL_LOG_SIZE) {
		++*cursor;
		return true;
	}
	*span = (struct rs_span){ 0, UINTPTR_MAX };
	*cursor = head;
	return true;
}

struct cover {
	struct rs_span wanted;
	struct rs_span found; /* whole mappings that follow one another */
};

static bool extend_cover(const struct rs_mapping *mapping, void *argument)
{
	struct cover *cover = argument;

	if (!mapping->anonymous || !mapping->writable || mapping->start > cover->found.end)
		return false;
	cover->found.start = rs_min(cover->found.start, mapping->start);
	cover->found.end = mapping->end;
	return mapping->end < cover->wanted.end;
}

static bool count_anonymous(const struct rs_mapping *mapping, void *argument)
{
	size_t *count = argument;

	*count += mapping->anonymous;
	return *count <= MANY_MAPPINGS;
}

/*
 * What a watched heap grows by becomes a mapping of its own, for good. One that grew between any
 * two transfers would reach vm.max_map_count, and malloc() would fail.
 */
static bool may_watch_another(struct rs_vigil *vigil)
{
	size_t count = 0;

	if ((atomic_fetch_add(&vigil->new_watches, 1) + 1) % WATCHES_PER_COUNT)
		return !atomic_load(&vigil->has_many_mappings);
	rs_mappings_visit(0, count_anonymous, &count);
	atomic_store(&vigil->has_many_mappings, count > MANY_MAPPINGS);
	return true;
}

/* To watch part of a mapping would split it, and the program's mremap() of it would then fail. */
bool rs_vigil_watch(struct rs_vigil *vigil, struct rs_span span)
{
	struct cover cover = { .wanted = span, .found = { span.start, span.start } };

	/* Enrolling one that is watched changes nothing, but fails if the watch is another's. */
	if (rs_vigil_check(vigil, (struct rs_span){ span.end - 1, span.end }) != RS_VIGIL_WATCHED &&
	    !may_watch_another(vigil))
		return false;
	rs_mappings_visit(span.start, extend_cover, &cover);
	return cover.found.end >= span.end && enrol(vigil, cover.found);
}

struct sweep {
	struct rs_vigil *vigil;
	bool found;
};

static bool stop_watching(const struct rs_mapping *mapping, void *argument)
{
	struct rs_span span = { mapping->start, mapping->end };
	struct sweep *sweep = argument;
	enum rs_vigil_answer answer;

	if (!mapping->anonymous)
		return true;
	answer = rs_vigil_check(sweep->vigil, span);
	sweep->found |= answer == RS_VIGIL_CHANGING;
	/* Enrolling comes first, since most kernels let us withdraw another's mapping too. */
	if (answer != RS_VIGIL_UNWATCHED && enrol(sweep->vigil, span))
		sweep->found |= withdraw(sweep->vigil, span);
	return true;
}

/*
 * Closing is not enough. A child that was made without fork()'s handlers keeps the descriptor
 * open, and an munmap() would wait for a reader until that child ends.
 */
static void stop_watching_all(struct rs_vigil *vigil)
{
	struct sweep sweep = { .vigil = vigil, .found = true };

	while (sweep.found) {
		sweep.found = false;
		rs_mappings_visit(0, stop_watching, &sweep);
	}
}

/* Tries the kernel's answers on the vigil's own memory. */
static bool is_able(struct rs_vigil *vigil)
{
	struct uffdio_api api = { .api = UFFD_API,
				  .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
					      UFFD_FEATURE_EVENT_REMAP };
	struct rs_span span = { (uintptr_t)vigil, (uintptr_t)(vigil + 1) };

	return !ioctl(vigil->fd, UFFDIO_API, &api) &&
	       rs_vigil_check(vigil, span) == RS_VIGIL_UNWATCHED && enrol(vigil, span) &&
	       rs_vigil_check(vigil, span) == RS_VIGIL_WATCHED && withdraw(vigil, span);
}

static bool start_thread(struct rs_vigil *vigil)
{
	int error;

	sem_init(&vigil->started, 0, 0);
	/* No signal handler may run on it, since one might unmap. */
	error = rs_thread_start(&vigil->thread, keep_vigil, vigil);
	/* A thread may allocate while it starts, so nothing is watched until it has. */
	while (!error && sem_wait(&vigil->started))
		;
	return !error;
}

static struct rs_vigil *start(void)
{
	struct rs_vigil *vigil = mmap(NULL, sizeof(*vigil), PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (vigil == MAP_FAILED)
		return NULL;
	vigil->here = true;
	vigil->page = getpagesize();
	/* A program that read a closed stdin would take events that are ours. */
	rs_socket_shield_standard();
	vigil->fd = syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY);
	if (vigil->fd < 0) {
		shared.denied = errno != EMFILE && errno != ENFILE && errno != ENOMEM;
		goto unmap;
	}
	shared.denied = madvise(vigil, sizeof(*vigil), MADV_WIPEONFORK) || !is_able(vigil);
	if (shared.denied)
		goto close_fd;
	shared.fd = vigil->fd;
	shared.bell = eventfd(0, EFD_CLOEXEC);
	if (shared.bell < 0)
		goto close_fd;
	if (start_thread(vigil))
		return vigil;
	close(shared.bell);
close_fd:
	close(vigil->fd);
unmap:
	if (shared.denied)
		rs_log_info("userfaultfd is denied or too old, so registrations are not cached");
	munmap(vigil, sizeof(*vigil));
	return NULL;
}

static void stop(struct rs_vigil *vigil)
{
	stop_watching_all(vigil);
	eventfd_write(shared.bell, 1);
	pthread_join(vigil->thread, NULL);
	close(shared.bell);
	munmap(vigil, sizeof(*vigil));
}

static void lock_shared(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_shared(void)
{
	pthread_mutex_unlock(&lock);
}

/* The descriptor would go on acting on the parent's memory. */
static void forget_in_child(void)
{
	if (shared.vigil) {
		close(shared.fd);
		close(shared.bell);
	}
	memset(&shared, 0, sizeof(shared));
	unlock_shared();
}

static void follow_forks(void)
{
	pthread_atfork(lock_shared, unlock_shared, forget_in_child);
}

struct rs_vigil *rs_vigil_hold(uint64_t *cursor)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct rs_vigil *vigil;

	pthread_once(&once, follow_forks);
	lock_shared();
	if (shared.vigil && !shared.vigil->here)
		memset(&shared, 0, sizeof(shared));
	if (!shared.vigil && !shared.denied)
		shared.vigil = start();
	vigil = shared.vigil;
	if (vigil) {
		shared.holders++;
		*cursor = atomic_load(&vigil->head);
	}
	unlock_shared();
	return vigil;
}

void rs_vigil_release(struct rs_vigil *vigil)
{
	lock_shared();
	if (!--shared.holders) {
		stop(vigil);
		shared.vigil = NULL;
	}
	unlock_shared();
}

bool rs_vigil_is_here(const struct rs_vigil *vigil)
{
	return vigil->here;
}
