// SPDX-License-Identifier: GPL-2.0-only
/* The anonymous file through which a kdreg2 client maps its status page and its words. */
#include <linux/anon_inodes.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "area.h"

/* The index of a page that stays zero. It lies just past the pages that a client can map. */
static pgoff_t blank_page(const struct area *area)
{
	return area->length / PAGE_SIZE;
}

static vm_fault_t area_fault(struct vm_fault *vmf)
{
	struct area *area = vmf->vma->vm_file->private_data;
	pgoff_t index = vmf->pgoff;

	/*
	 * A forked child can read the status page, but gets the blank page in place of the words.
	 * It thus finds every word dead.
	 */
	if (index != STATUS_PAGE && !mrw_pages_are_for(&area->pages, vmf->vma))
		index = blank_page(area);
	return mrw_pages_fault(&area->pages, vmf, index);
}

static void area_open(struct vm_area_struct *vma)
{
	struct area *area = vma->vm_file->private_data;

	mrw_pages_open_vma(&area->pages, vma);
}

static const struct vm_operations_struct area_vm_ops = {
	.open = area_open,
	.fault = area_fault,
};

static int area_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct area *area = file->private_data;

	if (vma->vm_pgoff || vma->vm_end - vma->vm_start > area->length)
		return -EINVAL;
	vma->vm_ops = &area_vm_ops;
	return mrw_pages_prepare_vma(vma, false, true);
}

static void area_free(struct area *area)
{
	mrw_pages_destroy(&area->pages);
	kfree(area);
}

static int area_release(struct inode *inode, struct file *file)
{
	area_free(file->private_data);
	return 0;
}

static const struct file_operations area_fops = {
	.owner = THIS_MODULE,
	.mmap = area_mmap,
	.release = area_release,
};

struct file *kdreg2_area_create(struct mrw_account *account, u32 limit)
{
	struct area *area = kzalloc(sizeof(*area), GFP_KERNEL_ACCOUNT);
	struct page *blank;
	struct file *file;

	if (!area)
		return ERR_PTR(-ENOMEM);
	mrw_pages_init(&area->pages, account);
	/* One word more, because the clients' bounds check lets location == max_regions pass. */
	area->length = FIRST_WORD_PAGE * PAGE_SIZE + PAGE_ALIGN((limit + 1UL) * sizeof(u32));

	/* Allocated now, so that a child's fault never meets the user's cap. */
	blank = mrw_pages_get(&area->pages, blank_page(area));
	file = IS_ERR(blank) ? ERR_CAST(blank) :
			       anon_inode_getfile("[kdreg2]", &area_fops, area, O_RDONLY);
	if (IS_ERR(file))
		area_free(area);
	return file;
}
