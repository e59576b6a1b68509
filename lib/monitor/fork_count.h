/* SPDX-License-Identifier: MIT */
/*
 * In its fork-safe mode libibverbs splits the mapping at a range's first registration. That
 * raises an event between watching and confirming, so no watch would ever be confirmed. It counts
 * the registrations of each page, so the monitor takes a count first and has the split behind it.
 *
 * The monitor does not link libibverbs. All this does nothing in a process that has not, unless
 * it calls mrw_monitor_note_fork_init().
 */
#ifndef MRW_MONITOR_FORK_COUNT_H
#define MRW_MONITOR_FORK_COUNT_H

#include <stdbool.h>
#include <stddef.h>

/* True if it took one, which the caller must drop. */
bool mrw_fork_count_take(const void *addr, size_t len);
void mrw_fork_count_drop(const void *addr, size_t len);

/* A watch turned suspect before it was confirmed, as it would if the mode were on in secret. */
void mrw_fork_count_suspect_mode(void);

typedef int mrw_fork_range_fn(void *base, size_t size);

/* The mode is on, and these functions of libibverbs take and drop a count. */
void mrw_fork_count_use(mrw_fork_range_fn *dontfork, mrw_fork_range_fn *dofork);

#endif /* MRW_MONITOR_FORK_COUNT_H */
