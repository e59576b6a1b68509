// SPDX-License-Identifier: GPL-2.0-only
/* Why hits are fast and scale, judged by counts and from inside the cache. */
#include <sys/prctl.h>

#include <kselftest_harness.h>

#include "cache/state.h"
#include "support/check.h"
#include "support/crowd.h"
#include "support/process.h"
#include "support/rng.h"

#define REGIONS 512
#define HITS 100000
#define MANY_REGIONS 500000
#define MANY_THREADS 8
#define MOST_BYTES 140L /* for a region, with room for huge pages that are only begun */

#define WRAP(type, name, parameters)   \
	type __real_##name parameters; \
	type __wrap_##name parameters; \
	type __wrap_##name parameters

static __thread long searches, mallocs;

WRAP(struct mrw_entry *, mrw_index_find,
     (const struct mrw_index *index, uintptr_t addr, size_t len, unsigned int access,
      struct mrw_entry **nearest))
{
	searches++;
	return __real_mrw_index_find(index, addr, len, access, nearest);
}

WRAP(void *, malloc, (size_t size))
{
	mallocs++;
	return __real_malloc(size);
}

static struct mrw_cache *cache;
static uint64_t rng;

/* A backend that takes no memory of its own. */
static int reg(void *ctx, void *addr, size_t len, unsigned int access, void **handle)
{
	*handle = addr;
	return 0;
}

static int dereg(void *ctx, void *handle)
{
	return 0;
}

FIXTURE(hits)
{
	char unused;
};

FIXTURE_SETUP(hits)
{
	struct mrw_backend backend = { .size = sizeof(backend), .reg = reg, .dereg = dereg };
	struct mrw_cache_opts opts = {
		.size = sizeof(opts),
		.mode = MRW_MODE_MANUAL,
		.max_bytes = MRW_UNLIMITED,
	};

	rng = rng_seed();
	ASSERT_EQ(0, mrw_cache_create(&backend, NULL, &opts, &cache));
}

FIXTURE_TEARDOWN(hits)
{
	EXPECT_EQ(0, mrw_cache_destroy(cache));
}

static struct mrw_region *hold(size_t page, size_t pages)
{
	char *addr = (char *)((page + 1) * PAGE);
	struct mrw_region *region;
	char *start;

	REQUIRE(!mrw_get(cache, addr, pages * PAGE, 0, &region));
	start = mrw_region_handle(region);
	REQUIRE(start <= addr && addr + pages * PAGE <= start + mrw_region_len(region));
	return region;
}

static void use_each(size_t regions, size_t pages)
{
	for (size_t i = 0; i < regions; i++)
		mrw_put(hold(i * (pages + 1), pages));
}

static struct mrw_lane *lane(void)
{
	return mrw_own_lane(&cache->lanes);
}

static void hit_under_lock(void *unused)
{
	mrw_put(hold(0, 8));
	mrw_lock(&cache->lock);
	searches = 0;
	for (size_t i = 0; i < REGIONS; i++)
		mrw_put(hold(9 * i + 7, 1));
	mrw_unlock(&cache->lock);
	REQUIRE(searches);
}

/* One that took the lock would deadlock, and meet the time limit. */
TEST_F(hits, take_no_lock_even_through_the_index)
{
	use_each(REGIONS, 8);
	crowd_run(1, hit_under_lock, NULL);
}

static struct mrw_entry *first_entry(void)
{
	return mrw_index_above(cache->table.index.lists, 0);
}

/* Is all that threads share, but for lanes, the same with @count holds as with none? */
static bool holds_leave_no_trace(size_t count)
{
	static char shared[offsetof(struct mrw_cache, lanes)];
	static struct mrw_entry *hints[1 << 12];
	struct mrw_region *held[2 * MRW_LANE_SLOTS];
	struct mrw_entry entry = *first_entry();
	bool same;

	memcpy(shared, cache, sizeof(shared));
	memcpy(hints, cache->table.hints.table->hints, sizeof(hints));
	for (size_t i = 0; i < count; i++)
		held[i] = hold(0, 1);
	same = !memcmp(&entry, first_entry(), sizeof(entry)) &&
	       !memcmp(shared, cache, sizeof(shared)) &&
	       !memcmp(hints, cache->table.hints.table->hints, sizeof(hints));
	for (size_t i = 0; i < count; i++)
		mrw_put(held[i]);
	return same;
}

TEST_F(hits, write_only_to_their_own_lane)
{
	mrw_put(hold(0, 1));
	mrw_put(hold(0, 1));
	EXPECT_TRUE(holds_leave_no_trace(1));
	EXPECT_TRUE(holds_leave_no_trace(MRW_LANE_SLOTS));
	/* The control: beyond its slots a thread counts its holds in the entry. */
	EXPECT_FALSE(holds_leave_no_trace(MRW_LANE_SLOTS + 1));
}

