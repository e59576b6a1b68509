/* SPDX-License-Identifier: MIT */
/*
 * Deciding who deregisters stale regions while the program makes no call to the cache.
 *
 * A cache is "attended" if a reaper runs for it, or if the program has called mrw_cache_fd() and so
 * means to poll. Freed memory is then unpinned promptly, and the cache may hold much. An unattended
 * cache may hold only a little; headroom.h has both limits. A verbs cache starts a reaper when it
 * wants more than that, unless the program has refused one, or has set a dereg hook that the reaper
 * would have to call.
 */
#ifndef MRW_CACHE_ATTEND_H
#define MRW_CACHE_ATTEND_H

#include "cache/state.h"

static inline bool mrw_is_attended(const struct mrw_cache *cache)
{
	return load_relaxed(&cache->polled) || mrw_reaper_runs(&cache->reaper);
}

/* With the cache unlocked: start a reaper, if the cache needs one and may have one. */
void mrw_attend(struct mrw_cache *cache);

#endif /* MRW_CACHE_ATTEND_H */
