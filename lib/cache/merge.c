// SPDX-License-Identifier: MIT
/*
 * Deciding when a miss is merged with its neighbours.
 *
 * Always taking the union of overlapping regions would register a whole array again for every
 * window that slides over it. So a miss earns credit for the bytes that it asked for, and a merge
 * spends credit on the bytes that it registers beyond them. In any order of access, the bytes
 * cached over time are then at most twice those that misses asked for.
 *
 * Only regions with the same access are merged, and only while they are valid. So no page is
 * exposed with an access that nobody asked for.
 */
#include "base/safeguard.h"
#include "cache/merge.h"
#include "cache/release.h"

/*
 * Credit pays for registering each byte about once more. Spending it as soon as it is earned would
 * leave many small regions, none with enough credit for a further merge. So most merges wait until
 * they can join this many regions, of which none is larger than all the others together.
 */
#define MANY_REGIONS 16

struct rules {
	const struct mrw_index_list *list;
	uint64_t max_bytes;
	unsigned int page_shift;
	bool thrifty; /* the cache has many regions */
};

enum side {
	BELOW,
	ABOVE
};

/* Returns the next entry on @side of the address @last, if it overlaps @reach and is valid. */
static struct mrw_entry *next_in_chain(const struct mrw_index_list *list, enum side side,
				       uintptr_t last, struct mrw_range reach)
{
	struct mrw_entry *entry;

	if (side == ABOVE)
		entry = mrw_index_above(list, last);
	else
		entry = last ? mrw_index_floor(list, last - 1) : NULL;
	if (!entry || entry->start >= reach.end || entry->end <= reach.start)
		return NULL;
	return mrw_entry_valid(entry) ? entry : NULL;
}

/* Widen the miss on one side, and return what is left of @credit. */
static uint64_t extend(const struct rules *rules, struct mrw_merge *merge, enum side side,
		       uint64_t credit)
{
	const struct mrw_index_list *list = rules->list;
	size_t first = merge->nr_neighbours, count = 0, largest = 0, total = 0;
	size_t base = mrw_range_len(merge->merged);
	struct mrw_range reach = merge->merged;
	uint64_t left = credit;
	struct mrw_entry *entry = next_in_chain(list, side, merge->asked.start, reach);

	while (entry && count < MRW_MERGE_REACH) {
		bool worthwhile;
		size_t len;

		merge->neighbours[first + count].entry = entry;
		merge->neighbours[first + count++].token = entry->proof.token;
		credit += (uint64_t)entry->merge_credit << rules->page_shift;
		total += mrw_entry_len(entry);
		if (mrw_entry_len(entry) > largest)
			largest = mrw_entry_len(entry);
		if (entry->start < reach.start)
			reach.start = entry->start;
		if (entry->end > reach.end)
			reach.end = entry->end;
		len = mrw_range_len(reach);
		if (len > rules->max_bytes)
			break;

		entry = next_in_chain(list, side, entry->start, reach);
		if (len - base > credit)
			continue;
		/*
		 * If no further neighbour overlaps, merge without waiting for MANY_REGIONS. A small
		 * cache always does so. A large one does if the credit left over would pay for
		 * registering the result once more.
		 */
		worthwhile = !entry && (!rules->thrifty || credit - (len - base) >= len);
		if (worthwhile || (count >= MANY_REGIONS && largest <= total / 2)) {
			merge->merged = reach;
			merge->nr_neighbours = first + count;
			left = credit - (len - base);
		}
	}
	return left;
}

void mrw_plan_merge(struct mrw_cache *cache, struct mrw_merge *merge,
		    const struct mrw_request *request)
{
	struct rules rules;

	merge->asked = mrw_round_out(mrw_request_range(request), cache->page_size);
	merge->merged = merge->asked;
	merge->nr_neighbours = 0;
	if (!cache->merge || !cache->table.amount.regions)
		return;
	rules.list = mrw_index_list(&cache->table.index, request->access);
	if (!rules.list || !mrw_index_overlaps(rules.list, merge->asked))
		return;
	rules.page_shift = cache->table.index.page_shift;
	rules.thrifty = cache->table.amount.regions >= MANY_REGIONS;
	rules.max_bytes = load_relaxed(&cache->budget->limit.bytes);
	if (cache->backend.max_region_bytes)
		rules.max_bytes = mrw_min(rules.max_bytes, cache->backend.max_region_bytes);
	extend(&rules, merge, ABOVE, extend(&rules, merge, BELOW, mrw_range_len(merge->asked)));
}

bool mrw_merge_still_valid(const struct mrw_merge *merge)
{
	for (size_t i = 0; i < merge->nr_neighbours; i++) {
		const struct mrw_entry *entry = merge->neighbours[i].entry;

		if (entry->proof.token != merge->neighbours[i].token || !mrw_entry_valid(entry))
			return !mrw_safeguard(MRW_RECHECK_MERGED);
	}
	return true;
}

bool mrw_make_way(struct mrw_cache *cache, struct mrw_entry *entry, size_t asked_bytes)
{
	const struct mrw_index_list *list =
		mrw_index_list(&cache->table.index, mrw_entry_access(entry));
	unsigned int page_shift = cache->table.index.page_shift;
	uint64_t credit = asked_bytes;
	uintptr_t below = entry->end;
	struct mrw_entry *other;

	while (list && below && (other = mrw_index_floor(list, below - 1)) &&
	       other->end > entry->start) {
		bool valid = mrw_entry_valid(other);

		below = other->start;
		if (other->start <= entry->start && other->end >= entry->end) {
			if (valid)
				return false;
			mrw_invalidate(cache, other);
		} else if (other->start >= entry->start && other->end <= entry->end) {
			credit += (uint64_t)other->merge_credit << page_shift;
			cache->stats.merges++;
			mrw_retire(cache, other);
		} else if (other->start < entry->start) {
			break;
		}
	}
	credit = mrw_sub_or_zero(credit, mrw_entry_len(entry) - asked_bytes);
	entry->merge_credit = (uint32_t)mrw_min(credit >> page_shift, UINT32_MAX);
	return true;
}
