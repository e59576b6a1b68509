// SPDX-License-Identifier: MIT
/*
 * A correct MPI program of two ranks that most MPI libraries get wrong. It knows nothing of mrwatch.
 *
 * Rank 0 sends "apples", frees its buffer, gets a new one at the same address, and sends "pears".
 * It frees by a direct system call, as some allocators and language runtimes do. MPI's hooks in
 * libc do not see that, so MPI uses the old buffer's key again.
 *
 *   mpicc -o fruit fruit.c
 */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Large enough that MPI registers the buffer. It would copy a small one. */
#define SIZE (1 << 20)

static void send_word(const char *word)
{
	static char *buffer;

	buffer = mmap(buffer, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (buffer == MAP_FAILED)
		err(1, "mmap");
	snprintf(buffer, SIZE, "%s", word);
	MPI_Send(buffer, SIZE, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
	syscall(SYS_munmap, buffer, SIZE);
}

static void receive_word(const char *word)
{
	static char buffer[SIZE];

	MPI_Recv(buffer, SIZE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	printf("sent %s, received %s\n", word, buffer);
}

int main(int argc, char **argv)
{
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 0) {
		send_word("apples");
		send_word("pears");
	} else if (rank == 1) {
		receive_word("apples");
		receive_word("pears");
	}
	return MPI_Finalize();
}
