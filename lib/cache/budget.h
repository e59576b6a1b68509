/* SPDX-License-Identifier: MIT */
/*
 * A budget: the most bytes and regions that one or more caches may keep registered. Its counters
 * are atomic, and the lock of its group guards the rest.
 */
#ifndef MRW_CACHE_BUDGET_H
#define MRW_CACHE_BUDGET_H

#include <mrwatch/cache.h>

#include "cache/commons.h"

/* A cache's place in its budget. */
struct mrw_budget_member {
	struct mrw_membership membership;
	uint64_t device_regions; /* what its device can hold, or 0 if not known */
	uint64_t max_watches; /* the module's cap, or 0 without the module */
};

struct mrw_budget {
	struct mrw_amount limit;
	struct mrw_amount cached; /* what is cached, plus what misses have reserved */
	struct mrw_amount registered; /* cached or not, from before reg until after dereg */
	int64_t bytes_until_refresh;
	int64_t misses_until_probe; /* counts down to when learnt_regions is lifted */

	struct mrw_group group;
	struct mrw_commons *commons; /* set if @limit.bytes covers all the commoners together */
	struct mrw_amount wanted; /* the limits that the user set; 0 means the default */
	uint64_t memory_share;
	uint64_t learnt_regions; /* a lower limit since the backend ran out, or 0 */
	unsigned int local_ranks; /* 0 only in a forked child */
};

static inline bool mrw_budget_inherited(const struct mrw_budget *budget)
{
	return !budget->local_ranks;
}

/* These two add a region of @bytes to what counts as cached, and take it off again. */
static inline void mrw_budget_charge(struct mrw_budget *budget, uint64_t bytes)
{
	mrw_amount_add(&budget->cached, bytes);
	if (budget->commons)
		add_relaxed(&budget->commons->cached_bytes, bytes);
}

static inline void mrw_budget_refund(struct mrw_budget *budget, uint64_t bytes)
{
	mrw_amount_sub(&budget->cached, bytes);
	if (budget->commons)
		sub_relaxed(&budget->commons->cached_bytes, bytes);
}

static inline bool mrw_budget_follows_memlock(const struct mrw_budget *budget)
{
	return !budget->wanted.bytes && load_relaxed(&budget->limit.bytes) < budget->memory_share;
}

struct mrw_settings;

void mrw_budget_init(struct mrw_budget *budget, struct mrw_amount wanted,
		     const struct mrw_settings *settings);
void mrw_budget_join(struct mrw_budget *budget, struct mrw_budget_member *member);
void mrw_budget_leave(struct mrw_budget *budget, struct mrw_budget_member *member);

/* Call these two with no cache locked. */

/* Count a miss, and now and then look at the system's limits again. */
void mrw_budget_note_miss(struct mrw_budget *budget, uint64_t bytes);

/*
 * Lowers the limits after the backend has failed with @err for lack of room. Returns false if
 * @bytes exceeds RLIMIT_MEMLOCK, so that evicting cannot help.
 */
bool mrw_budget_note_exhaustion(struct mrw_budget *budget, uint64_t bytes, int err);

#endif /* MRW_CACHE_BUDGET_H */
