/* SPDX-License-Identifier: MIT */
/* The part of a get that takes the lock. A failure fills in the request's cause. */
#ifndef MRW_CACHE_MISS_H
#define MRW_CACHE_MISS_H

#include "cache/request.h"

/*
 * Revalidates a cached entry that covers the request, or else registers a new one and caches it if
 * that is safe.
 */
int mrw_miss(struct mrw_cache *cache, struct mrw_request *request, struct mrw_region **region);

/* As mrw_miss(), but never registers. Returns NULL if no cached entry serves. */
struct mrw_region *mrw_look_up(struct mrw_cache *cache, struct mrw_request *request);

/* Register exactly the request, for this caller alone. */
int mrw_miss_uncached(struct mrw_cache *cache, struct mrw_request *request,
		      struct mrw_region **region);

#endif /* MRW_CACHE_MISS_H */
