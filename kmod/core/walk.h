/* SPDX-License-Identifier: GPL-2.0-only */
/* Which frames the caller's page tables map, by runs. */
#ifndef MRW_WALK_H
#define MRW_WALK_H

#include "compat.h"
#include "params.h"

#define MRW_MAX_RUNS 64

/* Consecutive frames under consecutive addresses. */
struct mrw_run {
	unsigned long pfn;
	unsigned long pages;
};

/* Whether the module reads page tables itself. If not, only GUP does. */
static inline bool mrw_walks_directly(void)
{
	return MRW_KNOWN_PAGE_TABLES && READ_ONCE(mrw_direct_walk);
}

int mrw_walk_directly(unsigned long addr, unsigned long count, bool write,
		      struct mrw_run runs[MRW_MAX_RUNS]);
int mrw_walk(unsigned long addr, unsigned long count, bool write,
	     struct mrw_run runs[MRW_MAX_RUNS]);
int mrw_runs_of_pages(struct page **pages, int count, struct mrw_run runs[MRW_MAX_RUNS]);

#endif /* MRW_WALK_H */
