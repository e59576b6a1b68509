/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * All the code that differs between the supported kernels. Kbuild sets the MRW_HAVE_* macros by
 * compiling probe.c.
 */
#ifndef MRW_COMPAT_H
#define MRW_COMPAT_H

#include <linux/mm.h>
#include <linux/module.h>
#include <linux/rmap.h>
#include <linux/sched/coredump.h>
#include <linux/sched/mm.h>
#include <linux/uaccess.h>
#include <linux/version.h>

#include "features.gen.h"

#ifdef MRW_HAVE_EXEC_STATE
#include <linux/sched/exec_state.h>
#endif

#ifndef __uninitialized
#if __has_attribute(__uninitialized__)
#define __uninitialized __attribute__((__uninitialized__))
#else
#define __uninitialized
#endif
#endif

/*
 * The kernels on which walk.c may read page tables directly. The rules for doing so are internal to
 * the kernel. They can change without breaking the build, so no probe can test them. This is
 * therefore a list of the series on which the catalogue of mapping changes has passed. Vendors
 * change memory management within a series, so each of their releases is listed by itself.
 */
#define MRW_SERIES_IS(major, minor) \
	(LINUX_VERSION_CODE >> 8 == KERNEL_VERSION(major, minor, 0) >> 8)
#define MRW_RHEL_IS(major, minor) (RHEL_MAJOR == (major) && RHEL_MINOR == (minor))

#if !(defined(CONFIG_X86_64) || defined(CONFIG_ARM64)) || defined(CONFIG_SUSE_KERNEL)
#define MRW_KNOWN_PAGE_TABLES 0
#elif defined(RHEL_MAJOR)
#define MRW_KNOWN_PAGE_TABLES \
	(MRW_RHEL_IS(8, 10) || MRW_RHEL_IS(9, 2) || MRW_RHEL_IS(9, 6) || MRW_RHEL_IS(10, 0))
#else
#define MRW_KNOWN_PAGE_TABLES (MRW_SERIES_IS(5, 10) || MRW_SERIES_IS(6, 1) || MRW_SERIES_IS(6, 12))
#endif

/* The core's exports are for mrwatch_kdreg2.ko alone. Since 6.13 a namespace is a string. */
#ifndef EXPORT_SYMBOL_NS_GPL
#define MRW_EXPORT(symbol) EXPORT_SYMBOL_GPL(symbol)
#elif defined(MRW_HAVE_NAMESPACE_TOKEN)
#define MRW_EXPORT(symbol) EXPORT_SYMBOL_NS_GPL(symbol, MRWATCH)
#else
#define MRW_EXPORT(symbol) EXPORT_SYMBOL_NS_GPL(symbol, "MRWATCH")
#endif
#define MRW_IMPORT() MODULE_INFO(import_ns, "MRWATCH")

#ifndef MRW_HAVE_STREAM_OPEN
#define stream_open nonseekable_open
#endif

#ifndef MRW_HAVE_FAST_ONLY
/* The older function's third argument is a boolean "write", so pass no flag but FOLL_WRITE. */
#define get_user_pages_fast_only __get_user_pages_fast
#endif

/* With CONFIG_FAULT_INJECTION_USERCOPY, <linux/uaccess.h> provides this function. */
#ifndef CONFIG_FAULT_INJECTION_USERCOPY
#define should_fail_usercopy() false
#endif

#ifndef MRW_HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, unsigned long set, unsigned long clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

/* Could the user of the current process attach a debugger to it? In doubt this says no. */
static inline bool mrw_current_is_dumpable(void)
{
#if defined(MRW_HAVE_EXEC_STATE)
	/* Only the task itself replaces this pointer. */
	const struct task_exec_state *state = rcu_dereference_protected(current->exec_state, true);

	return state && READ_ONCE(state->dumpable) == TASK_DUMPABLE_OWNER;
#elif defined(MRW_HAVE_GET_DUMPABLE)
	return current->mm && get_dumpable(current->mm) == SUID_DUMP_USER;
#else
	return false;
#endif
}

