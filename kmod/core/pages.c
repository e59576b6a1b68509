// SPDX-License-Identifier: GPL-2.0-only
/*
 * The pages that the module shares with user space. Each is mapped by a fault, and a forked child
 * inherits no page table entry for it. So the fault handler knows which address space is asking,
 * and can keep a child from reading words that describe its parent's memory.
 */
#include "compat.h"
#include "pages.h"

/*
 * Each mapping of a page holds a reference to it, and the count has only 31 bits. A user could map
 * one page often enough to overflow the count, so a fault fails once it has reached this.
 */
#define MAX_PAGE_REFS 65536

void mrw_pages_init(struct mrw_pages *store, struct mrw_account *account)
{
	xa_init_flags(&store->pages, XA_FLAGS_ACCOUNT);
	store->account = mrw_account_get(account);
	store->mm = current->mm;
}
MRW_EXPORT(mrw_pages_init);

static void free_charged_page(struct mrw_pages *store, struct page *page)
{
	if (page)
		put_page(page);
	mrw_account_refund(store->account, PAGE_SIZE);
}

/* Frees every page. None may be mapped. */
void mrw_pages_clear(struct mrw_pages *store)
{
	unsigned long index;
	struct page *page;

	xa_for_each(&store->pages, index, page) {
		free_charged_page(store, page);
		cond_resched();
	}
	xa_destroy(&store->pages);
}

void mrw_pages_destroy(struct mrw_pages *store)
{
	mrw_pages_clear(store);
	mrw_account_put(store->account);
}
MRW_EXPORT(mrw_pages_destroy);

/* Returns a page that lasts as long as @store, or -EDQUOT or -ENOMEM. */
struct page *mrw_pages_get(struct mrw_pages *store, pgoff_t index)
{
	struct page *page = xa_load(&store->pages, index);
	struct page *other = NULL;
	int err;

	if (page)
		return page;
	err = mrw_account_charge(store->account, PAGE_SIZE);
	if (err)
		return ERR_PTR(err);
	page = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (page) {
		other = xa_cmpxchg(&store->pages, index, NULL, page, GFP_KERNEL_ACCOUNT);
		if (!other)
			return page;
	}
	free_charged_page(store, page);
	return !other || xa_is_err(other) ? ERR_PTR(-ENOMEM) : other;
}
MRW_EXPORT(mrw_pages_get);

/*
 * Checks and sets the flags of a new mapping. VM_IO keeps mlockall() from faulting in every page,
 * and keeps MADV_DOFORK from passing the mapping on to a child.
 */
int mrw_pages_prepare_vma(struct vm_area_struct *vma, bool writable, bool inherited)
{
	unsigned long flags = VM_IO | VM_DONTEXPAND | VM_DONTDUMP | MRW_VM_CHARGED_PAGES;

	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	if (!writable && (vma->vm_flags & VM_WRITE))
		return -EACCES;

	vm_flags_mod(vma, flags | (inherited ? 0 : VM_DONTCOPY), writable ? 0 : VM_MAYWRITE);
	return 0;
}
MRW_EXPORT(mrw_pages_prepare_vma);

/*
 * The vm_ops->open() of an area that children inherit. It leaves a child with no page mapped, so
 * that the child's first access goes through the fault handler.
 */
void mrw_pages_open_vma(struct mrw_pages *store, struct vm_area_struct *vma)
{
	if (!mrw_pages_are_for(store, vma))
		mrw_unmap_forked_pages(vma);
}
MRW_EXPORT(mrw_pages_open_vma);

/*
 * Answers a fault with page @index. The page of a watch's word is allocated with the watch, so the
 * user's cap can only fail a read of words that no watch has used.
 */
vm_fault_t mrw_pages_fault(struct mrw_pages *store, struct vm_fault *vmf, pgoff_t index)
{
	struct page *page = mrw_pages_get(store, index);

	if (page == ERR_PTR(-ENOMEM))
		return VM_FAULT_OOM;
	if (IS_ERR(page) || page_ref_count(page) >= MAX_PAGE_REFS)
		return VM_FAULT_SIGBUS;
	return mrw_map_charged_page(vmf, page);
}
MRW_EXPORT(mrw_pages_fault);
