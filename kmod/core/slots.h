/* SPDX-License-Identifier: GPL-2.0-only */
/* The table of watches, by id. */
#ifndef MRW_SLOTS_H
#define MRW_SLOTS_H

#include <linux/mutex.h>
#include <linux/xarray.h>

#include "watch.h"

/**
 * struct mrw_slots - the watches of a context, by the index of their word
 * @chunks: a page of watches each, kept until the context goes
 * @grow_lock: serialises growth
 * @recent: the chunk that was looked up last, or NULL
 * @recent_index: its place in @chunks
 * @free: slots that were used before
 * @fresh: first slot never used
 * @backed: slots that have memory and a word
 * @capacity: the cap
 * @generation: of the newest id
 */
struct mrw_slots {
	struct xarray chunks;
	struct mutex grow_lock;
	struct mrw_watch *recent;
	u32 recent_index;
	struct mrw_watch *free;
	u32 fresh;
	u32 backed;
	u32 capacity;
	u32 generation;
};

void mrw_slots_init(struct mrw_slots *slots);
void mrw_slots_destroy(struct mrw_context *ctx);
void mrw_slots_set_capacity(struct mrw_context *ctx, u32 capacity);
struct mrw_watch *mrw_slot_take(struct mrw_context *ctx);
struct mrw_watch *mrw_slot_find(struct mrw_context *ctx, u64 id);

/* Under &mrw_space.lock. */
static inline void mrw_slot_release(struct mrw_slots *slots, struct mrw_watch *watch)
{
	watch->next = slots->free;
	slots->free = watch;
}

#endif /* MRW_SLOTS_H */
