/* SPDX-License-Identifier: MIT */
/*
 * The commons: state that all the caches of a process share, because the system's limits apply to
 * the process as a whole.
 *
 * The "commoners" are the verbs caches that were given no limit and no budget. Together they stay
 * within one default limit on bytes, and any cache that meets a shortage may evict from them. Any
 * other cache loses regions only to the caches of its own budget, because a custom backend's
 * callbacks may run only in the threads of its own users.
 */
#ifndef MRW_CACHE_COMMONS_H
#define MRW_CACHE_COMMONS_H

#include "cache/group.h"
#include "cache/headroom.h"

struct mrw_commons {
	struct mrw_group commoners;
	struct mrw_group trimmed_at_fork; /* see forks.c */
	/* Atomic: the commoners' cached bytes, plus what their misses have reserved. */
	uint64_t cached_bytes;
	struct mrw_headroom headroom;
};

/*
 * Returns the commons, or NULL without memory. It lasts as long as the process, and starts afresh
 * in a forked child.
 */
struct mrw_commons *mrw_commons(void);

#endif /* MRW_CACHE_COMMONS_H */
