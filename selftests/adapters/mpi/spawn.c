// SPDX-License-Identifier: GPL-2.0-only
/* Starts one more copy of itself, which prints whether it has the preload. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	MPI_Comm other;

	MPI_Init(&argc, &argv);
	MPI_Comm_get_parent(&other);
	if (other == MPI_COMM_NULL)
		MPI_Comm_spawn(*argv, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
			       MPI_ERRCODES_IGNORE);
	else
		printf("child_has_preload=%d\n",
		       !!dlopen("libmrwatch-preload.so.0", RTLD_LAZY | RTLD_NOLOAD));
	fflush(stdout);
	MPI_Comm_disconnect(&other);
	return MPI_Finalize();
}
