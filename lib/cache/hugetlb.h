/* SPDX-License-Identifier: MIT */
/*
 * Keeping a cache's pins from emptying a hugetlb pool.
 *
 * mmap() reserves its pages from the pool at once, and fails if there are too few. A program that
 * unmaps a buffer and maps another gives no reaper the time to release the first. So the cache
 * pins no more of a mapping than the pool could replace.
 */
#ifndef MRW_CACHE_HUGETLB_H
#define MRW_CACHE_HUGETLB_H

#include "cache/state.h"

/* The module leaves hugetlb pages out of a footprint, and nothing else. */
static inline bool mrw_has_hugetlb(const struct mrw_footprint *footprint, struct mrw_range range)
{
	return footprint->bytes < mrw_range_len(range);
}

/* With the cache unlocked: may it keep @range pinned, beside what it has? */
bool mrw_hugetlb_has_room(struct mrw_cache *cache, struct mrw_range range);

#endif /* MRW_CACHE_HUGETLB_H */
