// SPDX-License-Identifier: MIT
/* Making a cache, asking about it, and destroying it. */
#include <inttypes.h>
#include <sched.h>
#include <unistd.h>

#include "base/log.h"
#include "base/refuse.h"
#include "base/settings.h"
#include "base/sized.h"
#include "base/tsan.h"
#include "base/wiped.h"
#include "cache/changes.h"
#include "cache/release.h"
#include "cache/room.h"

#define KNOWN_FLAGS (MRW_CACHE_STRICT | MRW_CACHE_REAPER | MRW_CACHE_NO_MERGE | MRW_CACHE_NO_REAPER)

static int read_backend(struct mrw_backend *ours, const struct mrw_backend *theirs)
{
	int err = mrw_sized_in(ours, sizeof(*ours), theirs,
			       mrw_size_through(struct mrw_backend, flags));

	if (!err && ours->flags)
		err = -EOPNOTSUPP;
	if (err)
		return mrw_fail_options("mrw_backend", err);
	if (!ours->reg || !ours->dereg)
		return mrw_fail_null();
	if (ours->permission_access & ours->exact_access)
		return mrw_fail(
			MRW_CAUSE_BAD_ARGUMENT, EINVAL,
			"the backend has access bits %#x in both permission_access and exact_access; choose one",
			ours->permission_access & ours->exact_access);
	return 0;
}

static int read_options(struct mrw_cache_opts *ours, const struct mrw_cache_opts *theirs)
{
	int err = mrw_sized_in(ours, sizeof(*ours), theirs,
			       offsetof(struct mrw_cache_opts, budget) + sizeof(void *));

	if (!err && (ours->mode > MRW_MODE_MANUAL || ours->flags & ~KNOWN_FLAGS))
		err = -EOPNOTSUPP;
	if (err)
		return mrw_fail_options("mrw_cache_opts", err);
	if ((ours->flags & MRW_CACHE_REAPER) && (ours->flags & MRW_CACHE_NO_REAPER))
		return mrw_fail(
			MRW_CAUSE_BAD_ARGUMENT, EINVAL,
			"MRW_CACHE_REAPER and MRW_CACHE_NO_REAPER are both set; choose one");
	if (!ours->budget)
		return 0;
	if (mrw_budget_inherited(ours->budget))
		return mrw_fail_inherited();
	if (ours->max_bytes || ours->max_regions)
		return mrw_fail(
			MRW_CAUSE_BAD_ARGUMENT, EINVAL,
			"a cache with a shared budget has no limits of its own; give them to mrw_budget_create()");
	return 0;
}

static int choose_mode(struct mrw_cache *cache, const struct mrw_cache_opts *options,
		       const struct mrw_settings *settings)
{
	struct mrw_cause *reason = &cache->mode_reason;
	int err;

	reason->size = sizeof(*reason);
	cache->mode = MRW_MODE_UNCACHED;
	if (options->mode == MRW_MODE_UNCACHED) {
		mrw_cause_set(reason, MRW_CAUSE_DISABLED, 0, "the program asked for no caching");
		return 0;
	}
	if (settings->uncached) {
		mrw_cause_set(reason, MRW_CAUSE_DISABLED, 0,
			      "%s turns caching off; unset it to cache", settings->uncached_by);
		return 0;
	}
	if (options->mode == MRW_MODE_MANUAL) {
		cache->mode = MRW_MODE_MANUAL;
		return 0;
	}

	err = mrw_device_open(&cache->watches.device, settings->device, 0, 0, reason);
	if (!err) {
		cache->mode = MRW_MODE_KERNEL;
	} else if ((options->flags & MRW_CACHE_STRICT) || settings->strict) {
		mrw_cause_record(reason);
		return err;
	} else {
		mrw_log(MRW_LOG_WARN, "not caching registrations: %s", reason->text);
	}
	return 0;
}

static void init_cache(struct mrw_cache *cache)
{
	/*
	 * If ThreadSanitizer sees only our locks, hits must take the lock. It would otherwise
	 * report a race on every ibv_mr that threads share.
	 */
	cache->lockless = cache->mode != MRW_MODE_UNCACHED && !mrw_tsan_sees_only_locks();
	cache->strict_access = ~cache->backend.permission_access;
	cache->watches.lock = &cache->lock;
	mrw_entry_pool_init(&cache->pool, cache);
	mrw_retired_init(&cache->retired);
	mrw_lanes_init(&cache->lanes, cache->lockless);
}

