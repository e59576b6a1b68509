/* SPDX-License-Identifier: GPL-2.0-only */
/* Memory that the module shares with user space. */
#ifndef MRW_PAGES_H
#define MRW_PAGES_H

#include <linux/mm.h>
#include <linux/xarray.h>

#include "account.h"

/**
 * struct mrw_pages - memory shared with user space, allocated on first use
 * @pages: by file offset
 * @account: pays for them
 * @mm: the only address space that sees them; never dereferenced
 */
struct mrw_pages {
	struct xarray pages;
	struct mrw_account *account;
	const struct mm_struct *mm;
};

static inline bool mrw_pages_are_for(const struct mrw_pages *store,
				     const struct vm_area_struct *vma)
{
	return vma->vm_mm == store->mm;
}

void mrw_pages_init(struct mrw_pages *store, struct mrw_account *account);
void mrw_pages_clear(struct mrw_pages *store);
void mrw_pages_destroy(struct mrw_pages *store);
struct page *mrw_pages_get(struct mrw_pages *store, pgoff_t index);
int mrw_pages_prepare_vma(struct vm_area_struct *vma, bool writable, bool inherited);
void mrw_pages_open_vma(struct mrw_pages *store, struct vm_area_struct *vma);
vm_fault_t mrw_pages_fault(struct mrw_pages *store, struct vm_fault *vmf, pgoff_t index);

#endif /* MRW_PAGES_H */
