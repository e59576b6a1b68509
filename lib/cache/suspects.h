/* SPDX-License-Identifier: MIT */
/*
 * The entries whose watches are suspect and have yet to be revalidated. Each is marked by a bit in
 * its block, and the blocks that have any form a queue. All of it is under the cache's lock.
 */
#ifndef MRW_CACHE_SUSPECTS_H
#define MRW_CACHE_SUSPECTS_H

#include "cache/entry.h"

struct mrw_suspects {
	struct mrw_block *first; /* the queue of blocks */
	struct mrw_block *last;
	struct mrw_block *current; /* the array of entries whose suspects are being taken */
	uint64_t due; /* its suspects when it left the queue, less those taken since */
};

void mrw_suspects_add(struct mrw_suspects *suspects, struct mrw_entry *entry);

/* Removes a suspect entry and returns it, or returns NULL if there is none. */
struct mrw_entry *mrw_suspects_take(struct mrw_suspects *suspects);

static inline void mrw_suspects_remove(struct mrw_entry *entry)
{
	struct mrw_block *block = mrw_block_of(entry);

	if (block->suspects)
		block->suspects &= ~mrw_entry_bit(entry);
}

/* Are any suspects waiting? This may still say yes after the last one was removed. */
static inline bool mrw_suspects_wait(const struct mrw_suspects *suspects)
{
	return suspects->first || suspects->due;
}

#endif /* MRW_CACHE_SUSPECTS_H */
