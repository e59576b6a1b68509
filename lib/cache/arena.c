// SPDX-License-Identifier: MIT
/* Growing an arena by chunks that double in size, and freeing them. */
#include <stdbool.h>

#include "cache/arena.h"
#include "base/wiped.h"

#define FIRST_CHUNK_SIZE (64UL << 10)
#define LARGEST_CHUNK_SIZE (4UL << 20)

/* A chunk's header. It lies at the chunk's end, so that the first block is page-aligned. */
struct mrw_arena_chunk {
	struct mrw_arena_chunk *older;
	size_t size;
};

static bool add_chunk(struct mrw_arena *arena)
{
	size_t size = arena->chunks ? 2 * arena->chunks->size : FIRST_CHUNK_SIZE;
	struct mrw_arena_chunk *chunk;
	char *memory;

	if (size > LARGEST_CHUNK_SIZE)
		size = LARGEST_CHUNK_SIZE;
	memory = mrw_wiped_alloc(size);
	if (!memory)
		return false;
	chunk = (struct mrw_arena_chunk *)(memory + size) - 1;
	chunk->size = size;
	chunk->older = arena->chunks;
	*arena = (struct mrw_arena){ chunk, memory, size - sizeof(*chunk) };
	return true;
}

void *mrw_arena_alloc(struct mrw_arena *arena, size_t size)
{
	if (arena->room < size && !add_chunk(arena))
		return NULL;
	arena->room -= size;
	arena->fresh += size;
	return arena->fresh - size;
}

void mrw_arena_destroy(struct mrw_arena *arena)
{
	while (arena->chunks) {
		struct mrw_arena_chunk *chunk = arena->chunks;

		arena->chunks = chunk->older;
		mrw_wiped_free((char *)(chunk + 1) - chunk->size, chunk->size);
	}
}
