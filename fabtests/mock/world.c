/* world.c: the mock's lock, its count of objects, its failures and its queues of events. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "model.h"

/* clang-format off */
#define EMPTY(list) .list = { &mock.list, &mock.list }
/* clang-format on */

struct mock_world mock = { EMPTY(devices), EMPTY(contexts), EMPTY(keys),
			   EMPTY(qps),	   EMPTY(ids),	    .memory_limit = SIZE_MAX };

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static unsigned int countdown;
static bool failed;

int mock_lock(void)
{
	return pthread_mutex_lock(&lock);
}

void mock_unlock(const int *unused)
{
	pthread_mutex_unlock(&lock);
}

void mock_require(bool condition, const char *otherwise)
{
	if (condition)
		return;
	fprintf(stderr, "mock: %s\n", otherwise);
	abort();
}

bool mock_make_interfaces(const char *first_address, const char *second_address)
{
	char command[256];

	snprintf(command, sizeof(command),
		 "ip link add a0 type veth peer name a1 && ip link set a0 up && "
		 "ip link set a1 up && ip address add %s/24 dev a0 && ip address add %s/24 dev a1",
		 first_address, second_address);
	return !unshare(CLONE_NEWNET) && !system(command);
}

void mock_fail_after(unsigned int successes)
{
	LOCKED;

	countdown = successes + 1;
	failed = false;
}

bool mock_stop_failing(void)
{
	LOCKED;

	countdown = 0;
	return failed;
}

bool mock_should_fail(void)
{
	if (!countdown || --countdown)
		return false;
	failed = true;
	errno = ENOMEM;
	return true;
}

void *mock_allocate(size_t size)
{
	void *object = calloc(1, size);

	mock_require(object, "out of memory");
	return object;
}

void *mock_create(size_t size)
{
	mock.counts.live++;
	return mock_allocate(size);
}

int mock_destroy(void *object)
{
	mock.counts.live--;
	free(object);
	return 0;
}

struct mock_counts mock_counts(void)
{
	LOCKED;

	return mock.counts;
}

void mock_limit_memory(size_t bytes)
{
	LOCKED;

	mock.memory_limit = bytes;
}

void mock_reset(void)
{
	LOCKED;

	mock_require(!mock.counts.live, "objects were leaked");
	rs_list_for_each_safe(device, &mock.devices, struct mock_device, node) {
		if (device->managers)
			mock_close_context(device->managers);
		free(device);
	}
	rs_list_init(&mock.devices);
	mock.counts = (struct mock_counts){ 0 };
	mock.memory_limit = SIZE_MAX;
	countdown = 0;
}

void mock_queue_open(struct mock_queue *queue)
{
	rs_list_init(&queue->events);
	queue->fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
	mock_require(queue->fd >= 0, "out of descriptors");
}

void mock_queue_close(struct mock_queue *queue)
{
	rs_list_for_each_safe(event, &queue->events, struct mock_event, node)
		free(event);
	close(queue->fd);
}

struct mock_event *mock_queue_add(struct mock_queue *queue, void *object)
{
	struct mock_event *event = mock_allocate(sizeof(*event));

	event->object = object;
	rs_list_append(&queue->events, &event->node);
	eventfd_write(queue->fd, 1);
	return event;
}

static struct mock_event *take_out(struct mock_queue *queue, struct mock_event *event)
{
	eventfd_t one;

	eventfd_read(queue->fd, &one);
	rs_list_unlink(&event->node);
	return event;
}

struct mock_event *mock_queue_take(struct mock_queue *queue)
{
	struct mock_event *event = rs_list_first(&queue->events, struct mock_event, node);

	if (event)
		return take_out(queue, event);
	mock_require(fcntl(queue->fd, F_GETFL) & O_NONBLOCK, "a wait for an event would block");
	return mock_null(EAGAIN);
}

void mock_queue_purge(struct mock_queue *queue, const void *object)
{
	rs_list_for_each_safe(event, &queue->events, struct mock_event, node) {
		if (event->object == object)
			free(take_out(queue, event));
	}
}
