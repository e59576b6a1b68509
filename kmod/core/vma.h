/* SPDX-License-Identifier: GPL-2.0-only */
/* Checking, describing and faulting in the caller's mappings (VMAs) under a range. */
#ifndef MRW_VMA_H
#define MRW_VMA_H

#include <linux/sched/signal.h>

#include "span.h"

struct mrw_watch;
struct mrwatch_mapping;

int mrw_vmas_check(const struct mrw_watch *watch, bool late, u8 *kinds);
int mrw_vmas_check_remapped(struct mrw_span span);
int mrw_vma_describe(struct mrwatch_mapping *req);
void mrw_vma_fault_in(unsigned long addr, unsigned long count);
int mrw_vma_look_up(unsigned long addr, unsigned long count, unsigned long old_pfn, bool write,
		    bool may_fault, struct page **pages);

/*
 * Turns a failed GUP's result into our error. The transient errors -ENOMEM and -EAGAIN are kept,
 * and any other becomes @otherwise.
 */
static inline int mrw_gup_error(long result, int otherwise)
{
	if (fatal_signal_pending(current))
		return -EINTR;
	return result == -ENOMEM || result == -EAGAIN ? result : otherwise;
}

#endif /* MRW_VMA_H */
