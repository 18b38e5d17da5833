/* datatype.c: data that is not contiguous, which an MPI packs or hands on as iovecs. */
#include <string.h>

#include "suite.h"

#define GAP 13

/* Few large blocks tempt an MPI to use iovecs, and many small ones to pack. */
static const struct shape {
	int blocks, length;
} shapes[] = {
	{ 2, 3 }, { 3, 1000 }, { 4, 70000 }, { 8, 20000 }, { 17, 4096 }, { 30000, 5 }, { 0 }
};

/* The pattern, cut into the shape's blocks, with blank gaps. */
static char *scatter(const struct shape *shape, uint64_t seed)
{
	char *packed = rs_buffer_filled(shape->blocks * shape->length, seed);
	char *spread = rs_buffer_blank(shape->blocks * (shape->length + GAP));

	for (int i = 0; i < shape->blocks; i++)
		memcpy(spread + i * (shape->length + GAP), packed + i * shape->length,
		       shape->length);
	rs_buffer_free(packed);
	return spread;
}

static void transfer_spread(const struct shape *shape, int peer, bool sending, uint64_t seed)
{
	int extent = shape->blocks * (shape->length + GAP);
	char *wanted = scatter(shape, seed), *got = rs_buffer_blank(extent);
	MPI_Datatype type;

	MPI_Type_vector(shape->blocks, shape->length, shape->length + GAP, MPI_BYTE, &type);
	MPI_Type_commit(&type);
	if (sending) {
		MPI_Send(wanted, 1, type, peer, 0, rs_world.comm);
	} else {
		MPI_Recv(got, 1, type, peer, 0, rs_world.comm, MPI_STATUS_IGNORE);
		RS_EQUAL(memcmp(got, wanted, extent), 0);
	}
	MPI_Type_free(&type);
	rs_buffer_free(wanted);
	rs_buffer_free(got);
}

static void vectors_match_vectors_and_plain_bytes(int peer, bool sending)
{
	for (const struct shape *shape = shapes; shape->blocks; shape++) {
		int size = shape->blocks * shape->length;

		transfer_spread(shape, peer, sending, 1);
		if (sending) {
			transfer_spread(shape, peer, true, 2);
			rs_send(peer, 0, size, 3);
		} else {
			rs_receive(peer, 0, size, 2);
			transfer_spread(shape, peer, false, 3);
		}
	}
}

static void structure_gathers_separate_allocations(int peer, bool sending)
{
	MPI_Datatype types[RS_KINDS], type;
	MPI_Aint addresses[RS_KINDS];
	char *parts[RS_KINDS];

	for (int i = 0; i < RS_KINDS; i++) {
		parts[i] = sending ? rs_buffer_filled(rs_kind_size[i], i)
				   : rs_buffer_blank(rs_kind_size[i]);
		MPI_Get_address(parts[i], &addresses[i]);
		types[i] = MPI_BYTE;
	}
	MPI_Type_create_struct(RS_KINDS, rs_kind_size, addresses, types, &type);
	MPI_Type_commit(&type);
	if (sending)
		MPI_Send(MPI_BOTTOM, 1, type, peer, 0, rs_world.comm);
	else
		MPI_Recv(MPI_BOTTOM, 1, type, peer, 0, rs_world.comm, MPI_STATUS_IGNORE);
	MPI_Type_free(&type);
	for (int i = 0; i < RS_KINDS; i++)
		rs_buffer_check(parts[i], rs_kind_size[i], i);
}

const struct rs_case rs_datatype_cases[] = {
	RS_PAIRED(vectors_match_vectors_and_plain_bytes),
	RS_PAIRED(structure_gathers_separate_allocations),
	{ 0 },
};
