/* SPDX-License-Identifier: MIT */
/*
 * Merging a miss with the cached regions that overlap it, into one wider registration. Call these
 * functions with the cache locked.
 */
#ifndef MRW_CACHE_MERGE_H
#define MRW_CACHE_MERGE_H

#include "cache/request.h"

#define MRW_MERGE_REACH 32 /* neighbours on each side */

struct mrw_merge {
	struct mrw_range asked; /* the request's pages */
	struct mrw_range merged; /* those, and the neighbours' */
	size_t nr_neighbours;
	struct {
		const struct mrw_entry *entry;
		uint64_t token;
	} neighbours[2 * MRW_MERGE_REACH];
};

void mrw_plan_merge(struct mrw_cache *cache, struct mrw_merge *merge,
		    const struct mrw_request *request);

/*
 * Are the merged neighbours all still cached and valid? If not, their addresses may by now belong
 * to other memory, which the new registration must not expose.
 */
bool mrw_merge_still_valid(const struct mrw_merge *merge);

/*
 * Prepares for inserting @entry, since no entry of the index may contain another. Retires the
 * entries inside it, whose merge credit it inherits, and any that contain it and are not valid.
 * Returns false if a valid entry contains it, which means that another thread was faster.
 */
bool mrw_make_way(struct mrw_cache *cache, struct mrw_entry *entry, size_t asked_bytes);

#endif /* MRW_CACHE_MERGE_H */
