/* SPDX-License-Identifier: MIT */
/* Evicting idle regions to make room. */
#ifndef MRW_CACHE_EVICT_H
#define MRW_CACHE_EVICT_H

#include "cache/state.h"

enum mrw_eviction {
	MRW_EVICT_FOR_BYTES,
	MRW_EVICT_FOR_REGIONS,
	MRW_EVICT_FOR_MEMORY, /* the amount's bytes count footprint; see held.h */
	MRW_EVICT_FOR_UNATTENDED, /* likewise, for the lower limit of an unattended cache */
	MRW_EVICT_FOR_EXHAUSTION,
	MRW_EVICT_FOR_WATCHES, /* the module has refused another watch */
};

/*
 * With no cache locked: evicts up to @amount from one cache of the group. Returns false if none has
 * an idle region.
 */
bool mrw_evict(struct mrw_group *group, struct mrw_amount amount, enum mrw_eviction reason);
/* Likewise, from this cache alone. */
bool mrw_evict_own(struct mrw_cache *cache, struct mrw_amount amount, enum mrw_eviction reason);

#endif /* MRW_CACHE_EVICT_H */
