// SPDX-License-Identifier: GPL-2.0-only
/* Arming, revalidating and ending watches. The protocol is described at struct mrw_space. */
#include <linux/capability.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "inflight.h"
#include "state.h"
#include "testing.h"
#include "trace.h"
#include "vma.h"

/*
 * How often to inspect a range that changes meanwhile. Two are normal: the first
 * may break copy-on-write, which is itself a change.
 */
#define MAX_ATTEMPTS 8

/*
 * Drops a reference to @watch. The last one frees its slot, and drops the lock for a time if there
 * are frame records to free.
 */
static void put_watch(struct mrw_context *ctx, struct mrw_watch *watch)
	__must_hold(&ctx->space->lock)
{
	if (--watch->users)
		return;
	if (unlikely(watch->history)) {
		mrw_history_free(ctx, watch->history);
		watch->history = NULL;
	}
	if (!mrw_frames_are_inline(&watch->frames)) {
		spin_unlock(&ctx->space->lock);
		mrw_frames_free(ctx, &watch->frames);
		spin_lock(&ctx->space->lock);
	}
	mrw_slot_release(&ctx->slots, watch);
}

/*
 * Makes @watch dead, and its id unknown to later requests. The caller must still put the reference
 * that the id held.
 */
static void retire(struct mrw_context *ctx, struct mrw_watch *watch)
{
	trace_mrwatch_unwatch(ctx, watch);
	if (watch->state != MRW_DEAD)
		mrw_make_dead(ctx, watch);
	watch->state = MRW_UNUSED;
	ctx->stats.watches--;
}

/*
 * Removes a watch that has no frame records. It never drops the lock, so a front end's @revoked
 * callback may call it.
 */
void mrw_watch_end_plain(struct mrw_context *ctx, struct mrw_watch *watch)
{
	retire(ctx, watch);
	mrw_slot_release(&ctx->slots, watch);
}
MRW_EXPORT(mrw_watch_end_plain);

/* Removes all the watches in @ids, or none if any id is unknown or repeated. */
int mrw_watch_end_all(struct mrw_context *ctx, const u64 *ids, u32 count)
{
	struct mrw_watch *watch, *list = NULL;
	int err = 0;
	u32 i, listed;

	spin_lock(&ctx->space->lock);
	for (listed = 0; listed < count; listed++) {
		watch = mrw_slot_find(ctx, ids[listed]);
		if (!watch || watch->listed) {
			err = watch ? -EINVAL : -ENOENT;
			break;
		}
		watch->listed = true;
	}
	for (i = 0; i < listed; i++) {
		watch = mrw_slot_find(ctx, ids[i]);
		watch->listed = false;
		if (err)
			continue;
		retire(ctx, watch);
		watch->next = list;
		list = watch;
	}
	while (list) {
		watch = list;
		list = watch->next;
		put_watch(ctx, watch);
	}
	spin_unlock(&ctx->space->lock);
	return err;
}

/*
 * Checks that no page of @watch has more than max_page_watches watches. @watch is in the tree
 * already, so that concurrent callers count each other. The lock is dropped between steps.
 *
 * The tree yields the watches that overlap [@from, end] in order of their start. Each step skips as
 * many as the cap allows, and looks at the next. If that one covers @from, so do all before it, and
 * the page is over the cap. Otherwise every page before its start is within the cap, and the next
 * step begins there.
 */
static int check_page_cap(struct mrw_context *ctx, const struct mrw_watch *watch)
	__must_hold(&ctx->space->lock)
{
	unsigned long from = watch->start;

	while (ctx->space->tree_size > ctx->max_page_watches) {
		struct mrw_watch *other = mrw_tree_iter_first(&ctx->space->tree, from, watch->last);
		u32 seen;

		for (seen = 0; other && seen < ctx->max_page_watches; seen++)
			other = mrw_tree_iter_next(other, from, watch->last);
		if (!other)
			break;
		if (other->start <= from)
			return -EMLINK;
		if (fatal_signal_pending(current))
			return -EINTR;

		from = other->start;
		spin_unlock(&ctx->space->lock);
		cond_resched();
		spin_lock(&ctx->space->lock);
	}
	return 0;
}

static int inspect(struct mrw_context *ctx, struct mrw_watch *watch, u32 flags,
		   struct mrw_survey *survey)
{
	int err;

	*survey = (struct mrw_survey){};
	if (!watch->pinned)
		return mrw_vmas_check(watch, watch->late, &survey->kinds);

	err = mrw_frames_record(ctx, watch, flags & MRWATCH_WATCH_WRITE, survey);
	/*
	 * The pages cannot be pinned. Give -EMEDIUMTYPE if this may be GPU memory, which a device
	 * may still register, and -EFAULT only for a bad range.
	 */
	if (err == -EFAULT)
		return mrw_vmas_check(watch, false, &survey->kinds) ?: err;
	return err;
}

