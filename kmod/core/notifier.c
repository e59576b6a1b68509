// SPDX-License-Identifier: GPL-2.0-only
/*
 * The MMU notifier's callbacks, which make watches suspect or dead. They can run in reclaim and in
 * other processes. So they allocate nothing, never sleep on another task, and do not assume that
 * the current task owns the address space.
 */
#include <linux/sched/signal.h>

#include "inflight.h"
#include "notifier.h"
#include "state.h"
#include "trace.h"

/* Watches to visit before letting go of the lock. */
#define REVOKE_BATCH 256

/*
 * Handles a change to a watch that is still being armed. If the change affects what arming has
 * inspected, it is counted, so that arming does not trust that inspection.
 *
 * For a pinned or late watch, arming relies on the pages. For a plain watch it relies only on the
 * VMAs, which stay as they are when just their pages change. A change of protection matters only
 * for some kinds of memory, and arming does not know the kinds yet, so it is noted separately.
 */
static void disturb(struct mrw_watch *watch, enum mrw_change change)
{
	bool needs_pages = watch->pinned || watch->late;

	if (change == MRW_CHANGE_PROTECTION)
		watch->reprotected = needs_pages;
	else if (needs_pages || change != MRW_CHANGE_PAGES)
		watch->changes++;
}

static bool is_fatal(const struct mrw_watch *watch, enum mrw_change change)
{
	if (watch->history)
		return change == MRW_CHANGE_EXIT;
	/*
	 * Discarding one shared huge page may be reported as an unmap of the whole
	 * gigabyte around it, so let revalidation decide.
	 */
	if (change == MRW_CHANGE_UNMAP && (watch->kinds & MRW_KIND_SHARED_HUGETLB))
		return !watch->pinned;
	return !watch->pinned || change == MRW_CHANGE_UNMAP || change == MRW_CHANGE_EXIT;
}

/* Returns whether the change deserves an event although the watch is suspect already. */
static bool note_in_history(struct mrw_context *ctx, struct mrw_watch *watch, struct mrw_span span,
			    enum mrw_change change)
{
	return change != MRW_CHANGE_PROTECTION &&
	       mrw_history_note(ctx, watch->history, span,
				change == MRW_CHANGE_UNMAP ? MRWATCH_CHANGE_UNMAP :
							     MRWATCH_CHANGE_PAGES);
}

static void apply_change(struct mrw_watch *watch, struct mrw_span span, enum mrw_change change)
{
	struct mrw_context *ctx = watch->ctx;
	bool news = watch->state == MRW_VALID;

	if (watch->state == MRW_ARMING) {
		disturb(watch, change);
		return;
	}
	if (change == MRW_CHANGE_PROTECTION && !watch->kinds)
		return;

	watch->changes++;
	if (is_fatal(watch, change)) {
		mrw_revoke(ctx, watch, MRW_DEAD);
		return;
	}

	span = (struct mrw_span){ max(span.start, watch->start), min(span.last, watch->last) };
	watch->touched_start = min(watch->touched_start, span.start);
	watch->touched_last = max(watch->touched_last, span.last);
	if (watch->history)
		news |= note_in_history(ctx, watch, span, change);
	else
		watch->unmapped |= change == MRW_CHANGE_UNMAP;
	if (news)
		mrw_revoke(ctx, watch, MRW_SUSPECT);
}

/*
 * Applies a change to every watch that overlaps @span, of which @watch is the first, and unlocks.
 * @range is NULL when the whole address space is being torn down.
 *
 * The lock is dropped after each batch, and the walk then resumes by address. The watches that
 * cover that address are visited again. That is harmless, and max_page_watches bounds their number.
 */
static noinline void revoke_and_unlock(struct mrw_space *space, struct mrw_watch *watch,
				       struct mrw_span span, const struct mmu_notifier_range *range)
	__releases(&space->lock)
{
	enum mrw_change change = range ? mrw_classify(range) : MRW_CHANGE_EXIT;
	bool may_sleep = !range || mmu_notifier_range_blockable(range);
	unsigned int visited = 0, covering = 0;
	unsigned long from = span.start;
	struct mrw_watch *next;
	u64 traced = 0;

	for (; watch; watch = next) {
		if (watch->start <= from)
			covering++;
		if (watch->start <= from || ++visited <= REVOKE_BATCH) {
			if (trace_mrwatch_invalidate_enabled() && range &&
			    watch->ctx->number != traced) {
				traced = watch->ctx->number;
				trace_mrwatch_invalidate(watch->ctx, range);
			}
			next = mrw_tree_iter_next(watch, from, span.last);
			apply_change(watch, span, change);
			continue;
		}
		from = watch->start;
		visited = 0;
		mrw_announce(space);
		spin_unlock(&space->lock);
		if (may_sleep)
			cond_resched();
		spin_lock(&space->lock);
		next = mrw_tree_iter_first(&space->tree, from, span.last);
	}
	mrw_announce(space);
	spin_unlock(&space->lock);
	/*
	 * For a shared page, the kernel goes straight on to the next process that maps it, which
	 * may have as many watches. So let other tasks run first.
	 */
	if (may_sleep && covering + visited > REVOKE_BATCH)
		cond_resched();
}

int mrw_invalidate_start(struct mmu_notifier *notifier, const struct mmu_notifier_range *range)
{
	struct mrw_span span = { range->start, range->end - 1 };
	struct mrw_space *space = mrw_notifier_space(notifier);
	struct mrw_watch *watch;

	if (mrw_classify(range) == MRW_CHANGE_HARMLESS)
		return 0;

	spin_lock(&space->lock);
	mrw_inflight_add(&space->inflight, range, span);
	watch = mrw_tree_iter_first(&space->tree, span.start, span.last);
	if (likely(!watch) || range->start >= range->end)
		spin_unlock(&space->lock);
	else
		revoke_and_unlock(space, watch, span, range);
	return 0;
}

void mrw_invalidate_end(struct mmu_notifier *notifier, const struct mmu_notifier_range *range)
{
	struct mrw_space *space = mrw_notifier_space(notifier);

	if (mrw_classify(range) == MRW_CHANGE_HARMLESS)
		return;

	spin_lock(&space->lock);
	mrw_inflight_remove(&space->inflight, range);
	/*
	 * waitqueue_active() needs no barrier here, because waiters queue themselves under the
	 * lock.
	 */
	if (unlikely(waitqueue_active(&space->settled)))
		wake_up_all(&space->settled);
	spin_unlock(&space->lock);
}

/* Runs at exit and at exec. */
void mrw_invalidate_all(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct mrw_space *space = mrw_notifier_space(notifier);
	struct mrw_span all = { 0, ULONG_MAX };

	spin_lock(&space->lock);
	revoke_and_unlock(space, mrw_tree_iter_first(&space->tree, all.start, all.last), all, NULL);
}
