// SPDX-License-Identifier: GPL-2.0-only
/* The incidents of docs/troubleshooting.md, but for the batch daemon's: see doctor_origin.sh. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <kselftest_harness.h>

#include "support/job.h"
#include "support/module.h"

#define PROCESSES 64
#define REGIONS 2048
#define HELD_MAX 64

/* A small adapter, since soft-RoCE takes minutes to fill: slow/limits_full_device.c does. */
static struct {
	int entries; /* 0 for no limit */
	int error;
	int used;
} adapter;

static typeof(ibv_reg_mr_iova2) *real_reg_mr;
static typeof(ibv_dereg_mr) *real_dereg_mr;

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	struct ibv_mr *mr;

	if (adapter.entries && adapter.used >= adapter.entries) {
		errno = adapter.error;
		return NULL;
	}
	mr = real_reg_mr(pd, addr, length, iova, access);
	adapter.used += !!mr;
	return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	adapter.used--;
	return real_dereg_mr(mr);
}

FIXTURE(incident)
{
	struct rig rig;
};

FIXTURE_SETUP(incident)
{
	capture_warnings();
}

FIXTURE_TEARDOWN(incident)
{
	EXPECT_EQ(0, rig_close(&self->rig));
}

static void start_job(struct rig *rig, uint64_t memlock)
{
	limit_memlock(memlock, memlock);
	REQUIRE(!rig_open(rig, NULL));
}

/* Get, wire check, put. rig_use() cannot count registrations behind the small adapter. */
static int transfer(struct rig *rig, void *addr, size_t len)
{
	struct mrw_region *region;
	int err = mrw_get(rig->cache, addr, len, WIRE_ACCESS, &region);

	if (err)
		return err;
	err = wire_check(&rig->wire, mrw_verbs_mr(region), addr, len);
	mrw_put(region);
	return err;
}

TEST_F_TIMEOUT(incident, memlock_8192_moves_a_gibibyte, 900)
{
	char *buffers = map_anonymous(NULL, 1024 * MIB);
	struct ibv_mr *bare[8];
	int count = 0;

	start_job(&self->rig, 8192 * KIB);

	/* The incident itself: a cache that keeps everything. */
	while (count < 8 && (bare[count] = ibv_reg_mr(self->rig.wire.pd, buffers + count * MIB, MIB,
						      WIRE_ACCESS)))
		count++;
	ASSERT_EQ(7, count);
	EXPECT_EQ(ENOMEM, errno);
	while (count)
		ibv_dereg_mr(bare[--count]);

	for (char *buffer = buffers; buffer < buffers + 1024 * MIB; buffer += MIB) {
		struct mrw_region *region;

		ASSERT_EQ(0, mrw_get(self->rig.cache, buffer, MIB, WIRE_ACCESS, &region));
		ASSERT_EQ(0, wire_check_in(&self->rig.wire, mrw_verbs_mr(region), buffer, MIB));
		mrw_put(region);
	}
	EXPECT_EQ(0, cache_stats(self->rig.cache).failures);
	EXPECT_EQ(0, warning_count());
}

TEST_F_TIMEOUT(incident, memlock_8192_moves_64_mib_in_parts, 240)
{
	char *buffer = map_anonymous(NULL, 64 * MIB + PAGE) + 100;
	int parts = 0;
	size_t got;

	start_job(&self->rig, 8192 * KIB);
	EXPECT_EQ(-ENOMEM, touch(self->rig.cache, buffer, 64 * MIB));
	for (size_t done = 0; done < 64 * MIB; done += got, parts++) {
		struct mrw_region *region;

		ASSERT_EQ(0, mrw_get_partial(self->rig.cache, buffer + done, 64 * MIB - done,
					     WIRE_ACCESS, &region, &got));
		ASSERT_EQ(0,
			  wire_check_in(&self->rig.wire, mrw_verbs_mr(region), buffer + done, got));
		mrw_put(region);
	}
	/* Each but the last is as long as the budget, which is just under 7 MiB. */
	EXPECT_EQ(10, parts);
	EXPECT_EQ(0, warning_count());
}

