/* provider.c: finding the provider, from the place of the running program. */
#include "provider.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "screen.h"
#include "text.h"

#define PROVIDER_FILE "libripstop-fi.so"

static char *try_folder(const char *base, const char *rest)
{
	char *file = rs_text_format("%s/%s/" PROVIDER_FILE, base, rest);
	char *folder = access(file, R_OK) ? NULL : realpath(dirname(file), NULL);

	free(file);
	return folder;
}

char *rs_provider_find_folder(void)
{
	char program[PATH_MAX];
	const char *here;
	char *folder;

	if (!realpath("/proc/self/exe", program))
		rs_fail(RS_EXIT_FAILED, "cannot read /proc/self/exe: %s", strerror(errno));
	here = dirname(program);

	/* In the build folder, in a prefix that may have moved, or a copy of the command alone. */
	folder = try_folder(here, "../.libs");
	if (!folder)
		folder = try_folder(here, RS_PROVIDER_FOLDER_FROM_BIN);
	if (!folder)
		folder = try_folder(RS_PROVIDER_FOLDER, ".");
	if (!folder)
		rs_fail(RS_EXIT_FAILED, "cannot find %s in %s/%s or %s: run `make install`",
			PROVIDER_FILE, here, RS_PROVIDER_FOLDER_FROM_BIN, RS_PROVIDER_FOLDER);
	if (strchr(folder, ':'))
		rs_fail(RS_EXIT_FAILED,
			"the provider is in %s, and libfabric's path cannot hold a ':'", folder);
	return folder;
}

/* A leading '@' is a flag to libfabric, and no part of the first folder's name. */
static const char *skip_order_flag(const char *path)
{
	return path && *path == '@' ? path + 1 : path;
}

/* Of two providers with one name and version, libfabric keeps the first. */
char *rs_provider_make_path(void)
{
	const char *inherited = getenv("FI_PROVIDER_PATH");
	const char *others = skip_order_flag(inherited);
	char *folders = rs_provider_find_folder();
	char *path;

	rs_items_extend(&folders, ':', others);
	path = rs_text_format("%s%s", others == inherited ? "" : "@", folders);
	free(folders);
	return path;
}

bool rs_provider_is_in_path(const char *path)
{
	char *folder = rs_provider_find_folder();
	bool reaches = rs_items_have(skip_order_flag(path), ':', folder);

	free(folder);
	return reaches;
}

char *rs_provider_explain(void)
{
	char *folder = rs_provider_find_folder();
	char *file = rs_text_format("%s/" PROVIDER_FILE, folder);
	void *provider = dlopen(file, RTLD_NOW);

	free(file);
	free(folder);
	return provider ? NULL : rs_text_format("%s", dlerror());
}
