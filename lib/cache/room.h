/* SPDX-License-Identifier: MIT */
/* Reserving room for a new region within the cache's limits. Call these with no cache locked. */
#ifndef MRW_CACHE_ROOM_H
#define MRW_CACHE_ROOM_H

#include "cache/state.h"

/* Count one more region as cached if it fits the budget, evicting first if @may_evict. */
bool mrw_reserve(struct mrw_cache *cache, uint64_t bytes, bool may_evict);

/*
 * As mrw_reserve(), for the footprint of @entry. On success *@reserved has been added to the
 * process's footprint, and the caller must subtract it again.
 */
bool mrw_reserve_memory(struct mrw_cache *cache, const struct mrw_entry *entry, bool may_evict,
			uint64_t *reserved);

/* For the reaper: evict from this cache alone, if the job has less memory free than it had. */
void mrw_follow_free_memory(struct mrw_cache *cache);

#endif /* MRW_CACHE_ROOM_H */
