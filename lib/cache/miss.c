// SPDX-License-Identifier: MIT
/*
 * The miss: it arms a watch, registers the range, confirms the watch, and caches the entry.
 * device/protocol.h says why the steps have that order.
 */
#include "base/cause.h"
#include "base/log.h"
#include "base/safeguard.h"
#include "base/uncancellable.h"
#include "cache/attend.h"
#include "cache/changes.h"
#include "cache/evict.h"
#include "cache/hugetlb.h"
#include "cache/merge.h"
#include "cache/miss.h"
#include "cache/register.h"
#include "cache/release.h"
#include "cache/room.h"

/*
 * How often a miss registers before it gives up caching. Registering can itself cause a mapping
 * change, but only the first time.
 */
#define ATTEMPTS 3

enum outcome {
	CACHED,
	NOT_CACHED, /* and trying again would not help */
	CHANGED, /* the range changed between arming and confirming */
};

struct miss {
	struct mrw_request *request;
	struct mrw_merge merge;
	struct mrw_pending pending; /* in the table until @cached */
	struct mrw_entry *spare; /* an entry for the first attempt, to save it taking the lock */
	bool cached;
};

/* One try at registering a range. */
struct attempt {
	struct mrw_entry *entry;
	struct mrw_armed armed;
	bool merged; /* the range includes the neighbours' */
	/* The get can succeed without it: evict nothing, and register only to cache. */
	bool optional;
	bool reserved; /* it is watched, and has room in the budget and in memory */
	uint64_t footprint; /* what it has reserved in the process's footprint */
};

static void fill_in(struct mrw_entry *entry, struct mrw_range range, unsigned int access)
{
	/*
	 * These are releases, so that a hit which reads a new value also sees that the entry's old
	 * proof was withdrawn.
	 */
	store_release(&entry->start, range.start);
	store_release(&entry->end, range.end);
	store_release(&entry->marked_access, access | MRW_UNREFERENCED | MRW_IN_NO_SLOT);
}

static bool start_attempt(struct mrw_cache *cache, struct miss *miss, struct attempt *attempt)
{
	attempt->entry = miss->spare;
	miss->spare = NULL;
	if (!attempt->entry) {
		mrw_lock(&cache->lock);
		attempt->entry = mrw_entry_alloc(&cache->pool);
		mrw_unlock(&cache->lock);
	}
	if (attempt->entry)
		fill_in(attempt->entry, attempt->merged ? miss->merge.merged : miss->merge.asked,
			miss->request->access);
	return attempt->entry;
}

static int explain_no_entry(struct mrw_request *request)
{
	mrw_cause_set(
		&request->cause, MRW_CAUSE_NO_MEMORY, ENOMEM,
		"no memory or address space for the cache's own records; free some, or raise ulimit -v or the memory limit");
	return -ENOMEM;
}

/*
 * With the cache locked: inserts the entry, and corrects the process's footprint from what was
 * reserved to what the entry really adds.
 */
static bool insert(struct mrw_cache *cache, struct attempt *attempt, uintptr_t addr)
{
	uint64_t expected = cache->table.index.footprint + attempt->footprint;

	if (mrw_table_insert(&cache->table, attempt->entry, attempt->armed.proof, addr))
		return false;
	if (cache->table.index.footprint != expected)
		add_relaxed(&cache->commons->headroom.footprint,
			    cache->table.index.footprint - expected);
	return true;
}

/*
 * Confirms the watch and inserts the entry, with the cache locked. Events are handled under the
 * same lock. So a change either makes the confirmation fail, or its event finds the entry in the
 * table.
 */
static enum outcome try_to_cache(struct mrw_cache *cache, struct miss *miss,
				 struct attempt *attempt)
{
	struct mrw_entry *entry = attempt->entry;

	if (!attempt->reserved || (miss->pending.cancelled && mrw_safeguard(MRW_CANCEL_MISSES)))
		return NOT_CACHED;
	if (!mrw_watches_confirm(&cache->watches, entry, &attempt->armed))
		return CHANGED;
	if (attempt->merged && !mrw_merge_still_valid(&miss->merge))
		return NOT_CACHED;
	if (!mrw_make_way(cache, entry, mrw_range_len(miss->merge.asked)) ||
	    !insert(cache, attempt, miss->request->addr))
		return NOT_CACHED;
	cds_list_del(&miss->pending.link);
	miss->cached = true;
	return CACHED;
}

/* With the cache locked. */
static void count_registration(struct mrw_cache *cache, const struct mrw_entry *entry)
{
	mrw_entry_pool_refill(&cache->pool);
	cache->stats.registrations++;
	cache->stats.registered_bytes += mrw_entry_len(entry);
}

/*
 * With the cache locked: undoes the attempt's reservations and removes its watch. If the entry was
 * @registered, the caller holds it as an uncached one. Otherwise it is freed.
 */
