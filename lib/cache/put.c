// SPDX-License-Identifier: MIT
/* mrw_put(), and the functions that return a held region's handle and range. */
#include "base/safeguard.h"
#include "cache/release.h"

/* With the cache locked, after a hold has ended. */
static void note_put_and_unlock(struct mrw_cache *cache, struct mrw_entry *entry)
{
	if (entry->state != MRW_ENTRY_CACHED)
		mrw_retired_note_put(&cache->retired, entry);
	else if (mrw_entry_dead(entry))
		mrw_invalidate(cache, entry);
	mrw_release_and_unlock(cache);
}

/*
 * This function and the next take the cache's lock before they end a hold that needs further work.
 * mrw_cache_destroy() may run at the same time as a put, and frees the cache once nothing is held.
 */
static MRW_NOINLINE void put_counted(struct mrw_entry *entry)
{
	struct mrw_cache *cache = mrw_block_of(entry)->cache;
	uint32_t refs = load_relaxed(&entry->refs);

	if (cache->lockless && !mrw_entry_dead(entry))
		while (!(refs & MRW_REFS_CLOSED))
			if (compare_swap(&entry->refs, &refs, refs - 1))
				return;

	mrw_lock(&cache->lock);
	__atomic_sub_fetch(&entry->refs, 1, __ATOMIC_RELEASE);
	note_put_and_unlock(cache, entry);
}

static MRW_NOINLINE void put_dead(struct mrw_region *slot, struct mrw_entry *entry)
{
	struct mrw_cache *cache = mrw_block_of(entry)->cache;

	mrw_lock(&cache->lock);
	store_release(&slot->entry, MRW_REGION_FREE);
	note_put_and_unlock(cache, entry);
}

MRW_HOT_PATH void mrw_put(struct mrw_region *region)
{
	struct mrw_entry *entry;

	if (unlikely(!region))
		return;
	entry = load_relaxed(&region->entry);
	if (unlikely(!mrw_is_entry(entry))) {
		if (entry == MRW_REGION_COUNTED)
			put_counted(caa_container_of(region, struct mrw_entry, counted));
		return;
	}

	store_release(&region->entry, (struct mrw_entry *)((char *)entry + MRW_SLOT_LEAVING));
	/* Pairs with mrw_lanes_barrier(): its scan sees that store, or we see the entry dead. */
	compiler_barrier();
	mrw_race_point(MRW_DURING_PUT);
	if (unlikely(mrw_entry_dead(entry)))
		put_dead(region, entry);
	else
		store_release(&region->entry, MRW_REGION_FREE);
}

static const struct mrw_entry *entry_of(const struct mrw_region *region)
{
	static const struct mrw_entry none;
	const struct mrw_entry *entry = region ? load_relaxed(&region->entry) : NULL;

	if (likely(mrw_is_entry(entry)))
		return entry;
	return entry == MRW_REGION_COUNTED ? caa_container_of(region, struct mrw_entry, counted) :
					     &none;
}

void *mrw_region_handle(const struct mrw_region *region)
{
	return entry_of(region)->handle;
}

void *mrw_region_addr(const struct mrw_region *region)
{
	return (void *)entry_of(region)->start;
}

size_t mrw_region_len(const struct mrw_region *region)
{
	return mrw_entry_len(entry_of(region));
}
