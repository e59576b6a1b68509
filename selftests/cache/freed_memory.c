// SPDX-License-Identifier: GPL-2.0-only
/*
 * A program frees a cached buffer and allocates again, without calling the cache. It must live
 * where it lives uncached, and none of its own code may run in a thread that it did not ask for.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <kselftest_harness.h>
#include <mrwatch/backend.h>

#include "support/device.h"
#include "support/forbid.h"
#include "support/job.h"

#define JOB_MEMORY "300M"
#define BUFFERS 15
#define BUFFER_BYTES (4 * MIB)
#define FIRST_PHASE (BUFFERS * BUFFER_BYTES)
#define SECOND_PHASE (265 * MIB)

static struct rig rig;

static char *allocate(size_t len)
{
	char *memory = map_anonymous(NULL, len);

	REQUIRE(memory);
	for (size_t at = 0; at < len; at += PAGE)
		memory[at] = 1;
	return memory;
}

static void start_job(struct mrw_cache_opts opts)
{
	char cgroup[64];

	REQUIRE(!rig_open(&rig, &opts));
	enter_cgroup("memory.max", JOB_MEMORY);
	snprintf(cgroup, sizeof(cgroup), "/sys/fs/cgroup/job-%d/memory.swap.max", getpid());
	REQUIRE(!write_text(cgroup, "0"));
}

static char *allocate_and_send(void)
{
	char *buffers = allocate(FIRST_PHASE);

	REQUIRE(!touch_each(rig.cache, buffers, BUFFER_BYTES, BUFFER_BYTES, BUFFERS));
	return buffers;
}

static void require_main_thread(void)
{
	REQUIRE(gettid() == getpid());
}

static void hook(void *handle, void *addr, size_t len, void *arg)
{
	require_main_thread();
}

static void set_hook(void)
{
	REQUIRE(!mrw_cache_set_dereg_hook(rig.cache, hook, NULL));
}

static int own_reg(void *pd, void *addr, size_t len, unsigned int access, void **handle)
{
	*handle = ibv_reg_mr(pd, addr, len, access);
	return *handle ? 0 : -errno;
}

static int own_dereg(void *pd, void *handle)
{
	require_main_thread();
	return -ibv_dereg_mr(handle);
}

static void use_own_backend(void)
{
	struct mrw_backend backend = { sizeof(backend), own_reg, own_dereg,
				       .permission_access = WIRE_ACCESS,
				       .write_access = WIRE_ACCESS };

	REQUIRE(!mrw_cache_create(&backend, rig.wire.pd, NULL, &rig.cache));
}

static void refuse_by_variable(void)
{
	setenv("MRWATCH_REAPER", "0", 1);
	REQUIRE(!mrw_verbs_cache_create(rig.wire.pd, NULL, &rig.cache));
}

static void forbid_threads(void)
{
	capture_warnings();
	forbid_call(SYS_clone3, EPERM);
	forbid_call(SYS_clone, EPERM);
}

/*
 * Even with no limit on bytes, the rest of a buffer's huge page must fit in free memory. With huge
 * pages of 32 MiB it does not, so the cache would keep too little for the control to be killed.
 */
