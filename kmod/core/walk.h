/* SPDX-License-Identifier: GPL-2.0-only */
/* Finding the frames that the caller's page tables map, as runs of consecutive frames. */
#ifndef MRW_WALK_H
#define MRW_WALK_H

#include "compat.h"
#include "extent.h"
#include "params.h"

#define MRW_MAX_RUNS 64

/* Consecutive frames under consecutive addresses. */
struct mrw_run {
	unsigned long pfn;
	unsigned long pages;
};

/**
 * struct mrw_recorder - the position at which mrw_walk_base_pages() extends a record of frames
 * @extent: the next extent to fill
 * @limit: the end of the array of extents
 * @index: the next page to record, counted from the watch's start
 * @next_pfn: the frame that would continue the last extent
 * @full: set if the walk stopped for want of an extent
 * @fragile: set if it met a page of MRW_KIND_FRAGILE
 */
struct mrw_recorder {
	struct mrw_extent *extent;
	struct mrw_extent *limit;
	unsigned long index;
	unsigned long next_pfn;
	bool full;
	bool fragile;
};

/* Whether the module reads page tables itself. If not, only GUP does. */
static inline bool mrw_walks_directly(void)
{
	return MRW_KNOWN_PAGE_TABLES && READ_ONCE(mrw_direct_walk);
}

int mrw_walk_directly(unsigned long addr, unsigned long count, bool write,
		      struct mrw_run runs[MRW_MAX_RUNS]);
void mrw_walk_base_pages(unsigned long addr, unsigned long count, struct mrw_recorder *recorder);
int mrw_walk(unsigned long addr, unsigned long count, bool write,
	     struct mrw_run runs[MRW_MAX_RUNS]);
int mrw_runs_of_pages(struct page **pages, int count, struct mrw_run runs[MRW_MAX_RUNS]);

#endif /* MRW_WALK_H */
