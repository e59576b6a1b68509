// SPDX-License-Identifier: MIT
/*
 * Choosing the cache to evict from, evicting, and warning when evictions cause many misses.
 * policy.c chooses the victim within a cache.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/changes.h"
#include "cache/evict.h"
#include "cache/release.h"

/*
 * The cost of eviction is estimated over at least this many evictions. The cache warns if they
 * cause this percentage of gets to miss.
 */
#define LEAST_EVICTIONS 256
#define WARNING_PERCENT 20

#define ADVICE_SIZE 192

static uint64_t *eviction_counter(struct mrw_cache *cache, enum mrw_eviction reason)
{
	switch (reason) {
	case MRW_EVICT_FOR_REGIONS:
	case MRW_EVICT_FOR_WATCHES:
		return &cache->stats.evictions_regions;
	case MRW_EVICT_FOR_EXHAUSTION:
		return &cache->stats.evictions_exhausted;
	default:
		return &cache->stats.evictions_bytes;
	}
}

/* How much the cache has of whatever is short: regions, footprint or bytes. */
static uint64_t share_of(struct mrw_cache *cache, enum mrw_eviction reason)
{
	switch (reason) {
	case MRW_EVICT_FOR_REGIONS:
		return load_relaxed(&cache->table.amount.regions);
	case MRW_EVICT_FOR_MEMORY:
		return load_relaxed(&cache->table.index.footprint);
	default:
		return load_relaxed(&cache->table.amount.bytes);
	}
}

/*
 * Evicts the idle regions that lie within the same huge pages as @victim. A huge page can be freed
 * only once no region pins any part of it.
 */
static void evict_neighbours(struct mrw_cache *cache, struct mrw_holds *holds,
			     const struct mrw_entry *victim)
{
	const struct mrw_index_list *list =
		mrw_index_list(&cache->table.index, mrw_entry_access(victim));
	struct mrw_range pages = mrw_held_range(victim, cache->table.index.page_shift);
	struct mrw_entry *entry = mrw_index_floor(list, pages.end - 1);

	while (entry && entry->start >= pages.start) {
		uintptr_t start = entry->start;

		if (entry != victim && entry->end <= pages.end && !mrw_is_held(holds, entry)) {
			cache->stats.evictions_bytes++;
			mrw_retire(cache, entry);
		}
		entry = start ? mrw_index_floor(list, start - 1) : NULL;
	}
}

/* With the cache locked. Returns the bytes that it has retired. */
static uint64_t evict_from(struct mrw_cache *cache, struct mrw_amount amount,
			   enum mrw_eviction reason)
{
	/*
	 * No barrier precedes the scan, so it may overlook a hold. That only retires an entry
	 * needlessly: the entry is not deregistered while it is held.
	 */
	struct mrw_holds holds = { .lanes = &cache->lanes };
	struct mrw_table *table = &cache->table;
	bool for_memory = reason == MRW_EVICT_FOR_MEMORY || reason == MRW_EVICT_FOR_UNATTENDED;
	uint64_t bytes_before = table->amount.bytes;

	while (amount.bytes || amount.regions) {
		struct mrw_entry *victim = mrw_policy_evict(&table->policy, &holds,
							    reason == MRW_EVICT_FOR_EXHAUSTION);
		uint64_t footprint = table->index.footprint, freed;

		if (!victim)
			break;
		freed = mrw_entry_len(victim);
		if (for_memory)
			evict_neighbours(cache, &holds, victim);
		++*eviction_counter(cache, reason);
		mrw_retire(cache, victim);
		if (for_memory)
			freed = mrw_sub_or_zero(footprint, table->index.footprint);
		amount.bytes = mrw_sub_or_zero(amount.bytes, freed);
		amount.regions = mrw_sub_or_zero(amount.regions, 1);
	}
	return bytes_before - table->amount.bytes;
}

/*
 * With the cache locked: the percentage of recent gets that missed because of an eviction, or 0
 * if it is too early to say. The duels are a sample of how many evicted regions are wanted again.
 */
static uint64_t cost_of_evicting(struct mrw_cache *cache)
{
	struct mrw_policy *policy = &cache->table.policy;
	uint64_t evictions = policy->evictions - cache->review.evictions, gets, percent;

	if (cache->review.warned || policy->ended < MRW_DUELS / 2 || evictions < LEAST_EVICTIONS)
		return 0;
	gets = cache->stats.hits + cache->stats.misses + mrw_lanes_hits(&cache->lanes);
	percent = 100 * evictions / mrw_max(gets - cache->review.gets, evictions) *
		  policy->regretted / policy->ended;
	cache->review.evictions = policy->evictions;
	cache->review.gets = gets;
	policy->ended = 0;
	policy->regretted = 0;
	return percent;
}

