// SPDX-License-Identifier: GPL-2.0-only
/* What the caller's mappings say about a range. */
#include <linux/fs.h>
#include <linux/hugetlb.h>
#include <linux/magic.h>
#include <linux/memory_hotplug.h>

#include "compat.h"
#include "internal.h"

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

	/* Device nodes live in a tmpfs too. */
	return S_ISREG(inode->i_mode) && inode->i_sb->s_magic == TMPFS_MAGIC;
}

static int check_vma(struct vm_area_struct *vma, bool late, bool *shared_hugetlb)
{
	if (!vma)
		return -EFAULT;
	/* GPU memory is mapped like this, or has only its addresses reserved. */
	if ((vma->vm_flags & (VM_IO | VM_PFNMAP | VM_MIXEDMAP)) || !vma_is_accessible(vma))
		return -EMEDIUMTYPE;
	if (!is_shared(vma))
		return 0;

	if (is_vm_hugetlb_page(vma))
		*shared_hugetlb = true;
	/* A page that was paged out since it was pinned can leave its file unreported. */
	else if (late && !is_shmem(vma))
		return -EMEDIUMTYPE;
	return 0;
}

/* Is the whole range mapped, and will the kernel report every change to it? */
int mrw_vmas_check(const struct mrw_watch *watch, bool late, bool *shared_hugetlb)
{
	unsigned long addr = watch->start;
	int err = 0;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	while (addr < watch->last) {
		struct vm_area_struct *vma = vma_at(addr);

		err = check_vma(vma, late, shared_hugetlb);
		if (err)
			break;
		addr = vma->vm_end;
	}
	mmap_read_unlock(current->mm);
	return err;
}

/*
 * Could a fault in @vma map the frame again? Nothing of ours holds the page, so
 * this is a hint: a wrong no costs a registration, and a wrong yes a fault.
 */
static bool may_come_back(struct vm_area_struct *vma, unsigned long pfn)
{
	struct page *page = pfn_to_online_page(pfn);

	if (!page)
		return true;
	if (is_shared(vma))
		return READ_ONCE(compound_head(page)->mapping) == vma->vm_file->f_mapping;
	if (is_vm_hugetlb_page(vma))
		return !vma_is_accessible(vma);
	return mrw_peek_may_miss(page);
}

/*
 * For an address at which fast GUP found nothing. Gets up to @count pages that
 * are mapped after all (PROT_NONE or NUMA hinting), and faults nothing in.
 * Otherwise returns 0 if a fault might bring @old_pfn back, or else -ESTALE.
 */
int mrw_vma_look_up(unsigned long addr, unsigned long count, unsigned long old_pfn,
		    struct page **pages)
{
	bool may_peek = false, hope = false;
	struct vm_area_struct *vma;
	long got = 0;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	vma = vma_at(addr);
	if (vma) {
		/* Older kernels fault hugetlb in even when told not to. */
		may_peek = !is_vm_hugetlb_page(vma);
		hope = may_come_back(vma, old_pfn);
		count = min(count, (vma->vm_end - addr) >> PAGE_SHIFT);
	}
	mmap_read_unlock(current->mm);

	if (may_peek)
		got = mrw_peek_pages(addr, count, pages);
	if (got > 0)
		return got;
	return hope ? 0 : -ESTALE;
}
