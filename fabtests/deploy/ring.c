/* ring.c: an MPI program in which each rank hears from every other. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	int rank, size, sum = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (int step = 1; step < size; step++) {
		int heard;

		MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &heard, 1, MPI_INT,
			     (rank + size - step) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		sum += heard;
	}
	if (sum + rank != size * (size - 1) / 2)
		MPI_Abort(MPI_COMM_WORLD, 1);
	if (!rank)
		printf("%d ranks passed it round\n", size);
	return MPI_Finalize();
}
