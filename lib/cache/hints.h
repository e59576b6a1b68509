/* SPDX-License-Identifier: MIT */
/*
 * A hash table from an address to the entry that last served it, in front of
 * the index. A hint proves nothing, so anyone may write one and nobody needs to
 * remove one. Tables stay mapped until the cache is destroyed.
 */
#ifndef MRW_HINTS_H
#define MRW_HINTS_H

#include "cache/entry.h"

#define MRW_HINT_WAYS 4
#define MRW_HINT_GRANULE_SHIFT 12
#define MRW_HINT_TABLES 16

struct mrw_hints {
	struct mrw_entry **table;
	unsigned int shift; /* 64 less the log of the table's size */
	unsigned int nr_tables;
	struct mrw_entry **tables[MRW_HINT_TABLES];
};

/* Way 0 is the only one that the fastest path looks at. */
static inline struct mrw_entry **mrw_hint(const struct mrw_hints *hints, uintptr_t addr,
					  unsigned int way)
{
	/* Fibonacci hashing keeps evenly spaced buffers apart. */
	uint64_t hash = (uint64_t)(addr >> MRW_HINT_GRANULE_SHIFT) * 0x9e3779b97f4a7c15ULL;
	/* Pairs with grow(): the table is at least as large as this says. */
	size_t home = hash >> load_acquire(&hints->shift);

	return &load_acquire(&hints->table)[home ^ way];
}

int mrw_hints_init(struct mrw_hints *hints);
void mrw_hints_destroy(struct mrw_hints *hints);

/* Without @displace, only a way that points at nothing cached is taken. */
void mrw_hints_set(struct mrw_hints *hints, uintptr_t addr, struct mrw_entry *entry, bool displace);

/* Under the cache's lock: grow to suit the entries on @cached, if possible. */
void mrw_hints_fit(struct mrw_hints *hints, struct cds_list_head *cached, uint64_t nr_cached);

#endif /* MRW_HINTS_H */
