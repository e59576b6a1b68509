// SPDX-License-Identifier: GPL-2.0-only
/* The life of a space: the first context makes it, and it is freed after the last has left. */
#include <linux/sched/signal.h>

#include "account.h"
#include "compat.h"
#include "notifier.h"
#include "params.h"
#include "space.h"
#include "testing.h"

/* Spaces that have not been freed yet. The module's code must stay until there is none. */
static atomic_t spaces;
static DECLARE_WAIT_QUEUE_HEAD(all_freed);

static struct mmu_notifier *alloc_space(struct mm_struct *mm)
{
	struct mrw_account *account = mrw_account_open();
	struct mrw_space *space;

	if (!account)
		return ERR_PTR(-ENOMEM);
	space = mrw_account_zalloc(account, sizeof(*space));
	if (IS_ERR(space)) {
		mrw_account_put(account);
		return ERR_CAST(space);
	}
	spin_lock_init(&space->lock);
	space->tree = RB_ROOT_CACHED;
	INIT_LIST_HEAD(&space->to_wake);
	mrw_inflight_init(&space->inflight);
	init_waitqueue_head(&space->settled);
	space->account = account;
	atomic_inc(&spaces);
	return &space->notifier;
}

/* Usually runs as an SRCU callback, and so may not sleep. */
static void free_space(struct mmu_notifier *notifier)
{
	struct mrw_space *space = mrw_notifier_space(notifier);
	struct mrw_account *account = space->account;

	WARN_ON_ONCE(space->tree_size);
	mrw_inflight_destroy(space);
	mrw_account_free(account, space, sizeof(*space));
	mrw_account_put(account);
	if (atomic_dec_and_test(&spaces))
		wake_up(&all_freed);
}

static const struct mmu_notifier_ops space_ops = {
	.invalidate_range_start = MRW_TESTABLE(mrw_invalidate_start),
	.invalidate_range_end = MRW_TESTABLE(mrw_invalidate_end),
	.release = mrw_invalidate_all,
	.alloc_notifier = alloc_space,
	.free_notifier = free_space,
};

/*
 * Registering a notifier fails if any signal is pending, and a profiler's timer
 * could make it fail every time. So block signals meanwhile. After SIGSTOP, which
 * cannot be blocked, the system call starts again.
 */
static struct mmu_notifier *get_notifier(void)
{
	struct mmu_notifier *notifier;
	sigset_t blocked, saved;

	siginitsetinv(&blocked, sigmask(SIGKILL) | sigmask(SIGSTOP));
	sigprocmask(SIG_BLOCK, &blocked, &saved);
	notifier = mmu_notifier_get(&space_ops, current->mm);
	sigprocmask(SIG_SETMASK, &saved, NULL);
	return notifier == ERR_PTR(-EINTR) ? ERR_PTR(restart_syscall()) : notifier;
}

/*
 * Counts one more context in the caller's space, and returns that or an error.
 *
 * This waits for mmap_lock, which the caller's other threads can hold for as long as they like.
 * So never call it from open(), which runs under the one mutex of all the node's misc devices.
 */
struct mrw_space *mrw_space_join(void)
{
	struct mmu_notifier *notifier = get_notifier();
	struct mrw_space *space;
	bool full;

	if (IS_ERR(notifier))
		return ERR_CAST(notifier);
	space = mrw_notifier_space(notifier);

	spin_lock(&space->lock);
	full = space->contexts >= READ_ONCE(mrw_limits.contexts);
	space->contexts += !full;
	spin_unlock(&space->lock);
	if (!full)
		return space;
	mmu_notifier_put(notifier);
	return ERR_PTR(-EUSERS);
}
MRW_EXPORT(mrw_space_join);

/* Any process may call this. The context that leaves must have no watch in the tree. */
void mrw_space_leave(struct mrw_space *space)
{
	spin_lock(&space->lock);
	space->contexts--;
	spin_unlock(&space->lock);
	mmu_notifier_put(&space->notifier);
}

/*
 * Waits until every space has been freed, so that the module can be unloaded.
 * mmu_notifier_synchronize() would not do: it waits for a grace period, but not for the SRCU
 * callbacks that other CPUs have queued.
 */
void mrw_spaces_wait_until_freed(void)
{
	wait_event(all_freed, !atomic_read(&spaces));
	/*
	 * The last free_space() may not have returned yet. It runs with softirqs off, which makes
	 * it an RCU reader, so a grace period waits for it.
	 */
	synchronize_rcu();
}
