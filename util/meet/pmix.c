/*
 * pmix.c: meeting by PMIx, which Open MPI's launchers and `srun --mpi=pmix` serve.
 *
 * The library is the launcher's own where that can be found, so the few types and constants that
 * are needed are written out here. The PMIx standard fixes them.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "meet/meeting.h"
#include "process.h"
#include "screen.h"
#include "text.h"

#define LIBRARY "libpmix.so.2"
#define ANCESTOR_LIMIT 8

#define PMIX_BOOL 1
#define PMIX_STRING 3
#define PMIX_UINT32 14
#define PMIX_GLOBAL 3
#define PMIX_RANK_WILDCARD (UINT32_MAX - 1)

struct process {
	char job[256];
	uint32_t rank;
};

struct value {
	uint16_t type;
	union {
		bool flag;
		char *string;
		uint32_t number;
		void *room[3];
	};
};

struct info {
	char key[512];
	uint32_t flags;
	struct value value;
};

struct pmix {
	struct rs_meeting meeting;
	struct process self;
	unsigned int round;
	int (*init)(struct process *self, struct info *infos, size_t count);
	int (*finalize)(const struct info *infos, size_t count);
	int (*put)(uint8_t scope, const char *key, struct value *value);
	int (*commit)(void);
	int (*fence)(const struct process *processes, size_t process_count,
		     const struct info *infos, size_t count);
	int (*get)(const struct process *process, const char *key, const struct info *infos,
		   size_t count, struct value **value);
	const char *(*error_string)(int status);
};

static void *open_mapped_library(pid_t pid)
{
	size_t length;
	char *maps = rs_process_read_file(pid, "maps", &length);
	void *library = NULL;

	for (char *rest = maps; rest && !library;) {
		const char *line = strsep(&rest, "\n");

		if (strstr(line, "/" LIBRARY))
			library = dlopen(strchr(line, '/'), RTLD_NOW | RTLD_GLOBAL);
	}
	free(maps);
	return library;
}

/* An MPI in a prefix of its own has a library that the loader does not know of. */
static void *open_library(void)
{
	void *library = NULL;
	struct rs_process ancestor = { .parent = getppid() };

	for (int i = 0; i < ANCESTOR_LIMIT && ancestor.parent && !library; i++) {
		library = open_mapped_library(ancestor.parent);
		rs_process_read(ancestor.parent, &ancestor);
	}
	library = library ?: dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
	if (!library)
		rs_fail(RS_EXIT_FAILED,
			"the launcher speaks PMIx: install " LIBRARY ", or add its folder to "
			"LD_LIBRARY_PATH (%s)",
			dlerror());
	return library;
}

static void *find(void *library, const char *name)
{
	void *function = dlsym(library, name);

	if (!function)
		rs_fail(RS_EXIT_FAILED, LIBRARY " lacks %s", name);
	return function;
}

static void require(const struct pmix *pmix, int status, const char *what)
{
	if (status)
		rs_fail(RS_EXIT_FAILED, "cannot %s the launcher's PMIx: %s", what,
			pmix->error_string(status));
}

static struct value get(struct pmix *pmix, uint32_t rank, const char *key, uint16_t type)
{
	struct process process = pmix->self;
	struct value *found, value;

	process.rank = rank;
	require(pmix, pmix->get(&process, key, NULL, 0, &found), "read from");
	value = *found;
	free(found);
	if (value.type != type)
		rs_fail(RS_EXIT_FAILED, "the launcher's PMIx gave %s the type %u", key, value.type);
	return value;
}

static json_t *exchange(struct rs_meeting *meeting, json_t *mine, bool wanted)
{
	struct pmix *pmix = rs_container_of(meeting, struct pmix, meeting);
	struct info collect = { .key = "pmix.collect", .value = { PMIX_BOOL, .flag = true } };
	struct value value = { PMIX_STRING,
			       .string = json_dumps(mine, JSON_COMPACT | JSON_ENCODE_ANY) };
	char *key = rs_text_format("ripstop.%u", pmix->round++);
	json_t *all = json_array();

	require(pmix, pmix->put(PMIX_GLOBAL, key, &value), "write to");
	require(pmix, pmix->commit(), "write to");
	require(pmix, pmix->fence(NULL, 0, &collect, 1), "meet the other ranks through");
	free(value.string);
	json_decref(mine);
	for (unsigned int rank = 0; wanted && rank < meeting->size; rank++) {
		value = get(pmix, rank, key, PMIX_STRING);
		if (json_array_append_new(all, json_loads(value.string, JSON_DECODE_ANY, NULL)))
			rs_fail(RS_EXIT_FAILED, "the launcher's PMIx damaged a message of rank %u",
				rank);
		free(value.string);
	}
	free(key);
	return all;
}

static void close_pmix(struct rs_meeting *meeting)
{
	struct pmix *pmix = rs_container_of(meeting, struct pmix, meeting);

	require(pmix, pmix->fence(NULL, 0, NULL, 0), "meet the other ranks through");
	pmix->finalize(NULL, 0);
	free(pmix);
}

struct rs_meeting *rs_meeting_by_pmix(void)
{
	struct pmix *pmix;
	void *library;

	if (!getenv("PMIX_RANK") || !getenv("PMIX_NAMESPACE"))
		return NULL;
	library = open_library();
	pmix = rs_allocate(1, sizeof(*pmix));
	*pmix = (struct pmix){
		.meeting = { .exchange = exchange, .close = close_pmix },
		.init = find(library, "PMIx_Init"),
		.finalize = find(library, "PMIx_Finalize"),
		.put = find(library, "PMIx_Put"),
		.commit = find(library, "PMIx_Commit"),
		.fence = find(library, "PMIx_Fence"),
		.get = find(library, "PMIx_Get"),
		.error_string = find(library, "PMIx_Error_string"),
	};
	require(pmix, pmix->init(&pmix->self, NULL, 0), "connect to");
	pmix->meeting.rank = pmix->self.rank;
	pmix->meeting.size = get(pmix, PMIX_RANK_WILDCARD, "pmix.job.size", PMIX_UINT32).number;
	return &pmix->meeting;
}
