/* library.c: loading libibverbs and librdmacm. */
#include "device/library.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

struct rs_ibv_calls rs_ibv;
struct rs_rdmacm_calls rs_rdmacm;

static char failure[256];

bool rs_library_is_needed(void)
{
	DIR *folder = opendir("/sys/class/infiniband");
	const struct dirent *entry;
	bool found = false;

	if (!folder)
		return false;
	while (!found && (entry = readdir(folder)))
		found = entry->d_name[0] != '.';
	closedir(folder);
	return found;
}

/* It is never closed: the vendors' drivers that it loads cannot be unloaded. */
static void *open_library(const char *name)
{
	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);

	if (!library)
		snprintf(failure, sizeof(failure), "%s (install rdma-core's libraries)", dlerror());
	return library;
}

static void *find(void *library, const char *name, const char *version)
{
	void *function = dlvsym(library, name, version);

	if (!function && !failure[0])
		snprintf(failure, sizeof(failure), "%s is missing: rdma-core is older than 32",
			 name);
	return function;
}

#define FIND_IBV(name, version) rs_ibv.name = find(verbs, "ibv_" #name, "IBVERBS_" version);
#define FIND_RDMACM(name, version) rs_rdmacm.name = find(manager, "rdma_" #name, "RDMACM_" version);

static void load(void)
{
	void *verbs = open_library("libibverbs.so.1");
	void *manager = verbs ? open_library("librdmacm.so.1") : NULL;

	if (!manager)
		return;
	RS_IBV_CALLS(FIND_IBV)
	RS_RDMACM_CALLS(FIND_RDMACM)
	rs_ibv.query_gid_table = find(verbs, "_ibv_query_gid_table", "IBVERBS_1.11");
}

const char *rs_library_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return failure[0] ? failure : NULL;
}
