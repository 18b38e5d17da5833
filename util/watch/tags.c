/* tags.c: the layouts that the MPIs use over a provider with CQ data, which carries the source. */
#include "watch/tags.h"

#include "process.h"
#include "watch/census.h"

#define SOME_COLLECTIVE "a collective"
#define BIT(number) (UINT64_C(1) << (number))

struct meaning {
	uint64_t communicator; /* 0 is the world's, and 1 is self */
	int32_t tag;
	const char *collective;
	bool receipt; /* of a synchronous send, which says that its receive has begun */
};

struct layout {
	const char *name;
	void (*decode)(uint64_t bits, bool any_tag, struct meaning *meaning);
};

static const char *name_among(const char *const *names, size_t count, int64_t index)
{
	return index >= 0 && (size_t)index < count && names[index] ? names[index] : SOME_COLLECTIVE;
}

/* From the top: 30 bits of communicator, a receipt, a synchronous send, and 32 bits of tag. */
static void decode_openmpi(uint64_t bits, bool any_tag, struct meaning *meaning)
{
	static const char *const collectives[] = {
		[10] = "MPI_Allgather",
		"MPI_Allgatherv",
		"MPI_Allreduce",
		"MPI_Alltoall",
		"MPI_Alltoallv",
		"MPI_Alltoallw",
		"MPI_Barrier",
		"MPI_Bcast",
		"MPI_Exscan",
		"MPI_Gather",
		"MPI_Gatherv",
		"MPI_Reduce",
		"MPI_Reduce_scatter",
		"MPI_Reduce_scatter_block",
		"MPI_Scan",
		"MPI_Scatter",
		"MPI_Scatterv",
	};

	meaning->communicator = bits >> 34;
	meaning->receipt = bits & BIT(33);
	meaning->tag = (int32_t)(uint32_t)bits;
	if (meaning->tag < 0 && !any_tag)
		meaning->collective =
			name_among(collectives, rs_count_of(collectives), -(int64_t)meaning->tag);
}

/*
 * From the bottom: 31 bits of tag, 20 of context, and a receipt. A context is a bit for
 * collectives, three for parts of a communicator, and the communicator.
 */
static void decode_mpich(uint64_t bits, bool any_tag, struct meaning *meaning)
{
	static const char *const collectives[] = {
		[1] = "MPI_Barrier",
		[2] = "MPI_Bcast",
		[3] = "MPI_Gather",
		[4] = "MPI_Gatherv",
		[5] = "MPI_Scatter",
		[6] = "MPI_Scatterv",
		[7] = "MPI_Allgather",
		[8] = "MPI_Allgatherv",
		[9] = "MPI_Alltoall",
		[10] = "MPI_Alltoallv",
		[11] = "MPI_Reduce",
		[14] = "MPI_Allreduce",
		[17] = "MPI_Reduce_scatter",
		[20] = "MPI_Scan",
		[24] = "MPI_Exscan",
		[25] = "MPI_Alltoallw",
		[28] = "MPI_Reduce_scatter_block",
	};

	meaning->tag = (int32_t)(bits % BIT(31));
	meaning->communicator = (bits >> 35) % BIT(16);
	meaning->receipt = bits & BIT(51);
	if (bits & BIT(31))
		meaning->collective =
			name_among(collectives, rs_count_of(collectives), meaning->tag);
}

/* 20 bits each of tag, context and source, and a receipt. Its collectives share their tags. */
static void decode_intel(uint64_t bits, bool any_tag, struct meaning *meaning)
{
	meaning->tag = (int32_t)(bits % BIT(20));
	meaning->communicator = (bits >> 24) % BIT(16);
	meaning->receipt = bits & BIT(60);
	if (bits & BIT(20))
		meaning->collective = SOME_COLLECTIVE;
}

static const struct layout layouts[] = {
	{ "openmpi", decode_openmpi },
	{ "mpich", decode_mpich },
	{ "intel", decode_intel },
};

static const char *detect(const json_t *process)
{
	size_t length;
	char *maps =
		rs_process_read_file((pid_t)rs_json_get_number(process, "pid"), "maps", &length);
	const char *name = "none";

	if (strstr(maps, "/libopen-pal"))
		name = "openmpi";
	/* Intel's library has MPICH's ABI, but none of its minor versions. */
	else if (strstr(maps, "/libmpi.so.12.0") || strstr(maps, "/libmpi.so.12\n"))
		name = "intel";
	else if (strstr(maps, "/libmpich") || strstr(maps, "/libmpi.so.12"))
		name = "mpich";
	free(maps);
	return name;
}

static void decode_item(json_t *item, const struct layout *layout)
{
	bool any_tag = strtoull(rs_json_get_text(item, "ignore"), NULL, 16) & 1;
	struct meaning meaning = { 0 };
	json_t *mpi;

	layout->decode(strtoull(rs_json_get_text(item, "tag"), NULL, 16), any_tag, &meaning);
	mpi = json_pack("{sI sb}", "communicator", (json_int_t)meaning.communicator, "receipt",
			meaning.receipt);
	if (meaning.collective)
		json_object_set_new(mpi, "collective", json_string(meaning.collective));
	else if (!any_tag)
		json_object_set_new(mpi, "tag", json_integer(meaning.tag));
	json_object_set_new(item, "mpi", mpi);
}

void rs_tags_decode(json_t *process, const char *name)
{
	const struct layout *layout = NULL;

	name = name ?: detect(process);
	for (size_t i = 0; i < rs_count_of(layouts); i++) {
		if (!strcmp(name, layouts[i].name))
			layout = &layouts[i];
	}
	if (!layout)
		return;
	json_object_set_new(process, "mpi", json_string(name));
	rs_json_each(endpoint, process, "endpoints") {
		rs_json_each(item, endpoint, "pending") {
			if (json_object_get(item, "tag"))
				decode_item(item, layout);
		}
	}
}
