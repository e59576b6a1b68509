/* SPDX-License-Identifier: MIT */
/*
 * The reaper: a thread that deregisters stale regions while the program makes no call to the cache.
 */
#ifndef MRW_CACHE_REAPER_H
#define MRW_CACHE_REAPER_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/compiler.h"

/*
 * The owner fills in @work and @arg, and must not start or stop the reaper from two threads at
 * once.
 */
struct mrw_reaper {
	int fd;
	void (*work)(void *arg);
	void *arg;
	pthread_t thread;
	int wake[2]; /* a pipe that wakes the thread when it is to stop */
	ino_t wake_inode;
	bool unasked; /* the program did not ask for the thread, and must not notice it */
	bool running;
	bool working;
	bool stopping;
};

static inline bool mrw_reaper_runs(const struct mrw_reaper *reaper)
{
	return load_relaxed(&reaper->running);
}

/* Starts a thread that calls @work whenever @fd is readable, and at least once a second. */
int mrw_reaper_start(struct mrw_reaper *reaper, int fd, bool unasked);
/*
 * Waits until an unasked reaper has finished its current round. A call that promises to have
 * deregistered something needs this, because the reaper may have taken those entries and still be
 * deregistering them. Hold no lock.
 */
void mrw_reaper_wait(struct mrw_reaper *reaper);
/* Does nothing unless it was started. */
void mrw_reaper_stop(struct mrw_reaper *reaper);

#endif /* MRW_CACHE_REAPER_H */
