/* SPDX-License-Identifier: MIT */
/* Acting on changes. Call these with the cache locked; they unlock it for a time. */
#ifndef MRW_CACHE_CHANGES_H
#define MRW_CACHE_CHANGES_H

#include "cache/state.h"

/* Retire what the ring reports dead, and look into some of what it reports suspect. */
void mrw_catch_up(struct mrw_cache *cache);

/*
 * True if a cached entry had the right pages at some time during the call, and is still cached.
 * If not, it has left the table, unless only a fault could tell and @may_fault is false.
 */
bool mrw_revalidate_entry(struct mrw_cache *cache, struct mrw_entry *entry, bool may_fault);

/* With the cache unlocked: deregister every idle region whose pages have gone. */
void mrw_release_freed(struct mrw_cache *cache);

#endif /* MRW_CACHE_CHANGES_H */
