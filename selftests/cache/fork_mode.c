// SPDX-License-Identifier: GPL-2.0-only
/* The cache and the monitor beside libibverbs in its fork-safe mode. */
#include <sys/mman.h>

#include <kselftest_harness.h>
#include <mrwatch/monitor.h>

#include "support/device.h"
#include "support/job.h"

#define LEN (16 * PAGE)
#define ROUNDS 10

FIXTURE(fork_safe)
{
	struct rig rig;
	long pool;
};

static bool child_has(const char *addr)
{
	pid_t child = fork();

	if (!child)
		_exit(!!msync((char *)addr - (uintptr_t)addr % PAGE, PAGE, MS_ASYNC));
	return !wait_for_exit(child);
}

static struct ibv_mr *pin(struct rig *rig, void *addr, size_t len)
{
	struct ibv_mr *mr = ibv_reg_mr(rig->wire.pd, addr, len, WIRE_ACCESS);

	REQUIRE(mr);
	return mr;
}

FIXTURE_SETUP(fork_safe)
{
	char *page = map_alone(PAGE);
	struct ibv_mr *mr;
	bool on;

	self->pool = read_number(HUGE_PAGE_POOL, "");
	ASSERT_EQ(0, rig_open(&self->rig, NULL));
	mr = pin(&self->rig, page, PAGE);
	on = !child_has(page);
	ASSERT_EQ(0, ibv_dereg_mr(mr));
	if (!on)
		SKIP(return, "this libibverbs has no fork-safe mode on this kernel");
}

FIXTURE_TEARDOWN(fork_safe)
{
	EXPECT_EQ(0, rig_close(&self->rig));
	write_text(HUGE_PAGE_POOL, "%ld", self->pool);
}

static char *inside_a_huge_page(void)
{
	char *pages = map_huge_pages(THP_SIZE);

	REQUIRE(pages);
	return pages + LEN;
}

TEST_F(fork_safe, the_monitors_recipe_confirms)
{
	char *buffer;
	struct mrw_monitor *monitor;

	SKIP_WITHOUT_THP();
	buffer = inside_a_huge_page();
	ASSERT_EQ(0, mrw_monitor_open(NULL, &monitor));
	for (int i = 0; i < ROUNDS; i++) {
		unsigned int flags = i % 2 ? 0 : MRW_WATCH_PINNED | MRW_WATCH_WRITE;
		struct ibv_mr *mr;
		uint64_t watch;

		/* The last child has left the pages to be copied, which is a real change. */
		memset(buffer, i, LEN);
		ASSERT_EQ(0, mrw_watch_add(monitor, buffer, LEN, flags, 0, &watch));
		mr = pin(&self->rig, buffer, LEN);
		EXPECT_EQ(0, mrw_watch_confirm(monitor, watch));
		EXPECT_TRUE(mrw_watch_valid(monitor, watch));
		EXPECT_EQ(0, wire_check(&self->rig.wire, mr, buffer, LEN));
		EXPECT_FALSE(child_has(buffer));
		EXPECT_EQ(0, mrw_watch_remove(monitor, watch));
		EXPECT_EQ(0, ibv_dereg_mr(mr));
		EXPECT_TRUE(child_has(buffer));
	}
}

TEST_F(fork_safe, control_registering_disturbs_a_bare_watch)
{
	char *buffer;
	struct mrwatch_watch watch;
	struct device dev;

	SKIP_WITHOUT_THP();
	buffer = inside_a_huge_page();
	ASSERT_EQ(0, device_open(&dev, 0, 0));
	ASSERT_EQ(0, device_watch(&dev, buffer, LEN, WATCH_PINNED, &watch));
	ASSERT_EQ(0, ibv_dereg_mr(pin(&self->rig, buffer, LEN)));
	EXPECT_EQ(MRWATCH_WORD_SUSPECT, device_word(&dev, &watch));
}

