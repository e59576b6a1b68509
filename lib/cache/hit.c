// SPDX-License-Identifier: MIT
/* The general hit: all that a get can do without the lock once its fast path has failed. */
#include "cache/hit.h"

static bool can_hit(const struct mrw_cache *cache, const struct mrw_entry *entry,
		    const struct mrw_request *request, uint64_t *token)
{
	return mrw_hit_check(cache, entry, request->addr, request->len, request->access, true,
			     token) &&
	       mrw_proof_word_is(&entry->proof, *token);
}

static struct mrw_entry *search_index(struct mrw_cache *cache, struct mrw_request *request,
				      uint64_t *token)
{
	struct mrw_index *index = &cache->table.index;
	/* Pairs with the store of the version that follows each change to the index. */
	uint64_t version = load_acquire(&index->version);
	struct mrw_entry *nearest = NULL;
	struct mrw_entry *entry =
		mrw_index_find(index, request->addr, request->len, request->access, &nearest);

	if (!entry) {
		request->absent_from = version;
		request->nearest = nearest;
	}
	return can_hit(cache, entry, request, token) ? entry : NULL;
}

/*
 * Searches the hints of every scale, starting with *@scale, and then the index. *@scale receives
 * the scale that served, or -1 if none did.
 */
static struct mrw_entry *search(struct mrw_cache *cache, int *scale, struct mrw_request *request,
				uint64_t *token)
{
	struct mrw_hints *hints = &cache->table.hints;
	uint32_t scales = load_relaxed(&hints->scales) | 1;

	do {
		struct mrw_hint_set set = mrw_hint_set(hints, request->addr, *scale);

		for (unsigned int way = 0; way < MRW_HINT_WAYS; way++) {
			struct mrw_entry *entry = load_acquire(mrw_hint(set, way));

			if (can_hit(cache, entry, request, token))
				return entry;
		}
		scales &= ~(1U << *scale);
		*scale = __builtin_ffs((int)scales) - 1;
	} while (scales);
	return search_index(cache, request, token);
}

/* Returns this thread's lane, joining it to the cache if need be, or NULL if it cannot have one. */
static struct mrw_lane *joined_lane(struct mrw_cache *cache)
{
	struct mrw_lane *lane = mrw_own_lane(&cache->lanes);

	if (!load_relaxed(&cache->lanes.usable))
		return NULL;
	if (likely(lane->nr_slots))
		return lane;
	if (!mrw_claim_lane_number())
		return NULL;
	mrw_lock(&cache->lock);
	mrw_lanes_join(&cache->lanes);
	mrw_unlock(&cache->lock);
	return mrw_own_lane(&cache->lanes);
}

static struct mrw_region *hold_in_slot(struct mrw_lane *lane, struct mrw_region *slot,
				       struct mrw_entry *entry, uint64_t token)
{
	/* Pairs with mrw_table_remove(). */
	mrw_entry_unmark(entry, MRW_MARKS);
	if (mrw_hit_in_slot(lane, slot, entry, token))
		return slot;
	mrw_put(slot);
	return NULL;
}

static struct mrw_region *hold_counted(struct mrw_lanes *lanes, struct mrw_lane *lane,
				       struct mrw_entry *entry, uint64_t token)
{
	uint32_t refs;

	mrw_race_point(MRW_BEFORE_HOLD);
	refs = load_relaxed(&entry->refs);
	do {
		if (refs & MRW_REFS_CLOSED)
			return NULL;
	} while (!compare_swap(&entry->refs, &refs, refs + 1));
	if (!mrw_hit_confirm(entry, token)) {
		mrw_put(&entry->counted);
		return NULL;
	}
	mrw_entry_unmark(entry, MRW_IDLE_MARKS);
	if (lane)
		lane->hits++;
	else
		add_relaxed(&lanes->other_hits, 1);
	return &entry->counted;
}

/*
 * Makes the next get of @addr faster. @scale is that of the hint which served this one, or -1 if
 * the index did.
 */
static void improve_hints(struct mrw_hints *hints, struct mrw_lane *lane, int scale, uintptr_t addr,
			  struct mrw_entry *entry)
{
	if (scale < 0)
		mrw_hints_cover(hints, addr, entry);
	if (!lane)
		return;
	if (scale >= 0)
		lane->scale = scale;
	if (mrw_note_detour(lane, addr)) {
		lane->candidate = 0;
		mrw_hints_promote(hints, addr, entry);
	}
}

struct mrw_region *mrw_hit(struct mrw_cache *cache, struct mrw_request *request)
{
	struct mrw_region *region;
	struct mrw_entry *entry;
	struct mrw_lane *lane;
	uint64_t token;
	int scale;

	if (!cache->lockless)
		return NULL;
	lane = joined_lane(cache);
	scale = lane ? (int)lane->scale : 0;
	entry = search(cache, &scale, request, &token);
	if (!entry)
		return NULL;

	region = lane ? mrw_lane_find_slot(lane) : NULL;
	if (region)
		region = hold_in_slot(lane, region, entry, token);
	else
		region = hold_counted(&cache->lanes, lane, entry, token);
	if (region)
		improve_hints(&cache->table.hints, lane, scale, request->addr, entry);
	return region;
}
