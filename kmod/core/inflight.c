// SPDX-License-Identifier: GPL-2.0-only
/* Waiting for invalidations to end. */
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "account.h"
#include "inflight.h"
#include "params.h"
#include "space.h"
#include "testing.h"

/* A callback searches the table, so its size bounds the callback's work. */
#define MAX_CAPACITY 4096
#define GROWTH 4

void mrw_inflight_init(struct mrw_inflight *inflight)
{
	inflight->table = inflight->first;
	inflight->capacity = ARRAY_SIZE(inflight->first);
}

static size_t table_cost(unsigned int capacity)
{
	return mrw_allocation_cost(capacity * sizeof(struct mrw_invalidation));
}

static void free_table(struct mrw_space *space, struct mrw_invalidation *table,
		       unsigned int capacity)
{
	if (table == space->inflight.first)
		return;
	kvfree(table);
	mrw_account_refund(space->account, table_cost(capacity));
}

void mrw_inflight_destroy(struct mrw_space *space)
{
	free_table(space, space->inflight.table, space->inflight.capacity);
}

/*
 * Enlarges the table if invalidations have spilled from it. This may drop the lock. If there is no
 * memory the table stays as it is, which only makes waits longer.
 */
static void grow_if_spilled(struct mrw_space *space) __must_hold(&space->lock)
{
	struct mrw_inflight *inflight = &space->inflight;
	unsigned int capacity = GROWTH * inflight->capacity;
	struct mrw_invalidation *table;

	if (!inflight->spilled || inflight->count < inflight->capacity / 2 ||
	    capacity > MAX_CAPACITY || mrw_account_charge(space->account, table_cost(capacity)))
		return;
	spin_unlock(&space->lock);
	table = kvmalloc_array(capacity, sizeof(*table), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	spin_lock(&space->lock);
	if (table && capacity > inflight->capacity) {
		memcpy(table, inflight->table, inflight->count * sizeof(*table));
		swap(table, inflight->table);
		swap(capacity, inflight->capacity);
	}
	spin_unlock(&space->lock);
	free_table(space, table, capacity);
	spin_lock(&space->lock);
}

static bool overlaps(struct mrw_span span, const struct mrw_watch *watch)
{
	return span.start <= watch->last && watch->start <= span.last;
}

static bool inflight_overlaps(const struct mrw_inflight *inflight, const struct mrw_watch *watch)
{
	unsigned int i;

	for (i = 0; i < inflight->count; i++)
		if (overlaps(inflight->table[i].span, watch))
			return true;
	return inflight->spilled && overlaps(inflight->spill, watch);
}

static noinline int sleep_until_settled(struct mrw_space *space, const struct mrw_watch *watch)
	__must_hold(&space->lock)
{
	long left = msecs_to_jiffies(READ_ONCE(mrw_limits.wait_ms));
	struct wait_queue_entry wait;
	int err;

	init_wait(&wait);
	mrw_testing_count_waiter(1);
	do {
		prepare_to_wait(&space->settled, &wait, TASK_KILLABLE);
		spin_unlock(&space->lock);
		left = schedule_timeout(left);
		spin_lock(&space->lock);
		err = inflight_overlaps(&space->inflight, watch) ? -EAGAIN : 0;
		if (fatal_signal_pending(current))
			err = -EINTR;
	} while (err == -EAGAIN && left);
	finish_wait(&space->settled, &wait);
	mrw_testing_count_waiter(-1);
	return err;
}

/*
 * Returns 0 if no invalidation in flight overlaps @watch, and -EAGAIN otherwise. In the second case
 * it may have dropped the lock, so the caller must keep the watch's slot from being released.
 */
int mrw_inflight_check(struct mrw_space *space, const struct mrw_watch *watch)
	__must_hold(&space->lock)
{
	lockdep_assert_held(&space->lock);
	if (likely(!inflight_overlaps(&space->inflight, watch)))
		return 0;
	grow_if_spilled(space);
	return -EAGAIN;
}

/* As mrw_inflight_check(), but waits up to max_wait_ms for the invalidations to end. */
int mrw_inflight_wait(struct mrw_space *space, const struct mrw_watch *watch)
	__must_hold(&space->lock)
{
	if (likely(!mrw_inflight_check(space, watch)) ||
	    !inflight_overlaps(&space->inflight, watch))
		return 0;
	return sleep_until_settled(space, watch);
}
