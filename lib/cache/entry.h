/* SPDX-License-Identifier: MIT */
/*
 * An entry is the cache's record of one registration. This file also has the pool that entries come
 * from.
 *
 * An entry's memory is never used for anything else until the cache is destroyed. So a hit, which
 * takes no lock, may safely read an entry that has been retired or reused. hit.h says how the hit
 * finds that out.
 */
#ifndef MRW_CACHE_ENTRY_H
#define MRW_CACHE_ENTRY_H

#include <mrwatch/cache.h>
#include <urcu/compiler.h>
#include <urcu/list.h>

#include "cache/amount.h"
#include "cache/arena.h"
#include "device/protocol.h"

/*
 * A bit of @refs that is set unless the entry is cached. A hit may then not add a reference, and a
 * put must take the lock.
 */
#define MRW_REFS_CLOSED (1U << 31)

/*
 * Marks are flags in @marked_access, above the access bits. The fast path of a hit compares the
 * whole field with the requested access. So a marked entry fails that test and goes to mrw_hit(),
 * which removes the mark. The fast path thus never has to write to an entry.
 */
#define MRW_UNREFERENCED (1ULL << 32) /* no hit since eviction last looked */
#define MRW_IN_NO_SLOT (1ULL << 33) /* every holder so far was counted in @refs */
#define MRW_UNTRIED (1ULL << 34) /* no hit since it entered a duel; see policy.h */
#define MRW_IDLE_MARKS (MRW_UNREFERENCED | MRW_UNTRIED)
#define MRW_MARKS (MRW_IDLE_MARKS | MRW_IN_NO_SLOT)

enum mrw_entry_state {
	MRW_ENTRY_PRIVATE, /* free, or being registered or released by one thread */
	MRW_ENTRY_UNCACHED, /* held by the one get that made it */
	MRW_ENTRY_CACHED, /* in the table */
	MRW_ENTRY_RETIRED, /* out of the table, and perhaps still held */
};

/*
 * The handle that a get returns. It is either a slot of some thread's lane, or the @counted field
 * of the entry itself. A slot points at the entry that it holds, or is MRW_REGION_FREE. A @counted
 * field is always MRW_REGION_COUNTED. Both read as NULL in a forked child.
 */
struct mrw_region {
	struct mrw_entry *entry;
};

#define MRW_REGION_FREE ((struct mrw_entry *)2)
#define MRW_REGION_COUNTED ((struct mrw_entry *)4)

static inline bool mrw_is_entry(const struct mrw_entry *value)
{
	return (uintptr_t)value > (uintptr_t)MRW_REGION_COUNTED;
}

/* A transparent huge page has at most 2^13 base pages. */
#define MRW_MARGIN_BITS 13

/*
 * An entry's footprint, as the pages that its pin holds beyond its own range; see held.h. @before
 * and @after are the rest of the huge pages at its two ends.
 */
struct mrw_held {
	uint32_t before : MRW_MARGIN_BITS;
	uint32_t after : MRW_MARGIN_BITS;
	/* 0 if the footprint is zero; else there are up to 2^@rest / 4 further pages. */
	uint32_t rest : 6;
};

/*
 * A program may have a million entries, so each byte counts. State that few entries need at a time
 * is kept in their block instead.
 */
struct mrw_entry {
	/* What a hit reads. */
	struct mrw_proof proof; /* withdrawn unless the entry is cached */
	uintptr_t start;
	uintptr_t end;
	uint64_t marked_access;
	void *handle;
	struct mrw_entry *next; /* in the index */
	struct mrw_region counted; /* the handle of the holders that are counted in @refs */

	/* The rest is under the cache's lock, except @refs, which is atomic. */
	struct cds_list_head link;
	uint64_t watch; /* in kernel mode the watch's id, or 0; in manual mode the word itself */
	uint32_t refs;
	uint32_t merge_credit; /* in pages; see merge.c */
	struct mrw_held held;
	uint8_t state;
	bool refused; /* the backend's dereg said -EBUSY */
	bool in_window : 1; /* this and the next two belong to policy.c */
	bool reused : 1;
	uint8_t duels;
};

/*
 * Entries are allocated in aligned blocks, so an entry's address gives its block. @suspects and
 * @in_slots have a bit for each entry of the block, and are under the cache's lock.
 */
struct mrw_block {
	struct mrw_cache *cache;
	struct mrw_block *next_suspect;
	uint64_t suspects;
	uint64_t scan; /* the last scan of the lanes that found any of these entries */
	uint64_t in_slots; /* the entries that this scan found */
	struct mrw_entry entries[];
};

#define MRW_BLOCK_SIZE 4096
#define MRW_BLOCK_ENTRIES ((MRW_BLOCK_SIZE - sizeof(struct mrw_block)) / sizeof(struct mrw_entry))

