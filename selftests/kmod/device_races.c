// SPDX-License-Identifier: GPL-2.0-only
/*
 * Races, forced with the gates of the test build. Each runs twice: with its safeguard no key is
 * stale while its word is valid, and without it the wire must show one.
 */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>

#include "support/check.h"
#include "support/device.h"
#include "support/module.h"
#include "support/process.h"
#include "support/wire.h"

#define INFLIGHT_TABLE_SIZE 64

/* A thread that is made beforehand: at a gate, madvise() holds the lock that mmap() needs. */
struct actor {
	sem_t go;
	int (*act)(struct actor *actor);
	char *addr;
	size_t len;
	int result;
	_Atomic bool done;
};

static struct device dev;
static struct wire wire;
static struct mrwatch_watch watch;
static struct actor changer, caller;
static char *page;
static int punched_file;

static void *perform(void *arg)
{
	struct actor *actor = arg;

	sem_wait(&actor->go);
	actor->result = actor->act(actor);
	actor->done = true;
	for (;;)
		pause();
	return NULL;
}

static void hire(struct actor *actor)
{
	pthread_attr_t attr;
	pthread_t thread;

	sem_init(&actor->go, 0, 0);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 256 << 10);
	REQUIRE(!pthread_create(&thread, &attr, perform, actor));
}

static void start(struct actor *actor, int (*act)(struct actor *actor), char *addr, size_t len)
{
	actor->act = act;
	actor->addr = addr;
	actor->len = len;
	sem_post(&actor->go);
}

static int finish(struct actor *actor)
{
	while (!actor->done)
		usleep(1000);
	return actor->result;
}

static int discard(struct actor *actor)
{
	return madvise(actor->addr, actor->len, MADV_DONTNEED);
}

static int arm(struct actor *actor)
{
	return device_watch(&dev, actor->addr, actor->len, WATCH_PINNED, &watch);
}

static int arm_plain(struct actor *actor)
{
	return device_watch(&dev, actor->addr, actor->len, WATCH_PLAIN, &watch);
}

static int arm_late(struct actor *actor)
{
	return device_watch(&dev, actor->addr, actor->len, MRWATCH_WATCH_LATE, &watch);
}

static int revalidate(struct actor *actor)
{
	return device_revalidate(&dev, &watch, 0);
}

static void set_gate(const char *gate, const void *addr)
{
	REQUIRE(!module_set_parameter(gate, (long)addr));
}

static void wait_until_held(long count)
{
	while (device_parameter("held") != count)
		usleep(1000);
}

/* True if the actor finished, and false if it waits for an invalidation. */
static bool gets_through(struct actor *actor)
{
	while (!actor->done && !device_parameter("waiting"))
		usleep(1000);
	return actor->done;
}

static struct ibv_mr *pin(void *addr)
{
	struct ibv_mr *mr = ibv_reg_mr(wire.pd, addr, PAGE, WIRE_ACCESS);

	REQUIRE(mr);
	return mr;
}

static struct ibv_mr *watch_and_pin(void)
{
	REQUIRE(!device_watch(&dev, page, PAGE, WATCH_PINNED, &watch));
	return pin(page);
}

static bool is_hit(void)
{
	return device_word(&dev, &watch) == watch.token;
}

static bool is_stale(struct ibv_mr *mr)
{
	int verdict = wire_check(&wire, mr, mr->addr, mr->length);

	REQUIRE(verdict >= 0);
	return verdict;
}

