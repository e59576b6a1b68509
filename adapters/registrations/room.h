/* SPDX-License-Identifier: MIT */
/*
 * Keeps the stacks' idle registrations within the limits on the process.
 *
 * Room is made before a stack's look-up. Inside ibv_reg_mr() it would be too late, since a stack
 * deregisters what it has dropped only at the start of a miss. If the buffer would not fit, stale
 * registrations are released first. Only if that is not enough are the stacks told to drop good
 * ones, as if their memory had been unmapped. The stacks then deregister those that are idle. GPU
 * memory is never dropped.
 */
#ifndef ADAPTERS_ROOM_H
#define ADAPTERS_ROOM_H

#include "common/stack.h"

/* Whether registering @len bytes might pass a limit. If not, the caller can skip make_room(). */
static inline bool room_may_be_short(size_t len)
{
	return unlikely(len > load_relaxed(&load_acquire(&the_process)->room.bytes_free));
}

/* Before a look-up in @cache. Returns whether the stacks were told to drop anything. */
bool make_room(struct cache *cache, const void *addr, size_t len);

/*
 * Make each cache but @own deregister what it has dropped, if this thread may call that cache. The
 * caller holds the process's mutex @flushing.
 */
void flush_caches(const struct cache *own);

/* Reads the limits, after lifting the soft one. It does nothing the second time. */
void room_start(void);

/* Could the kernel let so many more bytes be pinned? */
bool memlock_allows(uint64_t bytes);

/* The verbs layer calls these when it meets a device, a queue, a shortage or a registration. */
bool room_knows_device(const struct ibv_device *device);
void room_add_device(const struct ibv_device *device, uint64_t max_regions);
void room_note_queue(void);
void room_note_shortage(unsigned int cause);
void room_update(void);

#endif /* ADAPTERS_ROOM_H */
