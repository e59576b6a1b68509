// SPDX-License-Identifier: GPL-2.0-only
/* mrwatch_kdreg2.ko: loading and unloading, and the file operations of /dev/kdreg2. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/file.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/namei.h>
#include <linux/poll.h>
#include <linux/slab.h>

#include "area.h"
#include "client.h"
#include "compat.h"
#include "core/params.h"

#define INTERFACE_VERSION 0x416

static ssize_t client_read(struct file *file, char __user *buffer, size_t size, loff_t *position)
{
	struct client *client = file->private_data;

	if (!mrw_context_is_callers(&client->ctx))
		return -EBADF;
	if (size < sizeof(struct kdreg2_event))
		return size ? -EINVAL : 0;

	for (;;) {
		ssize_t done;

		if (mutex_lock_killable(&client->take_lock))
			return -EINTR;
		done = kdreg2_take_events(client, buffer, size);
		mutex_unlock(&client->take_lock);
		if (done)
			return done;

		if (file->f_flags & O_NONBLOCK)
			return -EAGAIN;
		if (wait_event_interruptible(client->ctx.readers, kdreg2_has_events(client)))
			return -ERESTARTSYS;
	}
}

static ssize_t client_write(struct file *file, const char __user *buffer, size_t size,
			    loff_t *position)
{
	struct client *client = file->private_data;

	return mrw_context_is_callers(&client->ctx) ? -EOPNOTSUPP : -EBADF;
}

static __poll_t client_poll(struct file *file, poll_table *table)
{
	struct client *client = file->private_data;

	poll_wait(file, &client->ctx.readers, table);
	if (!mrw_context_is_callers(&client->ctx))
		return EPOLLERR | EPOLLIN | EPOLLOUT;
	return kdreg2_has_events(client) ? EPOLLIN | EPOLLRDNORM : 0;
}

static void client_show_fdinfo(struct seq_file *seq, struct file *file)
{
	struct client *client = file->private_data;

	mrw_context_show(&client->ctx, seq);
}

static int create_area(struct client *client)
{
	struct file *file = kdreg2_area_create(client->ctx.account, client->limit);
	struct area *area;
	struct page *page;

	if (IS_ERR(file))
		return PTR_ERR(file);
	client->area_file = file;
	area = file->private_data;

	page = mrw_pages_get(&area->pages, STATUS_PAGE);
	if (IS_ERR(page))
		return PTR_ERR(page);
	client->status = page_address(page);
	client->status->version = INTERFACE_VERSION;
	return 0;
}

static void client_free(struct client *client)
{
	/* This turns the remaining regions into events. */
	mrw_context_stop(&client->ctx);
	if (mrw_context_is_started(&client->ctx))
		kdreg2_discard_events(client);
	mrw_context_destroy(&client->ctx);
	if (client->area_file)
		fput(client->area_file);
	kfree(client);
}

static int client_open(struct inode *inode, struct file *file)
{
	struct client *client = kzalloc(sizeof(*client), GFP_KERNEL_ACCOUNT);
	int err;

	if (!client)
		return -ENOMEM;
	err = mrw_context_init(&client->ctx, &kdreg2_front_end);
	if (err) {
		kfree(client);
		return err;
	}
	client->regions = RB_ROOT;
	INIT_LIST_HEAD(&client->events);
	client->limit = mrw_max_watches();
	mutex_init(&client->add_lock);
	mutex_init(&client->take_lock);

	err = create_area(client);
	if (err) {
		client_free(client);
		return err;
	}
	file->private_data = client;
	return stream_open(inode, file);
}

static int client_release(struct inode *inode, struct file *file)
{
	client_free(file->private_data);
	return 0;
}

static const struct file_operations client_fops = {
	.owner = THIS_MODULE,
	.open = client_open,
	.release = client_release,
	.unlocked_ioctl = kdreg2_ioctl,
	.read = client_read,
	.write = client_write,
	.poll = client_poll,
	.show_fdinfo = client_show_fdinfo,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "kdreg2",
	.fops = &client_fops,
	.mode = 0666,
};

/*
 * Does /dev/kdreg2 exist already? HPE's kdreg2 module has a device class of its own, so
 * misc_register() would succeed while it is loaded, and clients would go on using HPE's device.
 */
static bool name_is_taken(void)
{
	struct path path;

	if (kern_path(KDREG2_DEVICE_NAME, 0, &path))
		return false;
	path_put(&path);
	return true;
}

static int __init kdreg2_init(void)
{
	int err = name_is_taken() ? -EEXIST : misc_register(&device);

	if (err == -EEXIST)
		pr_err(KDREG2_DEVICE_NAME " exists: unload kdreg2, or remove the file it left\n");
	else if (err)
		pr_err("cannot create " KDREG2_DEVICE_NAME ": error %d\n", err);
	return err == -EEXIST ? -EBUSY : err;
}
module_init(kdreg2_init);

static void __exit kdreg2_exit(void)
{
	misc_deregister(&device);
}
module_exit(kdreg2_exit);

MODULE_DESCRIPTION("The kdreg2 device on top of mrwatch");
MRW_IMPORT();
MODULE_LICENSE("GPL");
MODULE_VERSION(MRWATCH_VERSION);
