// SPDX-License-Identifier: MIT
/* Queueing suspect entries, and taking them a block at a time. */
#include "cache/suspects.h"

void mrw_suspects_add(struct mrw_suspects *suspects, struct mrw_entry *entry)
{
	struct mrw_block *block = mrw_block_of(entry);

	block->suspects |= mrw_entry_bit(entry);
	if (block->next_suspect || block == suspects->last)
		return;
	*(suspects->last ? &suspects->last->next_suspect : &suspects->first) = block;
	suspects->last = block;
}

static void begin_turn(struct mrw_suspects *suspects)
{
	struct mrw_block *block = suspects->first;

	suspects->first = block->next_suspect;
	if (!suspects->first)
		suspects->last = NULL;
	block->next_suspect = NULL;
	suspects->current = block;
	suspects->due = block->suspects;
}

struct mrw_entry *mrw_suspects_take(struct mrw_suspects *suspects)
{
	struct mrw_entry *entry;

	if (suspects->due)
		suspects->due &= suspects->current->suspects;
	while (!suspects->due) {
		if (!suspects->first)
			return NULL;
		begin_turn(suspects);
	}
	entry = &suspects->current->entries[__builtin_ctzll(suspects->due)];
	suspects->due &= suspects->due - 1;
	mrw_suspects_remove(entry);
	return entry;
}
