/* barrier.c: the least MPI program that needs its ranks to reach each other. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Barrier(MPI_COMM_WORLD);
	puts("the ranks met");
	fflush(stdout);
	return MPI_Finalize();
}
