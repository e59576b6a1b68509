// SPDX-License-Identifier: MIT
/*
 * Four ping-pongs, each between calls of MPI_Pcontrol(): with one buffer at 64 KiB and 1 MiB, and
 * then with a fresh buffer for each round trip.
 *
 * Usage: ping_pong ROUND_TRIPS
 */
#include <err.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#define WARM_UP_TRIPS 4

static int rank;

static void *map(int bytes)
{
	void *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (buffer == MAP_FAILED)
		err(1, "mmap");
	return buffer;
}

static void round_trip(int *buffer, int bytes, int mark)
{
	int *last = buffer + bytes / sizeof(*buffer) - 1;

	for (int sender = 0; sender < 2; sender++) {
		if (rank == sender) {
			*last = mark + sender;
			MPI_Send(buffer, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
		} else {
			MPI_Recv(buffer, bytes, MPI_BYTE, sender, 0, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
			if (*last != mark + sender)
				errx(1, "a message arrived wrong");
		}
	}
}

static void ping_pong(int bytes, bool fresh, int trips)
{
	void *buffer = map(bytes);

	for (int trip = -WARM_UP_TRIPS; trip < trips; trip++) {
		if (!trip)
			MPI_Pcontrol(1);
		if (fresh) {
			munmap(buffer, bytes);
			buffer = map(bytes);
		}
		round_trip(buffer, bytes, 2 * (trip + WARM_UP_TRIPS + 1));
	}
	MPI_Pcontrol(0);
	munmap(buffer, bytes);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: ping_pong ROUND_TRIPS");
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int fresh = 0; fresh < 2; fresh++) {
		ping_pong(64 << 10, fresh, atoi(argv[1]));
		ping_pong(1 << 20, fresh, atoi(argv[1]));
	}
	return MPI_Finalize();
}
