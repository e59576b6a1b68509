/* SPDX-License-Identifier: MIT */
/* Releasing idle regions. */
#ifndef MRW_CACHE_EVICT_H
#define MRW_CACHE_EVICT_H

#include "cache/state.h"

enum mrw_eviction {
	MRW_EVICT_FOR_BYTES,
	MRW_EVICT_FOR_REGIONS,
	MRW_EVICT_FOR_MEMORY, /* the amount's bytes are footprint */
	MRW_EVICT_FOR_UNATTENDED, /* likewise, under the lower limit of attend.h */
	MRW_EVICT_FOR_EXHAUSTION,
	MRW_EVICT_FOR_WATCHES, /* the module has refused another */
};

/* With no cache locked: release up to @amount from one member. False if none has an idle region. */
bool mrw_evict(struct mrw_group *group, struct mrw_amount amount, enum mrw_eviction reason);
/* Likewise, from this cache alone. */
bool mrw_evict_own(struct mrw_cache *cache, struct mrw_amount amount, enum mrw_eviction reason);

#endif /* MRW_CACHE_EVICT_H */
