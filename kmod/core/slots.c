// SPDX-License-Identifier: GPL-2.0-only
/* The table of watches: ids, growth and reuse. */
#include <linux/nospec.h>
#include <linux/random.h>

#include "compat.h"
#include "slots.h"
#include "state.h"

#define CHUNK_SLOTS ((u32)(PAGE_SIZE / sizeof(struct mrw_watch)))
#define CHUNK_BYTES (CHUNK_SLOTS * sizeof(struct mrw_watch))

void mrw_slots_init(struct mrw_slots *slots)
{
	/* If a watch grew by 8 bytes, a kdreg2 region would cost more than 256 bytes in all. */
	BUILD_BUG_ON(sizeof(struct mrw_watch) > 176);
	xa_init_flags(&slots->chunks, XA_FLAGS_ACCOUNT);
	mutex_init(&slots->grow_lock);
	/* A random start, so that an id from another context is unlikely to match one here. */
	slots->generation = get_random_u32();
}

/* Makes every watch in @chunk dead. Afterwards no notifier callback can reach them. */
static void revoke_chunk(struct mrw_context *ctx, struct mrw_watch *chunk)
{
	u32 i;

	spin_lock(&ctx->space->lock);
	for (i = 0; i < CHUNK_SLOTS; i++)
		if (chunk[i].state == MRW_VALID || chunk[i].state == MRW_SUSPECT)
			mrw_revoke(ctx, &chunk[i], MRW_DEAD);
	mrw_announce(ctx->space);
	spin_unlock(&ctx->space->lock);
}

/*
 * Frees all of a context's watches. The file is closed, so no request is running, but the
 * notifier's callbacks may still be.
 */
void mrw_slots_destroy(struct mrw_context *ctx)
{
	struct mrw_watch *chunk;
	unsigned long index;
	u32 i;

	xa_for_each(&ctx->slots.chunks, index, chunk) {
		revoke_chunk(ctx, chunk);
		for (i = 0; i < CHUNK_SLOTS; i++) {
			mrw_frames_free(ctx, &chunk[i].frames);
			mrw_history_free(ctx, chunk[i].history);
		}
		mrw_account_free(ctx->account, chunk, CHUNK_BYTES);
		cond_resched();
	}
	xa_destroy(&ctx->slots.chunks);
	mutex_destroy(&ctx->slots.grow_lock);
}

/* No slot may be in use. */
void mrw_slots_set_capacity(struct mrw_context *ctx, u32 capacity)
{
	lockdep_assert_held(&ctx->space->lock);
	ctx->slots.capacity = capacity;
	ctx->slots.free = NULL;
	ctx->slots.fresh = 0;
}
MRW_EXPORT(mrw_slots_set_capacity);

static struct mrw_watch *slot_at(struct mrw_slots *slots, u32 slot)
{
	u32 index = slot / CHUNK_SLOTS;

	if (!slots->recent || slots->recent_index != index) {
		slots->recent = xa_load(&slots->chunks, index);
		slots->recent_index = index;
	}
	return &slots->recent[slot % CHUNK_SLOTS];
}

static int init_chunk(struct mrw_context *ctx, struct mrw_watch *chunk, u32 first_slot)
{
	size_t word_size = ctx->front_end->narrow_words ? sizeof(u32) : sizeof(u64);
	struct page *page = NULL;
	u32 i;

	for (i = 0; i < CHUNK_SLOTS; i++) {
		size_t offset = (first_slot + i) * word_size;

		if (!page || !offset_in_page(offset))
			page = mrw_pages_get(ctx->pages, ctx->first_word_page + offset / PAGE_SIZE);
		if (IS_ERR(page))
			return PTR_ERR(page);
		chunk[i].ctx = ctx;
		chunk[i].word = page_address(page) + offset_in_page(offset);
		chunk[i].id = first_slot + i;
		mrw_frames_init(&chunk[i].frames);
	}
	return 0;
}

/* Adds a chunk at @first_slot, unless another thread got there first. */
static int grow(struct mrw_context *ctx, u32 first_slot)
{
	struct mrw_slots *slots = &ctx->slots;
	struct mrw_watch *chunk;
	int err = 0;

	if (mutex_lock_killable(&slots->grow_lock))
		return -EINTR;
	if (slots->backed != first_slot)
		goto unlock;

	chunk = mrw_account_zalloc(ctx->account, CHUNK_BYTES);
	if (IS_ERR(chunk)) {
		err = PTR_ERR(chunk);
		goto unlock;
	}
	err = init_chunk(ctx, chunk, first_slot);
	if (!err)
		err = xa_insert(&slots->chunks, first_slot / CHUNK_SLOTS, chunk,
				GFP_KERNEL_ACCOUNT);
	if (err) {
		mrw_account_free(ctx->account, chunk, CHUNK_BYTES);
		goto unlock;
	}

	spin_lock(&ctx->space->lock);
	slots->backed += CHUNK_SLOTS;
	spin_unlock(&ctx->space->lock);
unlock:
	mutex_unlock(&slots->grow_lock);
	return err;
}

/* Returns an unused slot with a new id, or an error. Drops the lock to grow. */
struct mrw_watch *mrw_slot_take(struct mrw_context *ctx) __must_hold(&ctx->space->lock)
{
	struct mrw_slots *slots = &ctx->slots;
	struct mrw_watch *watch;

	lockdep_assert_held(&ctx->space->lock);
	while (!slots->free) {
		u32 fresh = slots->fresh;
		int err;

		if (fresh >= slots->capacity)
			return ERR_PTR(-ENOSPC);
		if (fresh < slots->backed) {
			mrw_slot_release(slots, slot_at(slots, slots->fresh++));
			break;
		}
		spin_unlock(&ctx->space->lock);
		err = grow(ctx, fresh);
		spin_lock(&ctx->space->lock);
		if (err)
			return ERR_PTR(err);
	}

	watch = slots->free;
	slots->free = watch->next;
	if (!++slots->generation)
		slots->generation++;
	watch->id = (u64)slots->generation << 32 | MRWATCH_WATCH_SLOT(watch->id);
	return watch;
}

/*
 * Returns the watch with this id, or NULL. A watch that is still being armed, or that was removed,
 * is not found.
 */
struct mrw_watch *mrw_slot_find(struct mrw_context *ctx, u64 id)
{
	u32 slot = MRWATCH_WATCH_SLOT(id);
	struct mrw_watch *watch;

	lockdep_assert_held(&ctx->space->lock);
	if (slot >= ctx->slots.fresh)
		return NULL;
	watch = slot_at(&ctx->slots, array_index_nospec(slot, ctx->slots.fresh));
	if (watch->id != id || watch->state == MRW_UNUSED || watch->state == MRW_ARMING)
		return NULL;
	return watch;
}
