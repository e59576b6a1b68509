/* SPDX-License-Identifier: MIT */
/* The thread that releases pins while the program makes no call of ours. */
#ifndef MRW_CACHE_REAPER_H
#define MRW_CACHE_REAPER_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/compiler.h"

/* The owner fills in @work and @arg, and keeps starts and stops from running at once. */
struct mrw_reaper {
	int fd;
	void (*work)(void *arg);
	void *arg;
	pthread_t thread;
	int wake[2]; /* a pipe */
	ino_t wake_inode;
	bool unasked; /* the program knows nothing of the thread, and must not notice it */
	bool running;
	bool working;
	bool stopping;
};

static inline bool mrw_reaper_runs(const struct mrw_reaper *reaper)
{
	return load_relaxed(&reaper->running);
}

/* Call @work whenever @fd is readable, and at least once a second. */
int mrw_reaper_start(struct mrw_reaper *reaper, int fd, bool unasked);
/*
 * Wait until an unasked reaper has finished what it has begun. A call that promises to have
 * released something needs this, since the reaper may have got there first. Hold no lock.
 */
void mrw_reaper_wait(struct mrw_reaper *reaper);
/* Does nothing unless it was started. */
void mrw_reaper_stop(struct mrw_reaper *reaper);

#endif /* MRW_CACHE_REAPER_H */