static void reset_module(void)
{
	static const char *const names[] = {
		"gate_start",	 "gate_end",	       "gate_arm",   "gate_revalidate",
		"revoke_at_end", "skip_inflight_wait", "skip_spill", "skip_sequence_check",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		module_set_parameter(names[i], 0);
}

static void set_up(struct __test_metadata *_metadata)
{
	/* A heap that must grow would need that lock too. */
	mallopt(M_TOP_PAD, 4 << 20);
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
	free(calloc(1, 512 << 10));

	/* A case that timed out has had no teardown. */
	reset_module();
	ASSERT_EQ(0, module_set_parameter("max_wait_ms", 600000));
	ASSERT_EQ(0, wire_open(&wire, NULL));
	ASSERT_EQ(0, device_open(&dev, 0, 0));
	hire(&changer);
	hire(&caller);
	page = map_alone(4 * PAGE);
	ASSERT_NE(NULL, page);
	memset(page, 1, 4 * PAGE);
	page += PAGE;
}

FIXTURE(race)
{
	long huge_pages;
};

FIXTURE_VARIANT(race)
{
	bool broken;
};

FIXTURE_VARIANT_ADD(race, guarded){ false };
FIXTURE_VARIANT_ADD(race, control){ true };

FIXTURE_SETUP(race)
{
	self->huge_pages = read_number(HUGE_PAGE_POOL, "");
	set_up(_metadata);
}

FIXTURE_TEARDOWN_PARENT(race)
{
	reset_module();
	write_text(HUGE_PAGE_POOL, "%ld", self->huge_pages);
}

#define REMOVE_IN_CONTROL(safeguard) ASSERT_EQ(0, module_set_parameter(safeguard, variant->broken))

TEST_F(race, look_up_between_the_change_and_its_end)
{
	struct ibv_mr *mr;

	/* The kernel flushes TLBs after the gate, so none may know the old page. */
	ASSERT_EQ(0, madvise(page, PAGE, MADV_DONTNEED));
	mr = watch_and_pin();

	REMOVE_IN_CONTROL("revoke_at_end");
	set_gate("gate_end", page);
	start(&changer, discard, page, PAGE);
	wait_until_held(1);
	EXPECT_TRUE(is_stale(mr));
	EXPECT_EQ(variant->broken, is_hit());
}

/* With a discard of @page held before it changes anything. */
static void arm_and_judge(struct __test_metadata *_metadata, bool broken)
{
	struct ibv_mr *mr;

	start(&caller, arm, page, PAGE);
	mr = gets_through(&caller) ? pin(page) : NULL;
	set_gate("gate_start", NULL);
	ASSERT_EQ(0, finish(&changer));
	ASSERT_EQ(0, finish(&caller));
	mr = mr ?: pin(page);
	EXPECT_TRUE(is_hit());
	EXPECT_EQ(broken, is_stale(mr));
}

TEST_F(race, arm_during_a_change)
{
	REMOVE_IN_CONTROL("skip_inflight_wait");
	set_gate("gate_start", page);
	start(&changer, discard, page, PAGE);
	wait_until_held(1);
	arm_and_judge(_metadata, variant->broken);
}

/*
 * A case runs in a forked child, where the first write to a page is a change too. One of those
 * would take a place in the table, or stretch the range that covers the changes beyond it.
 */
static void copy_inherited_pages(void)
{
	REQUIRE(!mlockall(MCL_CURRENT));
	REQUIRE(!munlockall());
}

TEST_F(race, arm_during_a_change_that_found_the_table_full)
{
	static struct actor crowd[INFLIGHT_TABLE_SIZE];
	struct mrwatch_watch elsewhere;

	REMOVE_IN_CONTROL("skip_spill");
	for (size_t i = 0; i < ARRAY_SIZE(crowd); i++)
		hire(&crowd[i]);
	copy_inherited_pages();
	set_gate("gate_start", page - PAGE);
	for (size_t i = 0; i < ARRAY_SIZE(crowd); i++)
		start(&crowd[i], discard, page - PAGE, PAGE);
	wait_until_held(ARRAY_SIZE(crowd));
	start(&changer, discard, page - PAGE, 2 * PAGE);
	wait_until_held(ARRAY_SIZE(crowd) + 1);

	EXPECT_EQ(0, device_watch(&dev, page + PAGE, PAGE, WATCH_PINNED, &elsewhere));
	arm_and_judge(_metadata, variant->broken);
}

TEST_F(race, revalidate_during_a_change)
{
	struct ibv_mr *mr = watch_and_pin();

	REMOVE_IN_CONTROL("skip_inflight_wait");
	set_gate("gate_start", page);
	start(&changer, discard, page, PAGE);
	wait_until_held(1);
	start(&caller, revalidate, NULL, 0);
	EXPECT_EQ(variant->broken, gets_through(&caller));
	set_gate("gate_start", NULL);
	ASSERT_EQ(0, finish(&changer));

	EXPECT_EQ(variant->broken ? 0 : -ESTALE, finish(&caller));
	EXPECT_TRUE(is_stale(mr));
	EXPECT_EQ(variant->broken, is_hit());
}

static int punch_file(struct actor *actor)
{
	return fallocate(punched_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, actor->len);
}

/* The new context joins a notifier that has been told already, and is not called again. */
TEST_F(race, context_opens_while_a_change_is_in_flight)
{
	struct ibv_mr *mr = NULL;

	punched_file = memfd_create("punched", 0);
	ASSERT_EQ(0, ftruncate(punched_file, PAGE));
	page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, punched_file, 0);
	*page = 1;

	REMOVE_IN_CONTROL("skip_inflight_wait");
	set_gate("gate_start", page);
	start(&changer, punch_file, page, PAGE);
	wait_until_held(1);
	ASSERT_EQ(0, device_open(&dev, 0, 0));
	start(&caller, arm, page, PAGE);
	ASSERT_EQ(variant->broken, gets_through(&caller));
	if (variant->broken)
		mr = pin(page);
	set_gate("gate_start", NULL);
	ASSERT_EQ(0, finish(&changer));
	ASSERT_EQ(0, finish(&caller));
	EXPECT_EQ(variant->broken, is_stale(mr ?: pin(page)));
}

