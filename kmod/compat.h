/* SPDX-License-Identifier: GPL-2.0-only */
/* Every difference between supported kernels. probe.c finds the features. */
#ifndef MRW_COMPAT_H
#define MRW_COMPAT_H

#include <linux/gfp.h>
#include <linux/mm.h>

#include "features.gen.h"

#ifndef __uninitialized
#if __has_attribute(__uninitialized__)
#define __uninitialized __attribute__((__uninitialized__))
#else
#define __uninitialized
#endif
#endif

#ifndef MRW_HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, unsigned long set, unsigned long clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

/* A write to a pinned private page that was once write-protected copies the page. */
#ifdef MRW_HAVE_ANON_EXCLUSIVE
#define MRW_COW_BREAKS_PINS false
#else
#define MRW_COW_BREAKS_PINS true
#endif

#ifdef MRW_HAVE_FOLL_NOFAULT
/* Finds the pages that fast GUP gives up on although they are mapped. */
static inline long mrw_peek_pages(unsigned long addr, unsigned long count, unsigned int flags,
				  struct page **pages)
{
	return get_user_pages_unlocked(addr, count, pages, flags | FOLL_NOFAULT);
}

/* Could a pinned private page that mrw_peek_pages() missed still be there? */
static inline bool mrw_peek_may_miss(struct page *page)
{
	return false;
}
#else
static inline long mrw_peek_pages(unsigned long addr, unsigned long count, unsigned int flags,
				  struct page **pages)
{
	return get_user_pages_fast_only(addr, count, flags & FOLL_WRITE, pages);
}

/* These kernels also unmap pinned private pages, to swap or to migrate them. */
static inline bool mrw_peek_may_miss(struct page *page)
{
	return !PageSlab(compound_head(page)) &&
	       (page_mapcount(page) > 0 || PageSwapCache(page) || PageLocked(page));
}
#endif

#ifndef MRW_HAVE_PAGE_TYPE_KMEMCG
/* A zeroed page that is charged to the caller and that user space may map. */
static inline struct page *mrw_alloc_mappable_page(void)
{
	return alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
}

static inline void mrw_put_mappable_page(struct page *page)
{
	put_page(page);
}
#else
/* The charge is noted in the map count here, so a second page has to carry it. */
static inline struct page *mrw_alloc_mappable_page(void)
{
	struct page *ballast = alloc_page(GFP_KERNEL_ACCOUNT);
	struct page *page;

	if (!ballast)
		return NULL;
	page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	if (page)
		set_page_private(page, (unsigned long)ballast);
	else
		__free_page(ballast);
	return page;
}

static inline void mrw_put_mappable_page(struct page *page)
{
	__free_page((struct page *)page_private(page));
	set_page_private(page, 0);
	put_page(page);
}
#endif

#endif /* MRW_COMPAT_H */
