/* SPDX-License-Identifier: GPL-2.0-only */
/* The queue of events that /dev/mrwatch shares with user space. */
#ifndef MRW_RING_H
#define MRW_RING_H

#include "core/context.h"

/* The consumer's page comes first in the file, and the ring after it. */
#define MRW_CONSUMER_PAGE 0
#define MRW_RING_PAGE 1

/**
 * struct mrw_ring - the event queue of /dev/mrwatch
 * @consumer: user space writes it, so it may hold anything
 * @shared: the ring as user space sees it
 * @head: the kernel's own copy; under &mrw_space.lock
 * @lost: likewise
 * @capacity: a power of two
 */
struct mrw_ring {
	struct mrwatch_consumer *consumer;
	struct mrwatch_ring *shared;
	u64 head;
	u64 lost;
	u32 capacity;
};

size_t mrw_ring_bytes(u32 capacity);
int mrw_ring_init(struct mrw_ring *ring, struct mrw_pages *store, u32 capacity);
void mrw_ring_destroy(struct mrw_ring *ring);
void mrw_ring_push(struct mrw_context *ctx, struct mrw_ring *ring, const struct mrw_watch *watch);
bool mrw_ring_has_news(struct mrw_context *ctx, struct mrw_ring *ring);
ssize_t mrw_ring_read(struct mrw_context *ctx, struct mrw_ring *ring,
		      struct mrwatch_event __user *events, size_t room);

#endif /* MRW_RING_H */