#ifndef MRW_HAVE_MEMALLOC_PIN
#define memalloc_pin_save memalloc_nocma_save
#define memalloc_pin_restore memalloc_nocma_restore
#endif

/*
 * True on kernels that copy a private page at the first write after it was write-protected, even if
 * it is pinned. A registration of that page is then stale.
 */
#ifdef MRW_HAVE_ANON_EXCLUSIVE
#define MRW_COW_BREAKS_PINS false
#else
#define MRW_COW_BREAKS_PINS true
#endif

#ifdef MRW_HAVE_FOLL_NOFAULT
/*
 * Gets the pages that are mapped at @addr, without faulting any in. Unlike fast GUP, this also
 * finds mapped pages that have no access or are NUMA-hinted.
 */
static inline long mrw_peek_pages(unsigned long addr, unsigned long count, unsigned int flags,
				  struct page **pages)
{
	return get_user_pages_unlocked(addr, count, pages, flags | FOLL_NOFAULT);
}
#else
static inline long mrw_peek_pages(unsigned long addr, unsigned long count, unsigned int flags,
				  struct page **pages)
{
	return get_user_pages_fast_only(addr, count, flags & FOLL_WRITE, pages);
}
#endif

#ifdef MRW_HAVE_ANON_EXCLUSIVE
/* Could a pinned private page that mrw_peek_pages() missed still be there? */
static inline bool mrw_peek_may_miss(struct page *page)
{
	return false;
}

/*
 * Could a pinned private page of @vma point at @anon_vma? That pointer may be invalid, so it is
 * compared and never dereferenced.
 */
static inline bool mrw_owns_anon_vma(struct vm_area_struct *vma, const struct anon_vma *anon_vma)
{
	return anon_vma == vma->anon_vma;
}
#else
/*
 * On these kernels it could. They unmap even pinned private pages, to swap or to migrate them. And
 * mrw_peek_pages() asks for write access, so it misses a page that a NUMA scan has protected.
 */
static inline bool mrw_peek_may_miss(struct page *page)
{
	return page_mapcount(page) > 0 || PageSwapCache(page) || PageLocked(page);
}

/* A page that a forked child has taken over may still point at an ancestor's anon_vma. */
static inline bool mrw_owns_anon_vma(struct vm_area_struct *vma, const struct anon_vma *anon_vma)
{
	struct anon_vma_chain *link;
	bool found = false;

	/*
	 * A first fault can add a link to the chain although the caller holds mmap_lock for
	 * reading.
	 */
	spin_lock(&vma->vm_mm->page_table_lock);
	list_for_each_entry(link, &vma->anon_vma_chain, same_vma)
		found |= link->anon_vma == anon_vma;
	spin_unlock(&vma->vm_mm->page_table_lock);
	return found;
}
#endif

#ifndef MRW_HAVE_PAGE_TYPE_KMEMCG
#define MRW_VM_CHARGED_PAGES 0

/* Answers a fault with a page that is charged as kernel memory. */
static inline vm_fault_t mrw_map_charged_page(struct vm_fault *vmf, struct page *page)
{
	get_page(page);
	vmf->page = page;
	return 0;
}

/* Removes the page table entries that fork() has copied for such pages. These kernels copy none. */
static inline void mrw_unmap_forked_pages(struct vm_area_struct *vma)
{
}
#else
/*
 * These kernels mark a charged page in its map count, so mapping it in the ordinary way would
 * corrupt the mark. It is mapped by its frame number instead.
 */
#define MRW_VM_CHARGED_PAGES VM_PFNMAP

static inline vm_fault_t mrw_map_charged_page(struct vm_fault *vmf, struct page *page)
{
	return vmf_insert_pfn(vmf->vma, vmf->address, page_to_pfn(page));
}

static inline void mrw_unmap_forked_pages(struct vm_area_struct *vma)
{
	zap_vma_ptes(vma, vma->vm_start, vma->vm_end - vma->vm_start);
}
#endif

#endif /* MRW_COMPAT_H */
