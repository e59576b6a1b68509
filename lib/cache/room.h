/* SPDX-License-Identifier: MIT */
/* Keeping within the limits. Call these with no cache locked. */
#ifndef MRW_CACHE_ROOM_H
#define MRW_CACHE_ROOM_H

#include "cache/state.h"

/* Count one more region as cached if it fits the budget, evicting first if @may_evict. */
bool mrw_reserve(struct mrw_cache *cache, uint64_t bytes, bool may_evict);

/*
 * Likewise for the memory that @entry would hold. On success *@reserved has been added to the
 * process's footprint, and is the caller's to take off again.
 */
bool mrw_reserve_memory(struct mrw_cache *cache, const struct mrw_entry *entry, bool may_evict,
			uint64_t *reserved);

/* For the reaper: evict from this cache alone, if the job has less memory free than it had. */
void mrw_follow_free_memory(struct mrw_cache *cache);

#endif /* MRW_CACHE_ROOM_H */