static bool is_commoner(const struct mrw_cache *cache)
{
	return cache->group == &cache->commons->commoners;
}

static void join_groups(struct mrw_cache *cache, const struct mrw_cache_opts *options,
			const struct mrw_settings *settings)
{
	struct mrw_amount wanted = { options->max_bytes, options->max_regions };
	struct mrw_budget *budget = options->budget;
	bool commoner = cache->builtin.prepare && !budget && !wanted.bytes && !wanted.regions;

	if (!budget) {
		budget = &cache->own_budget;
		mrw_budget_init(budget, wanted, settings);
	}
	if (commoner && !budget->wanted.bytes)
		budget->commons = cache->commons;
	cache->budget = budget;
	cache->group = commoner ? &cache->commons->commoners : &budget->group;
	cache->member.membership.cache = cache;
	cache->member.device_regions = cache->backend.max_regions;
	cache->member.max_watches = cache->watches.device.setup.max_watches;
	mrw_budget_join(budget, &cache->member);
	cache->commoner.cache = cache;
	if (commoner)
		mrw_group_join(cache->group, &cache->commoner);
}

/* Returns with the cache locked and no other thread inside it. */
static struct mrw_lanes_census lock_when_quiet(struct mrw_cache *cache)
{
	for (;;) {
		struct mrw_lanes_census census;

		mrw_lock(&cache->lock);
		census = mrw_lanes_scan(&cache->lanes);
		if (!census.leaving && !cache->lock.paused)
			return census;
		mrw_unlock(&cache->lock);
		sched_yield();
	}
}

/* Frees a cache that has no registration left. */
static void free_cache(struct mrw_cache *cache)
{
	if (cache->at_fork.cache)
		mrw_group_leave(&cache->commons->trimmed_at_fork, &cache->at_fork);
	mrw_reaper_stop(&cache->reaper);
	mrw_budget_leave(cache->budget, &cache->member);
	if (is_commoner(cache))
		mrw_group_leave(cache->group, &cache->commoner);
	if (cache->mode == MRW_MODE_KERNEL)
		mrw_device_close(&cache->watches.device);
	mrw_table_destroy(&cache->table);
	mrw_entry_pool_destroy(&cache->pool);
	mrw_wiped_free(cache, sizeof(*cache));
}

static void reap(void *cache)
{
	mrw_release_freed(cache);
	mrw_follow_free_memory(cache);
}

/* Starts the reaper if the program wants one, and else notes whether a miss may start it. */
static int set_up_reaper(struct mrw_cache *cache, uint32_t flags,
			 const struct mrw_settings *settings)
{
	int err;

	if (cache->mode != MRW_MODE_KERNEL || (flags & MRW_CACHE_NO_REAPER))
		return 0;
	cache->reaper.work = reap;
	cache->reaper.arg = cache;
	if (!(flags & MRW_CACHE_REAPER) && !settings->reaper) {
		/*
		 * A custom backend may be called only from threads that use the cache, so only a
		 * verbs cache starts a reaper by itself.
		 */
		cache->may_start_reaper = cache->builtin.prepare && !settings->no_reaper;
		return 0;
	}
	err = mrw_reaper_start(&cache->reaper, mrw_cache_fd(cache), false);
	if (!err)
		return 0;
	return mrw_fail(
		MRW_CAUSE_NO_MEMORY, ENOMEM,
		"cannot start the reaper thread (%s); raise the limit on threads or open files",
		mrw_error_text(err));
}

static void log_start(const struct mrw_cache *cache)
{
	static const char *const modes[] = {
		[MRW_MODE_KERNEL] = "kernel",
		[MRW_MODE_UNCACHED] = "uncached",
		[MRW_MODE_MANUAL] = "manual",
	};

	mrw_log(MRW_LOG_INFO,
		"new cache in %s mode, for up to %" PRIu64 " bytes in %" PRIu64 " regions",
		modes[cache->mode], load_relaxed(&cache->budget->limit.bytes),
		load_relaxed(&cache->budget->limit.regions));
}