TEST_F(race, change_during_revalidation)
{
	struct ibv_mr *mr = watch_and_pin();

	REMOVE_IN_CONTROL("skip_sequence_check");
	ASSERT_EQ(0, disturb_pages(page, PAGE));
	set_gate("gate_revalidate", page);
	start(&caller, revalidate, NULL, 0);
	wait_until_held(1);
	ASSERT_EQ(0, madvise(page, PAGE, MADV_DONTNEED));
	set_gate("gate_revalidate", NULL);

	EXPECT_EQ(variant->broken ? 0 : -ESTALE, finish(&caller));
	EXPECT_TRUE(is_stale(mr));
	EXPECT_EQ(variant->broken, is_hit());
}

/*
 * Arming records frame P, which is then replaced by Q. The registration pins Q, and a later
 * change brings P back. A pool of two huge pages leaves the kernel no other choice of frame.
 */
TEST_F(race, change_during_arming)
{
	const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
	off_t huge = read_number("/proc/meminfo", "Hugepagesize:") * 1024;
	int file = memfd_create("watched", MFD_HUGETLB), spare = memfd_create("spare", MFD_HUGETLB);
	struct ibv_mr *mr;

	REMOVE_IN_CONTROL("skip_sequence_check");
	ASSERT_EQ(0, write_text(HUGE_PAGE_POOL, "2"));
	ASSERT_EQ(0, fallocate(file, 0, 0, huge));
	ASSERT_EQ(0, fallocate(spare, 0, 0, huge));
	page = mmap(NULL, huge, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
	ASSERT_NE(MAP_FAILED, page);

	set_gate("gate_arm", page);
	start(&caller, arm, page, PAGE);
	wait_until_held(1);
	ASSERT_EQ(0, fallocate(file, punch, 0, huge));
	ASSERT_EQ(0, fallocate(spare, 0, huge, huge));
	ASSERT_EQ(0, fallocate(spare, punch, 0, huge));
	set_gate("gate_arm", NULL);
	ASSERT_EQ(0, finish(&caller));
	mr = pin(page);
	ASSERT_TRUE(is_hit());
	EXPECT_EQ(0, dev.ring->changes);

	ASSERT_EQ(0, fallocate(spare, punch, huge, huge));
	ASSERT_EQ(0, fallocate(file, punch, 0, huge));
	EXPECT_TRUE(is_stale(mr));
	EXPECT_EQ(variant->broken ? 0 : -ESTALE, device_revalidate(&dev, &watch, 0));
	EXPECT_EQ(variant->broken, is_hit());
}

TEST_F(race, unwatchable_mapping_arrives_during_arming)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;

	REMOVE_IN_CONTROL("skip_sequence_check");
	set_gate("gate_arm", page);
	start(&caller, arm_plain, page, PAGE);
	wait_until_held(1);
	ASSERT_EQ(page, mmap(page, PAGE, PROT_NONE, flags, -1, 0));
	set_gate("gate_arm", NULL);
	EXPECT_EQ(variant->broken ? 0 : -EMEDIUMTYPE, finish(&caller));
}