/*
 * Inspects the range of a new watch, and repeats that until no change has arrived during an
 * inspection. After a return of 0 the caller may issue a token, because the lock has been held
 * since that was checked.
 *
 * Inspecting faults pages in and takes mmap_lock, so it must run without our lock, and the mapping
 * can change meanwhile. The watch is already in the tree as ARMING, so the notifier counts such
 * changes in it.
 */
static int inspect_undisturbed(struct mrw_context *ctx, struct mrw_watch *watch, u32 flags,
			       struct mrw_survey *survey) __must_hold(&ctx->space->lock)
{
	int attempt;

	for (attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		unsigned long changes;
		int err;

		err = mrw_inflight_wait(ctx->space, watch);
		if (err)
			return err;
		changes = watch->changes;
		watch->reprotected = false;

		spin_unlock(&ctx->space->lock);
		err = inspect(ctx, watch, flags, survey);
		mrw_testing_inspected(ctx, watch, changes, MRW_GATE_ARM);
		spin_lock(&ctx->space->lock);
		/*
		 * While it arms, a plain watch counts only unmaps. Any other change
		 * that began meanwhile has to end before the token is issued.
		 */
		if (!err && !watch->pinned)
			err = mrw_inflight_wait(ctx->space, watch);
		if (err)
			return err;

		if (watch->changes == changes && !(watch->reprotected && survey->kinds))
			return 0;
	}
	return -EAGAIN;
}

/*
 * Inspects the range of a late watch, once and without waiting. Its registration has pinned its
 * pages already. If they changed, a second inspection would succeed on the new pages, and hide that
 * the registration is stale.
 */
static int inspect_once(struct mrw_context *ctx, struct mrw_watch *watch, struct mrw_survey *survey)
	__must_hold(&ctx->space->lock)
{
	int err = mrw_inflight_check(ctx->space, watch);

	if (err)
		return err;

	spin_unlock(&ctx->space->lock);
	err = inspect(ctx, watch, MRWATCH_WATCH_LATE, survey);
	mrw_testing_inspected(ctx, watch, 0, MRW_GATE_ARM);
	spin_lock(&ctx->space->lock);
	if (!err && (watch->changes || (watch->reprotected && survey->kinds)))
		err = -EAGAIN;
	return err;
}

static int check_range(const struct mrwatch_watch *req, struct mrw_span *span)
{
	/*
	 * Strip the tag that a pointer may carry, because the kernel reports invalidations without
	 * it.
	 */
	unsigned long addr = untagged_addr((unsigned long)req->addr);
	unsigned long last = addr + req->length - 1;

	if (!req->length || last < addr)
		return -EINVAL;
	/* Not TASK_SIZE_MAX, which on arm64 can be more than this CPU's page tables cover. */
	if (last >= TASK_SIZE)
		return -EFAULT;

	span->start = addr & PAGE_MASK;
	span->last = last | ~PAGE_MASK;

	/*
	 * Refuse a range that RLIMIT_MEMLOCK could never let the caller register. Faulting it in
	 * would only risk the OOM killer.
	 */
	if ((req->flags & MRWATCH_WATCH_PINNED) &&
	    mrw_page_count(span->start, span->last) > rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT &&
	    !capable(CAP_IPC_LOCK))
		return -EFBIG;
	return 0;
}

static int arm(struct mrw_context *ctx, struct mrwatch_watch *req, struct mrw_span span,
	       struct mrw_history *history, struct mrw_survey *survey)
	__must_hold(&ctx->space->lock)
{
	struct mrw_watch *watch = mrw_slot_take(ctx);
	int err;

	if (IS_ERR(watch)) {
		mrw_history_free(ctx, history);
		return PTR_ERR(watch);
	}

	watch->history = history;
	watch->start = span.start;
	watch->last = span.last;
	watch->state = MRW_ARMING;
	watch->pinned = req->flags & MRWATCH_WATCH_PINNED;
	watch->late = req->flags & MRWATCH_WATCH_LATE;
	watch->reprotected = false;
	watch->changes = 0;
	watch->users = 1;
	watch->addr = req->addr;
	watch->length = req->length;
	watch->cookie = req->cookie;
	mrw_tree_insert(watch, &ctx->space->tree);
	ctx->space->tree_size++;

	err = check_page_cap(ctx, watch);
	if (!err)
		err = watch->late ? inspect_once(ctx, watch, survey) :
				    inspect_undisturbed(ctx, watch, req->flags, survey);
	if (err) {
		mrw_leave_tree(ctx, watch);
		watch->state = MRW_UNUSED;
		put_watch(ctx, watch);
		return err;
	}

	watch->kinds = survey->kinds;
	mrw_issue_token(ctx, watch);
	ctx->stats.watches++;
	mrw_count_bytes(ctx, watch, 1);
	req->id = watch->id;
	req->token = watch->token;
	if (ctx->front_end->armed)
		ctx->front_end->armed(ctx, watch);
	return 0;
}

