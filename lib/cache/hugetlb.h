/* SPDX-License-Identifier: MIT */
/*
 * Keeping a cache's pins from emptying a hugetlb pool.
 *
 * mmap() reserves its huge pages from the pool at once, and fails if there are too few. If a
 * program unmaps a buffer and at once maps another, not even a reaper has time to unpin the first.
 * So the cache pins no more of a mapping than the pool has to spare.
 */
#ifndef MRW_CACHE_HUGETLB_H
#define MRW_CACHE_HUGETLB_H

#include "cache/state.h"

/*
 * Does the range have hugetlb pages? They are the only pages that the module leaves out of a
 * footprint.
 */
static inline bool mrw_has_hugetlb(const struct mrw_footprint *footprint, struct mrw_range range)
{
	return footprint->bytes < mrw_range_len(range);
}

/* With the cache unlocked: may it keep @range pinned, in addition to its cached regions? */
bool mrw_hugetlb_has_room(struct mrw_cache *cache, struct mrw_range range);

#endif /* MRW_CACHE_HUGETLB_H */