_Static_assert(MRW_BLOCK_ENTRIES <= 64, "a block's sets have 64 bits");

static inline struct mrw_block *mrw_block_of(const struct mrw_entry *entry)
{
	return (struct mrw_block *)((uintptr_t)entry & -(uintptr_t)MRW_BLOCK_SIZE);
}

static inline uint64_t mrw_entry_bit(const struct mrw_entry *entry)
{
	return 1ULL << (entry - mrw_block_of(entry)->entries);
}

struct mrw_entry_pool {
	struct cds_list_head free;
	struct mrw_arena arena;
	struct mrw_cache *owner;
};

/* All under the cache's lock. */
void mrw_entry_pool_init(struct mrw_entry_pool *pool, struct mrw_cache *owner);
void mrw_entry_pool_destroy(struct mrw_entry_pool *pool);
bool mrw_entry_pool_grow(struct mrw_entry_pool *pool);

/*
 * Makes sure that the pool has an entry for the next miss, which then need not map memory. If a
 * miss asked for an unmapped range, a new mapping could land in that very hole. The registration
 * would then succeed, and hand out a key to the cache's own records.
 */
static inline bool mrw_entry_pool_refill(struct mrw_entry_pool *pool)
{
	return likely(!cds_list_empty(&pool->free)) || mrw_entry_pool_grow(pool);
}

static inline struct mrw_entry *mrw_entry_alloc(struct mrw_entry_pool *pool)
{
	struct mrw_entry *entry;

	if (!mrw_entry_pool_refill(pool))
		return NULL;
	entry = cds_list_first_entry(&pool->free, struct mrw_entry, link);
	cds_list_del(&entry->link);
	return entry;
}

static inline void mrw_entry_free(struct mrw_entry_pool *pool, struct mrw_entry *entry)
{
	cds_list_add(&entry->link, &pool->free);
}

static inline struct mrw_range mrw_entry_range(const struct mrw_entry *entry)
{
	return (struct mrw_range){ entry->start, entry->end };
}

static inline size_t mrw_entry_len(const struct mrw_entry *entry)
{
	return entry->end - entry->start;
}

static inline unsigned int mrw_entry_access(const struct mrw_entry *entry)
{
	return (unsigned int)load_relaxed(&entry->marked_access);
}

static inline bool mrw_entry_valid(const struct mrw_entry *entry)
{
	return mrw_proof_holds(&entry->proof);
}

/* True if the entry's watch is dead, or if the entry is not cached. */
static inline bool mrw_entry_dead(const struct mrw_entry *entry)
{
	return mrw_proof_word_is(&entry->proof, MRWATCH_WORD_DEAD);
}

static inline bool mrw_entry_has_mark(const struct mrw_entry *entry, uint64_t marks)
{
	return load_acquire(&entry->marked_access) & marks;
}

/* Sets @marks, and returns the marks that the entry had before. */
static inline uint64_t mrw_entry_mark(struct mrw_entry *entry, uint64_t marks)
{
	return __atomic_fetch_or(&entry->marked_access, marks, __ATOMIC_ACQ_REL) & MRW_MARKS;
}

/*
 * Writes only if there is a mark to remove, so that hits do not take the cache line from each
 * other.
 */
static inline void mrw_entry_unmark(struct mrw_entry *entry, uint64_t marks)
{
	if (mrw_entry_has_mark(entry, marks))
		__atomic_fetch_and(&entry->marked_access, ~marks, __ATOMIC_ACQ_REL);
}

/*
 * Does the entry cover the range? False for an empty or wrapping one. The acquire loads, here and
 * in the next function, pair with the stores that fill in a reused entry.
 */
static inline bool mrw_entry_covers(const struct mrw_entry *entry, uintptr_t addr, size_t len)
{
	return likely(!is_above_acquire(&entry->start, addr)) && likely(addr + len > addr) &&
	       likely(!is_below_acquire(&entry->end, addr + len));
}

/*
 * Can the entry serve a request for @access? It must have every requested bit, and must match the
 * request in the bits of *@strict. That is a pointer so that an exact match never loads it. Unless
 * @marked is true, an entry with any mark is refused.
 */
static inline bool mrw_entry_allows(const struct mrw_entry *entry, unsigned int access,
				    const unsigned int *strict, bool marked)
{
	unsigned int difference;

	if (!marked && likely(is_equal_acquire(&entry->marked_access, (uint64_t)access)))
		return true;
	if (!marked && load_relaxed(&entry->marked_access) > UINT32_MAX)
		return false;
	difference = (unsigned int)load_acquire(&entry->marked_access) ^ access;
	return !(difference & access) && !(difference & *strict);
}

#endif /* MRW_CACHE_ENTRY_H */
