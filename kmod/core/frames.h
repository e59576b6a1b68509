/* SPDX-License-Identifier: GPL-2.0-only */
/* The record of which page frames lie under a pinned watch. */
#ifndef MRW_FRAMES_H
#define MRW_FRAMES_H

#include "extent.h"
#include "span.h"

struct mrw_context;
struct mrw_watch;
struct page;

/*
 * The extents under a watch, in order. Many watches need only one, so @extents points at @first
 * until a second is needed.
 */
struct mrw_frames {
	struct mrw_extent *extents;
	u32 count;
	u32 capacity;
	struct mrw_extent first;
};

/**
 * struct mrw_survey - what arming finds out about a range; starts as zeros
 * @kinds: MRW_KIND_* bits
 * @pages: how many have been looked at
 * @held: pages that a pin of the range keeps from being freed, not counting hugetlb
 * @before: those of them that precede the first page, in its compound page
 * @after: those that follow the last
 * @last_head: the compound page that was counted last; never dereferenced
 */
struct mrw_survey {
	u8 kinds;
	unsigned long pages;
	unsigned long held;
	unsigned long before;
	unsigned long after;
	const struct page *last_head;
};

void mrw_frames_init(struct mrw_frames *frames);
void mrw_frames_free(struct mrw_context *ctx, struct mrw_frames *frames);
int mrw_frames_record(struct mrw_context *ctx, struct mrw_watch *watch, bool write,
		      struct mrw_survey *survey);
int mrw_frames_compare(const struct mrw_watch *watch, struct mrw_span span, bool may_fault);
int mrw_frames_find_changed(const struct mrw_watch *watch, struct mrw_span *span);

static inline bool mrw_frames_are_inline(const struct mrw_frames *frames)
{
	return frames->extents == &frames->first;
}

#endif /* MRW_FRAMES_H */