TEST_F(incident, bad_address_with_no_limit)
{
	struct mrw_cause cause = { .size = sizeof(cause) };
	char *buffer, *hole, range[64];

	start_job(&self->rig, RLIM_INFINITY);
	ASSERT_EQ(0, touch(self->rig.cache, map_spaced_pages(1), PAGE));
	buffer = map_anonymous(NULL, 2 * MIB);
	hole = buffer + MIB + PAGE;
	ASSERT_EQ(0, munmap(hole, PAGE));
	snprintf(range, sizeof(range), "%p-%p", hole, hole + PAGE);

	ASSERT_EQ(NULL, ibv_reg_mr(self->rig.wire.pd, buffer, 2 * MIB, WIRE_ACCESS));
	ASSERT_EQ(EFAULT, errno);
	ASSERT_EQ(0, mrw_explain(buffer, 2 * MIB, MRW_EXPLAIN_WRITE, errno, &cause));
	EXPECT_CAUSE("hole", cause);
	EXPECT_EQ((uintptr_t)hole, cause.fault_addr);
	EXPECT_EQ(PAGE, cause.fault_len);
	EXPECT_CONTAINS(cause.text, range);

	EXPECT_EQ(-EFAULT, touch(self->rig.cache, buffer, 2 * MIB));
	EXPECT_STREQ(cause.text, last_cause().text);
	TH_LOG("%s", cause.text);
}

/* Returns a list of all that was taken. */
static void **exhaust_heap(void)
{
	void **taken = NULL, **block;

	REQUIRE(!setrlimit(RLIMIT_DATA, &(struct rlimit){ PAGE, RLIM_INFINITY }));
	for (size_t size = MIB; size >= sizeof(void *); size /= 2) {
		while ((block = calloc(1, size))) {
			*block = taken;
			taken = block;
		}
	}
	return taken;
}

TEST_F(incident, vbuf_when_malloc_fails)
{
	char *pages = map_spaced_pages(HELD_MAX + 1), *next = spaced_page(pages, HELD_MAX);
	struct mrw_region *held[HELD_MAX];
	struct mrw_cause cause;
	int err, retried;

	start_job(&self->rig, RLIM_INFINITY);
	ASSERT_EQ(HELD_MAX,
		  hold_until_refused(self->rig.cache, pages, PAGE, 2 * PAGE, held, HELD_MAX, &err));
	ASSERT_NE(NULL, exhaust_heap());
	err = touch(self->rig.cache, next, PAGE);
	cause = last_cause();
	put_all(held, HELD_MAX);
	retried = transfer(&self->rig, next, PAGE);
	ASSERT_EQ(0, setrlimit(RLIMIT_DATA, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }));

	EXPECT_EQ(-EAGAIN, err);
	EXPECT_CAUSE("no-memory", cause);
	EXPECT_EQ(MRW_CAUSE_RETRY, cause.flags);
	EXPECT_CONTAINS(cause.text, "malloc() fails");
	EXPECT_EQ(0, retried);
	TH_LOG("%s", cause.text);
}

static void fill_adapter(struct __test_metadata *_metadata, struct rig *rig, int error)
{
	char *pages = map_spaced_pages(10 * HELD_MAX);
	struct mrw_region *held[HELD_MAX + 1];
	struct mrw_cause cause;
	int err;

	start_job(rig, RLIM_INFINITY);
	adapter.entries = adapter.used + HELD_MAX;
	adapter.error = error;
	ASSERT_EQ(0, touch_each(rig->cache, pages, PAGE, 2 * PAGE, 10 * HELD_MAX));

	ASSERT_EQ(HELD_MAX,
		  hold_until_refused(rig->cache, pages, PAGE, 2 * PAGE, held, HELD_MAX + 1, &err));
	cause = last_cause();
	EXPECT_EQ(-EAGAIN, err);
	EXPECT_CAUSE("device-entries", cause);
	EXPECT_TRUE(cause.flags & MRW_CAUSE_RETRY);
	EXPECT_EQ(HELD_MAX, cause.held_regions);
	TH_LOG("%s", cause.text);

	mrw_put(held[HELD_MAX - 1]);
	EXPECT_EQ(0, transfer(rig, spaced_page(pages, HELD_MAX), PAGE));
	put_all(held, HELD_MAX - 1);
	EXPECT_EQ(0, warning_count());
}

