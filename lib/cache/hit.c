// SPDX-License-Identifier: MIT
/*
 * Gets and puts that take no lock.
 *
 * A get reads an entry's token, checks its range, access and word, holds it,
 * and reads the token again. A token is never used twice and is withdrawn
 * before the entry changes, so if it is still there, all that was read belongs
 * together, and whoever retires the entry later will see the hold.
 */
#include "cache/internal.h"
#include "cache/rcu.h"
#include "safeguard.h"

/* A hint costs other threads a cache line, so a full set changes rarely. */
#define DISPLACE_EVERY 16

static inline bool can_hit(const struct mrw_entry *entry, uintptr_t addr, size_t len,
			   unsigned int access, uint64_t *token)
{
	if (unlikely(!entry))
		return false;
	/* Pairs with the store that publishes or retires the entry. */
	*token = load_acquire(&entry->token);
	return likely(mrw_entry_serves(entry, addr, len, access)) &&
	       likely(mrw_entry_word(entry) == *token);
}

static inline void hold_in_slot(struct mrw_region *slot, struct mrw_entry *entry)
{
	mrw_race_point(MRW_BEFORE_HOLD);
	store_release(&slot->entry, entry);
	/* Pairs with mrw_lanes_barrier(). */
	compiler_barrier();
}

static bool hold_counted(struct mrw_entry *entry)
{
	uint32_t refs;

	mrw_race_point(MRW_BEFORE_HOLD);
	refs = load_relaxed(&entry->refs);
	do {
		if (refs & MRW_REFS_CLOSED)
			return false;
	} while (!compare_swap(&entry->refs, &refs, refs + 1));
	return true;
}

static inline bool confirm_hold(struct mrw_entry *entry, uint64_t token)
{
	if (unlikely(load_acquire(&entry->token) != token) && mrw_safeguard(MRW_RECHECK_AFTER_HOLD))
		return false;
	if (unlikely(!load_relaxed(&entry->referenced)))
		store_relaxed(&entry->referenced, true);
	return true;
}

static inline void count_hit(struct mrw_lane *lane)
{
	store_relaxed(&lane->hits, lane->hits + 1);
}

static struct mrw_entry *search_index(struct mrw_cache *cache, uintptr_t addr, size_t len,
				      unsigned int access)
{
	struct mrw_entry *entry;

	if (!cache->rcu)
		return NULL;
	mrw_rcu_read_lock();
	entry = mrw_index_find(&cache->index, addr, len, access);
	mrw_rcu_read_unlock();
	return entry;
}

/* @lane is NULL for a thread that has none. */
static struct mrw_entry *search(struct mrw_cache *cache, struct mrw_lane *lane, uintptr_t addr,
				size_t len, unsigned int access, uint64_t *token)
{
	struct mrw_entry *entry;

	for (unsigned int way = 0; way < MRW_HINT_WAYS; way++) {
		entry = load_acquire(mrw_hint(&cache->hints, addr, way));
		if (can_hit(entry, addr, len, access, token))
			return entry;
	}

	entry = lane ? lane->recent : NULL;
	if (!can_hit(entry, addr, len, access, token)) {
		entry = search_index(cache, addr, len, access);
		if (!can_hit(entry, addr, len, access, token))
			return NULL;
	}
	if (lane)
		lane->recent = entry;
	mrw_hints_set(&cache->hints, addr, entry, lane && lane->hits % DISPLACE_EVERY == 0);
	return entry;
}

static struct mrw_lane *joined_lane(struct mrw_cache *cache)
{
	struct mrw_lane *lane = mrw_own_lane(&cache->lanes);

	if (likely(lane->next))
		return lane;

	/* Get liburcu's system calls over with, in the thread's first call. */
	if (cache->rcu) {
		mrw_rcu_read_lock();
		mrw_rcu_read_unlock();
	}
	if (!cache->lanes.usable || !mrw_claim_lane_number())
		return NULL;
	mrw_cache_lock(cache);
	mrw_lanes_join(&cache->lanes);
	mrw_cache_unlock(cache);
	return mrw_own_lane(&cache->lanes);
}