static void give_up_caching(struct mrw_cache *cache, struct attempt *attempt, bool registered)
{
	struct mrw_entry *entry = attempt->entry;

	if (attempt->reserved) {
		mrw_budget_refund(cache->budget, mrw_entry_len(entry));
		sub_relaxed(&cache->commons->headroom.footprint, attempt->footprint);
	}
	mrw_watches_end(&cache->watches, entry);
	if (registered)
		mrw_retired_add_uncached(&cache->retired, entry);
	else
		mrw_entry_free(&cache->pool, entry);
}

/*
 * Arms the attempt's watch. At one of the module's caps it evicts an idle region and tries again.
 * Otherwise a cache at the cap would keep its old regions and never cache the buffers now in use.
 */
static bool arm(struct mrw_cache *cache, struct attempt *attempt, bool write)
{
	int err = mrw_watches_arm(&cache->watches, attempt->entry, write, &attempt->armed);

	if (likely(!err) || attempt->optional)
		return !err;
	if ((err == -EDQUOT || err == -ENOSPC) &&
	    mrw_evict_own(cache, (struct mrw_amount){ 0, 1 }, MRW_EVICT_FOR_WATCHES))
		err = mrw_watches_arm(&cache->watches, attempt->entry, write, &attempt->armed);
	if (mrw_device_cap_text(err))
		mrw_log(MRW_LOG_WARN, "not caching some registrations: %s",
			mrw_device_cap_text(err));
	return !err;
}

static bool reserve(struct mrw_cache *cache, struct attempt *attempt)
{
	struct mrw_range range = mrw_entry_range(attempt->entry);
	size_t len = mrw_range_len(range);

	if (cache->mode == MRW_MODE_KERNEL && mrw_has_hugetlb(&attempt->armed.footprint, range)) {
		/*
		 * A limit on bytes that the user has set overrides the limit for hugetlb pools, as
		 * it does the one for free memory.
		 */
		if (!cache->budget->wanted.bytes && !mrw_hugetlb_has_room(cache, range))
			return false;
		mrw_attend(cache);
	}
	if (!mrw_reserve(cache, len, !attempt->optional))
		return false;
	mrw_set_held(attempt->entry, &attempt->armed.footprint, cache->table.index.page_shift);
	if (mrw_reserve_memory(cache, attempt->entry, !attempt->optional, &attempt->footprint))
		return true;
	mrw_budget_refund(cache->budget, len);
	return false;
}

static bool prepare(struct mrw_cache *cache, struct mrw_range range, unsigned int access)
{
	return cache->builtin.prepare &&
	       cache->builtin.prepare(cache, (void *)range.start, mrw_range_len(range), access);
}

static void finish(struct mrw_cache *cache, struct mrw_range range)
{
	cache->builtin.finish(cache, (void *)range.start, mrw_range_len(range));
}

/* Returns an outcome, with the attempt's entry held, or an error. */
static int register_watched(struct mrw_cache *cache, struct miss *miss, struct attempt *attempt)
{
	bool write = miss->request->access & cache->backend.write_access;
	struct mrw_entry *entry = attempt->entry;
	struct mrw_range range = mrw_entry_range(entry);
	bool prepared = prepare(cache, range, miss->request->access);
	int result = -ENOMEM;

	/* Arming faults the pages in, so skip it for a range that is too large to be cached. */
	if (mrw_range_len(range) <= load_relaxed(&cache->budget->limit.bytes) &&
	    arm(cache, attempt, write))
		attempt->reserved = reserve(cache, attempt);
	if (!attempt->optional)
		result = mrw_register(cache, entry, miss->request);
	else if (attempt->reserved)
		result = mrw_try_register(cache, entry);

	mrw_lock(&cache->lock);
	if (!result) {
		count_registration(cache, entry);
		result = try_to_cache(cache, miss, attempt);
	}
	if (result != CACHED)
		give_up_caching(cache, attempt, result > 0);
	mrw_release_and_unlock(cache);
	if (prepared)
		finish(cache, range);
	return result;
}

static struct mrw_entry *register_merged(struct mrw_cache *cache, struct miss *miss)
{
	struct attempt attempt = { .merged = true, .optional = true };
	int result;

	if (!start_attempt(cache, miss, &attempt))
		return NULL;
	result = register_watched(cache, miss, &attempt);
	if (result == CACHED)
		return attempt.entry;
	/*
	 * A merged registration that was not cached may cover pages that nobody asked for. Release
	 * it without handing out its key.
	 */
	if (result > 0)
		mrw_put(&attempt.entry->counted);
	return NULL;
}

/*
 * Registers just the request's pages, and tries again if they change meanwhile. *@entry must be
 * NULL, and receives the last registration that was made.
 */
static int register_asked(struct mrw_cache *cache, struct miss *miss, struct mrw_entry **entry)
{
	int result = CHANGED;

	for (int i = 0; i < ATTEMPTS && result == CHANGED; i++) {
		struct attempt attempt = { .optional = *entry };

		if (!start_attempt(cache, miss, &attempt))
			return *entry ? 0 : explain_no_entry(miss->request);
		result = register_watched(cache, miss, &attempt);
		if (result < 0)
			return *entry ? 0 : result;
		/*
		 * Release the previous attempt's registration only now. A custom backend may use
		 * libibverbs in fork-safe mode, which splits the mapping whenever a range goes from
		 * no registration to one. The split raises an event, so releasing the previous
		 * registration first would make every attempt fail.
		 */
		if (*entry)
			mrw_put(&(*entry)->counted);
		*entry = attempt.entry;
	}
	return 0;
}