TEST_F(fork_safe, a_watch_that_is_never_confirmed_leaves_no_advice)
{
	char *buffer = map_alone(2 * LEN);
	struct mrw_monitor *monitor;
	uint64_t watch;

	ASSERT_EQ(0, mrw_monitor_open(NULL, &monitor));
	ASSERT_EQ(0, mrw_watch_add(monitor, buffer, LEN, 0, 0, &watch));
	ASSERT_EQ(0, mrw_watch_remove(monitor, watch));
	EXPECT_TRUE(child_has(buffer));

	ASSERT_EQ(0, mprotect(buffer + LEN, LEN, PROT_NONE));
	ASSERT_EQ(-EMEDIUMTYPE, mrw_watch_add(monitor, buffer, 2 * LEN, 0, 0, &watch));
	EXPECT_TRUE(child_has(buffer));

	ASSERT_EQ(0, mrw_watch_add(monitor, buffer, LEN, 0, 0, &watch));
	ASSERT_EQ(0, mrw_monitor_close(monitor));
	EXPECT_TRUE(child_has(buffer));
}

TEST_F(fork_safe, a_miss_registers_once)
{
	char *buffer;

	SKIP_WITHOUT_THP();
	buffer = inside_a_huge_page();
	EXPECT_EQ(USE_MISS, rig_use(&self->rig, buffer, LEN));
	EXPECT_EQ(USE_HIT, rig_use(&self->rig, buffer, LEN));
	EXPECT_EQ(1, cache_stats(self->rig.cache).registrations);
}

#define SKIP_WHERE_THE_MODE_IS_NEEDED()                            \
	do {                                                       \
		if (ibv_is_fork_initialized() == IBV_FORK_ENABLED) \
			SKIP(return, "the kernel needs the mode"); \
	} while (0)

TEST_F(fork_safe, a_child_has_all_of_a_cached_huge_page)
{
	size_t huge = KIB * read_number("/proc/meminfo", "Hugepagesize:");
	struct ibv_mr *mr;
	char *buffer;

	SKIP_WHERE_THE_MODE_IS_NEEDED();
	/* One more for each child's copy. */
	ASSERT_EQ(0, write_text(HUGE_PAGE_POOL, "2"));
	buffer = mmap(NULL, huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB,
		      -1, 0);
	ASSERT_NE(MAP_FAILED, buffer);
	if (madvise(buffer, huge, MADV_DOFORK))
		SKIP(return, "the kernel refuses MADV_DOFORK on hugetlb pages");

	mr = pin(&self->rig, buffer + PAGE, PAGE);
	EXPECT_FALSE(child_has(buffer + huge - 1));
	ASSERT_EQ(0, ibv_dereg_mr(mr));

	ASSERT_EQ(USE_MISS, rig_use(&self->rig, buffer + PAGE, PAGE));
	EXPECT_TRUE(child_has(buffer + huge - 1));
	EXPECT_EQ(USE_HIT, rig_use(&self->rig, buffer + PAGE, PAGE));
	ASSERT_EQ(0, mrw_cache_flush(self->rig.cache));
	ASSERT_EQ(0, munmap(buffer, huge));
}

TEST_F(fork_safe, the_programs_own_advice_stays)
{
	char *buffer = map_alone(4 * LEN);

	SKIP_WHERE_THE_MODE_IS_NEEDED();
	for (size_t at = 0; at < 3 * LEN; at += 2 * PAGE)
		ASSERT_EQ(0, madvise(buffer + at, PAGE, MADV_DONTFORK));
	ASSERT_EQ(0, touch(self->rig.cache, buffer, 4 * LEN));
	ASSERT_EQ(1, cache_stats(self->rig.cache).regions);
	ASSERT_EQ(0, madvise(buffer + 3 * LEN, PAGE, MADV_DONTFORK));

	for (int released = 0; released < 2; released++) {
		EXPECT_FALSE(child_has(buffer));
		EXPECT_TRUE(child_has(buffer + PAGE));
		EXPECT_FALSE(child_has(buffer + 3 * LEN - 2 * PAGE));
		EXPECT_FALSE(child_has(buffer + 3 * LEN));
		EXPECT_TRUE(child_has(buffer + 4 * LEN - 1));
		ASSERT_EQ(0, mrw_cache_flush(self->rig.cache));
	}

	/* The control, which also shows that the cache has left no count with libibverbs. */
	ASSERT_EQ(0, ibv_dereg_mr(pin(&self->rig, buffer, 4 * LEN)));
	EXPECT_TRUE(child_has(buffer));
}