TEST_F(incident, vbuf_when_a_full_adapter_says_enomem)
{
	fill_adapter(_metadata, &self->rig, ENOMEM);
}

TEST_F(incident, vbuf_when_a_full_adapter_says_einval)
{
	fill_adapter(_metadata, &self->rig, EINVAL);
}

/* Uses each of @count pages, waits at @barrier, and uses them again. Returns the mode. */
static int run_rank(size_t count, pthread_barrier_t *barrier, struct mrw_cause *reason)
{
	char *pages = map_spaced_pages(count);
	struct mrw_cache_stats stats;
	struct rig rig;
	int mode;

	limit_memlock(16 * MIB, 16 * MIB);
	REQUIRE(!wire_open(&rig.wire, NULL));
	REQUIRE(!mrw_verbs_cache_create(rig.wire.pd, NULL, &rig.cache));
	mode = mrw_cache_mode(rig.cache, reason);
	REQUIRE(!touch_each(rig.cache, pages, PAGE, 2 * PAGE, count));
	if (barrier)
		pthread_barrier_wait(barrier);
	REQUIRE(!touch_each(rig.cache, pages, PAGE, 2 * PAGE, count));

	stats = cache_stats(rig.cache);
	REQUIRE(stats.hits == (mode == MRW_MODE_KERNEL ? count : 0));
	REQUIRE(pinned_bytes() == WIRE_PEER_BYTES + stats.hits * PAGE);
	REQUIRE(map_anonymous(pages, PAGE) == pages);
	REQUIRE(!transfer(&rig, pages, PAGE));
	return mode;
}

TEST_F_TIMEOUT(incident, many_processes_on_a_node, 900)
{
	pthread_barrier_t *barrier = mmap(NULL, sizeof(*barrier), PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t shared;
	int status;

	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	ASSERT_EQ(0, pthread_barrier_init(barrier, &shared, PROCESSES));
	setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "64", 1);
	for (int i = 0; i < PROCESSES; i++) {
		if (!fork()) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			_exit(run_rank(REGIONS, barrier, NULL) != MRW_MODE_KERNEL);
		}
	}
	for (int i = 0; i < PROCESSES; i++) {
		ASSERT_LT(0, wait(&status));
		ASSERT_EQ(0, status);
	}
}

TEST_F(incident, node_without_the_module)
{
	pid_t child;

	ASSERT_EQ(0, syscall(SYS_delete_module, "mrwatch", 0));
	child = fork();
	if (!child) {
		struct mrw_cause reason = { .size = sizeof(reason) };

		REQUIRE(run_rank(16, NULL, &reason) == MRW_MODE_UNCACHED);
		REQUIRE(reason.code == MRW_CAUSE_NO_MODULE && warning_count() == 1);
		REQUIRE(strstr(last_warning(), "not caching"));
		REQUIRE(strstr(last_warning(), "modprobe mrwatch"));
		_exit(0);
	}
	EXPECT_EQ(0, wait_for_exit(child));
	EXPECT_EQ(0, module_use_plain_build());
}

int main(int argc, char **argv)
{
	real_reg_mr = dlvsym(RTLD_NEXT, "ibv_reg_mr_iova2", "IBVERBS_1.8");
	real_dereg_mr = dlvsym(RTLD_NEXT, "ibv_dereg_mr", "IBVERBS_1.1");
	wire_preload();
	return test_harness_run(argc, argv);
}