/* With the cache locked: hold an entry that is valid, or can be made so. */
static struct mrw_entry *hold_existing(struct mrw_cache *cache, const struct mrw_request *request)
{
	struct mrw_table *table = &cache->table;
	struct mrw_entry *entry;

	if (request->absent_from == table->index.version) {
		mrw_index_point_finger(&table->index, request->access, request->nearest);
		return NULL;
	}
	do {
		entry = mrw_index_find(&table->index, request->addr, request->len, request->access,
				       NULL);
		if (!entry)
			return NULL;
	} while (!mrw_entry_valid(entry) && !mrw_revalidate_entry(cache, entry, true));
	add_relaxed(&entry->refs, 1);
	mrw_entry_unmark(entry, MRW_IDLE_MARKS);
	mrw_hints_set(&table->hints, request->addr, entry, true);
	cache->stats.hits += !request->counted;
	return entry;
}

/*
 * With the cache locked: counts the miss, and retires stale regions to make room for the new one.
 */
static void begin_miss(struct mrw_cache *cache, struct mrw_request *request)
{
	cache->stats.misses += !request->counted;
	request->counted = true;
	mrw_catch_up(cache);
}

static int get_cached(struct mrw_cache *cache, struct mrw_request *request,
		      struct mrw_region **region)
{
	struct mrw_entry *entry;
	struct miss miss;
	int err = 0;

	mrw_lock(&cache->lock);
	entry = hold_existing(cache, request);
	if (entry) {
		mrw_release_and_unlock(cache);
		*region = &entry->counted;
		return 0;
	}
	mrw_policy_note_miss(&cache->table.policy, mrw_request_range(request));
	begin_miss(cache, request);
	miss.request = request;
	miss.spare = mrw_entry_alloc(&cache->pool);
	miss.cached = false;
	mrw_plan_merge(cache, &miss.merge, request);
	mrw_table_add_pending(&cache->table, &miss.pending, miss.merge.merged);
	mrw_release_and_unlock(cache);

	mrw_budget_note_miss(cache->budget, mrw_range_len(miss.merge.asked));
	if (mrw_range_len(miss.merge.merged) > mrw_range_len(miss.merge.asked))
		entry = register_merged(cache, &miss);
	if (!entry)
		err = register_asked(cache, &miss, &entry);
	if (entry)
		*region = &entry->counted;
	if (miss.cached)
		return 0;

	mrw_lock(&cache->lock);
	cds_list_del(&miss.pending.link);
	cache->stats.uncached += !err;
	mrw_unlock(&cache->lock);
	return err;
}

static int get_uncached(struct mrw_cache *cache, struct mrw_request *request,
			struct mrw_region **region)
{
	struct mrw_entry *entry;
	bool prepared;
	int err;

	mrw_lock(&cache->lock);
	begin_miss(cache, request);
	entry = mrw_entry_alloc(&cache->pool);
	mrw_release_and_unlock(cache);
	if (!entry)
		return explain_no_entry(request);

	mrw_budget_note_miss(cache->budget, request->len);
	fill_in(entry, mrw_request_range(request), request->access);
	prepared = prepare(cache, mrw_request_range(request), request->access);
	err = mrw_register(cache, entry, request);
	if (prepared)
		finish(cache, mrw_request_range(request));

	mrw_lock(&cache->lock);
	if (err) {
		mrw_entry_free(&cache->pool, entry);
	} else {
		count_registration(cache, entry);
		mrw_retired_add_uncached(&cache->retired, entry);
		cache->stats.uncached++;
		*region = &entry->counted;
	}
	mrw_unlock(&cache->lock);
	return err;
}

struct mrw_region *mrw_look_up(struct mrw_cache *cache, struct mrw_request *request)
{
	int cancel = mrw_defer_cancel();
	struct mrw_entry *entry;

	mrw_lock(&cache->lock);
	entry = hold_existing(cache, request);
	mrw_release_and_unlock(cache);
	mrw_restore_cancel(cancel);
	return entry ? &entry->counted : NULL;
}

int mrw_miss_uncached(struct mrw_cache *cache, struct mrw_request *request,
		      struct mrw_region **region)
{
	int cancel = mrw_defer_cancel();
	int err = get_uncached(cache, request, region);

	mrw_restore_cancel(cancel);
	return err;
}

int mrw_miss(struct mrw_cache *cache, struct mrw_request *request, struct mrw_region **region)
{
	unsigned int known = cache->backend.permission_access | cache->backend.exact_access;
	int cancel, err;

	if (cache->mode == MRW_MODE_UNCACHED || (request->access & ~known))
		return mrw_miss_uncached(cache, request, region);
	cancel = mrw_defer_cancel();
	err = get_cached(cache, request, region);
	mrw_restore_cancel(cancel);
	return err;
}
