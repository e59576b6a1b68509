// SPDX-License-Identifier: MIT
#include "cache/entry.h"
#include "wiped.h"

#define FIRST_CHUNK_SIZE (64UL << 10)
#define LARGEST_CHUNK_SIZE (4UL << 20)

struct mrw_entry_chunk {
	struct mrw_entry_chunk *older;
	size_t size;
	/* Both lines of an entry then come in one adjacent-line prefetch. */
	struct mrw_entry entries[] __attribute__((aligned(2 * MRW_CACHE_LINE)));
};

void mrw_entry_pool_init(struct mrw_entry_pool *pool)
{
	CDS_INIT_LIST_HEAD(&pool->free);
}

void mrw_entry_pool_destroy(struct mrw_entry_pool *pool)
{
	while (pool->chunks) {
		struct mrw_entry_chunk *chunk = pool->chunks;

		pool->chunks = chunk->older;
		mrw_wiped_free(chunk, chunk->size);
	}
}

static bool add_chunk(struct mrw_entry_pool *pool)
{
	size_t size = pool->chunks ? 2 * pool->chunks->size : FIRST_CHUNK_SIZE;
	struct mrw_entry_chunk *chunk;

	if (size > LARGEST_CHUNK_SIZE)
		size = LARGEST_CHUNK_SIZE;
	chunk = mrw_wiped_alloc(size);
	if (!chunk)
		return false;
	chunk->size = size;
	chunk->older = pool->chunks;
	pool->chunks = chunk;
	pool->fresh = chunk->entries;
	pool->nr_fresh = (size - sizeof(*chunk)) / sizeof(struct mrw_entry);
	return true;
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
	if (!pool->nr_fresh && !add_chunk(pool))
		return NULL;

	pool->nr_fresh--;
	entry = pool->fresh++;
	entry->counted.entry = entry;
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
