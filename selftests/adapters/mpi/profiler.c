// SPDX-License-Identifier: GPL-2.0-only
/* A profiler to preload, as sites have them. Rank 0 prints how many sends it has seen. */
#include <mpi.h>
#include <stdio.h>

static int sends;

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
	sends++;
	return PMPI_Send(buffer, count, type, to, tag, comm);
}

int MPI_Finalize(void)
{
	int rank;

	PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (!rank)
		printf("profiled_sends=%d\n", sends);
	return PMPI_Finalize();
}
