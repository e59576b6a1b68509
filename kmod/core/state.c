// SPDX-License-Identifier: GPL-2.0-only
/* Revoking a watch, and telling user space. */
#include <linux/poll.h>

#include "state.h"
#include "trace.h"

/* Makes a live watch suspect or dead. Call mrw_announce() before unlocking. */
void mrw_revoke(struct mrw_context *ctx, struct mrw_watch *watch, enum mrw_state state)
{
	if (state == MRW_DEAD) {
		mrw_make_dead(ctx, watch);
	} else {
		mrw_set_word(ctx, watch, MRWATCH_WORD_SUSPECT);
		watch->state = MRW_SUSPECT;
	}
	ctx->stats.events++;
	trace_mrwatch_revoke(ctx, watch);
	ctx->front_end->revoked(ctx, watch);
	if (list_empty(&ctx->to_wake))
		list_add(&ctx->to_wake, &ctx->space->to_wake);
}

/*
 * Makes the revocations so far visible to user space, and wakes the readers of their contexts. The
 * lock must still be held: only the lock keeps another process from freeing a context whose last
 * watch has just died.
 */
void mrw_announce(struct mrw_space *space)
{
	struct mrw_context *ctx, *next;

	lockdep_assert_held(&space->lock);
	/*
	 * Words and events become visible before the page tables change. Pairs
	 * with the acquire load of a word or of the ring's counters in user space.
	 */
	smp_mb();
	list_for_each_entry_safe(ctx, next, &space->to_wake, to_wake) {
		list_del_init(&ctx->to_wake);
		/*
		 * waitqueue_active() is safe here, because a reader queues itself first and then
		 * takes the lock to look for events.
		 */
		if (waitqueue_active(&ctx->readers))
			wake_up_interruptible_poll(&ctx->readers, EPOLLIN | EPOLLRDNORM);
	}
}
