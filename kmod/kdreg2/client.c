// SPDX-License-Identifier: GPL-2.0-only
/*
 * The regions of a kdreg2 client. Each is a late watch that is named by the client's cookie, and is
 * removed as soon as it has had an event.
 */
#include <linux/uaccess.h>

#include "client.h"

static struct client *to_client(struct mrw_context *ctx)
{
	return container_of(ctx, struct client, ctx);
}

void kdreg2_publish_counters(struct client *client)
{
	struct kdreg2_status_data *status = client->status;

	WRITE_ONCE(status->num_active_regions.val, client->monitored);
	WRITE_ONCE(status->total_events.val, client->total_events);
	/* Pairs with the load in kdreg2_read_counter(): the word has changed first. */
	smp_store_release(&status->pending_events.val, client->pending);
}

/* Returns the link that points to the cookie's region, or that would. */
static struct rb_node **find_link(struct client *client, kdreg2_cookie_t cookie,
				  struct rb_node **parent)
{
	struct rb_node **link = &client->regions.rb_node;

	lockdep_assert_held(&client->ctx.space->lock);
	*parent = NULL;
	while (*link) {
		struct region *region = rb_entry(*link, struct region, by_cookie);

		if (cookie == region->cookie)
			break;
		*parent = *link;
		link = cookie < region->cookie ? &(*link)->rb_left : &(*link)->rb_right;
	}
	return link;
}

struct region *kdreg2_find_region(struct client *client, kdreg2_cookie_t cookie)
{
	struct rb_node *parent;

	return rb_entry_safe(*find_link(client, cookie, &parent), struct region, by_cookie);
}

void kdreg2_end_region(struct client *client, struct region *region)
{
	rb_erase(&region->by_cookie, &client->regions);
	client->monitored--;
	mrw_watch_end_plain(&client->ctx, region->watch);
}

static struct region *region_of(const struct mrw_watch *watch)
{
	return (struct region *)(uintptr_t)watch->cookie;
}

static void region_armed(struct mrw_context *ctx, struct mrw_watch *watch)
{
	struct region *region = region_of(watch);
	struct client *client = to_client(ctx);
	struct rb_node *parent, **link = find_link(client, region->cookie, &parent);

	region->watch = watch;
	rb_link_node(&region->by_cookie, parent, link);
	rb_insert_color(&region->by_cookie, &client->regions);
	client->monitored++;
	kdreg2_publish_counters(client);
}

static void region_revoked(struct mrw_context *ctx, struct mrw_watch *watch)
{
	struct region *region = region_of(watch);
	struct client *client = to_client(ctx);

	kdreg2_end_region(client, region);
	list_add_tail(&region->in_events, &client->events);
	client->pending++;
	client->total_events++;
	kdreg2_publish_counters(client);
}

const struct mrw_front_end kdreg2_front_end = {
	.name = "kdreg2",
	.narrow_words = true,
	.armed = region_armed,
	.revoked = region_revoked,
};

void kdreg2_discard_events(struct client *client)
{
	struct region *region, *next;
	LIST_HEAD(events);

	spin_lock(&client->ctx.space->lock);
	list_splice_init(&client->events, &events);
	client->pending = 0;
	kdreg2_publish_counters(client);
	spin_unlock(&client->ctx.space->lock);

	list_for_each_entry_safe(region, next, &events, in_events) {
		kdreg2_free_region(client, region);
		cond_resched();
	}
}

static struct region *oldest_event(struct client *client)
{
	struct region *region;

	if (!mrw_context_is_started(&client->ctx))
		return NULL;
	spin_lock(&client->ctx.space->lock);
	region = list_first_entry_or_null(&client->events, struct region, in_events);
	spin_unlock(&client->ctx.space->lock);
	return region;
}

bool kdreg2_has_events(struct client *client)
{
	return oldest_event(client);
}

/* Returns the bytes copied. An event leaves the queue only once the client has it. */
ssize_t kdreg2_take_events(struct client *client, char __user *buffer, size_t size)
{
	struct kdreg2_event event;
	struct region *region;
	size_t done = 0;

	memset(&event, 0, sizeof(event));
	event.type = KDREG2_EVENT_MAPPING_CHANGE;

	while (size - done >= sizeof(event) && (region = oldest_event(client))) {
		event.u.mapping_change.addr = u64_to_user_ptr(region->addr);
		event.u.mapping_change.len = region->length;
		event.u.mapping_change.cookie = region->cookie;
		if (copy_to_user(buffer + done, &event, sizeof(event)))
			return done ?: -EFAULT;
		done += sizeof(event);

		spin_lock(&client->ctx.space->lock);
		list_del(&region->in_events);
		client->pending--;
		kdreg2_publish_counters(client);
		spin_unlock(&client->ctx.space->lock);
		kdreg2_free_region(client, region);
		cond_resched();
	}
	return done;
}
