// SPDX-License-Identifier: MIT
/*
 * Acting on mapping changes, as the module or the program reports them. Correctness does not depend
 * on the module's events, because each hit checks its own word. They serve only to unpin memory
 * early.
 */
#include "cache/changes.h"
#include "cache/release.h"

/*
 * A miss stops revalidating suspect watches once this many have turned out not to be dead. Freeing
 * one buffer can make all its neighbours' watches suspect, and leaving them so costs nothing.
 */
#define SWEEP_PATIENCE 2

static void look_at_entry(struct mrw_cache *cache, struct mrw_entry *entry)
{
	uint64_t word = mrw_proof_word(&entry->proof);

	if (word == MRWATCH_WORD_DEAD)
		mrw_invalidate(cache, entry);
	else if (word == MRWATCH_WORD_SUSPECT)
		mrw_suspects_add(&cache->table.suspects, entry);
}

static void look_at_watch(void *cache, uint64_t id, uint64_t cookie)
{
	struct mrw_entry *entry = (struct mrw_entry *)(uintptr_t)cookie;

	if (entry->state == MRW_ENTRY_CACHED && entry->watch == id)
		look_at_entry(cache, entry);
}

static void look_at_all(void *arg)
{
	struct mrw_cache *cache = arg;
	struct mrw_entry *entry, *next;

	cache->stats.overflows++;
	mrw_table_for_each(entry, next, &cache->table)
		look_at_entry(cache, entry);
}

static void collect_events(struct mrw_cache *cache)
{
	static const struct mrw_drain_ops ops = { look_at_watch, look_at_all };

	if (cache->mode == MRW_MODE_KERNEL && mrw_device_pending(&cache->watches.device))
		mrw_device_drain(&cache->watches.device, &ops, cache);
}

/*
 * Has the module revalidate the entry's watch, with the cache unlocked. The entry is held
 * meanwhile, because the answer is right only while the registration pins its pages.
 */
static int compare_frames(struct mrw_cache *cache, struct mrw_entry *entry, bool may_fault,
			  uint64_t *token)
{
	int err;

	add_relaxed(&entry->refs, 1);
	mrw_lock_pause(&cache->lock);
	err = mrw_revalidate(&cache->watches.device, entry->watch,
			     may_fault ? 0 : MRWATCH_REVALIDATE_NOFAULT, token);
	mrw_lock_resume(&cache->lock);
	__atomic_sub_fetch(&entry->refs, 1, __ATOMIC_RELEASE);
	return err;
}

bool mrw_revalidate_entry(struct mrw_cache *cache, struct mrw_entry *entry, bool may_fault)
{
	uint64_t token = 0;
	int err = -ESTALE;

	if (!mrw_entry_dead(entry))
		err = compare_frames(cache, entry, may_fault, &token);
	if (entry->state != MRW_ENTRY_CACHED) {
		mrw_retired_note_put(&cache->retired, entry);
		return false;
	}
	if (err == -EAGAIN && !may_fault) {
		/*
		 * Its pages are not mapped, but may yet come back. Keep it, as the first to be
		 * evicted.
		 */
		mrw_policy_demote(&cache->table.policy, entry);
		return false;
	}
	if (err) {
		mrw_invalidate(cache, entry);
		return false;
	}

	/* Another thread may have revalidated it meanwhile, and counted that. */
	if (entry->proof.token != token && mrw_proof_renew(&entry->proof, token)) {
		mrw_suspects_remove(entry);
		cache->stats.revalidations++;
	}
	return true;
}

static void sweep_suspects(struct mrw_cache *cache, bool all)
{
	/*
	 * Even a full sweep is bounded, because other threads may add suspects as fast as this one
	 * takes them.
	 */
	uint64_t patience = all ? cache->table.amount.regions : SWEEP_PATIENCE;
	struct mrw_entry *entry;

	while (patience && (entry = mrw_suspects_take(&cache->table.suspects))) {
		mrw_revalidate_entry(cache, entry, false);
		patience -= entry->state == MRW_ENTRY_CACHED;
		/* A watch that was found dead has queued an event. */
		collect_events(cache);
	}
}

void mrw_catch_up(struct mrw_cache *cache)
{
	collect_events(cache);
	if (mrw_suspects_wait(&cache->table.suspects))
		sweep_suspects(cache, cache->polled || mrw_reaper_runs(&cache->reaper));
}

void mrw_release_freed(struct mrw_cache *cache)
{
	mrw_lock(&cache->lock);
	collect_events(cache);
	sweep_suspects(cache, true);
	mrw_settle_and_unlock(cache);
}

int mrw_cache_progress(struct mrw_cache *cache)
{
	int err = mrw_check_cache(cache);

	if (err)
		return err;
	mrw_release_freed(cache);
	mrw_reaper_wait(&cache->reaper);
	return 0;
}

int mrw_cache_fd(struct mrw_cache *cache)
{
	int err = mrw_check_cache(cache);

	if (err)
		return err;
	if (cache->mode != MRW_MODE_KERNEL)
		return -ENODEV;
	/*
	 * A thread that polls wakes only for new events, and would never see a suspect watch that a
	 * miss had left for later. So from now on a miss revalidates all of them.
	 */
	mrw_lock(&cache->lock);
	store_relaxed(&cache->polled, true);
	sweep_suspects(cache, true);
	mrw_release_and_unlock(cache);
	return mrw_device_fd(&cache->watches.device);
}

int mrw_cache_invalidate(struct mrw_cache *cache, const void *addr, size_t len)
{
	uintptr_t first = (uintptr_t)addr, last = first + len - 1;
	int err = mrw_check_cache(cache);
	const struct mrw_index_list *list;
	struct mrw_entry *entry;

	if (err)
		return err;
	if (!len || last < first)
		return -EINVAL;

	mrw_lock(&cache->lock);
	mrw_table_cancel(&cache->table, first, last);
	mrw_index_for_each_list(list, &cache->table.index)
		while ((entry = mrw_index_floor(list, last)) && entry->end > first)
			mrw_invalidate(cache, entry);
	mrw_release_and_unlock(cache);
	mrw_reaper_wait(&cache->reaper);
	return 0;
}

int mrw_cache_flush(struct mrw_cache *cache)
{
	int err = mrw_check_cache(cache);

	if (err)
		return err;
	mrw_lock(&cache->lock);
	mrw_retire_all(cache);
	mrw_settle_and_unlock(cache);
	mrw_reaper_wait(&cache->reaper);
	return 0;
}
