// SPDX-License-Identifier: GPL-2.0-only
/* The ioctls of /dev/kdreg2. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/capability.h>
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "area.h"
#include "client.h"

static int map_area(struct client *client)
{
	struct area *area = client->area_file->private_data;
	unsigned long addr = vm_mmap(client->area_file, 0, area->length, PROT_READ, MAP_SHARED, 0);

	if (IS_ERR_VALUE(addr))
		return addr;
	client->status->monitoring_state_base = (void __user *)addr + FIRST_WORD_PAGE * PAGE_SIZE;
	client->user_status = (void __user *)addr;
	return 0;
}

static int configure(struct client *client, struct kdreg2_config_data *config)
{
	int err = 0;

	if (config->max_regions > client->limit)
		return -ENOSPC;
	if (!client->user_status)
		err = map_area(client);
	if (err)
		return err;
	config->status_data = client->user_status;
	if (config->max_regions == client->max_regions)
		return 0;

	spin_lock(&client->ctx.space->lock);
	if (client->monitored || client->pending) {
		err = -EBUSY;
	} else {
		client->max_regions = config->max_regions;
		mrw_slots_set_capacity(&client->ctx, client->max_regions);
		WRITE_ONCE(client->status->max_regions, client->max_regions);
	}
	spin_unlock(&client->ctx.space->lock);
	return err;
}

static void set_params(struct kdreg2_monitoring_params *params, u64 id, u64 token)
{
	params->location = MRWATCH_WATCH_SLOT(id);
	params->generation = mrw_narrow_token(token);
}

/*
 * Answers a MONITOR request whose cookie is already monitored. Returns -ENOENT if the cookie is new
 * and there is room for another region.
 */
static int monitor_existing(struct client *client, struct kdreg2_ioctl_monitor *req)
{
	struct region *region;

	/* Unread events hold memory too, so refuse a client that lets them pile up. */
	if (client->monitored >= client->max_regions || client->pending >= client->limit)
		return -ENOSPC;
	region = kdreg2_find_region(client, req->cookie);
	if (!region)
		return -ENOENT;
	if (region->addr != (uintptr_t)req->addr || region->length != req->length)
		return -EBUSY;
	set_params(&req->monitoring_params, region->watch->id, region->watch->token);
	return 0;
}

static int monitor_new(struct client *client, struct kdreg2_ioctl_monitor *req)
{
	struct mrwatch_watch watch = {
		.flags = MRWATCH_WATCH_LATE,
		.addr = (uintptr_t)req->addr,
		.length = req->length,
	};
	struct mrw_survey survey;
	struct region *region;
	int err;

	region = mrw_account_zalloc(client->ctx.account, sizeof(*region));
	if (IS_ERR(region))
		return PTR_ERR(region);
	region->cookie = req->cookie;
	region->addr = watch.addr;
	region->length = watch.length;
	watch.cookie = (uintptr_t)region;

	/*
	 * Do not touch @region after a success. A change may already have turned it into an event,
	 * which another thread may have read and freed.
	 */
	err = mrw_watch_arm(&client->ctx, &watch, &survey);
	if (err)
		kdreg2_free_region(client, region);
	else
		set_params(&req->monitoring_params, watch.id, watch.token);
	return err;
}

static int unmonitor(struct client *client, kdreg2_cookie_t cookie,
		     const struct kdreg2_monitoring_params *params)
{
	struct region *region;
	int err = 0;

	spin_lock(&client->ctx.space->lock);
	region = kdreg2_find_region(client, cookie);
	if (params->location >= client->max_regions) {
		err = -EINVAL;
	} else if (region && (params->location != MRWATCH_WATCH_SLOT(region->watch->id) ||
			      params->generation != mrw_narrow_token(region->watch->token))) {
		err = -EBADSLT;
	} else if (region) {
		kdreg2_end_region(client, region);
		kdreg2_publish_counters(client);
	}
	spin_unlock(&client->ctx.space->lock);
	if (!err)
		kdreg2_free_region(client, region);
	return err;
}

static int unmonitor_all(struct client *client)
{
	struct region *region;

	if (mutex_lock_killable(&client->add_lock))
		return -EINTR;
	do {
		spin_lock(&client->ctx.space->lock);
		region = rb_entry_safe(rb_first(&client->regions), struct region, by_cookie);
		if (region)
			kdreg2_end_region(client, region);
		kdreg2_publish_counters(client);
		spin_unlock(&client->ctx.space->lock);
		kdreg2_free_region(client, region);
		cond_resched();
	} while (region);
	mutex_unlock(&client->add_lock);
	return 0;
}