struct mrw_region *mrw_try_hit(struct mrw_cache *cache, uintptr_t addr, size_t len,
			       unsigned int access)
{
	struct mrw_region *region;
	struct mrw_entry *entry;
	struct mrw_lane *lane;
	uint64_t token;

	if (!cache->lockless)
		return NULL;
	lane = joined_lane(cache);
	entry = search(cache, lane, addr, len, access, &token);
	if (!entry)
		return NULL;

	region = lane ? mrw_lane_free_slot(lane) : NULL;
	if (region)
		hold_in_slot(region, entry);
	else if (hold_counted(entry))
		region = &entry->counted;
	else
		return NULL;
	if (!confirm_hold(entry, token)) {
		mrw_put(region);
		return NULL;
	}

	if (lane)
		count_hit(lane);
	else
		add_relaxed(&cache->laneless_hits, 1);
	return region;
}

/* Out of line, so that mrw_get() saves no register. */
static __attribute__((noinline, cold)) int get_again(struct mrw_cache *cache, void *addr,
						     size_t len, unsigned int access,
						     struct mrw_region **region)
{
	mrw_put(mrw_own_lane(&cache->lanes)->next);
	return mrw_get_slowly(cache, addr, len, access, region);
}

/* The commonest case of mrw_try_hit(): the first hint and the first slot. */
int mrw_get(struct mrw_cache *cache, void *addr, size_t len, unsigned int access,
	    struct mrw_region **region)
{
	struct mrw_region *slot;
	struct mrw_entry *entry;
	struct mrw_lane *lane;
	uint64_t token;

	if (unlikely(!cache) || unlikely(!region))
		goto slowly;
	lane = mrw_own_lane(&cache->lanes);
	slot = lane->next; /* NULL in a forked child too */
	if (unlikely(!slot) || unlikely(load_acquire(&slot->entry)))
		goto slowly;
	entry = load_acquire(mrw_hint(&cache->hints, (uintptr_t)addr, 0));
	if (!can_hit(entry, (uintptr_t)addr, len, access, &token))
		goto slowly;

	hold_in_slot(slot, entry);
	if (!confirm_hold(entry, token))
		return get_again(cache, addr, len, access, region);
	count_hit(lane);
	*region = slot;
	return 0;

slowly:
	return mrw_get_slowly(cache, addr, len, access, region);
}

static bool needs_release(const struct mrw_entry *entry)
{
	return load_acquire(&entry->token) == MRW_NO_TOKEN ||
	       mrw_entry_word(entry) == MRWATCH_WORD_DEAD;
}

/* In both of these the hold, until it is dropped, keeps the cache alive. */
static __attribute__((noinline)) void put_counted(struct mrw_entry *entry)
{
	struct mrw_cache *cache = entry->cache;
	uint32_t refs = load_relaxed(&entry->refs);

	if (cache->lockless && !needs_release(entry))
		while (!(refs & MRW_REFS_CLOSED))
			if (compare_swap(&entry->refs, &refs, refs - 1))
				return;

	mrw_cache_lock(cache);
	__atomic_sub_fetch(&entry->refs, 1, __ATOMIC_RELEASE);
	mrw_note_put(cache, entry);
	mrw_cache_unlock_and_release(cache);
}

static __attribute__((noinline)) void put_invalid(struct mrw_region *slot, struct mrw_entry *entry)
{
	struct mrw_cache *cache = entry->cache;

	if (!needs_release(entry)) {
		store_release(&slot->entry, NULL);
		return;
	}
	mrw_cache_lock(cache);
	store_release(&slot->entry, NULL);
	mrw_note_put(cache, entry);
	mrw_cache_unlock_and_release(cache);
}

void mrw_put(struct mrw_region *region)
{
	struct mrw_entry *entry;

	if (unlikely(!region))
		return;
	entry = load_relaxed(&region->entry); /* NULL in a forked child */
	if (unlikely(!entry))
		return;
	if (unlikely(region == &entry->counted)) {
		put_counted(entry);
		return;
	}

	store_release(&region->entry, (struct mrw_entry *)((char *)entry + MRW_SLOT_LEAVING));
	/* Pairs with mrw_lanes_barrier(): it sees that, or we see its retiring. */
	compiler_barrier();
	mrw_race_point(MRW_DURING_PUT);
	if (likely(mrw_entry_valid(entry)))
		store_release(&region->entry, NULL);
	else
		put_invalid(region, entry);
}

static const struct mrw_entry *entry_of(const struct mrw_region *region)
{
	static const struct mrw_entry none;
	const struct mrw_entry *entry = region ? load_relaxed(&region->entry) : NULL;

	return entry ? entry : &none;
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
