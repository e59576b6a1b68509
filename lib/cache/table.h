/* SPDX-License-Identifier: MIT */
/*
 * The table: every structure that lists the cached entries, and the misses that are about to add
 * one. Hits read @hints and @index without a lock. All else is under the cache's lock.
 */
#ifndef MRW_CACHE_TABLE_H
#define MRW_CACHE_TABLE_H

#include "cache/hints.h"
#include "cache/index.h"
#include "cache/policy.h"
#include "cache/suspects.h"

/* The pages that a miss is registering. */
struct mrw_pending {
	struct cds_list_head link;
	struct mrw_range range;
	bool cancelled; /* an invalidation or a flush has covered some of them since */
};

struct mrw_table {
	struct mrw_hints hints;
	struct mrw_index index __attribute__((aligned(MRW_CACHE_LINE)));
	struct cds_list_head pending __attribute__((aligned(MRW_CACHE_LINE)));
	struct mrw_suspects suspects;
	struct mrw_amount amount; /* also read without the lock */
	struct mrw_policy policy;
};

#define mrw_table_for_each(entry, next, table) \
	cds_list_for_each_entry_safe(entry, next, &(table)->policy.entries, link)

int mrw_table_init(struct mrw_table *table, size_t page_size, unsigned int permission_access);
void mrw_table_destroy(struct mrw_table *table);

/*
 * Makes @entry visible to hits, with a hint at @addr. The entry starts with one reference, for the
 * miss that made it. Returns 0 or -ENOMEM.
 */
int mrw_table_insert(struct mrw_table *table, struct mrw_entry *entry, struct mrw_proof proof,
		     uintptr_t addr);

/*
 * Takes @entry out of the table, so that no later get can hold it. Returns true if a slot may still
 * hold it, which only a barrier and a scan can tell.
 */
bool mrw_table_remove(struct mrw_table *table, struct mrw_entry *entry);

/* Keep the misses that overlap these addresses from being cached. */
void mrw_table_cancel(struct mrw_table *table, uintptr_t first, uintptr_t last);

static inline void mrw_table_add_pending(struct mrw_table *table, struct mrw_pending *pending,
					 struct mrw_range range)
{
	pending->range = range;
	pending->cancelled = false;
	cds_list_add(&pending->link, &table->pending);
}

#endif /* MRW_CACHE_TABLE_H */