static void judge_late_watch(struct __test_metadata *_metadata, struct ibv_mr *mr, bool broken)
{
	EXPECT_EQ(broken ? 0 : -EAGAIN, finish(&caller));
	EXPECT_TRUE(is_stale(mr));
	EXPECT_EQ(broken, device_fdinfo(dev.fd, "watches") && is_hit());
}

TEST_F(race, discard_during_a_late_watch)
{
	struct ibv_mr *mr = pin(page);

	REMOVE_IN_CONTROL("skip_sequence_check");
	set_gate("gate_arm", page);
	start(&caller, arm_late, page, PAGE);
	wait_until_held(1);
	ASSERT_EQ(0, madvise(page, PAGE, MADV_DONTNEED));
	set_gate("gate_arm", NULL);
	judge_late_watch(_metadata, mr, variant->broken);
}

TEST_F(race, remap_during_a_late_watch)
{
	struct ibv_mr *mr = pin(page);

	REMOVE_IN_CONTROL("skip_sequence_check");
	set_gate("gate_arm", page);
	start(&caller, arm_late, page, PAGE);
	wait_until_held(1);
	ASSERT_EQ(page, map_anonymous(page, PAGE));
	set_gate("gate_arm", NULL);
	judge_late_watch(_metadata, mr, variant->broken);
}

TEST_F(race, late_watch_during_a_change)
{
	struct ibv_mr *mr = pin(page);

	REMOVE_IN_CONTROL("skip_inflight_wait");
	set_gate("gate_start", page);
	start(&changer, discard, page, PAGE);
	wait_until_held(1);
	start(&caller, arm_late, page, PAGE);
	EXPECT_TRUE(gets_through(&caller));
	set_gate("gate_start", NULL);
	ASSERT_EQ(0, finish(&changer));
	judge_late_watch(_metadata, mr, variant->broken);
}

/* Meetings that must simply end well. */
FIXTURE(meeting){};

FIXTURE_SETUP(meeting)
{
	set_up(_metadata);
}

FIXTURE_TEARDOWN_PARENT(meeting)
{
	reset_module();
}

TEST_F(meeting, waiting_is_bounded_and_only_for_overlaps)
{
	ASSERT_EQ(0, module_set_parameter("max_wait_ms", 10));
	set_gate("gate_start", page);
	start(&changer, discard, page, PAGE);
	wait_until_held(1);
	EXPECT_EQ(-EAGAIN, device_watch(&dev, page, PAGE, WATCH_PINNED, &watch));
	EXPECT_EQ(-EAGAIN, device_watch(&dev, page, PAGE, WATCH_PLAIN, &watch));
	EXPECT_EQ(0, device_watch(&dev, page - PAGE, PAGE, WATCH_PINNED, &watch));
	EXPECT_EQ(0, device_watch(&dev, page + PAGE, PAGE, WATCH_PINNED, &watch));
}

