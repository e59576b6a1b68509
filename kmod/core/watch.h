/* SPDX-License-Identifier: GPL-2.0-only */
/* A watch, and what a front end can do with one. */
#ifndef MRW_WATCH_H
#define MRW_WATCH_H

#include <linux/mrwatch.h>
#include <linux/rbtree.h>

#include "frames.h"
#include "history.h"

/* A watch is in the tree while it is ARMING, VALID or SUSPECT. */
enum mrw_state {
	MRW_UNUSED,
	MRW_ARMING,
	MRW_VALID,
	MRW_SUSPECT,
	MRW_DEAD,
};

/*
 * Kinds of memory whose watches a protection change must revoke.
 *
 * FRAGILE: private pages, on a kernel that copies even a pinned page at the first
 * write after it was write-protected.
 *
 * SHARED_HUGETLB: mprotect() can drop page tables that processes share. With no
 * entry left to clear, the kernel would not report a hole that is punched later.
 */
#define MRW_KIND_FRAGILE BIT(0)
#define MRW_KIND_SHARED_HUGETLB BIT(1)

/**
 * struct mrw_watch - a watch, or a free slot for one
 * @node: in &mrw_space.tree
 * @next: once out of the tree, in the list of free slots or in one that is being unwatched
 * @subtree_last: kept by the tree
 * @start: first byte of the first page
 * @last: last byte of the last page
 * @state: &enum mrw_state
 * @pinned: @frames is recorded, so the watch can be suspect
 * @late: the range was registered before it was watched
 * @kinds: MRW_KIND_* bits
 * @reprotected: a protection change arrived while arming
 * @unmapped: an unmap was reported since the last token
 * @listed: already seen in the list that is being unwatched
 * @users: references: one for the id, and one for each revalidation under way
 * @changes: invalidations seen; a token is issued only if an inspection saw no new one
 * @touched_start: start of the span invalidated since the last token
 * @touched_last: its last byte
 * @word: where user space reads the state
 * @id: generation and slot
 * @token: the last one issued
 * @addr: as the caller gave it
 * @length: likewise
 * @cookie: likewise
 * @ctx: whose slot this is
 * @history: NULL unless the watch is traced
 * @frames: written while arming and constant afterwards
 */
struct mrw_watch {
	union {
		struct rb_node node;
		struct mrw_watch *next;
	};
	unsigned long subtree_last;
	unsigned long start;
	unsigned long last;
	u8 state;
	/*
	 * @pinned and @late are read without the lock. @kinds separates them from the bit-fields
	 * that change, so that the two groups do not share a byte.
	 */
	bool pinned : 1;
	bool late : 1;
	u8 kinds;
	bool reprotected : 1;
	bool unmapped : 1;
	bool listed : 1;
	u32 users;
	unsigned long changes;
	unsigned long touched_start;
	unsigned long touched_last;
	void *word;
	u64 id;
	u64 token;
	u64 addr;
	u64 length;
	u64 cookie;
	struct mrw_context *ctx;
	struct mrw_history *history;
	struct mrw_frames frames;
};

int mrw_watch_arm(struct mrw_context *ctx, struct mrwatch_watch *req, struct mrw_survey *survey);
int mrw_watch_revalidate(struct mrw_context *ctx, struct mrwatch_revalidate *req);
int mrw_watch_check(struct mrw_context *ctx, struct mrwatch_check *req);
int mrw_watch_end_all(struct mrw_context *ctx, const u64 *ids, u32 count);
void mrw_watch_end_plain(struct mrw_context *ctx, struct mrw_watch *watch);

#endif /* MRW_WATCH_H */
