/* SPDX-License-Identifier: GPL-2.0-only */
/* A space: what all the contexts of one address space share. */
#ifndef MRW_SPACE_H
#define MRW_SPACE_H

#include <linux/mmu_notifier.h>
#include <linux/rbtree.h>
#include <linux/spinlock.h>
#include <linux/wait.h>

#include "inflight.h"

/**
 * struct mrw_space - the watches of one address space
 * @notifier: the address space's one MMU notifier, shared by all its contexts
 * @lock: guards the fields from here to @contexts. In each context it also guards the
 *	watches, their words, the slots, the statistics and the queue of events
 * @tree: the live watches of every context, by address
 * @tree_size: the number of watches in @tree
 * @to_wake: contexts that have new events; empty whenever @lock is free
 * @inflight: invalidations under way
 * @contexts: how many have joined
 * @settled: woken when an invalidation ends
 * @account: pays for this struct and for @inflight
 *
 * While a word holds a token, the page tables map the pages that they mapped
 * when it was issued. Three rules keep that true:
 *
 * 1. An invalidation revokes words when it starts, before any page changes.
 * 2. Whoever wants a token first waits until no invalidation in flight overlaps
 *    the watch, since that may yet change pages without another callback.
 * 3. It then notes &mrw_watch.changes, looks at the pages without the lock, and
 *    issues the token only if that count is still the same.
 *
 * Lifetimes: each context that has joined holds one reference to @notifier. After the last
 * has left, the kernel frees the space once no callback is running, and nobody waits for that.
 * A callback reaches a context only through a watch in @tree, and forgets both before it lets
 * go of @lock. So a context can be freed as soon as it has taken its watches out of @tree.
 *
 * Lock order: a front end's mutex, &mrw_slots.grow_lock or mmap_lock, the locks
 * of reclaim and rmap, @lock, the wait queues. Reclaim takes @lock, so nothing
 * under it may allocate or touch user memory.
 */
struct mrw_space {
	struct mmu_notifier notifier;
	spinlock_t lock;
	struct rb_root_cached tree;
	unsigned long tree_size;
	struct list_head to_wake;
	struct mrw_inflight inflight;
	unsigned int contexts;
	wait_queue_head_t settled;
	struct mrw_account *account;
};

static inline struct mrw_space *mrw_notifier_space(struct mmu_notifier *notifier)
{
	return container_of(notifier, struct mrw_space, notifier);
}

struct mrw_space *mrw_space_join(void);
void mrw_space_leave(struct mrw_space *space);
void mrw_spaces_wait_until_freed(void);

#endif /* MRW_SPACE_H */
