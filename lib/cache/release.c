// SPDX-License-Identifier: MIT
/* Retiring entries, and calling the dereg hook and the backend for those that nobody holds. */
#include "base/cause.h"
#include "base/log.h"
#include "base/uncancellable.h"
#include "cache/release.h"

void mrw_retire(struct mrw_cache *cache, struct mrw_entry *entry)
{
	uint64_t footprint = cache->table.index.footprint;

	mrw_retired_add(&cache->retired, entry, mrw_table_remove(&cache->table, entry));
	mrw_budget_refund(cache->budget, mrw_entry_len(entry));
	sub_relaxed(&cache->commons->headroom.footprint, footprint - cache->table.index.footprint);
}

void mrw_retire_all(struct mrw_cache *cache)
{
	struct mrw_entry *entry, *next;

	mrw_table_cancel(&cache->table, 0, UINTPTR_MAX);
	mrw_table_for_each(entry, next, &cache->table)
		mrw_retire(cache, entry);
}

/* Call this with the cache unlocked. */
static void deregister(struct mrw_cache *cache, struct mrw_entry *entry, struct mrw_dereg_hook hook)
{
	struct mrw_budget *budget = cache->budget;
	int err;

	if (hook.fn && !entry->refused)
		hook.fn(entry->handle, (void *)entry->start, mrw_entry_len(entry), hook.arg);
	err = cache->backend.dereg(cache->backend_ctx, entry->handle);
	entry->refused = err == -EBUSY;
	if (entry->refused)
		return;
	if (err)
		mrw_log(MRW_LOG_WARN, "deregistering failed (%s); its pages may stay pinned",
			mrw_error_text(err));
	mrw_amount_sub(&budget->registered, mrw_pinned_bytes(cache, mrw_entry_range(entry)));
	__atomic_add_fetch(&cache->group->releases, 1, __ATOMIC_RELEASE);
}

static void forget(struct mrw_cache *cache, struct mrw_entry *entry)
{
	mrw_watches_end(&cache->watches, entry);
	if (entry->refused) {
		cds_list_add(&entry->link, &cache->retired.refused);
	} else {
		cache->stats.deregistrations++;
		mrw_entry_free(&cache->pool, entry);
	}
}

/*
 * Deregisters the retired entries that nobody holds, and returns their bytes. Unlocks for a time.
 */
static uint64_t release_unheld(struct mrw_cache *cache)
{
	struct mrw_dereg_hook hook = cache->hook;
	struct mrw_entry *entry, *next;
	CDS_LIST_HEAD(batch);
	uint64_t bytes = 0;
	int cancel;

	if (cds_list_empty(&cache->retired.unheld))
		return 0;
	mrw_list_move_all(&cache->retired.unheld, &batch);
	add_relaxed(&cache->group->releasing, 1);
	mrw_lock_pause(&cache->lock);

	cancel = mrw_defer_cancel();
	cds_list_for_each_entry(entry, &batch, link)
		deregister(cache, entry, hook);
	mrw_restore_cancel(cancel);

	__atomic_sub_fetch(&cache->group->releasing, 1, __ATOMIC_RELEASE);
	mrw_lock_resume(&cache->lock);
	cds_list_for_each_entry_safe(entry, next, &batch, link) {
		bytes += entry->refused ? 0 : mrw_entry_len(entry);
		forget(cache, entry);
	}
	return bytes;
}

static int sort_retired(struct mrw_cache *cache)
{
	bool had_lanes = cache->lanes.usable;
	int err = mrw_retired_sort(&cache->retired, &cache->lanes);
	struct mrw_entry *entry, *next;

	if (likely(cache->lanes.usable == had_lanes) || err)
		return err;
	/*
	 * membarrier(2) has just started to fail, and its substitute is slow. Retire every entry
	 * that would need a barrier, so that one more barrier serves them all.
	 */
	mrw_table_for_each(entry, next, &cache->table)
		if (!mrw_entry_has_mark(entry, MRW_IN_NO_SLOT))
			mrw_retire(cache, entry);
	return mrw_retired_sort(&cache->retired, &cache->lanes);
}

uint64_t mrw_release_and_count(struct mrw_cache *cache)
{
	sort_retired(cache);
	return release_unheld(cache);
}

static void release_and_unlock(struct mrw_cache *cache, bool end_watches)
{
	int err = sort_retired(cache);

	release_unheld(cache);
	if (end_watches)
		mrw_watches_flush(&cache->watches);
	/* The cache may be destroyed as soon as it is unlocked. */
	mrw_unlock(&cache->lock);
	if (err)
		mrw_log(MRW_LOG_WARN,
			"membarrier fails, and so does moving to the CPU of each thread (%s), so the "
			"regions that were hit before stay registered until the cache is destroyed; "
			"allow membarrier in the seccomp filter",
			mrw_error_text(err));
}

void mrw_release_and_unlock(struct mrw_cache *cache)
{
	if (mrw_retired_has_work(&cache->retired))
		release_and_unlock(cache, false);
	else
		mrw_unlock(&cache->lock);
}

void mrw_settle_and_unlock(struct mrw_cache *cache)
{
	mrw_list_move_all(&cache->retired.refused, &cache->retired.unheld);
	release_and_unlock(cache, true);
}
