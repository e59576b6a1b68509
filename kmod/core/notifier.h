/* SPDX-License-Identifier: GPL-2.0-only */
/* The callbacks through which the kernel reports mapping changes. */
#ifndef MRW_NOTIFIER_H
#define MRW_NOTIFIER_H

#include <linux/mmu_notifier.h>

enum mrw_change {
	MRW_CHANGE_HARMLESS,
	MRW_CHANGE_PROTECTION,
	MRW_CHANGE_PAGES,
	MRW_CHANGE_UNMAP,
	MRW_CHANGE_EXIT,
};

/* An event that a future kernel adds is taken to change pages. */
static inline enum mrw_change mrw_classify(const struct mmu_notifier_range *range)
{
	switch (range->event) {
	case MMU_NOTIFY_PROTECTION_PAGE:
	case MMU_NOTIFY_SOFT_DIRTY:
		return MRW_CHANGE_HARMLESS;
	case MMU_NOTIFY_PROTECTION_VMA:
		return MRW_CHANGE_PROTECTION;
	case MMU_NOTIFY_UNMAP:
		return MRW_CHANGE_UNMAP;
	default:
		return MRW_CHANGE_PAGES;
	}
}

int mrw_invalidate_start(struct mmu_notifier *notifier, const struct mmu_notifier_range *range);
void mrw_invalidate_end(struct mmu_notifier *notifier, const struct mmu_notifier_range *range);
void mrw_invalidate_all(struct mmu_notifier *notifier, struct mm_struct *mm);

#endif /* MRW_NOTIFIER_H */