static pthread_barrier_t all_have_hit;
static struct mrw_region *_Atomic left_behind;

static void hit_and_exit(void *unused)
{
	mrw_put(atomic_exchange(&left_behind, hold(0, 1)));
	pthread_barrier_wait(&all_have_hit);
}

TEST_F(hits, of_threads_that_have_exited_burden_no_later_release)
{
	struct mrw_cache_stats stats = { .size = sizeof(stats) };

	pthread_barrier_init(&all_have_hit, NULL, MANY_THREADS);
	for (int round = 1; round <= 2; round++) {
		mrw_put(hold(0, 1));
		crowd_run(MANY_THREADS, hit_and_exit, NULL);
		EXPECT_EQ(1 + MANY_THREADS, cache->lanes.nr_joined);

		/* The lane that still holds the region stays. */
		ASSERT_EQ(0, mrw_cache_flush(cache));
		EXPECT_EQ(2, cache->lanes.nr_joined);
		EXPECT_EQ(-EBUSY, mrw_cache_destroy(cache));
		mrw_put(atomic_exchange(&left_behind, NULL));
		EXPECT_EQ(1, cache->lanes.nr_joined);

		ASSERT_EQ(0, mrw_cache_get_stats(cache, &stats));
		EXPECT_EQ(round * MANY_THREADS, stats.hits);
		EXPECT_EQ(round, stats.deregistrations);
	}
}

TEST_F(hits, stay_in_slots_with_a_window_held)
{
	struct mrw_region *held[64] = {};

	use_each(REGIONS, 1);
	for (size_t i = 0; i < HITS; i++) {
		mrw_put(held[i % ARRAY_SIZE(held)]);
		held[i % ARRAY_SIZE(held)] = hold(2 * (i % REGIONS), 1);
		ASSERT_NE(MRW_REGION_COUNTED, held[i % ARRAY_SIZE(held)]->entry);
	}
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		mrw_put(held[i]);
}

TEST_F(hits, at_any_offset_seldom_search_the_index)
{
	size_t first[REGIONS], pages[REGIONS], next = 0;

	for (size_t i = 0; i < REGIONS; i++) {
		first[i] = next + 1 + rng_below(&rng, 1000);
		pages[i] = 1 + rng_below(&rng, 1 << rng_below(&rng, 16));
		next = first[i] + pages[i];
		mrw_put(hold(first[i], pages[i]));
	}
	searches = 0;
	for (int i = 0; i < HITS; i++) {
		size_t region = rng_below(&rng, REGIONS);

		mrw_put(hold(first[region] + rng_below(&rng, pages[region]), 1));
	}
	printf("# %ld searches in %d hits\n", searches, HITS);
	EXPECT_GT(searches, 0);
	EXPECT_LT(searches, HITS / 20);
}

TEST_F(hits, at_one_offset_soon_take_no_detour)
{
	uint32_t detours;

	mrw_put(hold(0, 1 << 16));
	for (size_t i = 0; i < HITS; i++)
		mrw_put(hold(1000 + i % 16, 1));
	detours = lane()->detours;
	EXPECT_GT(detours, 0);
	for (size_t i = 0; i < HITS; i++)
		mrw_put(hold(1000 + i % 16, 1));
	EXPECT_EQ(detours, lane()->detours);
}

/* An allocator reports its changes with its own lock held. */
TEST_F(hits, misses_and_invalidations_never_call_malloc)
{
	void *volatile control;

	mallocs = 0;
	for (int lap = 0; lap < 3; lap++) {
		use_each(4 * REGIONS, 1);
		ASSERT_EQ(0, mrw_cache_invalidate(cache, NULL, SIZE_MAX));
	}
	EXPECT_EQ(0, mallocs);
	control = malloc(1);
	free(control);
	EXPECT_EQ(1, *(volatile long *)&mallocs);
}

static long resident(void)
{
	return 1024 * read_number("/proc/self/smaps_rollup", "Anonymous:");
}

static void use_many(void *unused)
{
	use_each(MANY_REGIONS, 1);
}

TEST_F(hits, memory_is_bounded_by_regions_alone)
{
	long empty = resident(), full;

	use_many(NULL);
	full = resident();
	printf("# %ld bytes for each region\n", (full - empty) / MANY_REGIONS);
	EXPECT_GE(full - empty, (long)sizeof(struct mrw_entry) * MANY_REGIONS);
	EXPECT_LE(full - empty, MOST_BYTES * MANY_REGIONS);

	/* Less than a byte a region for each thread. A stack must not take a huge page. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	crowd_run(MANY_THREADS, use_many, NULL);
	EXPECT_LT(resident() - full, MANY_THREADS * MANY_REGIONS);

	ASSERT_EQ(0, mrw_cache_flush(cache));
	use_many(NULL);
	EXPECT_LE(resident() - empty, MOST_BYTES * MANY_REGIONS);
}

TEST_HARNESS_MAIN
