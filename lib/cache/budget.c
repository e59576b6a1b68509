// SPDX-License-Identifier: MIT
/* Creating budgets, and deriving their default limits from those of the system and the device. */
#include "base/limits.h"
#include "base/refuse.h"
#include "base/settings.h"
#include "base/sized.h"
#include "base/wiped.h"
#include "cache/budget.h"

/*
 * The parts of RLIMIT_MEMLOCK and of the device's entries that are left for queue pairs and
 * completion queues.
 */
#define MEMLOCK_RESERVE(limit) ((limit) / 8)
#define DEVICE_RESERVE(regions) ((regions) / 4)
/* Pinned memory cannot be reclaimed, so a node's caches may have only this part of its memory. */
#define MEMORY_SHARE(bytes) ((bytes) / 4)

/*
 * The least that misses must register before the system's limits are read again, and the fewest
 * misses before a learnt limit on regions is lifted.
 */
#define LEAST_REFRESH_BYTES (256L << 10)
#define LEAST_PROBE_MISSES 1024

static uint64_t default_bytes(const struct mrw_budget *budget, const struct mrw_memlock *memlock)
{
	uint64_t ours = load_relaxed(&budget->registered.bytes), elsewhere, room;

	if (memlock->exempt || memlock->soft == MRW_UNLIMITED)
		return budget->memory_share;
	if (budget->commons)
		ours += mrw_sub_or_zero(load_relaxed(&budget->commons->cached_bytes),
					load_relaxed(&budget->cached.bytes));
	elsewhere = mrw_sub_or_zero(memlock->pinned, ours);
	room = mrw_sub_or_zero(memlock->soft - MEMLOCK_RESERVE(memlock->soft), elsewhere);
	return mrw_min(room, budget->memory_share);
}

static uint64_t default_regions(struct mrw_budget *budget)
{
	uint64_t regions = MRW_UNLIMITED;
	struct mrw_budget_member *member;

	cds_list_for_each_entry(member, &budget->group.members, membership.link) {
		uint64_t device = member->device_regions;

		if (device) {
			device -= DEVICE_RESERVE(device);
			device /= budget->local_ranks;
			regions = mrw_min(regions, device ? device : 1);
		}
		if (member->max_watches)
			regions = mrw_min(regions, member->max_watches);
	}
	if (budget->learnt_regions)
		regions = mrw_min(regions, budget->learnt_regions);
	return regions;
}

/* With the budget locked. */
static void set_limits(struct mrw_budget *budget, const struct mrw_memlock *memlock)
{
	struct mrw_amount limit = budget->wanted;

	if (!limit.bytes)
		limit.bytes = default_bytes(budget, memlock);
	if (!limit.regions)
		limit.regions = default_regions(budget);
	store_relaxed(&budget->limit.bytes, limit.bytes);
	store_relaxed(&budget->limit.regions, limit.regions);
	store_relaxed(&budget->bytes_until_refresh,
		      (int64_t)(limit.bytes / 4) + LEAST_REFRESH_BYTES);
}

/*
 * Reads how much the process has pinned only if the budget depends on RLIMIT_MEMLOCK, because
 * reading it takes as long as a miss.
 */
static void read_memlock(const struct mrw_budget *budget, struct mrw_memlock *memlock)
{
	*memlock = (struct mrw_memlock){ .soft = MRW_UNLIMITED };
	if (!budget->wanted.bytes && mrw_soft_memlock() != MRW_UNLIMITED)
		mrw_read_memlock(memlock);
}

void mrw_budget_note_miss(struct mrw_budget *budget, uint64_t bytes)
{
	int64_t step = (int64_t)mrw_min(bytes, INT64_MAX / 2);
	bool probe = load_relaxed(&budget->misses_until_probe) > 0 &&
		     !sub_relaxed(&budget->misses_until_probe, 1);
	struct mrw_memlock memlock;

	if (sub_relaxed(&budget->bytes_until_refresh, step) > 0 && !probe)
		return;
	read_memlock(budget, &memlock);
	mrw_group_lock(&budget->group);
	/* Lift the learnt limit, since whoever filled the device may have gone by now. */
	if (probe)
		budget->learnt_regions = 0;
	set_limits(budget, &memlock);
	mrw_group_unlock(&budget->group);
}

bool mrw_budget_note_exhaustion(struct mrw_budget *budget, uint64_t bytes, int err)
{
	uint64_t regions = load_relaxed(&budget->registered.regions);
	struct mrw_memlock memlock;

	mrw_read_memlock(&memlock);
	mrw_group_lock(&budget->group);
	if (err != -ENOMEM && regions) {
		budget->learnt_regions = regions - DEVICE_RESERVE(regions);
		store_relaxed(&budget->misses_until_probe,
			      (int64_t)(4 * regions) + LEAST_PROBE_MISSES);
	}
	set_limits(budget, &memlock);
	mrw_group_unlock(&budget->group);
	return err != -ENOMEM || memlock.exempt || bytes <= memlock.soft;
}

void mrw_budget_init(struct mrw_budget *budget, struct mrw_amount wanted,
		     const struct mrw_settings *settings)
{
	budget->wanted.bytes = wanted.bytes ? wanted.bytes : settings->max_bytes;
	budget->wanted.regions = wanted.regions ? wanted.regions : settings->max_regions;
	budget->local_ranks = mrw_local_ranks();
	if (!budget->wanted.bytes)
		budget->memory_share = MEMORY_SHARE(mrw_usable_memory()) / budget->local_ranks;
}

void mrw_budget_join(struct mrw_budget *budget, struct mrw_budget_member *member)
{
	struct mrw_memlock memlock;

	mrw_read_memlock(&memlock);
	mrw_group_lock(&budget->group);
	cds_list_add_tail(&member->membership.link, &budget->group.members);
	set_limits(budget, &memlock);
	mrw_group_unlock(&budget->group);
}

void mrw_budget_leave(struct mrw_budget *budget, struct mrw_budget_member *member)
{
	mrw_group_lock(&budget->group);
	cds_list_del(&member->membership.link);
	/* Have the next miss compute the limits again. This cache's device may have set them. */
	store_relaxed(&budget->bytes_until_refresh, 0);
	mrw_group_unlock(&budget->group);
}

int mrw_budget_create(const struct mrw_budget_opts *opts, struct mrw_budget **budget)
{
	struct mrw_budget_opts options;
	struct mrw_settings settings;
	struct mrw_budget *created;
	int err;

	if (!budget)
		return mrw_fail_null();
	err = mrw_sized_in(&options, sizeof(options), opts,
			   mrw_size_through(struct mrw_budget_opts, max_regions));
	if (err)
		return mrw_fail_options("mrw_budget_opts", err);
	created = mrw_wiped_alloc(sizeof(*created));
	if (!created)
		return mrw_fail_alloc("a budget");

	mrw_read_settings(&settings);
	mrw_budget_init(created, (struct mrw_amount){ options.max_bytes, options.max_regions },
			&settings);
	*budget = created;
	return 0;
}

int mrw_budget_destroy(struct mrw_budget *budget)
{
	bool in_use;

	if (!budget)
		return 0;
	if (mrw_budget_inherited(budget))
		return -EBADF;
	mrw_group_lock(&budget->group);
	in_use = !cds_list_empty(&budget->group.members);
	mrw_group_unlock(&budget->group);
	if (in_use)
		return -EBUSY;
	mrw_wiped_free(budget, sizeof(*budget));
	return 0;
}
