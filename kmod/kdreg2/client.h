/* SPDX-License-Identifier: GPL-2.0-only */
/* An open /dev/kdreg2, and its regions. */
#ifndef MRW_KDREG2_CLIENT_H
#define MRW_KDREG2_CLIENT_H

#include <linux/fs.h>
#include <kdreg2/kdreg2.h>

#include "core/context.h"

/*
 * A monitored range. When its mapping changes it moves from the tree to the list of
 * events, so the notifier needs no memory and no event is ever lost.
 */
struct region {
	union {
		struct rb_node by_cookie;
		struct list_head in_events;
	};
	struct mrw_watch *watch;
	kdreg2_cookie_t cookie;
	u64 addr;
	u64 length;
};

/**
 * struct client - an open /dev/kdreg2
 * @ctx: its watches; the lock of its space also guards
 *	the fields down to @max_regions, and @status
 * @regions: those that are monitored
 * @monitored: size of @regions
 * @events: those that have changed, oldest first
 * @pending: length of @events
 * @total_events: how many there have ever been
 * @max_regions: as configured
 * @limit: the most that @area has words for
 * @area_file: owns the &struct area
 * @status: in the area; the kernel only writes it
 * @user_status: where the client sees it, once configured
 * @add_lock: held to start @ctx, to add regions, or to rely on there being none
 * @take_lock: held to remove events
 */
struct client {
	struct mrw_context ctx;
	struct rb_root regions;
	u32 monitored;
	struct list_head events;
	u64 pending;
	u64 total_events;
	u32 max_regions;
	u32 limit;
	struct file *area_file;
	struct kdreg2_status_data *status;
	struct kdreg2_status_data __user *user_status;
	struct mutex add_lock;
	struct mutex take_lock;
};

extern const struct mrw_front_end kdreg2_front_end;

/* @region may be NULL. This does not sleep. */
static inline void kdreg2_free_region(struct client *client, struct region *region)
{
	mrw_account_free(client->ctx.account, region, sizeof(*region));
}

/* Under &mrw_space.lock. */
struct region *kdreg2_find_region(struct client *client, kdreg2_cookie_t cookie);
void kdreg2_end_region(struct client *client, struct region *region);
void kdreg2_publish_counters(struct client *client);

/* These take that lock themselves. */
bool kdreg2_has_events(struct client *client);
ssize_t kdreg2_take_events(struct client *client, char __user *buffer, size_t size);
void kdreg2_discard_events(struct client *client);

long kdreg2_ioctl(struct file *file, unsigned int number, unsigned long arg);

#endif /* MRW_KDREG2_CLIENT_H */
