/* SPDX-License-Identifier: MIT */
/*
 * Acting on mapping changes. Unless a function says otherwise, call it with the cache locked. It
 * may unlock the cache for a time.
 */
#ifndef MRW_CACHE_CHANGES_H
#define MRW_CACHE_CHANGES_H

#include "cache/state.h"

/*
 * Retires the entries whose watches the ring reports dead, and revalidates some of the suspect
 * ones.
 */
void mrw_catch_up(struct mrw_cache *cache);

/*
 * Revalidates a cached entry. Returns true if it had the right pages at some time during the call,
 * and is still cached. Otherwise it has left the table, unless only a fault could tell and
 * @may_fault is false.
 */
bool mrw_revalidate_entry(struct mrw_cache *cache, struct mrw_entry *entry, bool may_fault);

/* With the cache unlocked: deregister every idle region that is stale. */
void mrw_release_freed(struct mrw_cache *cache);

#endif /* MRW_CACHE_CHANGES_H */
