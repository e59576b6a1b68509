/* SPDX-License-Identifier: GPL-2.0-only */
/* The changes that have reached a traced watch since its last token, and who made them. */
#ifndef MRW_HISTORY_H
#define MRW_HISTORY_H

#include <linux/mrwatch.h>
#include <linux/uidgid.h>

#include "span.h"

#define MRW_HISTORY_CHANGES 8

struct mrw_context;

/**
 * struct mrw_history - the changes that reached a traced watch; under &mrw_space.lock
 * @user: who armed the watch; only this user's processes are named in @changes
 * @group: that user's group, which a named process must have too
 * @count: entries in @changes
 * @changes: oldest first
 */
struct mrw_history {
	kuid_t user;
	kgid_t group;
	u32 count;
	struct mrwatch_change changes[MRW_HISTORY_CHANGES];
};

struct mrw_history *mrw_history_alloc(struct mrw_context *ctx);
void mrw_history_free(struct mrw_context *ctx, struct mrw_history *history);
bool mrw_history_note(const struct mrw_context *ctx, struct mrw_history *history,
		      struct mrw_span span, u32 kind);
const struct mrwatch_change *mrw_history_blame(const struct mrw_history *history,
					       unsigned long addr);

#endif /* MRW_HISTORY_H */
