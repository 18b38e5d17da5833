/* device.c: pinning pages with vmsplice(), and the wrappers that count. */
#include "device.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534

struct pin {
	int pipe[2];
	uint64_t size;
};

_Atomic unsigned int allocations, warnings;
char last_warning[256];
bool kernel_is_old;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
int __real_ioctl(int fd, unsigned long request, void *argument);

void *__wrap_malloc(size_t size)
{
	allocations++;
	return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	allocations++;
	return __real_calloc(count, size);
}

int __wrap_ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	void *argument;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (kernel_is_old && _IOC_TYPE(request) == 'f') {
		errno = ENOTTY;
		return -1;
	}
	return __real_ioctl(fd, request, argument);
}

void __wrap_rs_log_user(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(last_warning, sizeof(last_warning), format, arguments);
	va_end(arguments);
	warnings++;
}

static void unpin(struct pin *pin)
{
	close(pin->pipe[0]);
	close(pin->pipe[1]);
	free(pin);
}

static int add(struct rs_registrar *registrar, void *address, size_t length, unsigned int rights,
	       struct rs_registration *registration)
{
	struct device *device = rs_container_of(registrar, struct device, registrar);
	struct iovec ends[] = { { address, 1 }, { (char *)address + length - 1, 1 } };
	uint64_t size = rs_pages_size(address, length);
	struct pin *pin;

	if (device->bytes + size > device->capacity) {
		device->refusals++;
		return -ENOMEM;
	}
	pin = __real_malloc(sizeof(*pin));
	assert_return_code(pipe2(pin->pipe, O_CLOEXEC), errno);
	if (vmsplice(pin->pipe[1], ends, 2, 0) != 2) {
		unpin(pin);
		return -EFAULT;
	}
	pin->size = size;
	device->bytes += size;
	device->adds++;
	*registration = (struct rs_registration){ pin, device->adds, ~device->adds };
	return 0;
}

static void remove_pin(struct rs_registrar *registrar, const struct rs_registration *registration)
{
	struct device *device = rs_container_of(registrar, struct device, registrar);
	struct pin *pin = registration->handle;

	device->bytes -= pin->size;
	device->removes++;
	unpin(pin);
}

void device_open(struct device *device)
{
	static const struct rs_registrar_ops ops = { add, remove_pin };

	*device = (struct device){ .capacity = UINT64_MAX };
	rs_registrar_init(&device->registrar, &ops);
	device->registrar.limit = UINT64_MAX;
}

void device_close(struct device *device)
{
	assert_int_equal(device->removes, device->adds);
	assert_int_equal(device->registrar.count, 0);
	assert_int_equal(device->registrar.bytes, 0);
}

bool device_reads(const struct rs_registration *registration, uint8_t value)
{
	const struct pin *pin = registration->handle;
	uint8_t ends[2];
	int copy[2];

	assert_return_code(pipe2(copy, O_CLOEXEC), errno);
	assert_int_equal(tee(pin->pipe[0], copy[1], 2, 0), 2);
	assert_int_equal(read(copy[0], ends, 2), 2);
	close(copy[0]);
	close(copy[1]);
	return ends[0] == value && ends[1] == value;
}

void become_plain_user(void)
{
	/* In a user namespace with one user, root has no power over the kernel to begin with. */
	if (!geteuid() && !setresuid(NOBODY, NOBODY, NOBODY))
		prctl(PR_SET_DUMPABLE, 1);
}

uint8_t *map_at(void *address, size_t length)
{
	uint8_t *bytes = mmap(address, length, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	assert_ptr_not_equal(bytes, MAP_FAILED);
	return bytes;
}

void need_userfaultfd(void)
{
	const uint64_t needed = UFFD_FEATURE_PAGEFAULT_FLAG_WP | UFFD_FEATURE_MINOR_HUGETLBFS;
	int fd = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
	struct uffdio_api api = { .api = UFFD_API };

	if (fd >= 0) {
		ioctl(fd, UFFDIO_API, &api);
		close(fd);
	}
	if ((api.features & needed) == needed)
		return;
	print_message("# userfaultfd is denied here, or has no write protection\n");
	skip();
}

bool send_hits(struct rs_mr_cache *cache, uint8_t *bytes, size_t length)
{
	static _Thread_local uint8_t stamp;
	uint64_t hits = cache->counts.hits;
	struct rs_mr_entry *entry;

	stamp = stamp % 255 + 1;
	bytes[0] = bytes[length - 1] = stamp;
	assert_int_equal(rs_mr_cache_get(cache, bytes, length, 0, &entry), 0);
	assert_true(entry->address <= bytes && bytes + length <= entry->address + entry->length);
	entry->address[0] = entry->address[entry->length - 1] = stamp;
	assert_true(device_reads(&entry->registration, stamp));
	rs_mr_cache_put(cache, entry);
	return cache->counts.hits > hits;
}

void in_child(void (*body)(void))
{
	pid_t child;
	int status;

	fflush(NULL);
	child = fork();
	if (!child) {
		setenv("CMOCKA_TEST_ABORT", "1", 1);
		body();
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}
