/* SPDX-License-Identifier: MIT */
/*
 * An arena: an allocator for the cache's own records. Its memory is freed only all at once, and
 * reads as zero in a forked child.
 *
 * It never calls malloc(), because it runs under the cache's lock. In manual mode the program's
 * allocator may be waiting for that lock, in mrw_cache_invalidate(), with its own lock held.
 */
#ifndef MRW_CACHE_ARENA_H
#define MRW_CACHE_ARENA_H

#include <stddef.h>

/* All zero is an empty arena. */
struct mrw_arena {
	struct mrw_arena_chunk *chunks; /* newest first */
	char *fresh;
	size_t room;
};

/*
 * A small block of zeros, or NULL. Blocks are packed from the start of a page, so
 * their sizes decide how they are aligned.
 */
void *mrw_arena_alloc(struct mrw_arena *arena, size_t size);
void mrw_arena_destroy(struct mrw_arena *arena);

#endif /* MRW_CACHE_ARENA_H */