/* Watches @page while changes on both sides of it, more than the first table holds, are in flight. */
static int watch_amid(struct actor *crowd, size_t size)
{
	int err;

	set_gate("gate_start", page - PAGE);
	set_gate("gate_end", page + PAGE);
	for (size_t i = 0; i < size - 1; i++)
		start(&crowd[i], discard, page - PAGE, PAGE);
	wait_until_held(size - 1);
	start(&crowd[size - 1], discard, page + PAGE, PAGE);
	wait_until_held(size);
	err = device_watch(&dev, page, PAGE, WATCH_PINNED, &watch);

	/* Nothing was lost in moving to a larger table. */
	REQUIRE(device_watch(&dev, page - PAGE, PAGE, WATCH_PLAIN, &watch) == -EAGAIN);
	REQUIRE(device_watch(&dev, page + PAGE, PAGE, WATCH_PLAIN, &watch) == -EAGAIN);
	set_gate("gate_start", NULL);
	set_gate("gate_end", NULL);
	for (size_t i = 0; i < size; i++)
		REQUIRE(!finish(&crowd[i]));
	return err;
}

TEST_F(meeting, a_full_table_stalls_an_unrelated_watch_only_once)
{
	static struct actor crowds[2][INFLIGHT_TABLE_SIZE + 2];

	for (size_t i = 0; i < ARRAY_SIZE(crowds[0]); i++) {
		hire(&crowds[0][i]);
		hire(&crowds[1][i]);
	}
	copy_inherited_pages();
	ASSERT_EQ(0, module_set_parameter("max_wait_ms", 10));
	EXPECT_EQ(-EAGAIN, watch_amid(crowds[0], ARRAY_SIZE(crowds[0])));
	EXPECT_EQ(0, watch_amid(crowds[1], ARRAY_SIZE(crowds[1])));
	EXPECT_EQ(0, device_watch(&dev, page - PAGE, 3 * PAGE, WATCH_PINNED, &watch));
}

TEST_F(meeting, plain_watch_waits_for_a_change_that_began_while_it_armed)
{
	set_gate("gate_arm", page);
	set_gate("gate_start", page);
	start(&caller, arm_plain, page, PAGE);
	wait_until_held(1);
	start(&changer, discard, page, PAGE);
	wait_until_held(2);
	set_gate("gate_arm", NULL);
	EXPECT_FALSE(gets_through(&caller));
	set_gate("gate_start", NULL);
	EXPECT_EQ(0, finish(&caller));
}

TEST_F(meeting, unwatch_during_revalidation)
{
	struct mrwatch_watch next;

	watch_and_pin();
	ASSERT_EQ(0, disturb_pages(page, PAGE));
	set_gate("gate_revalidate", page);
	start(&caller, revalidate, NULL, 0);
	wait_until_held(1);
	ASSERT_EQ(0, device_unwatch(&dev, &watch));
	ASSERT_EQ(0, device_watch(&dev, page, PAGE, WATCH_PINNED, &next));
	set_gate("gate_revalidate", NULL);

	EXPECT_EQ(-ENOENT, finish(&caller));
	EXPECT_EQ(MRWATCH_WORD_DEAD, device_word(&dev, &watch));
	EXPECT_EQ(next.token, device_word(&dev, &next));
}

TEST_F(meeting, unmap_during_revalidation)
{
	watch_and_pin();
	ASSERT_EQ(0, disturb_pages(page, PAGE));
	set_gate("gate_revalidate", page);
	start(&caller, revalidate, NULL, 0);
	wait_until_held(1);
	ASSERT_EQ(0, munmap(page, PAGE));
	set_gate("gate_revalidate", NULL);

	EXPECT_EQ(-ESTALE, finish(&caller));
	EXPECT_EQ(2, dev.ring->changes);
}

int main(int argc, char **argv)
{
	int err = module_use_test_build();

	if (err == -ENOENT)
		ksft_exit_skip("needs MRW_TEST_MODULE_DIR\n");
	if (err)
		ksft_exit_fail_msg("cannot load the test build: %s\n", strerror(-err));
	/* khugepaged would queue for mmap_lock behind a gate, and every reader behind it. */
	if (prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0))
		ksft_exit_fail_perror("PR_SET_THP_DISABLE");
	wire_preload();
	return test_harness_run(argc, argv);
}
