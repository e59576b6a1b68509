// SPDX-License-Identifier: MIT
/* Making room for a region, in the budget and in the memory that the job has free. */
#include "base/log.h"
#include "base/text.h"
#include "cache/attend.h"
#include "cache/evict.h"
#include "cache/room.h"

/*
 * A footprint above this starts a reaper however much memory is free now, because the job may grow.
 */
#define WORTH_A_REAPER (16UL << 20)

/* Evict for whichever limit of the budget is exceeded. False if that cannot be done. */
static bool fit_budget(struct mrw_cache *cache, bool may_evict)
{
	struct mrw_budget *budget = cache->budget;
	struct mrw_group *group = budget->commons ? &budget->commons->commoners : &budget->group;
	uint64_t *cached = budget->commons ? &budget->commons->cached_bytes : &budget->cached.bytes;

	for (;;) {
		struct mrw_amount over = {
			mrw_sub_or_zero(load_relaxed(cached), load_relaxed(&budget->limit.bytes)),
			mrw_sub_or_zero(load_relaxed(&budget->cached.regions),
					load_relaxed(&budget->limit.regions)),
		};

		if (!over.bytes && !over.regions)
			return true;
		if (!may_evict ||
		    !(over.bytes ? mrw_evict(group, over, MRW_EVICT_FOR_BYTES) :
				   mrw_evict(&budget->group, over, MRW_EVICT_FOR_REGIONS)))
			return false;
	}
}

bool mrw_reserve(struct mrw_cache *cache, uint64_t bytes, bool may_evict)
{
	mrw_budget_charge(cache->budget, bytes);
	if (fit_budget(cache, may_evict))
		return true;
	mrw_budget_refund(cache->budget, bytes);
	return false;
}

/* What a miss would add to the cache. */
struct addition {
	uint64_t bytes;
	uint64_t footprint;
};

/* Bytes of footprint: @all for the whole process, and @own for this cache. */
struct limits {
	uint64_t all;
	uint64_t own;
};

static struct limits current_limits(const struct mrw_cache *cache)
{
	const struct mrw_headroom *headroom = &cache->commons->headroom;
	uint64_t all = mrw_headroom_limit(headroom);

	return (struct limits){ all, mrw_is_attended(cache) ?
					     MRW_UNLIMITED :
					     mrw_headroom_unattended_limit(headroom) };
}

/*
 * Returns by how much the footprint exceeds each limit, but never more than this cache's own
 * footprint. If the user has set a limit on bytes, the regions' own bytes are always allowed. Only
 * the rest of their huge pages then counts here.
 */
static struct limits excess(struct mrw_cache *cache, struct limits limits, struct addition addition)
{
	uint64_t all = load_relaxed(&cache->commons->headroom.footprint);
	uint64_t own = load_relaxed(&cache->table.index.footprint) + addition.footprint;

	if (cache->budget->wanted.bytes) {
		all = mrw_sub_or_zero(all, load_relaxed(&cache->budget->cached.bytes));
		own = mrw_sub_or_zero(own,
				      load_relaxed(&cache->table.amount.bytes) + addition.bytes);
	}
	return (struct limits){ mrw_min(mrw_sub_or_zero(all, limits.all), own),
				mrw_sub_or_zero(own, limits.own) };
}

static bool evict_excess(struct mrw_cache *cache, struct limits over)
{
	struct mrw_amount own = { over.own, 0 }, all = { over.all, 0 };

	if (over.own)
		return mrw_evict_own(cache, own, MRW_EVICT_FOR_UNATTENDED);
	return mrw_evict(cache->group, all, MRW_EVICT_FOR_MEMORY) ||
	       mrw_evict(&cache->commons->commoners, all, MRW_EVICT_FOR_MEMORY);
}

static bool fit_memory(struct mrw_cache *cache, struct limits limits, struct addition addition,
		       bool may_evict)
{
	for (;;) {
		struct limits over = excess(cache, limits, addition);

		if (!over.all && !over.own)
			return true;
		if (!may_evict || !evict_excess(cache, over))
			return false;
	}
}

/*
 * Would the addition fit in an empty cache? If not, evicting for it would empty the cache in vain.
 */
static bool fits_alone(const struct mrw_cache *cache, uint64_t limit, struct addition addition)
{
	return addition.footprint <= limit + (cache->budget->wanted.bytes ? addition.bytes : 0);
}

bool mrw_reserve_memory(struct mrw_cache *cache, const struct mrw_entry *entry, bool may_evict,
			uint64_t *reserved)
{
	struct mrw_headroom *headroom = &cache->commons->headroom;
	uint64_t cost = mrw_held_bytes(entry, cache->table.index.page_shift), footprint, limit;
	struct addition addition = { mrw_entry_len(entry), cost };
	struct limits limits;

	*reserved = cost;
	if (!cost)
		return true;
	footprint = add_relaxed(&headroom->footprint, cost);
	if (footprint <= MRW_HEADROOM_FLOOR)
		return true;
	mrw_headroom_update(headroom, cost, cache->budget->local_ranks);
	if (footprint > mrw_min(mrw_headroom_unattended_limit(headroom), WORTH_A_REAPER))
		mrw_attend(cache);
	limits = current_limits(cache);
	if (fit_memory(cache, limits, addition, false))
		return true;

	/*
	 * It does not fit at its full cost. Find what it really adds, since its neighbours may hold
	 * its huge pages already.
	 */
	mrw_lock(&cache->lock);
	addition.footprint = mrw_index_growth(&cache->table.index, entry);
	mrw_unlock(&cache->lock);
	sub_relaxed(&headroom->footprint, cost - addition.footprint);
	*reserved = addition.footprint;
	limit = mrw_min(limits.all, limits.own);
	if (fits_alone(cache, limit, addition) && fit_memory(cache, limits, addition, may_evict))
		return true;

	sub_relaxed(&headroom->footprint, addition.footprint);
	*reserved = 0;
	/* Evict even so, if the limit has dropped below what is cached already. */
	fit_memory(cache, limits, (struct addition){ 0, 0 }, may_evict);
	mrw_log(MRW_LOG_INFO,
		"not caching a region that holds %s: the job's free memory allows %s in all%s",
		mrw_size_text(cost), mrw_size_text(limit),
		limit < limits.all ? " without a reaper" : "");
	return false;
}

void mrw_follow_free_memory(struct mrw_cache *cache)
{
	struct mrw_headroom *headroom = &cache->commons->headroom;
	struct mrw_amount over = { 0, 0 };

	if (load_relaxed(&headroom->footprint) <= MRW_HEADROOM_FLOOR)
		return;
	mrw_headroom_update(headroom, 0, cache->budget->local_ranks);
	over.bytes = excess(cache, current_limits(cache), (struct addition){ 0, 0 }).all;
	if (over.bytes)
		mrw_evict_own(cache, over, MRW_EVICT_FOR_MEMORY);
}