/* The caller has checked the flags, and is in the context's address space. */
int mrw_watch_arm(struct mrw_context *ctx, struct mrwatch_watch *req, struct mrw_survey *survey)
{
	struct mrw_history *history = NULL;
	struct mrw_span span;
	int err = check_range(req, &span);

	if (!err && unlikely(req->flags & MRWATCH_WATCH_TRACED)) {
		history = mrw_history_alloc(ctx);
		err = PTR_ERR_OR_ZERO(history);
	}
	if (!err) {
		spin_lock(&ctx->space->lock);
		err = arm(ctx, req, span, history, survey);
		spin_unlock(&ctx->space->lock);
	}
	trace_mrwatch_watch(ctx, req, err);
	return err;
}
MRW_EXPORT(mrw_watch_arm);

/*
 * Revalidates a suspect watch. After a return of 0 it is no longer suspect: it is valid or dead, or
 * another thread has removed it.
 */
static int settle_suspect(struct mrw_context *ctx, struct mrw_watch *watch, bool may_fault)
	__must_hold(&ctx->space->lock)
{
	int attempt;

	for (attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		struct mrw_span touched;
		unsigned long changes;
		bool unmapped;
		int err;

		err = mrw_inflight_wait(ctx->space, watch);
		if (watch->state != MRW_SUSPECT)
			return 0;
		if (err)
			return err;
		changes = watch->changes;
		unmapped = watch->unmapped;
		touched = (struct mrw_span){ watch->touched_start, watch->touched_last };

		spin_unlock(&ctx->space->lock);
		if (unmapped)
			err = mrw_vmas_check_remapped(touched);
		if (!err)
			err = mrw_frames_compare(watch, touched, may_fault);
		mrw_testing_inspected(ctx, watch, changes, MRW_GATE_REVALIDATE);
		spin_lock(&ctx->space->lock);
		if (watch->state != MRW_SUSPECT)
			return 0;

		if (err == -ESTALE && !watch->history) {
			ctx->stats.revalidations++;
			ctx->stats.failed_revalidations++;
			mrw_revoke(ctx, watch, MRW_DEAD);
			mrw_announce(ctx->space);
			return 0;
		}
		if (err)
			return err;
		if (watch->changes == changes) {
			ctx->stats.revalidations++;
			mrw_issue_token(ctx, watch);
			return 0;
		}
	}
	return -EAGAIN;
}

int mrw_watch_revalidate(struct mrw_context *ctx, struct mrwatch_revalidate *req)
{
	struct mrw_watch *watch;
	int err = -ENOENT;

	spin_lock(&ctx->space->lock);
	watch = mrw_slot_find(ctx, req->id);
	if (!watch)
		goto unlock;

	watch->users++;
	err = 0;
	if (watch->state == MRW_SUSPECT)
		err = settle_suspect(ctx, watch, !(req->flags & MRWATCH_REVALIDATE_NOFAULT));
	if (watch->state == MRW_VALID)
		req->token = watch->token;
	else if (watch->state == MRW_DEAD)
		err = -ESTALE;
	else if (watch->state == MRW_UNUSED)
		err = -ENOENT;
	put_watch(ctx, watch);
unlock:
	spin_unlock(&ctx->space->lock);
	trace_mrwatch_revalidate(ctx, req, err);
	return err;
}

static int find_changed(struct mrw_context *ctx, struct mrw_watch *watch, struct mrwatch_check *req)
	__must_hold(&ctx->space->lock)
{
	unsigned long addr = untagged_addr((unsigned long)req->addr);
	struct mrw_span asked = { addr & PAGE_MASK, (addr + req->length - 1) | ~PAGE_MASK }, span;
	const struct mrwatch_change *change;
	int attempt, found;

	if (!watch->history || !req->length || addr < watch->start || addr > watch->last ||
	    req->length - 1 > watch->last - addr)
		return -EINVAL;
	/*
	 * A change under way, such as a migration, can unmap a page and then put it back. So look
	 * again if a page seems changed and a change arrived meanwhile.
	 */
	for (attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		unsigned long changes;

		if (mrw_inflight_wait(ctx->space, watch) == -EINTR)
			return -EINTR;
		changes = watch->changes;
		span = asked;
		spin_unlock(&ctx->space->lock);
		found = mrw_frames_find_changed(watch, &span);
		spin_lock(&ctx->space->lock);
		if (found <= 0 || watch->changes == changes)
			break;
	}
	if (found < 0)
		return found;

	change = found ? mrw_history_blame(watch->history, span.start) : NULL;
	req->change = change ? *change : (struct mrwatch_change){ .syscall = -1 };
	req->addr = span.start;
	req->length = found ? span.last - span.start + 1 : 0;
	return 0;
}

int mrw_watch_check(struct mrw_context *ctx, struct mrwatch_check *req)
{
	struct mrw_watch *watch;
	int err = -ENOENT;

	spin_lock(&ctx->space->lock);
	watch = mrw_slot_find(ctx, req->id);
	if (watch) {
		watch->users++;
		err = find_changed(ctx, watch, req);
		put_watch(ctx, watch);
	}
	spin_unlock(&ctx->space->lock);
	return err;
}
