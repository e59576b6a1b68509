/* SPDX-License-Identifier: MIT */
/*
 * Keeping the fork-safe mode of libibverbs from disturbing a new watch.
 *
 * In that mode libibverbs counts the registrations of each page, and at the first it gives
 * MADV_DONTFORK, which splits the mapping. The split would raise an event between arming and
 * confirming, so no watch would ever be confirmed. The monitor therefore adds one to libibverbs'
 * count before it arms the watch, which makes the split happen first. That is a "fork count".
 *
 * The monitor does not link libibverbs. In a process that does not link it either, all this does
 * nothing until mrw_monitor_note_fork_init() is called.
 */
#ifndef MRW_MONITOR_FORK_COUNT_H
#define MRW_MONITOR_FORK_COUNT_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Takes a fork count if the mode is on. Returns true if it did, and the caller must then drop it.
 */
bool mrw_fork_count_take(const void *addr, size_t len);
void mrw_fork_count_drop(const void *addr, size_t len);

/*
 * Assume from now on that the mode is on. Call this when a watch has turned suspect before it was
 * confirmed, which is what happens if the mode is on and was not detected.
 */
void mrw_fork_count_suspect_mode(void);

typedef int mrw_fork_range_fn(void *base, size_t size);

/* The mode is on, and these functions of libibverbs take and drop a count. */
void mrw_fork_count_use(mrw_fork_range_fn *dontfork, mrw_fork_range_fn *dofork);

#endif /* MRW_MONITOR_FORK_COUNT_H */
