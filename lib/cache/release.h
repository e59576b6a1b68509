/* SPDX-License-Identifier: MIT */
/*
 * Releasing entries, in two steps: an entry is retired from the table, and is deregistered once
 * nobody holds it. Call all of these functions with the cache locked.
 */
#ifndef MRW_CACHE_RELEASE_H
#define MRW_CACHE_RELEASE_H

#include "cache/state.h"

/*
 * These take entries out of the table. The functions below deregister them once they are not held.
 */
void mrw_retire(struct mrw_cache *cache, struct mrw_entry *entry);
void mrw_retire_all(struct mrw_cache *cache);

/* Deregister what is retired and not held, and unlock. */
void mrw_release_and_unlock(struct mrw_cache *cache);

/* Likewise, but return locked, with the bytes that this call has deregistered. */
uint64_t mrw_release_and_count(struct mrw_cache *cache);

/*
 * As mrw_release_and_unlock(), but also does the work that is normally put off. It retries the
 * deregistrations that the backend refused, and sends the batch of watches to be removed.
 */
void mrw_settle_and_unlock(struct mrw_cache *cache);

/* Retires an entry because it is stale. */
static inline void mrw_invalidate(struct mrw_cache *cache, struct mrw_entry *entry)
{
	cache->stats.invalidations++;
	mrw_retire(cache, entry);
}

#endif /* MRW_CACHE_RELEASE_H */
