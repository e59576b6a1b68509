// SPDX-License-Identifier: GPL-2.0-only
/* Recording the changes that reach a traced watch, and finding the one to blame. */
#include <asm/syscall.h>
#include <linux/compat.h>
#include <linux/cred.h>
#include <linux/pid.h>
#include <linux/sched/task_stack.h>
#include <linux/timekeeping.h>

#include "compat.h"
#include "context.h"
#include "history.h"

/* Returns an empty history, or an error. */
struct mrw_history *mrw_history_alloc(struct mrw_context *ctx)
{
	struct mrw_history *history = mrw_account_zalloc(ctx->account, sizeof(*history));

	if (!IS_ERR(history))
		current_euid_egid(&history->user, &history->group);
	return history;
}

void mrw_history_free(struct mrw_context *ctx, struct mrw_history *history)
{
	mrw_account_free(ctx->account, history, sizeof(*history));
}

static bool covers(const struct mrwatch_change *change, struct mrw_span span)
{
	return span.start >= change->addr && span.last - change->addr < change->length;
}

static const struct mrwatch_change *find_unmap(const struct mrw_history *history,
					       struct mrw_span span)
{
	const struct mrwatch_change *change;

	for (change = history->changes; change < history->changes + history->count; change++)
		if (change->kind == MRWATCH_CHANGE_UNMAP && covers(change, span))
			return change;
	return NULL;
}

/*
 * If the history is full, drops its oldest change that is not an unmap. Unmaps are kept because
 * they certainly take pages away, while most other changes do not. Returns whether there is room.
 */
static bool make_room(struct mrw_history *history)
{
	u32 i;

	for (i = 0; i < history->count && history->count == MRW_HISTORY_CHANGES; i++) {
		if (history->changes[i].kind == MRWATCH_CHANGE_UNMAP)
			continue;
		history->count--;
		memmove(&history->changes[i], &history->changes[i + 1],
			(history->count - i) * sizeof(*history->changes));
	}
	return history->count < MRW_HISTORY_CHANGES;
}

/*
 * May the watcher learn which system call the current task is in? This follows the rules of
 * ptrace(2).
 */
static bool may_see_current(const struct mrw_history *history)
{
	const struct cred *cred = current_cred();

	return uid_eq(cred->uid, history->user) && uid_eq(cred->euid, history->user) &&
	       uid_eq(cred->suid, history->user) && gid_eq(cred->gid, history->group) &&
	       gid_eq(cred->egid, history->group) && gid_eq(cred->sgid, history->group) &&
	       mrw_current_is_dumpable();
}

/*
 * Notes the current task as the cause of @change. Reclaim can run in any user's process, so the
 * task is named only if the watcher may see it.
 */
static void name_current(const struct mrw_context *ctx, const struct mrw_history *history,
			 struct mrwatch_change *change)
{
	struct pid_namespace *ns = ns_of_pid(ctx->owner);

	change->syscall = -1;
	if (current->flags & PF_KTHREAD) {
		change->flags = MRWATCH_CHANGE_BY_KERNEL;
		return;
	}
	if (!mrw_context_is_callers(ctx) && !may_see_current(history))
		return;
	change->pid = task_tgid_nr_ns(current, ns);
	change->tid = task_pid_nr_ns(current, ns);
	if (change->pid && !(current->flags & (PF_IO_WORKER | PF_EXITING)) && !in_compat_syscall())
		change->syscall = syscall_get_nr(current, task_pt_regs(current));
}

/*
 * Records a change, from the notifier. Returns false if the history shows @span as unmapped
 * already, in which case the change needs no event.
 */
bool mrw_history_note(const struct mrw_context *ctx, struct mrw_history *history,
		      struct mrw_span span, u32 kind)
{
	struct mrwatch_change *change;

	if (find_unmap(history, span))
		return false;
	if (!make_room(history))
		return true;
	change = &history->changes[history->count++];
	*change = (struct mrwatch_change){
		.addr = span.start,
		.length = span.last - span.start + 1,
		.time = ktime_get_ns(),
		.kind = kind,
	};
	name_current(ctx, history, change);
	return true;
}

/* The change that most likely took the page at @addr, or NULL. */
const struct mrwatch_change *mrw_history_blame(const struct mrw_history *history,
					       unsigned long addr)
{
	struct mrw_span page = { addr, addr };
	const struct mrwatch_change *change = find_unmap(history, page);
	u32 i;

	for (i = history->count; i-- && !change;)
		if (covers(&history->changes[i], page))
			change = &history->changes[i];
	return change;
}
