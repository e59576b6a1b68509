/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The transitions between the states of a watch. Each keeps the watch's word, the tree and the
 * statistics consistent. The notifier makes them for mapping changes, and watch.c for requests from
 * user space. All need &mrw_space.lock.
 */
#ifndef MRW_STATE_H
#define MRW_STATE_H

#include "context.h"
#include "tree.h"

static inline void mrw_set_word(struct mrw_context *ctx, struct mrw_watch *watch, u64 value)
{
	lockdep_assert_held(&ctx->space->lock);
	if (ctx->front_end->narrow_words)
		WRITE_ONCE(*(u32 *)watch->word,
			   value > MRWATCH_WORD_SUSPECT ? mrw_narrow_token(value) : 0);
	else
		WRITE_ONCE(*(u64 *)watch->word, value);
}

static inline void mrw_issue_token(struct mrw_context *ctx, struct mrw_watch *watch)
{
	watch->state = MRW_VALID;
	watch->unmapped = false;
	watch->touched_start = ULONG_MAX;
	watch->touched_last = 0;
	if (watch->history)
		watch->history->count = 0;
	watch->token = ++ctx->last_token;
	mrw_set_word(ctx, watch, watch->token);
}

static inline void mrw_count_bytes(struct mrw_context *ctx, const struct mrw_watch *watch,
				   long sign)
{
	long bytes = sign * (long)(watch->last - watch->start + 1);

	ctx->stats.watched_bytes += bytes;
	if (watch->pinned)
		ctx->stats.pinned_bytes += bytes;
}

static inline void mrw_leave_tree(struct mrw_context *ctx, struct mrw_watch *watch)
{
	mrw_tree_remove(watch, &ctx->space->tree);
	ctx->space->tree_size--;
}

static inline void mrw_make_dead(struct mrw_context *ctx, struct mrw_watch *watch)
{
	mrw_set_word(ctx, watch, MRWATCH_WORD_DEAD);
	watch->state = MRW_DEAD;
	mrw_leave_tree(ctx, watch);
	mrw_count_bytes(ctx, watch, -1);
}

void mrw_revoke(struct mrw_context *ctx, struct mrw_watch *watch, enum mrw_state state);
void mrw_announce(struct mrw_space *space);

#endif /* MRW_STATE_H */
