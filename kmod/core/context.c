// SPDX-License-Identifier: GPL-2.0-only
/* Creating, starting, stopping and destroying a context, and printing its fdinfo. */
#include <linux/pid.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/timekeeping.h>

#include "compat.h"
#include "context.h"
#include "params.h"

/*
 * What a context is charged before it has a watch or a ring. It covers the front end's struct,
 * the file, the first nodes of the xarrays, and the mm_struct with its top page table, which a
 * context can keep after its process has gone.
 */
#define CONTEXT_BYTES (SZ_16K + PAGE_SIZE)

/*
 * Returns a unique number for a context. It is taken from the clock, because a plain counter would
 * tell each user how many contexts the other users have opened.
 */
static u64 next_number(void)
{
	static atomic64_t last_number;
	s64 now = ktime_get_ns(), last = atomic64_read(&last_number), number;

	do {
		number = max(now, last + 1);
	} while (!atomic64_try_cmpxchg(&last_number, &last, number));
	return number;
}

/* Binds a zeroed @ctx to the caller's address space and to the caller's account. */
int mrw_context_init(struct mrw_context *ctx, const struct mrw_front_end *front_end)
{
	int err;

	if (!current->mm)
		return -EBADF;
	ctx->account = mrw_account_open();
	if (!ctx->account)
		return -ENOMEM;
	err = mrw_account_charge(ctx->account, CONTEXT_BYTES);
	if (err) {
		mrw_account_put(ctx->account);
		return err;
	}

	mrw_slots_init(&ctx->slots);
	ctx->last_token = MRWATCH_WORD_SUSPECT;
	INIT_LIST_HEAD(&ctx->to_wake);
	init_waitqueue_head(&ctx->readers);
	ctx->front_end = front_end;
	ctx->mm = current->mm;
	mmgrab(ctx->mm);
	ctx->owner = get_task_pid(current, PIDTYPE_TGID);
	ctx->number = next_number();
	return 0;
}
MRW_EXPORT(mrw_context_init);

/*
 * Makes the context ready for watches, once. It takes over @space from mrw_space_join().
 * @pages must outlive the context.
 */
void mrw_context_start(struct mrw_context *ctx, struct mrw_space *space, struct mrw_pages *pages,
		       pgoff_t first_word_page)
{
	ctx->pages = pages;
	ctx->first_word_page = first_word_page;
	ctx->max_frame_bytes = READ_ONCE(mrw_limits.frame_bytes);
	ctx->max_page_watches = READ_ONCE(mrw_limits.page_watches);
	/* Pairs with the acquire in mrw_context_is_started(). */
	smp_store_release(&ctx->space, space);
}
MRW_EXPORT(mrw_context_start);

/*
 * Makes every watch dead, with an event for each. Afterwards no notifier callback can reach the
 * context. The process that closes the file last calls this, and then mrw_context_destroy().
 */
void mrw_context_stop(struct mrw_context *ctx)
{
	mrw_slots_destroy(ctx);
}
MRW_EXPORT(mrw_context_stop);

void mrw_context_destroy(struct mrw_context *ctx)
{
	if (ctx->space)
		mrw_space_leave(ctx->space);
	put_pid(ctx->owner);
	mmdrop(ctx->mm);
	mrw_account_refund(ctx->account, CONTEXT_BYTES);
	mrw_account_put(ctx->account);
}
MRW_EXPORT(mrw_context_destroy);

void mrw_context_show(struct mrw_context *ctx, struct seq_file *seq)
{
	struct mrw_stats stats = {};
	pid_t owner;

	if (mrw_context_is_started(ctx)) {
		spin_lock(&ctx->space->lock);
		stats = ctx->stats;
		spin_unlock(&ctx->space->lock);
	}

	rcu_read_lock();
	owner = pid_task(ctx->owner, PIDTYPE_TGID) ? pid_vnr(ctx->owner) : 0;
	rcu_read_unlock();

	seq_printf(seq, "mrwatch-device:\t%s\n", ctx->front_end->name);
	seq_printf(seq, "mrwatch-context:\t%llu\n", ctx->number);
	seq_printf(seq, "mrwatch-owner:\t%d\n", owner);
	seq_printf(seq, "mrwatch-watches:\t%llu\n", stats.watches);
	seq_printf(seq, "mrwatch-watched-bytes:\t%llu\n", stats.watched_bytes);
	seq_printf(seq, "mrwatch-pinned-bytes:\t%llu\n", stats.pinned_bytes);
	seq_printf(seq, "mrwatch-events:\t%llu\n", stats.events);
	seq_printf(seq, "mrwatch-lost-events:\t%llu\n", stats.lost_events);
	seq_printf(seq, "mrwatch-revalidations:\t%llu\n", stats.revalidations);
	seq_printf(seq, "mrwatch-failed-revalidations:\t%llu\n", stats.failed_revalidations);
	if (mrw_account_is_visible(ctx->account))
		seq_printf(seq, "mrwatch-user-bytes:\t%lu\n", mrw_account_bytes(ctx->account));
}
MRW_EXPORT(mrw_context_show);
