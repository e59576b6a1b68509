// SPDX-License-Identifier: MIT
/* Setting up the pool of entries, and growing it by a block at a time. */
#include "cache/entry.h"

void mrw_entry_pool_init(struct mrw_entry_pool *pool, struct mrw_cache *owner)
{
	CDS_INIT_LIST_HEAD(&pool->free);
	pool->owner = owner;
	mrw_entry_pool_grow(pool);
}

void mrw_entry_pool_destroy(struct mrw_entry_pool *pool)
{
	mrw_arena_destroy(&pool->arena);
}

bool mrw_entry_pool_grow(struct mrw_entry_pool *pool)
{
	struct mrw_block *block = mrw_arena_alloc(&pool->arena, MRW_BLOCK_SIZE);

	if (!block)
		return false;
	block->cache = pool->owner;
	for (size_t i = MRW_BLOCK_ENTRIES; i--;) {
		struct mrw_entry *entry = &block->entries[i];

		entry->counted.entry = MRW_REGION_COUNTED;
		entry->refs = MRW_REFS_CLOSED;
		mrw_proof_withdraw(&entry->proof);
		mrw_entry_free(pool, entry);
	}
	return true;
}
