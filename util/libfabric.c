/* libfabric.c: stand-ins for libfabric's functions, which the command does not export. */
#include "libfabric.h"

#include <dlfcn.h>
#include <link.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "screen.h"

#define REAL(function) ((__typeof__(function) *)find(#function))

static void *library;

const char *rs_libfabric_load(const char *file)
{
	if (library)
		return NULL;
	/* The PSM libraries would catch signals, and leave a file behind at each. */
	setenv("IPATH_NO_BACKTRACE", "1", 0);
	setenv("HFI_NO_BACKTRACE", "1", 0);
	library = dlopen(file ?: "libfabric.so.1", RTLD_NOW | RTLD_GLOBAL);
	return library ? NULL : dlerror();
}

const char *rs_libfabric_file(void)
{
	struct link_map *map;

	return library && !dlinfo(library, RTLD_DI_LINKMAP, &map) ? map->l_name : "";
}

static void *find(const char *name)
{
	const char *problem = rs_libfabric_load(NULL);
	void *function = problem ? NULL : dlsym(library, name);

	if (!function)
		rs_fail(RS_EXIT_FAILED, "cannot load libfabric: %s", problem ?: dlerror());
	return function;
}

uint32_t fi_version(void)
{
	return REAL(fi_version)();
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info)
{
	return REAL(fi_getinfo)(version, node, service, flags, hints, info);
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
	return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info)
{
	REAL(fi_freeinfo)(info);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	return REAL(fi_fabric)(attr, fabric, context);
}

int fi_getparams(struct fi_param **params, int *count)
{
	return REAL(fi_getparams)(params, count);
}

void fi_freeparams(struct fi_param *params)
{
	REAL(fi_freeparams)(params);
}

const char *fi_strerror(int errnum)
{
	return errnum < FI_ERRNO_OFFSET ? strerror(errnum) : REAL(fi_strerror)(errnum);
}

/* The provider's code that the command shares names these three, but has no provider to give. */
int fi_param_define(const struct fi_provider *provider, const char *param_name,
		    enum fi_param_type type, const char *help_string_fmt, ...)
{
	return -FI_ENOSYS;
}

int fi_log_enabled(const struct fi_provider *prov, enum fi_log_level level,
		   enum fi_log_subsys subsys)
{
	return 0;
}

void fi_log(const struct fi_provider *prov, enum fi_log_level level, enum fi_log_subsys subsys,
	    const char *func, int line, const char *fmt, ...)
{
}