static void avoid_huge_pages_beyond_a_buffer(void)
{
	if (read_number(THP_SETTINGS "hpage_pmd_size", "") > (long)BUFFER_BYTES)
		REQUIRE(!prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
}

FIXTURE(phases){};

FIXTURE_VARIANT(phases)
{
	bool keeps_all;
	long threads;
	void (*prepare)(void);
	struct mrw_cache_opts opts;
	int status;
};

FIXTURE_VARIANT_ADD(phases, by_default){ true, 2 };
FIXTURE_VARIANT_ADD(phases, with_a_chosen_limit){ true, 2, NULL, { .max_bytes = MRW_UNLIMITED } };
FIXTURE_VARIANT_ADD(phases, refused_by_flag){ false, 1, NULL, { .flags = MRW_CACHE_NO_REAPER } };
FIXTURE_VARIANT_ADD(phases, refused_by_variable){ false, 1, refuse_by_variable };
FIXTURE_VARIANT_ADD(phases, with_a_hook){ false, 1, set_hook };
FIXTURE_VARIANT_ADD(phases, with_its_own_backend){ false, 1, use_own_backend };
FIXTURE_VARIANT_ADD(phases, without_threads){ false, 1, forbid_threads };
FIXTURE_VARIANT_ADD(phases, control){ true,
				      1,
				      avoid_huge_pages_beyond_a_buffer,
				      { .flags = MRW_CACHE_NO_REAPER, .max_bytes = MRW_UNLIMITED },
				      128 + SIGKILL };

FIXTURE_SETUP(phases)
{
}

FIXTURE_TEARDOWN(phases)
{
}

TEST_F_TIMEOUT(phases, the_next_fits, 120)
{
	pid_t child = fork();

	if (!child) {
		char *buffers;
		uint64_t kept;

		start_job(variant->opts);
		if (variant->prepare)
			variant->prepare();
		buffers = allocate_and_send();
		kept = cache_stats(rig.cache).bytes;
		REQUIRE(kept && (kept == FIRST_PHASE) == variant->keeps_all);
		REQUIRE(count_threads() == variant->threads);
		REQUIRE(!munmap(buffers, FIRST_PHASE));
		allocate(SECOND_PHASE);
		_exit(0);
	}
	EXPECT_EQ(variant->status, wait_for_exit(child));
}

TEST(a_small_cache_starts_no_thread)
{
	start_job((struct mrw_cache_opts){});
	ASSERT_EQ(0, touch(rig.cache, allocate(BUFFER_BYTES), BUFFER_BYTES));
	EXPECT_EQ(1, count_threads());
}

TEST(a_program_that_polls_gets_no_thread_and_keeps_all)
{
	start_job((struct mrw_cache_opts){});
	ASSERT_LE(0, mrw_cache_fd(rig.cache));
	allocate_and_send();
	EXPECT_EQ(FIRST_PHASE, cache_stats(rig.cache).bytes);
	EXPECT_EQ(1, count_threads());
}

TEST(asking_for_a_reaper_and_refusing_it_is_an_error)
{
	struct mrw_cache_opts both = { sizeof(both),
				       .flags = MRW_CACHE_REAPER | MRW_CACHE_NO_REAPER };

	start_job((struct mrw_cache_opts){});
	EXPECT_EQ(-EINVAL, mrw_verbs_cache_create(rig.wire.pd, &both, &rig.cache));
}

/* A thread that has been joined may stay in /proc for a moment. The harness ends a vain wait. */
static void wait_for_one_thread(void)
{
	while (count_threads() != 1)
		usleep(1000);
}

TEST(a_late_hook_ends_the_thread)
{
	char *buffers;

	start_job((struct mrw_cache_opts){});
	buffers = allocate_and_send();
	ASSERT_EQ(2, count_threads());
	set_hook();
	wait_for_one_thread();
	ASSERT_EQ(0, munmap(buffers, FIRST_PHASE));
	EXPECT_EQ(0, rig_close(&rig));
}

/* The harness ends the wait if the cache does not notice. */
TEST(a_job_that_grows_without_a_miss_gets_its_pins_back)
{
	start_job((struct mrw_cache_opts){});
	allocate_and_send();
	ASSERT_EQ(FIRST_PHASE, cache_stats(rig.cache).bytes);
	allocate(210 * MIB);
	while (cache_stats(rig.cache).bytes > FIRST_PHASE / 3)
		usleep(10000);
}

TEST(progress_waits_for_what_the_thread_has_begun)
{
	long pinned;

	start_job((struct mrw_cache_opts){});
	pinned = pinned_bytes();
	for (int i = 0; i < 5; i++) {
		ASSERT_EQ(0, munmap(allocate_and_send(), FIRST_PHASE));
		ASSERT_EQ(0, mrw_cache_progress(rig.cache));
		ASSERT_EQ(pinned, pinned_bytes());
	}
	EXPECT_EQ(0, rig_close(&rig));
	wait_for_one_thread();
}

/* The child of a fork has no reaper, and the parent's must not be in the way of a new one. */
TEST(a_child_starts_a_thread_of_its_own)
{
	pid_t child;

	start_job((struct mrw_cache_opts){});
	ASSERT_EQ(0, munmap(allocate_and_send(), FIRST_PHASE));
	child = fork();
	if (!child) {
		REQUIRE(!rig_open(&rig, NULL));
		REQUIRE(!munmap(allocate_and_send(), FIRST_PHASE));
		while (cache_stats(rig.cache).regions)
			usleep(1000);
		_exit(0);
	}
	EXPECT_EQ(0, wait_for_exit(child));
	EXPECT_EQ(0, rig_close(&rig));
}

TEST(the_thread_never_calls_the_programs_log)
{
	char *page = allocate(PAGE), text[512] = "";
	int errors = memfd_create("errors", 0), saved = dup(STDERR_FILENO);

	start_job((struct mrw_cache_opts){});
	capture_warnings();
	/* Releasing a region that was hit takes a barrier, and warns if there is none to be had. */
	ASSERT_EQ(0, touch_each(rig.cache, page, PAGE, 0, 3));
	forbid_call(SYS_membarrier, EPERM);
	forbid_call(SYS_sched_setaffinity, EPERM);
	allocate_and_send();
	dup2(errors, STDERR_FILENO);
	munmap(page, PAGE);
	while (!warning_count() && pread(errors, text, sizeof(text) - 1, 0) <= 0)
		usleep(1000);
	dup2(saved, STDERR_FILENO);
	EXPECT_EQ(0, warning_count());
	EXPECT_CONTAINS(text, "seccomp");
}

FIXTURE(pool)
{
	size_t page;
	char *buffer;
};

static char *map_hugetlb(size_t len)
{
	char *addr = mmap(NULL, len, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);

	return addr == MAP_FAILED ? NULL : addr;
}

/* A buffer of four pages, and one page to spare. */
FIXTURE_SETUP(pool)
{
	self->page = KIB * read_number("/proc/meminfo", "Hugepagesize:");
	ASSERT_EQ(0, write_text(HUGE_PAGE_POOL, "5"));
	self->buffer = map_hugetlb(4 * self->page);
	ASSERT_NE(NULL, self->buffer);
	capture_warnings();
}

FIXTURE_TEARDOWN(pool)
{
}

TEST_F(pool, a_buffer_can_be_mapped_again_at_once)
{
	ASSERT_EQ(0, rig_open(&rig, &(struct mrw_cache_opts){ .flags = MRW_CACHE_NO_REAPER }));
	ASSERT_EQ(0, touch(rig.cache, self->buffer, 4 * self->page));
	ASSERT_EQ(0, touch_each(rig.cache, self->buffer, PAGE, self->page / 2, 8));
	EXPECT_EQ(2, cache_stats(rig.cache).regions);
	EXPECT_EQ(1, warning_count());
	EXPECT_CONTAINS(last_warning(), "enlarge the pool");
	ASSERT_EQ(0, munmap(self->buffer, 4 * self->page));
	EXPECT_NE(NULL, map_hugetlb(4 * self->page));
}

/* Also the control of the above. */
TEST_F(pool, with_a_chosen_limit_progress_returns_the_pages)
{
	ASSERT_EQ(0, rig_open(&rig, &(struct mrw_cache_opts){ .flags = MRW_CACHE_NO_REAPER,
							      .max_bytes = MRW_UNLIMITED }));
	ASSERT_EQ(0, touch(rig.cache, self->buffer, 4 * self->page));
	EXPECT_EQ(USE_HIT, rig_use(&rig, self->buffer, PAGE));
	ASSERT_EQ(0, munmap(self->buffer, 4 * self->page));
	EXPECT_EQ(NULL, map_hugetlb(4 * self->page));
	ASSERT_EQ(0, mrw_cache_progress(rig.cache));
	EXPECT_NE(NULL, map_hugetlb(4 * self->page));
}

/* The harness ends the wait if no reaper returns the pages. */
TEST_F(pool, with_room_all_is_cached_and_comes_back)
{
	ASSERT_EQ(0, write_text(HUGE_PAGE_POOL, "8"));
	ASSERT_EQ(0, rig_open(&rig, NULL));
	ASSERT_EQ(0, touch(rig.cache, self->buffer, 4 * self->page));
	EXPECT_EQ(USE_HIT, rig_use(&rig, self->buffer, PAGE));
	EXPECT_EQ(0, warning_count());
	ASSERT_EQ(0, munmap(self->buffer, 4 * self->page));
	while (!map_hugetlb(8 * self->page))
		usleep(1000);
}

int main(int argc, char **argv)
{
	long pool = read_number(HUGE_PAGE_POOL, "");
	pid_t child;
	int status;

	if (geteuid())
		ksft_exit_skip("needs root\n");
	wire_preload();
	child = fork();
	if (!child)
		return test_harness_run(argc, argv);
	status = wait_for_exit(child);
	write_text(HUGE_PAGE_POOL, "%ld", pool);
	remove_cgroups();
	return status;
}
