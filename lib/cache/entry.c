// SPDX-License-Identifier: MIT
#include "cache/entry.h"

void mrw_entry_pool_init(struct mrw_entry_pool *pool)
{
	CDS_INIT_LIST_HEAD(&pool->free);
}

void mrw_entry_pool_destroy(struct mrw_entry_pool *pool)
{
	mrw_arena_destroy(&pool->arena);
}

struct mrw_entry *mrw_entry_alloc(struct mrw_entry_pool *pool, struct mrw_cache *cache)
{
	static const uint64_t dead_word;
	struct mrw_entry *entry;

	if (!cds_list_empty(&pool->free)) {
		entry = cds_list_first_entry(&pool->free, struct mrw_entry, link);
		cds_list_del(&entry->link);
		return entry;
	}
	entry = mrw_arena_alloc(&pool->arena, sizeof(*entry));
	if (!entry)
		return NULL;
	entry->counted.entry = MRW_REGION_COUNTED;
	entry->token = MRW_NO_TOKEN;
	entry->word = &dead_word;
	entry->cache = cache;
	entry->refs = MRW_REFS_CLOSED;
	CDS_INIT_LIST_HEAD(&entry->suspect_link);
	return entry;
}

void mrw_entry_free(struct mrw_entry_pool *pool, struct mrw_entry *entry)
{
	cds_list_add(&entry->link, &pool->free);
}
