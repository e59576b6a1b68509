/* SPDX-License-Identifier: MIT */
/*
 * Keeping the stacks' idle registrations under the limits that really apply.
 *
 * This is decided before a stack's look-up. Inside ibv_reg_mr() it would be too late, since a
 * stack releases what it has dropped only at the start of a miss. If the buffer would not fit,
 * dead registrations go first. Only if that is not enough are the stacks told to drop live ones,
 * as if those had been unmapped. They release what is idle, and GPU memory is never touched.
 */
#ifndef ADAPTERS_ROOM_H
#define ADAPTERS_ROOM_H

#include "common/stack.h"

/* If not, the caller can skip make_room(). */
static inline bool room_may_be_short(size_t len)
{
	return unlikely(len > load_relaxed(&load_acquire(&the_process)->room.bytes_free));
}

/* Before a look-up in @cache. Returns whether the stacks were told to drop anything. */
bool make_room(struct cache *cache, const void *addr, size_t len);

/*
 * Makes each cache but @own release what it has dropped, if this thread may enter it. The caller
 * holds @flushing.
 */
void flush_caches(const struct cache *own);

/* Reads the limits, after lifting the soft one. It does nothing the second time. */
void room_start(void);

/* Could the kernel let so many more bytes be pinned? */
bool memlock_allows(uint64_t bytes);

/* These say what has changed. */
bool room_knows_device(const struct ibv_device *device);
void room_add_device(const struct ibv_device *device, uint64_t max_regions);
void room_note_queue(void);
void room_note_shortage(unsigned int cause);
void room_update(void);

#endif /* ADAPTERS_ROOM_H */
