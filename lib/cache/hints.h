/* SPDX-License-Identifier: MIT */
/*
 * The hints: a hash table from an address to an entry that has served it. A hit looks here before
 * it searches the index.
 *
 * A hint may be wrong, and every hit checks the entry that it finds. So any thread may write a hint
 * without a lock, and none ever has to be removed. An outgrown table stays mapped until the cache
 * is destroyed, since a hit may still be reading it.
 *
 * The hash key is the address without its low bits. How many are dropped is the "scale": 12 at
 * scale 0, and two more at each further scale. Three hints of the right scale thus cover an entry
 * of any size. Each key has a set of MRW_HINT_WAYS places, its "ways".
 */
#ifndef MRW_CACHE_HINTS_H
#define MRW_CACHE_HINTS_H

#include "cache/entry.h"

#define MRW_HINT_WAYS 4
#define MRW_HINT_TABLES 16

struct mrw_hint_table {
	uint64_t size; /* constant, but reads as 0 once the table is outgrown */
	struct mrw_entry *hints[] __attribute__((aligned(MRW_CACHE_LINE)));
};

struct mrw_hints {
	struct mrw_hint_table *table;
	uint32_t scales; /* a bit for each scale above 0 that has ever been used */
	unsigned int nr_tables;
	uint64_t room; /* the table grows when the cache has more entries than this */
	struct mrw_hint_table *tables[MRW_HINT_TABLES];
};

/*
 * The ways of one hash key. Way 0 is the key's "home", and is the only one that the first step of a
 * get looks at.
 */
struct mrw_hint_set {
	struct mrw_entry **hints;
	size_t home;
};

static inline uintptr_t mrw_hint_key(uintptr_t addr, unsigned int scale)
{
	return addr >> 12 >> 2 * scale;
}

static inline struct mrw_hint_set mrw_hint_set(const struct mrw_hints *hints, uintptr_t addr,
					       unsigned int scale)
{
	/* Pairs with grow(). */
	struct mrw_hint_table *table = load_acquire(&hints->table);
	/* Fibonacci hashing keeps evenly spaced buffers apart. */
	uint32_t hash = (uint32_t)mrw_hint_key(addr, scale) * 0x9e3779b9U;

	return (struct mrw_hint_set){ table->hints, hash * table->size >> 32 };
}

static inline struct mrw_entry **mrw_hint(struct mrw_hint_set set, unsigned int way)
{
	return &set.hints[set.home ^ way];
}

int mrw_hints_init(struct mrw_hints *hints);
void mrw_hints_destroy(struct mrw_hints *hints);

/*
 * Adds a hint for @addr at scale 0. If every way points at a cached entry, one is replaced only if
 * @displace is true.
 */
void mrw_hints_set(struct mrw_hints *hints, uintptr_t addr, struct mrw_entry *entry, bool displace);

/*
 * Adds a hint at the scale that suits the size of @entry, so that its other addresses find it too.
 */
void mrw_hints_cover(struct mrw_hints *hints, uintptr_t addr, struct mrw_entry *entry);

/* Moves @entry into the home way of @addr at scale 0. */
void mrw_hints_promote(struct mrw_hints *hints, uintptr_t addr, struct mrw_entry *entry);

/* Under the cache's lock. True if there is now a larger table, which starts empty. */
bool mrw_hints_grow(struct mrw_hints *hints);

#endif /* MRW_CACHE_HINTS_H */
