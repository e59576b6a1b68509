// SPDX-License-Identifier: GPL-2.0-only
/* mrwatch.ko: loading and unloading, and the file operations of /dev/mrwatch. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/slab.h>

#include "compat.h"
#include "core/params.h"
#include "file.h"

static ssize_t device_read(struct file *file, char __user *buffer, size_t size, loff_t *position)
{
	struct mrw_file *mf = file->private_data;
	size_t room = size / sizeof(struct mrwatch_event);
	ssize_t count = mrw_file_check(mf, true);

	if (count || !size)
		return count;
	if (!room)
		return -EINVAL;

	for (;;) {
		if (mutex_lock_killable(&mf->mutex))
			return -EINTR;
		count = mrw_ring_read(&mf->ctx, &mf->ring, (void __user *)buffer, room);
		mutex_unlock(&mf->mutex);
		if (count)
			return count < 0 ? count : count * sizeof(struct mrwatch_event);

		if (file->f_flags & O_NONBLOCK)
			return -EAGAIN;
		if (wait_event_interruptible(mf->ctx.readers,
					     mrw_ring_has_news(&mf->ctx, &mf->ring)))
			return -ERESTARTSYS;
	}
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	struct mrw_file *mf = file->private_data;

	poll_wait(file, &mf->ctx.readers, table);
	if (mrw_file_check(mf, true))
		return EPOLLERR;
	return mrw_ring_has_news(&mf->ctx, &mf->ring) ? EPOLLIN | EPOLLRDNORM : 0;
}

static vm_fault_t device_fault(struct vm_fault *vmf)
{
	struct mrw_file *mf = vmf->vma->vm_file->private_data;

	/* No child inherits the mapping. If one ever did, it must not see its parent's words. */
	if (!mrw_pages_are_for(&mf->pages, vmf->vma))
		return VM_FAULT_SIGBUS;
	return mrw_pages_fault(&mf->pages, vmf, vmf->pgoff);
}

static const struct vm_operations_struct device_vm_ops = {
	.fault = device_fault,
};

static bool lies_in(struct vm_area_struct *vma, const struct mrwatch_area *area)
{
	pgoff_t first = area->offset / PAGE_SIZE, end = first + area->length / PAGE_SIZE;

	return vma->vm_pgoff >= first && vma->vm_pgoff < end &&
	       vma_pages(vma) <= end - vma->vm_pgoff;
}

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct mrw_file *mf = file->private_data;
	int err = mrw_file_check(mf, true);
	bool writable;

	if (err)
		return err;
	writable = lies_in(vma, &mf->setup.consumer);
	if (!writable && !lies_in(vma, &mf->setup.ring) && !lies_in(vma, &mf->setup.words))
		return -EINVAL;

	vma->vm_ops = &device_vm_ops;
	return mrw_pages_prepare_vma(vma, writable, false);
}

static void device_show_fdinfo(struct seq_file *seq, struct file *file)
{
	struct mrw_file *mf = file->private_data;

	mrw_context_show(&mf->ctx, seq);
}

static void queue_event(struct mrw_context *ctx, struct mrw_watch *watch)
{
	mrw_ring_push(ctx, &container_of(ctx, struct mrw_file, ctx)->ring, watch);
}

static const struct mrw_front_end front_end = {
	.name = "mrwatch",
	.revoked = queue_event,
};

static int device_open(struct inode *inode, struct file *file)
{
	struct mrw_file *mf = kzalloc(sizeof(*mf), GFP_KERNEL_ACCOUNT);
	int err;

	if (!mf)
		return -ENOMEM;
	err = mrw_context_init(&mf->ctx, &front_end);
	if (err) {
		kfree(mf);
		return err;
	}
	mrw_pages_init(&mf->pages, mf->ctx.account);
	mutex_init(&mf->mutex);
	file->private_data = mf;
	return stream_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	struct mrw_file *mf = file->private_data;

	mrw_context_stop(&mf->ctx);
	mrw_context_destroy(&mf->ctx);
	mrw_ring_destroy(&mf->ring);
	mrw_pages_destroy(&mf->pages);
	mutex_destroy(&mf->mutex);
	kfree(mf);
	return 0;
}

static const struct file_operations device_fops = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.unlocked_ioctl = mrw_file_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.read = device_read,
	.poll = device_poll,
	.mmap = device_mmap,
	.show_fdinfo = device_show_fdinfo,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "mrwatch",
	.fops = &device_fops,
	.mode = 0666,
};

static int __init mrw_init(void)
{
	int err;

	mrw_params_init();
	err = misc_register(&device);
	if (err)
		pr_err("cannot create " MRWATCH_DEVICE_PATH ": error %d\n", err);
	return err;
}
module_init(mrw_init);

static void __exit mrw_exit(void)
{
	misc_deregister(&device);
	mrw_spaces_wait_until_freed();
}
module_exit(mrw_exit);

MODULE_DESCRIPTION("Reports mapping changes to RDMA registration caches");
MODULE_LICENSE("GPL");
MODULE_VERSION(MRWATCH_VERSION);