static void name_limit(struct mrw_cache *cache, enum mrw_eviction reason, char advice[ADVICE_SIZE])
{
	struct mrw_budget *budget = cache->budget;

	switch (reason) {
	case MRW_EVICT_FOR_BYTES:
		snprintf(advice, ADVICE_SIZE, "the limit of %s; raise %s",
			 mrw_size_text(load_relaxed(&budget->limit.bytes)),
			 mrw_budget_follows_memlock(budget) ? "RLIMIT_MEMLOCK (ulimit -l)" :
							      "MRWATCH_MAX_BYTES or max_bytes");
		break;
	case MRW_EVICT_FOR_REGIONS:
		snprintf(advice, ADVICE_SIZE,
			 "the limit of %" PRIu64
			 " regions; raise MRWATCH_MAX_REGIONS or max_regions",
			 load_relaxed(&budget->limit.regions));
		break;
	case MRW_EVICT_FOR_MEMORY:
		snprintf(
			advice, ADVICE_SIZE,
			"the %s that the job's free memory allows, where a huge page counts whole; "
			"give the job more memory",
			mrw_size_text(mrw_headroom_limit(&cache->commons->headroom)));
		break;
	case MRW_EVICT_FOR_UNATTENDED:
		snprintf(advice, ADVICE_SIZE,
			 "the %s of the job's free memory that a cache may hold without a reaper; "
			 "set MRW_CACHE_REAPER, poll mrw_cache_fd(), or set max_bytes",
			 mrw_size_text(mrw_headroom_unattended_limit(&cache->commons->headroom)));
		break;
	case MRW_EVICT_FOR_WATCHES:
		snprintf(advice, ADVICE_SIZE,
			 "what the module lets this user watch; raise its max_user_bytes, "
			 "max_frame_bytes or max_watches");
		break;
	default:
		snprintf(advice, ADVICE_SIZE,
			 "RLIMIT_MEMLOCK or the device's room for regions; ask 'mrwatch doctor'");
	}
}

static void release_and_review(struct mrw_cache *cache, enum mrw_eviction reason)
{
	uint64_t percent = cost_of_evicting(cache);
	char advice[ADVICE_SIZE];

	if (percent < WARNING_PERCENT) {
		mrw_release_and_unlock(cache);
		return;
	}
	cache->review.warned = true;
	name_limit(cache, reason, advice);
	/* Unlock only now. If this is another thread's cache, it may be destroyed at once. */
	mrw_release_and_unlock(cache);
	mrw_log(MRW_LOG_WARN,
		"about %" PRIu64 "%% of gets miss because the buffers in use exceed %s", percent,
		advice);
}

static struct mrw_cache *cache_at(struct cds_list_head *link)
{
	return cds_list_entry(link, struct mrw_membership, link)->cache;
}

/*
 * With the group locked: the member that has most of what is short. Evicting from it keeps the
 * shares fair.
 */
static struct cds_list_head *largest_member(struct mrw_group *group, enum mrw_eviction reason)
{
	struct cds_list_head *largest = group->members.next, *link;
	uint64_t most = 0;

	cds_list_for_each(link, &group->members) {
		uint64_t share = share_of(cache_at(link), reason);

		if (share > most) {
			most = share;
			largest = link;
		}
	}
	return largest;
}

bool mrw_evict(struct mrw_group *group, struct mrw_amount amount, enum mrw_eviction reason)
{
	struct cds_list_head *first, *link;

	mrw_group_lock(group);
	first = largest_member(group, reason);
	link = first;
	do {
		if (link != &group->members && share_of(cache_at(link), reason)) {
			struct mrw_cache *cache = cache_at(link);

			mrw_lock(&cache->lock);
			if (evict_from(cache, amount, reason)) {
				mrw_group_unlock(group);
				release_and_review(cache, reason);
				return true;
			}
			mrw_unlock(&cache->lock);
		}
		link = link->next;
	} while (link != first);
	mrw_group_unlock(group);
	return false;
}

bool mrw_evict_own(struct mrw_cache *cache, struct mrw_amount amount, enum mrw_eviction reason)
{
	mrw_lock(&cache->lock);
	if (!evict_from(cache, amount, reason)) {
		mrw_unlock(&cache->lock);
		return false;
	}
	release_and_review(cache, reason);
	return true;
}

int mrw_cache_trim(struct mrw_cache *cache, size_t bytes, size_t *released)
{
	int err = mrw_check_cache(cache);
	struct mrw_amount rest = { 0, 0 };
	uint64_t done;

	if (err)
		return err;
	mrw_lock(&cache->lock);
	mrw_catch_up(cache);
	done = mrw_release_and_count(cache);
	rest.bytes = mrw_sub_or_zero(bytes, done);
	evict_from(cache, rest, MRW_EVICT_FOR_EXHAUSTION);
	done += mrw_release_and_count(cache);
	mrw_unlock(&cache->lock);
	mrw_reaper_wait(&cache->reaper);
	if (released)
		*released = done;
	return 0;
}
