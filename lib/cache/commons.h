/* SPDX-License-Identifier: MIT */
/*
 * What all the caches of a process share, because the system's limits are the process's.
 *
 * The commoners are the verbs caches that were given no limit and no budget. Together they stay
 * within one default limit on bytes, and any cache that meets a shortage may evict from them. No
 * other cache is touched from outside its budget: a custom backend's callbacks run only in the
 * threads of its own users.
 */
#ifndef MRW_CACHE_COMMONS_H
#define MRW_CACHE_COMMONS_H

#include "cache/group.h"
#include "cache/headroom.h"

struct mrw_commons {
	struct mrw_group commoners;
	struct mrw_group trimmed_at_fork; /* see forks.c */
	uint64_t cached_bytes; /* atomic: the commoners', with what misses have reserved */
	struct mrw_headroom headroom;
};

/* It lasts as long as the process, and starts afresh in a child. NULL without memory. */
struct mrw_commons *mrw_commons(void);

#endif /* MRW_CACHE_COMMONS_H */
