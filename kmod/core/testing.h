/* SPDX-License-Identifier: GPL-2.0-only */
/* Hooks for forcing races. They compile to nothing without MRWATCH_TEST=y. */
#ifndef MRW_TESTING_H
#define MRW_TESTING_H

#include "context.h"

enum mrw_gate {
	MRW_GATE_START, /* words are revoked, and the pages have yet to change */
	MRW_GATE_END, /* the pages have changed, and the range is still in flight */
	MRW_GATE_ARM, /* a new watch is inspected and has no token yet */
	MRW_GATE_REVALIDATE, /* frames are compared, and there is no verdict yet */
	MRW_GATE_COUNT,
};

#ifdef MRWATCH_TEST
/* The kernel calls these in place of the notifier's own callbacks. */
#define MRW_TESTABLE(callback) callback##_wrapped
int mrw_invalidate_start_wrapped(struct mmu_notifier *notifier,
				 const struct mmu_notifier_range *range);
void mrw_invalidate_end_wrapped(struct mmu_notifier *notifier,
				const struct mmu_notifier_range *range);
void mrw_testing_inspected(struct mrw_context *ctx, struct mrw_watch *watch, unsigned long changes,
			   enum mrw_gate gate);
void mrw_testing_count_waiter(int change);
#else
#define MRW_TESTABLE(callback) callback

static inline void mrw_testing_inspected(struct mrw_context *ctx, struct mrw_watch *watch,
					 unsigned long changes, enum mrw_gate gate)
{
}

static inline void mrw_testing_count_waiter(int change)
{
}
#endif

#endif /* MRW_TESTING_H */