static int flush(struct client *client)
{
	if (mutex_lock_killable(&client->take_lock))
		return -EINTR;
	kdreg2_discard_events(client);
	mutex_unlock(&client->take_lock);
	return 0;
}

static int dump_stats(struct client *client)
{
	u64 regions, events, pending;

	/* Unprivileged users could flood the log, and can read fdinfo instead. */
	if (!capable(CAP_SYSLOG))
		return 0;

	spin_lock(&client->ctx.space->lock);
	regions = client->monitored;
	events = client->total_events;
	pending = client->pending;
	spin_unlock(&client->ctx.space->lock);

	pr_info_ratelimited("context %llu: %llu regions, %llu events, %llu pending\n",
			    client->ctx.number, regions, events, pending);
	return 0;
}

static int ioctl_configure(struct client *client, struct kdreg2_config_data __user *user)
{
	struct kdreg2_config_data req;
	int err;

	/*
	 * Write the request back first, so that one whose answer cannot be written fails before it
	 * has changed anything.
	 */
	if (copy_from_user(&req, user, sizeof(req)) || copy_to_user(user, &req, sizeof(req)))
		return -EFAULT;
	if (mutex_lock_killable(&client->add_lock))
		return -EINTR;
	err = configure(client, &req);
	mutex_unlock(&client->add_lock);
	return err ?: put_user(req.status_data, &user->status_data);
}

static int ioctl_monitor(struct client *client, struct kdreg2_ioctl_monitor __user *user)
{
	struct kdreg2_ioctl_monitor req;
	bool added;
	int err;

	if (copy_from_user(&req, user, sizeof(req)))
		return -EFAULT;
	if (!req.length || req.cookie == KDREG2_BAD_COOKIE_VALUE)
		return -EINVAL;

	if (mutex_lock_killable(&client->add_lock))
		return -EINTR;
	spin_lock(&client->ctx.space->lock);
	err = monitor_existing(client, &req);
	spin_unlock(&client->ctx.space->lock);
	added = err == -ENOENT;
	if (added)
		err = monitor_new(client, &req);
	mutex_unlock(&client->add_lock);

	if (err || !copy_to_user(user, &req, sizeof(req)))
		return err;
	if (added)
		unmonitor(client, req.cookie, &req.monitoring_params);
	return -EFAULT;
}

static int ioctl_unmonitor(struct client *client, struct kdreg2_ioctl_unmonitor __user *user)
{
	struct kdreg2_ioctl_unmonitor req;

	if (copy_from_user(&req, user, sizeof(req)))
		return -EFAULT;
	return unmonitor(client, req.cookie, &req.monitoring_params);
}

/* The first request starts the context, since mrw_space_join() may not be called from open(). */
static int start(struct client *client)
{
	struct area *area = client->area_file->private_data;
	struct mrw_space *space = NULL;

	if (mutex_lock_killable(&client->add_lock))
		return -EINTR;
	if (!mrw_context_is_started(&client->ctx))
		space = mrw_space_join();
	if (!IS_ERR_OR_NULL(space))
		mrw_context_start(&client->ctx, space, &area->pages, FIRST_WORD_PAGE);
	mutex_unlock(&client->add_lock);
	return PTR_ERR_OR_ZERO(space);
}

long kdreg2_ioctl(struct file *file, unsigned int number, unsigned long arg)
{
	struct client *client = file->private_data;
	void __user *user = (void __user *)arg;
	int err;

	if (!mrw_context_is_callers(&client->ctx))
		return -EBADF;
	err = mrw_context_is_started(&client->ctx) ? 0 : start(client);
	if (err)
		return err;

	switch (number) {
	case KDREG2_IOCTL_CONFIG_DATA:
		return user ? ioctl_configure(client, user) : -EINVAL;
	case KDREG2_IOCTL_MONITOR:
		return user ? ioctl_monitor(client, user) : -EINVAL;
	case KDREG2_IOCTL_UNMONITOR:
		return user ? ioctl_unmonitor(client, user) : -EINVAL;
	case KDREG2_IOCTL_UNMONITOR_ALL:
		return unmonitor_all(client);
	case KDREG2_IOCTL_FLUSH:
		return flush(client);
	case KDREG2_IOCTL_DUMP_STATS:
		return dump_stats(client);
	default:
		return -ENOTTY;
	}
}
