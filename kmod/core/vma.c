// SPDX-License-Identifier: GPL-2.0-only
/* Everything that needs mmap_lock: kinds of mapping, faults, and the slow look-up. */
#include <linux/fs.h>
#include <linux/hugetlb.h>
#include <linux/magic.h>
#include <linux/memory_hotplug.h>

#include "compat.h"
#include "vma.h"
#include "watch.h"

static struct vm_area_struct *vma_at(unsigned long addr)
{
	struct vm_area_struct *vma = find_vma(current->mm, addr);

	return vma && vma->vm_start <= addr ? vma : NULL;
}

static bool is_shared(const struct vm_area_struct *vma)
{
	return vma->vm_file && (vma->vm_flags & VM_MAYSHARE);
}

static bool is_shmem(const struct vm_area_struct *vma)
{
	const struct inode *inode = vma->vm_file->f_mapping->host;

	/* Test for a regular file, because device nodes such as /dev/zero live in a tmpfs too. */
	return S_ISREG(inode->i_mode) && inode->i_sb->s_magic == TMPFS_MAGIC;
}

static int check_each_vma(struct mrw_span span, int (*check)(struct vm_area_struct *vma, u8 *kinds),
			  u8 *kinds)
{
	struct vm_area_struct *vma;
	unsigned long addr;
	int err = 0;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	for (addr = span.start; addr < span.last; addr = vma->vm_end) {
		vma = vma_at(addr);
		err = vma ? check(vma, kinds) : -EFAULT;
		if (err)
			break;
		cond_resched();
	}
	mmap_read_unlock(current->mm);
	return err;
}

static int check_watchable(struct vm_area_struct *vma, u8 *kinds)
{
	/*
	 * GPU memory is either mapped with one of these flags, or its addresses are only reserved,
	 * by a mapping without access.
	 */
	if ((vma->vm_flags & (VM_IO | VM_PFNMAP | VM_MIXEDMAP)) || !vma_is_accessible(vma))
		return -EMEDIUMTYPE;
	if (!is_shared(vma))
		*kinds |= MRW_COW_BREAKS_PINS ? MRW_KIND_FRAGILE : 0;
	else if (is_vm_hugetlb_page(vma))
		*kinds |= MRW_KIND_SHARED_HUGETLB;
	return 0;
}

static int check_watchable_late(struct vm_area_struct *vma, u8 *kinds)
{
	/*
	 * Refuse a shared mapping of an ordinary file. One of its pages may have been paged out
	 * since the registration pinned it, and the kernel reports nothing when an unmapped page
	 * leaves its file.
	 */
	if (is_shared(vma) && !is_vm_hugetlb_page(vma) && !is_shmem(vma))
		return -EMEDIUMTYPE;
	return check_watchable(vma, kinds);
}

/* Is the whole range mapped, and will the kernel report every change to it? */
int mrw_vmas_check(const struct mrw_watch *watch, bool late, u8 *kinds)
{
	return check_each_vma((struct mrw_span){ watch->start, watch->last },
			      late ? check_watchable_late : check_watchable, kinds);
}

/*
 * Fills in what /proc/PID/maps would say of @vma. Reading that file instead takes time in
 * proportion to the number of mappings.
 */
static void describe_whole(const struct vm_area_struct *vma, struct mrwatch_mapping *req)
{
	const struct inode *inode = vma->vm_file ? file_inode(vma->vm_file) : NULL;

	req->traits = (vma->vm_flags & VM_READ ? MRWATCH_TRAIT_READ : 0) |
		      (vma->vm_flags & VM_WRITE ? MRWATCH_TRAIT_WRITE : 0) |
		      (vma->vm_flags & VM_MAYSHARE ? MRWATCH_TRAIT_SHARED : 0) |
		      (vma->vm_flags & (VM_IO | VM_PFNMAP) ? MRWATCH_TRAIT_IO : 0) |
		      (inode ? MRWATCH_TRAIT_FILE : 0);
	req->start = vma->vm_start;
	req->end = vma->vm_end;
	req->offset = inode ? (u64)vma->vm_pgoff << PAGE_SHIFT : 0;
	req->inode = inode ? inode->i_ino : 0;
	req->major = inode ? MAJOR(inode->i_sb->s_dev) : 0;
	req->minor = inode ? MINOR(inode->i_sb->s_dev) : 0;
}

/* Narrows the request to the first mapping that it overlaps. */
int mrw_vma_describe(struct mrwatch_mapping *req)
{
	unsigned long start = untagged_addr((unsigned long)req->addr);
	unsigned long last = start + req->length - 1;
	struct vm_area_struct *vma;
	int err = -EFAULT;

	if (!req->length || last < start)
		return -EINVAL;
	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	vma = find_vma(current->mm, start);
	if (vma && vma->vm_start <= last) {
		unsigned long offsets = vma_kernel_pagesize(vma) - 1;

		req->addr = max(start & ~offsets, vma->vm_start);
		req->length = min(last | offsets, vma->vm_end - 1) + 1 - req->addr;
		req->flags = vma->vm_flags & VM_DONTCOPY ? MRWATCH_MAPPING_DONTFORK : 0;
		describe_whole(vma, req);
		err = 0;
	}
	mmap_read_unlock(current->mm);
	return err;
}

