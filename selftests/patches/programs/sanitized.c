// SPDX-License-Identifier: GPL-2.0-only
/*
 * An MPI program for two ranks, built with AddressSanitizer, whose allocator unmaps a large block
 * by a direct system call. It sends each of several blocks several times, and counts wrong arrivals.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "adapters/mpi/buffers.h"

#define BYTES (512 * 1024)
#define BLOCKS 5
#define TRANSFERS 9

int main(int argc, char **argv)
{
	int rank, corrupt = 0, seed = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int block = 0; block < BLOCKS; block++) {
		void *buffer = malloc(BYTES);

		for (int i = 0; i < TRANSFERS; i++, seed++) {
			if (rank == 1) {
				fill_pattern(buffer, BYTES, seed);
				MPI_Send(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
			} else {
				MPI_Recv(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
					 MPI_STATUS_IGNORE);
				corrupt += !has_pattern(buffer, BYTES, seed);
			}
		}
		free(buffer);
	}
	if (rank == 0)
		printf("blocks=%d\ntransfers=%d\ncorrupt=%d\n", BLOCKS, seed, corrupt);
	fflush(stdout);
	MPI_Finalize();
	return 0;
}
