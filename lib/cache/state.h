/* SPDX-License-Identifier: MIT */
/*
 * struct mrw_cache, which ties the parts of a cache together. Each part has a header of its own,
 * and does not know this struct.
 *
 * The files below work on the whole cache. Each calls only the files that are listed after it:
 *
 *	cache.c			creating, querying and destroying a cache
 *	forks.c			releasing idle regions before a fork
 *	get.c, partial.c	the get functions
 *	miss.c			the part of a get that takes the lock
 *	hit.c			the part of a get that does not
 *	merge.c, register.c	choosing the range to register, and calling the backend
 *	room.c, hugetlb.c	keeping within the limits
 *	attend.c		starting a reaper when one is needed
 *	evict.c			evicting idle regions
 *	changes.c		handling events and invalidations
 *	put.c			ending a hold
 *	release.c		retiring and deregistering entries
 */
#ifndef MRW_CACHE_STATE_H
#define MRW_CACHE_STATE_H

#include <errno.h>
#include <mrwatch/backend.h>

#include "cache/budget.h"
#include "cache/builtin.h"
#include "cache/lanes.h"
#include "cache/lock.h"
#include "cache/reaper.h"
#include "cache/retired.h"
#include "cache/table.h"
#include "cache/watches.h"

struct mrw_dereg_hook {
	mrw_dereg_fn fn;
	void *arg;
};

/*
 * @lock guards every change to the cache, and is taken after a group's lock. It is never held
 * across arming, revalidating, a callback or the log, and the kernel never waits for it. So the
 * program may free memory at any time, even under locks of its own, without a deadlock.
 *
 * The whole struct reads as zero in a forked child.
 */
struct mrw_cache {
	/* Constant. */
	size_t page_size;
	enum mrw_mode mode;
	bool lockless; /* hits and puts may do without the lock */
	bool merge;
	unsigned int strict_access; /* see mrw_entry_allows() */
	struct mrw_backend backend;
	void *backend_ctx;
	struct mrw_builtin builtin; /* all NULL for a custom backend */
	struct mrw_budget *budget;
	struct mrw_commons *commons;
	/* The commoners if it is one of them, and else its budget's group. */
	struct mrw_group *group;

	struct mrw_table table;
	struct mrw_lock lock;
	struct mrw_entry_pool pool;
	struct mrw_retired retired;
	struct mrw_watches watches;
	struct mrw_cache_stats stats; /* without the hits that @lanes has counted */
	bool polled; /* mrw_cache_fd() has been called; also read without the lock */
	struct mrw_dereg_hook hook;
	struct {
		uint64_t gets;
		uint64_t evictions;
		bool warned;
	} review; /* the counts when evict.c last estimated the cost of eviction */

	/* Taken before @lock. Held to start or stop an unasked reaper, and to change @hook. */
	pthread_mutex_t attend_lock;
	bool may_start_reaper;
	struct mrw_reaper reaper;
	struct mrw_budget_member member;
	struct mrw_membership commoner;
	struct mrw_membership at_fork; /* for forks.c; its cache is NULL until it has joined */
	struct mrw_budget own_budget; /* unused if the cache shares a budget */
	struct mrw_cause mode_reason;
	struct mrw_lanes lanes;
};

static inline int mrw_check_cache(const struct mrw_cache *cache)
{
	if (!cache)
		return -EINVAL;
	return cache->page_size ? 0 : -EBADF;
}

/* What the kernel charges for pinning a range: its whole pages. */
static inline size_t mrw_pinned_bytes(const struct mrw_cache *cache, struct mrw_range range)
{
	return mrw_range_len(mrw_round_out(range, cache->page_size));
}

#endif /* MRW_CACHE_STATE_H */
