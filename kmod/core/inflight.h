/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The table of invalidations in flight: those that have started and not yet ended.
 *
 * The kernel announces an invalidation once, before it changes any page. A watch that is armed or
 * revalidated after that would get no second call, and could be given a token for pages that are
 * about to go. So every invalidation is noted here until its end, and a thread that wants a token
 * waits for those that overlap its watch.
 *
 * The callbacks may not allocate. Invalidations that do not fit the table are merged into one span,
 * the spill, which can cause a needless wait but never a missed one. With hundreds of threads the
 * spill would cover everything and never end. So a thread that has to wait while there is a spill
 * enlarges the table.
 */
#ifndef MRW_INFLIGHT_H
#define MRW_INFLIGHT_H

#include <linux/mmu_notifier.h>

#include "span.h"

#define MRW_INFLIGHT_INLINE 64

struct mrw_space;
struct mrw_watch;

struct mrw_invalidation {
	const struct mmu_notifier_range *key;
	struct mrw_span span;
};

/**
 * struct mrw_inflight - the table; under &mrw_space.lock
 * @count: entries in @table
 * @capacity: room in @table
 * @spilled: invalidations that found @table full
 * @spill: covers all of those
 * @table: in no order
 * @first: serves as @table until that grows
 */
struct mrw_inflight {
	unsigned int count;
	unsigned int capacity;
	unsigned int spilled;
	struct mrw_span spill;
	struct mrw_invalidation *table;
	struct mrw_invalidation first[MRW_INFLIGHT_INLINE];
};

static inline void mrw_inflight_add(struct mrw_inflight *inflight,
				    const struct mmu_notifier_range *key, struct mrw_span span)
{
	if (likely(inflight->count < inflight->capacity)) {
		inflight->table[inflight->count++] = (struct mrw_invalidation){ key, span };
	} else if (inflight->spilled++) {
		inflight->spill.start = min(inflight->spill.start, span.start);
		inflight->spill.last = max(inflight->spill.last, span.last);
	} else {
		inflight->spill = span;
	}
}

static inline void mrw_inflight_remove(struct mrw_inflight *inflight,
				       const struct mmu_notifier_range *key)
{
	unsigned int i = inflight->count;

	while (i--) {
		if (inflight->table[i].key != key)
			continue;
		if (i != --inflight->count)
			inflight->table[i] = inflight->table[inflight->count];
		return;
	}
	if (inflight->spilled)
		inflight->spilled--;
}

void mrw_inflight_init(struct mrw_inflight *inflight);
void mrw_inflight_destroy(struct mrw_space *space);
int mrw_inflight_check(struct mrw_space *space, const struct mrw_watch *watch);
int mrw_inflight_wait(struct mrw_space *space, const struct mrw_watch *watch);

#endif /* MRW_INFLIGHT_H */
