/* process.c: looks at the test's own process through /proc/self. */
#include "process.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "queue_pair.h"
#include "wait.h"

/* Below the range from which the kernel picks, so that no endpoint gets one by chance. */
#define FIRST_PORT 20000
#define LAST_PORT 21000

static struct rs_stock first_stock;

/* Counts the numbered entries of @path for which @visit, if given, returns true. */
static size_t count_entries(const char *path, bool (*visit)(int number))
{
	DIR *folder = opendir(path);
	struct dirent *entry;
	size_t count = 0;

	RS_REQUIRE(folder);
	while ((entry = readdir(folder)))
		if (entry->d_name[0] != '.')
			count += !visit || visit((int)strtol(entry->d_name, NULL, 10));
	closedir(folder);
	return count;
}

static _Thread_local uint64_t devices_open;

static bool note_device(int descriptor)
{
	static const char prefix[] = "/dev/infiniband/uverbs";
	char path[32], target[64] = "";

	snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
	if (readlink(path, target, sizeof(target) - 1) > 0 &&
	    !strncmp(target, prefix, strlen(prefix)))
		devices_open |= 1ULL << strtoul(target + strlen(prefix), NULL, 10) % 64;
	return true;
}

/* librdmacm never closes an RDMA device or its event queue, and libfabric itself calls on it. */
static size_t count_descriptors(void)
{
	size_t count;

	devices_open = 0;
	count = count_entries("/proc/self/fd", note_device);
	return count - 2 * (size_t)__builtin_popcountll(devices_open);
}

static size_t count_shared_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;
	char line[512];

	RS_REQUIRE(maps);
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, "/memfd:") && !strstr(line, "/memfd:rig-");
	fclose(maps);
	return count;
}

struct rs_stock rs_process_stock(void)
{
	return (struct rs_stock){
		.threads = count_entries("/proc/self/task", NULL),
		.descriptors = count_descriptors(),
		.shared_mappings = count_shared_mappings(),
	};
}

static bool is_pipe(int descriptor)
{
	struct stat status;

	return !fstat(descriptor, &status) && S_ISFIFO(status.st_mode);
}

size_t rs_process_count_pipes(void)
{
	return count_entries("/proc/self/fd", is_pipe);
}

static void *tell_id(void *id)
{
	*(pid_t *)id = gettid();
	return NULL;
}

void rs_process_take_stock(void)
{
	pthread_t thread;
	char path[64];
	pid_t id;

	/* ThreadSanitizer starts a thread of its own together with the program's first. */
	RS_OK(pthread_create(&thread, NULL, tell_id, &id));
	RS_OK(pthread_join(thread, NULL));
	snprintf(path, sizeof(path), "/proc/self/task/%d", id);
	RS_UNTIL(access(path, F_OK));
	first_stock = rs_process_stock();
}

void rs_process_expect_nothing_left(void)
{
	struct rs_stock stock = rs_process_stock();

	if (stock.descriptors > first_stock.descriptors)
		rs_test_fail("%zu descriptors are left after the last close",
			     stock.descriptors - first_stock.descriptors);
	if (stock.shared_mappings > first_stock.shared_mappings)
		rs_test_fail("%zu shared mappings are left after the last close",
			     stock.shared_mappings - first_stock.shared_mappings);
	/* A thread that has been joined stays listed for a moment. */
	RS_UNTIL(rs_process_stock().threads <= first_stock.threads);
}

bool rs_process_thread_sleeps(pid_t thread)
{
	char path[64], state = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", thread);
	file = fopen(path, "re");
	if (!file)
		return false;
	RS_RETURNS(1, fscanf(file, "%*[^)]) %c", &state));
	fclose(file);
	return state == 'S';
}

int64_t rs_process_cpu_ms(void)
{
	return clock() / (CLOCKS_PER_SEC / 1000);
}

static bool at_lower_port;

static bool reset_connection(int descriptor)
{
	const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
	/* The port lies at the same place in both families. */
	struct sockaddr_in6 here = { 0 }, there = { 0 };
	socklen_t here_size = sizeof(here), there_size = sizeof(there);

	if (descriptor <= STDERR_FILENO ||
	    getsockname(descriptor, (struct sockaddr *)&here, &here_size) ||
	    getpeername(descriptor, (struct sockaddr *)&there, &there_size))
		return false;
	if (here.sin6_family != AF_INET && here.sin6_family != AF_INET6)
		return false;
	if ((here.sin6_port < there.sin6_port) != at_lower_port)
		return false;
	/* This sends a reset and drops both queues, yet the descriptor stays the provider's. */
	return !connect(descriptor, &nowhere, sizeof(nowhere));
}

size_t rs_process_reset_connections(void)
{
	at_lower_port = !at_lower_port;
	if (rs_test_is_on("verbs"))
		return rs_queue_pairs_break(at_lower_port) ?: rs_queue_pairs_break(0);
	return count_entries("/proc/self/fd", reset_connection);
}

static unsigned int wanted_dscp;

static bool is_marked(int descriptor)
{
	struct sockaddr_in6 there = { 0 };
	socklen_t size = sizeof(there), class_size = sizeof(int);
	int class = 0;

	if (getpeername(descriptor, (struct sockaddr *)&there, &size) ||
	    (there.sin6_family != AF_INET && !IN6_IS_ADDR_V4MAPPED(&there.sin6_addr)))
		return false;
	RS_OK(getsockopt(descriptor, IPPROTO_IP, IP_TOS, &class, &class_size));
	return (unsigned int)class >> 2 == wanted_dscp;
}

size_t rs_process_count_marked(unsigned int dscp)
{
	wanted_dscp = dscp;
	return count_entries("/proc/self/fd", is_marked);
}

struct rs_port rs_port_hold(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = inet_addr(rs_test_address()) };
	struct rs_port port = { .socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0) };
	static uint16_t next = FIRST_PORT;

	RS_REQUIRE(port.socket >= 0);
	do {
		RS_REQUIRE(next <= LAST_PORT);
		port.number = next++;
		address.sin_port = htons(port.number);
	} while (bind(port.socket, (struct sockaddr *)&address, sizeof(address)));
	snprintf(port.text, sizeof(port.text), "%u", port.number);
	return port;
}

struct rs_port rs_port_find(void)
{
	struct rs_port port = rs_port_hold();

	close(port.socket);
	port.socket = -1;
	return port;
}
