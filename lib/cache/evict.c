// SPDX-License-Identifier: MIT
/* Choosing victims: a clock, so that a hit need not move its entry. */
#include "cache/internal.h"

/*
 * Held regions to pass over for the budget's sake. A miss that gives up is only
 * left uncached, and does not pay for a walk of a cache that is all held.
 */
#define MAX_HELD_PASSED 1024

static uint64_t *eviction_counter(struct mrw_cache *cache, enum mrw_eviction reason)
{
	switch (reason) {
	case MRW_EVICT_FOR_BYTES:
		return &cache->stats.evictions_bytes;
	case MRW_EVICT_FOR_REGIONS:
		return &cache->stats.evictions_regions;
	default:
		return &cache->stats.evictions_exhausted;
	}
}

bool mrw_evict(struct mrw_cache *cache, struct mrw_amount amount, enum mrw_eviction reason)
{
	uint64_t regions = cache->cached.regions;
	uint64_t held_passed = 0;
	bool evicted = false;

	/* Without a barrier this may retire a held entry, which is only waste. */
	mrw_lanes_scan(&cache->lanes);
	/* On the second lap a recent hit no longer saves an entry. */
	for (uint64_t step = 0;
	     step < 2 * regions && (amount.bytes || amount.regions) && !cds_list_empty(&cache->lru);
	     step++) {
		struct mrw_entry *entry = cds_list_first_entry(&cache->lru, struct mrw_entry, link);
		bool held = mrw_entry_held(&cache->lanes, entry);

		if (held || (step < regions && load_relaxed(&entry->referenced))) {
			store_relaxed(&entry->referenced, false);
			cds_list_del(&entry->link);
			cds_list_add_tail(&entry->link, &cache->lru);
			if (held && reason != MRW_EVICT_FOR_EXHAUSTION &&
			    ++held_passed == MAX_HELD_PASSED)
				break;
			continue;
		}
		amount.bytes = mrw_less(amount.bytes, mrw_entry_len(entry));
		amount.regions = mrw_less(amount.regions, 1);
		++*eviction_counter(cache, reason);
		mrw_retire(cache, entry);
		evicted = true;
	}
	return evicted;
}