static bool is_plain_and_writable(struct vm_area_struct *vma)
{
	/* A driver's mapping can look anonymous too. */
	return vma_is_anonymous(vma) &&
	       (vma->vm_flags & (VM_WRITE | VM_SHARED | VM_SPECIAL)) == VM_WRITE;
}

/*
 * Write-faults up to @count pages from @addr on, if they are private and anonymous. This is only an
 * optimisation: slow GUP would do the same, but walks the page tables before and after each fault.
 * GUP later faults in whatever this leaves out, or returns the error.
 */
void mrw_vma_fault_in(unsigned long addr, unsigned long count)
{
	/* With these flags, a fault that would have to drop mmap_lock and wait fails instead. */
	unsigned int flags = FAULT_FLAG_WRITE | FAULT_FLAG_ALLOW_RETRY | FAULT_FLAG_RETRY_NOWAIT;
	struct vm_area_struct *vma;

	if (mmap_read_lock_killable(current->mm))
		return;
	vma = vma_at(addr);
	if (vma && is_plain_and_writable(vma)) {
		unsigned long end = min(addr + (count << PAGE_SHIFT), vma->vm_end);
		/* Pages from the movable zone or CMA would have to migrate to be pinned. */
		unsigned int scope = memalloc_pin_save();

		while (addr < end && !(handle_mm_fault(vma, addr, flags, NULL) &
				       (VM_FAULT_ERROR | VM_FAULT_RETRY)))
			addr += PAGE_SIZE;
		memalloc_pin_restore(scope);
	}
	mmap_read_unlock(current->mm);
}

static int check_shared_hugetlb(struct vm_area_struct *vma, u8 *kinds)
{
	return is_shared(vma) && is_vm_hugetlb_page(vma) ? 0 : -ESTALE;
}

/*
 * Checks that @span is still a shared hugetlb mapping, for a watch that an unmap left suspect.
 * Comparing frames is not enough: a new private mapping of the same file shows the same frames for
 * now, but the first write would replace them.
 */
int mrw_vmas_check_remapped(struct mrw_span span)
{
	int err = check_each_vma(span, check_shared_hugetlb, NULL);

	return err == -EFAULT ? -ESTALE : err;
}

/* An anonymous page points at its anon_vma, with flags in the low bits of the pointer. */
static bool is_private_page_of(struct vm_area_struct *vma, struct page *page)
{
	unsigned long mapping = (unsigned long)READ_ONCE(compound_head(page)->mapping);

	return vma->anon_vma && mrw_owns_anon_vma(vma, (void *)ALIGN_DOWN(mapping, sizeof(long)));
}

/*
 * Could a fault in @vma map frame @pfn again? The module holds no reference to the page, so its
 * state can change under us. In doubt this says yes, which only costs a fault. A locked page may be
 * in the middle of a migration.
 *
 * The frame may by now belong to another user, and user space can tell which answer was given. So
 * that nothing leaks, the answer depends on the state of the page only while it still belongs to
 * @vma.
 */
static bool may_come_back(struct vm_area_struct *vma, unsigned long pfn)
{
	struct page *page = pfn_to_online_page(pfn);

	if (!page)
		return true;
	if (is_shared(vma))
		return READ_ONCE(compound_head(page)->mapping) == vma->vm_file->f_mapping;
	if (is_vm_hugetlb_page(vma) && !vma_is_accessible(vma))
		return true;
	if (!is_private_page_of(vma, page))
		return false;
	return is_vm_hugetlb_page(vma) ? PageLocked(compound_head(page)) : mrw_peek_may_miss(page);
}

/*
 * Looks up an address at which mrw_walk() found nothing. Returns how many pages it has put in
 * @pages, or 0 if only a fault could tell, or -ESTALE if @old_pfn can never be mapped there again.
 *
 * It faults only where that could bring @old_pfn back. It ignores the mapping's protection, since
 * mprotect() does not revoke a valid watch either. With @write, a private page counts only if
 * writing to it would not replace it.
 */
int mrw_vma_look_up(unsigned long addr, unsigned long count, unsigned long old_pfn, bool write,
		    bool may_fault, struct page **pages)
{
	unsigned int flags = FOLL_FORCE;
	struct vm_area_struct *vma;
	bool hugetlb, hope;
	long got;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	vma = vma_at(addr);
	if (!vma) {
		mmap_read_unlock(current->mm);
		return -ESTALE;
	}
	hugetlb = is_vm_hugetlb_page(vma);
	hope = may_come_back(vma, old_pfn);
	count = min(count, (vma->vm_end - addr) >> PAGE_SHIFT);
	if (write && !is_shared(vma) && (vma->vm_flags & VM_WRITE))
		flags = FOLL_WRITE;
	mmap_read_unlock(current->mm);

	/* Use fast GUP for hugetlb, which older kernels fault in despite FOLL_NOFAULT. */
	if (hugetlb)
		got = get_user_pages_fast_only(addr, count, flags & FOLL_WRITE, pages);
	else
		got = mrw_peek_pages(addr, count, flags, pages);
	if (got > 0)
		return got;
	if (!hope)
		return -ESTALE;
	if (!may_fault)
		return 0;

	got = get_user_pages_unlocked(addr, count, pages, flags);
	return got > 0 ? got : mrw_gup_error(got, -ESTALE);
}