TEST_F(fork_safe, releasing_spares_the_advice_of_a_later_mapping)
{
	char *buffer = map_alone(LEN);

	SKIP_WHERE_THE_MODE_IS_NEEDED();
	ASSERT_EQ(USE_MISS, rig_use(&self->rig, buffer, LEN));
	ASSERT_EQ(buffer, map_anonymous(buffer, LEN));
	ASSERT_EQ(0, madvise(buffer, LEN, MADV_DONTFORK));
	ASSERT_EQ(0, mrw_cache_progress(self->rig.cache));
	EXPECT_EQ(1, cache_stats(self->rig.cache).deregistrations);
	EXPECT_FALSE(child_has(buffer));
}

/* What a dereg hook does once, in the middle of the miss that makes the cache evict. */
struct interlude {
	struct mrw_cache *cache;
	struct ibv_mr *mr; /* is deregistered, or else */
	char *buffer; /* is got from the cache */
	bool done;
};

static void interrupt_miss(void *handle, void *addr, size_t len, void *arg)
{
	struct interlude *interlude = arg;

	if (interlude->done)
		return;
	interlude->done = true;
	REQUIRE(interlude->mr ? !ibv_dereg_mr(interlude->mr) :
				!touch(interlude->cache, interlude->buffer, LEN));
}

static void miss_with(struct rig *rig, struct interlude interlude)
{
	struct mrw_cache_opts opts = { sizeof(opts), .max_regions = 1 };

	REQUIRE(!mrw_verbs_cache_create(rig->wire.pd, &opts, &interlude.cache));
	REQUIRE(!touch(interlude.cache, map_alone(LEN), LEN));
	REQUIRE(!mrw_cache_set_dereg_hook(interlude.cache, interrupt_miss, &interlude));
	REQUIRE(!touch(interlude.cache, interlude.buffer, LEN) && interlude.done);
	REQUIRE(!mrw_cache_destroy(interlude.cache));
}

TEST_F(fork_safe, a_registration_that_ends_during_a_miss_leaves_no_advice)
{
	char *buffer = map_alone(LEN);
	struct ibv_mr *mr;

	SKIP_WHERE_THE_MODE_IS_NEEDED();
	mr = pin(&self->rig, buffer, PAGE);
	ASSERT_EQ(0, madvise(buffer + PAGE, PAGE, MADV_DONTFORK));
	ASSERT_FALSE(child_has(buffer));
	miss_with(&self->rig, (struct interlude){ .mr = mr, .buffer = buffer });
	EXPECT_TRUE(child_has(buffer));
	EXPECT_FALSE(child_has(buffer + PAGE));
}

TEST_F(fork_safe, two_misses_at_once_keep_the_programs_advice)
{
	char *buffer = map_alone(LEN);

	SKIP_WHERE_THE_MODE_IS_NEEDED();
	ASSERT_EQ(0, madvise(buffer, PAGE, MADV_DONTFORK));
	miss_with(&self->rig, (struct interlude){ .buffer = buffer });
	EXPECT_FALSE(child_has(buffer));
	EXPECT_TRUE(child_has(buffer + PAGE));
}

int main(int argc, char **argv)
{
	setenv("RDMAV_FORK_SAFE", "1", 1);
	setenv("RDMAV_HUGEPAGES_SAFE", "1", 1);
	wire_preload();
	return test_harness_run(argc, argv);
}
