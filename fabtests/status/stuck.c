/* stuck.c: MPI programs that never end, each for a reason that `ripstop status` should name. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LARGE (1 << 20)

static char buffer[LARGE];

static void receive(int source, int tag, MPI_Comm communicator)
{
	MPI_Recv(buffer, 4, MPI_CHAR, source, tag, communicator, MPI_STATUS_IGNORE);
}

/* Every part of a tag, between two ranks. */
static void leave_one_of_each(int rank, MPI_Comm other)
{
	static char small[3][4];
	static MPI_Request requests[3];

	if (rank) {
		MPI_Irecv(small[0], 4, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, other, &requests[0]);
		receive(0, 7, MPI_COMM_WORLD);
	}
	MPI_Isend(buffer, LARGE, MPI_CHAR, 1, 32767, MPI_COMM_WORLD, &requests[1]);
	MPI_Issend(small[2], 4, MPI_CHAR, 1, 9, MPI_COMM_WORLD, &requests[2]);
	MPI_Barrier(MPI_COMM_WORLD);
}

/* Ranks 0 and 1 make the first mistake, 2 and 3 the second, and so on. */
static void make_mistake(const char *mistake, int rank, MPI_Comm pair, MPI_Comm other)
{
	int partner = rank ^ 1;
	int second = rank & 1;

	if (!strcmp(mistake, "sends")) {
		MPI_Send(buffer, LARGE, MPI_CHAR, partner, 3, MPI_COMM_WORLD);
	} else if (!strcmp(mistake, "collectives") && second) {
		MPI_Allreduce(MPI_IN_PLACE, buffer, 1, MPI_INT, MPI_SUM, pair);
	} else if (!strcmp(mistake, "collectives")) {
		MPI_Barrier(pair);
	} else if (!strcmp(mistake, "tag") && second) {
		MPI_Send(buffer, 4, MPI_CHAR, partner, 8, MPI_COMM_WORLD);
	} else if (!strcmp(mistake, "communicator") && second) {
		MPI_Send(buffer, 4, MPI_CHAR, partner, 7, other);
	} else if (!strcmp(mistake, "probe") && second) {
		MPI_Probe(partner, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	} else if (!strcmp(mistake, "sleep") && second) {
		pause();
	} else if (!strcmp(mistake, "each")) {
		leave_one_of_each(rank, other);
	}
	receive(partner, 7, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
	MPI_Comm pair, other;
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
	MPI_Comm_dup(MPI_COMM_WORLD, &other);
	if (1 + rank / 2 < argc)
		make_mistake(argv[1 + rank / 2], rank, pair, other);
	fprintf(stderr, "rank %d is not stuck\n", rank);
	MPI_Abort(MPI_COMM_WORLD, 1);
	return 1;
}
