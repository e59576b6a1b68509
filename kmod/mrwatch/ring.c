// SPDX-License-Identifier: GPL-2.0-only
/*
 * The event ring of /dev/mrwatch. User space writes the consumer's positions, so they are not
 * trusted. Wrong values can only make that context lose events.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "ring.h"

size_t mrw_ring_bytes(u32 capacity)
{
	return PAGE_ALIGN(sizeof(struct mrwatch_ring) + capacity * sizeof(struct mrwatch_event));
}

/* The pages belong to @store, also after a failure. */
int mrw_ring_init(struct mrw_ring *ring, struct mrw_pages *store, u32 capacity)
{
	size_t count = MRW_RING_PAGE + mrw_ring_bytes(capacity) / PAGE_SIZE;
	struct page **pages;
	void *base = NULL;
	int err = 0;
	size_t i;

	if (!mrw_account_has_room(store->account, count * PAGE_SIZE))
		return -EDQUOT;
	pages = kvmalloc_array(count, sizeof(*pages), GFP_KERNEL_ACCOUNT);
	if (!pages)
		return -ENOMEM;
	for (i = 0; i < count && !err; i++) {
		pages[i] = mrw_pages_get(store, i);
		err = fatal_signal_pending(current) ? -EINTR : PTR_ERR_OR_ZERO(pages[i]);
		cond_resched();
	}
	if (!err)
		base = vmap(pages, count, VM_MAP, PAGE_KERNEL);
	kvfree(pages);
	if (!base)
		return err ?: -ENOMEM;

	ring->consumer = base;
	ring->shared = base + MRW_RING_PAGE * PAGE_SIZE;
	ring->capacity = capacity;
	return 0;
}

void mrw_ring_destroy(struct mrw_ring *ring)
{
	vunmap(ring->consumer);
}

static struct mrwatch_event *event_at(struct mrw_ring *ring, u64 position)
{
	return &ring->shared->events[position & (ring->capacity - 1)];
}

void mrw_ring_push(struct mrw_context *ctx, struct mrw_ring *ring, const struct mrw_watch *watch)
{
	/*
	 * Pairs with the consumer's release of @tail: it has finished reading the earlier entries.
	 */
	u64 tail = smp_load_acquire(&ring->consumer->tail);

	lockdep_assert_held(&ctx->space->lock);
	if (ring->head - tail < ring->capacity) {
		struct mrwatch_event *event = event_at(ring, ring->head);

		event->id = watch->id;
		event->cookie = watch->cookie;
		event->addr = watch->addr;
		event->length = watch->length;
		event->type = watch->state == MRW_DEAD ? MRWATCH_EVENT_DEAD : MRWATCH_EVENT_SUSPECT;
		ring->head++;
		/* Pairs with the consumer's acquire: the word and the event come first. */
		smp_store_release(&ring->shared->head, ring->head);
	} else {
		ring->lost++;
		ctx->stats.lost_events++;
		/* Pairs with the consumer's acquire: its rescan must see the word. */
		smp_store_release(&ring->shared->lost, ring->lost);
	}
	/* Pairs with the consumer's acquire: both counters come first. */
	smp_store_release(&ring->shared->changes, ring->head + ring->lost);
}

bool mrw_ring_has_news(struct mrw_context *ctx, struct mrw_ring *ring)
{
	bool news;

	spin_lock(&ctx->space->lock);
	news = READ_ONCE(ring->consumer->tail) != ring->head ||
	       READ_ONCE(ring->consumer->lost_seen) != ring->lost;
	spin_unlock(&ctx->space->lock);
	return news;
}

/* Returns how many events it copied, of @room at most. The caller excludes other readers. */
ssize_t mrw_ring_read(struct mrw_context *ctx, struct mrw_ring *ring,
		      struct mrwatch_event __user *events, size_t room)
{
	static const struct mrwatch_event overflow = { .type = MRWATCH_EVENT_OVERFLOW };
	u64 tail = READ_ONCE(ring->consumer->tail);
	size_t count = 0;
	u64 head, lost;

	spin_lock(&ctx->space->lock);
	head = ring->head;
	lost = ring->lost;
	spin_unlock(&ctx->space->lock);

	/*
	 * If @tail is impossible, there is no telling which events were seen. Report that as an
	 * overflow too, so that the reader rescans the words.
	 */
	if (head - tail > ring->capacity || READ_ONCE(ring->consumer->lost_seen) != lost) {
		if (copy_to_user(&events[count++], &overflow, sizeof(overflow)))
			return -EFAULT;
		WRITE_ONCE(ring->consumer->lost_seen, lost);
		if (head - tail > ring->capacity)
			tail = head;
	}

	for (; count < room && tail != head; count++, tail++) {
		if (copy_to_user(&events[count], event_at(ring, tail), sizeof(*events))) {
			if (!count)
				return -EFAULT;
			break;
		}
		cond_resched();
	}
	/* Pairs with the acquire in mrw_ring_push(). */
	smp_store_release(&ring->consumer->tail, tail);
	return count;
}
