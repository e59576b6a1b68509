/* SPDX-License-Identifier: GPL-2.0-only */
/* What a plug-in of job.c offers. Each is linked with one stack, as a Python extension is. */
#ifndef MPI_JOB_H
#define MPI_JOB_H

#include <stdbool.h>
#include <stddef.h>

enum route {
	OVER_THE_DEVICE,
	BY_DLSYM, /* the same, through a pointer from dlsym(), as a language binding calls */
	TO_A_NEIGHBOUR, /* over shared memory, if the stack has that */
};

/* Any failure ends the process. */
struct job_stack {
	/* A context with a cache of its own. */
	void *(*open)(void);
	/* Registers a range, and lets the cache keep it. */
	void *(*get)(void *context, void *addr, size_t len);
	void (*put)(void *context, void *handle);
	/* Fills the range anew, sends it, and returns whether those bytes arrived. */
	bool (*arrives)(void *context, void *addr, size_t len, enum route route);
};

extern const struct job_stack job_stack;

#endif /* MPI_JOB_H */
