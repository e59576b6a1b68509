/* SPDX-License-Identifier: MIT */
/* Passing our variables through Open MPI's launcher. */
#ifndef TOOLS_OPEN_MPI_H
#define TOOLS_OPEN_MPI_H

/*
 * Open MPI's launcher, unlike others, passes a variable to other nodes only if it is told to. If
 * @argv runs that launcher, tell it to pass ours. Returns the arguments to execute.
 */
char **forward_through_open_mpi(char **argv);

#endif /* TOOLS_OPEN_MPI_H */