int mrw_cache_create_builtin(const struct mrw_backend *backend, const struct mrw_builtin *builtin,
			     void *ctx, const struct mrw_cache_opts *opts, struct mrw_cache **cache)
{
	struct mrw_cache_opts options;
	struct mrw_settings settings;
	struct mrw_backend callbacks;
	struct mrw_cache *created;
	int err;

	if (!backend || !cache)
		return mrw_fail_null();
	err = read_backend(&callbacks, backend);
	if (!err)
		err = read_options(&options, opts);
	if (err)
		return err;
	mrw_read_settings(&settings);

	created = mrw_wiped_alloc(sizeof(*created));
	if (!created)
		return mrw_fail_alloc("a cache");
	created->commons = mrw_commons();
	created->page_size = (size_t)sysconf(_SC_PAGESIZE);
	if (!created->commons ||
	    mrw_table_init(&created->table, created->page_size, callbacks.permission_access))
		err = mrw_fail_alloc("a cache");
	else
		err = choose_mode(created, &options, &settings);
	if (err) {
		mrw_table_destroy(&created->table);
		mrw_wiped_free(created, sizeof(*created));
		return err;
	}

	created->backend = callbacks;
	created->builtin = *builtin;
	created->backend_ctx = ctx;
	created->merge = settings.merge && !(options.flags & MRW_CACHE_NO_MERGE);
	init_cache(created);
	join_groups(created, &options, &settings);
	err = set_up_reaper(created, options.flags, &settings);
	if (err) {
		free_cache(created);
		return err;
	}
	log_start(created);
	*cache = created;
	return 0;
}

int mrw_cache_create(const struct mrw_backend *backend, void *ctx,
		     const struct mrw_cache_opts *opts, struct mrw_cache **cache)
{
	return mrw_cache_create_builtin(backend, &(struct mrw_builtin){ 0 }, ctx, opts, cache);
}

int mrw_cache_find_mapping(struct mrw_cache *cache, struct mrwatch_mapping *mapping)
{
	struct mrw_device *device = &cache->watches.device;

	if (!(device->features & MRWATCH_FEATURE_MAPPING))
		return -EOPNOTSUPP;
	return mrw_device_call(device, MRWATCH_IOC_MAPPING, mapping);
}

/* Is any entry held through its reference count? Holds in slots are found by mrw_lanes_scan(). */
static bool any_counted_hold(struct mrw_cache *cache)
{
	struct mrw_entry *entry, *next;

	mrw_table_for_each(entry, next, &cache->table)
		if (mrw_has_counted_hold(entry))
			return true;
	cds_list_for_each_entry(entry, &cache->retired.unsorted, link)
		if (mrw_has_counted_hold(entry))
			return true;
	cds_list_for_each_entry(entry, &cache->retired.held, link)
		if (mrw_has_counted_hold(entry))
			return true;
	return false;
}

int mrw_cache_destroy(struct mrw_cache *cache)
{
	void (*release)(void *ctx);
	bool refused;
	void *ctx;

	if (!cache)
		return 0;
	if (mrw_check_cache(cache))
		return -EBADF;

	if (lock_when_quiet(cache).holding || any_counted_hold(cache)) {
		mrw_unlock(&cache->lock);
		return -EBUSY;
	}
	mrw_retire_all(cache);
	mrw_list_move_all(&cache->retired.held, &cache->retired.unsorted);
	/* No barrier is needed, because no get is running and no slot is in use. */
	cache->retired.barrier_due = false;
	mrw_settle_and_unlock(cache);

	/* Check again, because the dereg hook may have got a region meanwhile. */
	refused = lock_when_quiet(cache).holding || any_counted_hold(cache) ||
		  cache->table.amount.regions || !cds_list_empty(&cache->retired.refused);
	mrw_unlock(&cache->lock);
	if (refused)
		return -EBUSY;

	release = cache->backend.release;
	ctx = cache->backend_ctx;
	free_cache(cache);
	if (release)
		release(ctx);
	return 0;
}

int mrw_cache_mode(const struct mrw_cache *cache, struct mrw_cause *reason)
{
	int err = mrw_check_cache(cache);

	if (!err && reason)
		err = mrw_cause_copy_out(reason, &cache->mode_reason);
	return err ? err : (int)cache->mode;
}

int mrw_cache_get_stats(struct mrw_cache *cache, struct mrw_cache_stats *stats)
{
	int err = mrw_check_cache(cache);
	struct mrw_cache_stats now;

	if (err)
		return err;
	mrw_lock(&cache->lock);
	now = cache->stats;
	now.hits += mrw_lanes_hits(&cache->lanes);
	now.regions = cache->table.amount.regions;
	now.bytes = cache->table.amount.bytes;
	mrw_unlock(&cache->lock);
	now.max_regions = load_relaxed(&cache->budget->limit.regions);
	now.max_bytes = load_relaxed(&cache->budget->limit.bytes);
	return mrw_sized_out(stats, &now, sizeof(now),
			     mrw_size_through(struct mrw_cache_stats, max_bytes));
}
