// SPDX-License-Identifier: GPL-2.0-only
/*
 * A halo exchange registers a little of every huge page of its array. In a memory cgroup that
 * has no room for the array twice, it must finish as it does uncached. The control is a cache in
 * manual mode, which has no module to tell it what its pins hold.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>

#include <kselftest_harness.h>

#include "support/footprint.h"
#include "support/job.h"

/* The guest must have room for it several times. */
#define ARRAY_BYTES MIN(32 * THP_SIZE, 512UL << 20)
#define HALO_BYTES (4 * PAGE)

static struct footprint cgroup;
static struct rig rig;

static void start_job(size_t memory, struct mrw_cache_opts opts)
{
	char limit[32];

	snprintf(limit, sizeof(limit), "%zu", memory);
	REQUIRE(!rig_open(&rig, &opts));
	REQUIRE(!footprint_write(&cgroup, "memory.max", limit));
	REQUIRE(!footprint_write(&cgroup, "cgroup.procs", "0"));
}

static char *map_and_exchange(void)
{
	char *array = map_huge_pages(ARRAY_BYTES);

	REQUIRE(array);
	REQUIRE(!touch_each(rig.cache, array, HALO_BYTES, THP_SIZE, ARRAY_BYTES / THP_SIZE));
	return array;
}

static void allocate_another_array(void)
{
	char *array = map_anonymous(NULL, ARRAY_BYTES);

	REQUIRE(array);
	for (size_t at = 0; at < ARRAY_BYTES; at += PAGE)
		array[at] = 1;
}

static void free_whole(void)
{
	REQUIRE(!munmap(map_and_exchange(), ARRAY_BYTES));
	allocate_another_array();
}

/* The regions stay valid, and their pins keep the kernel from splitting the huge pages. */
static void free_all_but_the_halos(void)
{
	char *array = map_and_exchange();

	for (size_t at = 0; at < ARRAY_BYTES; at += THP_SIZE)
		REQUIRE(!munmap(array + at + HALO_BYTES, THP_SIZE - HALO_BYTES));
	allocate_another_array();
}

/* The child gets a copy of each pinned huge page. */
static void have_a_child(void)
{
	pid_t child;

	map_and_exchange();
	child = fork();
	if (!child)
		_exit(0);
	if (child < 0 && errno == ENOMEM)
		raise(SIGKILL);
	REQUIRE(!wait_for_exit(child));
}

FIXTURE(tight){};

FIXTURE_VARIANT(tight)
{
	struct mrw_cache_opts opts;
	int status;
};

FIXTURE_VARIANT_ADD(tight, by_default){};
FIXTURE_VARIANT_ADD(tight, with_a_chosen_limit){ { .max_bytes = MRW_UNLIMITED } };
FIXTURE_VARIANT_ADD(tight, control){ { .mode = MRW_MODE_MANUAL }, 128 + SIGKILL };

FIXTURE_SETUP(tight)
{
}

FIXTURE_TEARDOWN(tight)
{
}

static int run_tightly(void (*job)(void), struct mrw_cache_opts opts)
{
	pid_t child = fork();

	if (child)
		return wait_for_exit(child);
	start_job(ARRAY_BYTES / 2 * 3, opts);
	job();
	_exit(0);
}

TEST_F(tight, the_array_is_freed)
{
	SKIP_WITHOUT_THP();
	EXPECT_EQ(variant->status, run_tightly(free_whole, variant->opts));
}

TEST_F(tight, a_part_of_each_huge_page_is_freed)
{
	SKIP_WITHOUT_THP();
	EXPECT_EQ(variant->status, run_tightly(free_all_but_the_halos, variant->opts));
}

TEST_F(tight, the_process_forks)
{
	SKIP_WITHOUT_THP();
	EXPECT_EQ(variant->status, run_tightly(have_a_child, variant->opts));
}

static uint64_t hits_of_exchanges(char *array, size_t step, size_t halos, int rounds)
{
	uint64_t before = cache_stats(rig.cache).hits;

	while (rounds--)
		REQUIRE(!touch_each(rig.cache, array, HALO_BYTES, step, halos));
	return cache_stats(rig.cache).hits - before;
}

TEST(with_room_to_spare_every_exchange_hits)
{
	const size_t halos = ARRAY_BYTES / THP_SIZE;

	SKIP_WITHOUT_THP();
	start_job(3 * ARRAY_BYTES, (struct mrw_cache_opts){});
	EXPECT_EQ(2 * halos, hits_of_exchanges(map_and_exchange(), THP_SIZE, halos, 2));
}

TEST(without_room_a_part_hits_and_a_warning_names_the_memory)
{
	const size_t halos = ARRAY_BYTES / THP_SIZE, rounds = 20;
	uint64_t hits;

	SKIP_WITHOUT_THP();
	capture_warnings();
	start_job(ARRAY_BYTES / 2 * 3, (struct mrw_cache_opts){});
	hits = hits_of_exchanges(map_and_exchange(), THP_SIZE, halos, rounds);
	EXPECT_GT(hits, rounds * halos / 8);
	EXPECT_LT(hits, rounds * halos / 2);
	EXPECT_EQ(1, warning_count());
	EXPECT_CONTAINS(last_warning(), "free memory");
}

TEST(regions_in_one_huge_page_pay_for_it_once)
{
	const size_t step = THP_SIZE / 16, halos = 4 * 16;
	char *array;

	SKIP_WITHOUT_THP();
	start_job(ARRAY_BYTES / 2 * 3, (struct mrw_cache_opts){});
	array = map_huge_pages(ARRAY_BYTES);
	ASSERT_NE(NULL, array);
	EXPECT_EQ(halos, hits_of_exchanges(array, step, halos, 2));
}

TEST(a_chosen_limit_on_bytes_holds_however_little_is_free)
{
	char *array;

	SKIP_WITHOUT_THP();
	start_job(ARRAY_BYTES / 2 * 3, (struct mrw_cache_opts){ .max_bytes = ARRAY_BYTES });
	array = map_huge_pages(ARRAY_BYTES);
	ASSERT_NE(NULL, array);
	ASSERT_EQ(0, touch(rig.cache, array + PAGE, ARRAY_BYTES - 2 * PAGE));
	EXPECT_EQ(1, cache_stats(rig.cache).regions);
}

int main(int argc, char **argv)
{
	pid_t child;
	int status;

	if (geteuid() || footprint_open(&cgroup))
		ksft_exit_skip("needs root and a memory cgroup\n");
	wire_preload();
	child = fork();
	if (!child)
		return test_harness_run(argc, argv);
	status = wait_for_exit(child);
	footprint_close(&cgroup);
	return status;
}
