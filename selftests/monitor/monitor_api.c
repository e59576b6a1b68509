// SPDX-License-Identifier: GPL-2.0-only
/* The monitor API, on the real module. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#include <kselftest_harness.h>
#include <mrwatch/cause.h>
#include <mrwatch/monitor.h>

#include "support/check.h"
#include "support/process.h"
#include "support/wire.h"

#define PINNED (MRW_WATCH_PINNED | MRW_WATCH_WRITE)
#define PAGES 64
#define RING_EVENTS 16

struct seen {
	int count;
	int by_cookie[PAGES];
	struct mrw_event last;
};

static void note(const struct mrw_event *event, void *arg)
{
	struct seen *seen = arg;

	seen->count++;
	seen->by_cookie[event->cookie % PAGES]++;
	seen->last = *event;
}

static struct seen drain(struct mrw_monitor *monitor)
{
	struct seen seen = { 0 };

	REQUIRE(!mrw_monitor_drain(monitor, note, &seen));
	return seen;
}

static bool readable(struct mrw_monitor *monitor)
{
	struct pollfd fd = { .fd = mrw_monitor_fd(monitor), .events = POLLIN };

	return poll(&fd, 1, 0) == 1;
}

static uint64_t watch(struct mrw_monitor *monitor, void *addr, unsigned int flags, uint64_t cookie)
{
	uint64_t id;

	REQUIRE(!mrw_watch_add(monitor, addr, PAGE, flags, cookie, &id));
	return id;
}

FIXTURE(monitor)
{
	struct mrw_monitor *monitor;
	char *pages;
};

FIXTURE_SETUP(monitor)
{
	struct mrw_monitor_opts opts = { .size = sizeof(opts), .ring_events = RING_EVENTS };

	ASSERT_EQ(0, mrw_monitor_open(&opts, &self->monitor));
	self->pages = map_anonymous(NULL, PAGES * PAGE);
	ASSERT_NE(NULL, self->pages);
	memset(self->pages, 1, PAGES * PAGE);
}

FIXTURE_TEARDOWN(monitor)
{
	EXPECT_EQ(0, mrw_monitor_close(self->monitor));
}

TEST_F(monitor, an_unmap_is_reported_once_as_it_was_given)
{
	uint64_t id;

	ASSERT_EQ(0, mrw_watch_add(self->monitor, self->pages + 7, 99, MRW_WATCH_LATE, 42, &id));
	EXPECT_TRUE(mrw_watch_valid(self->monitor, id));
	EXPECT_FALSE(mrw_monitor_pending(self->monitor));
	EXPECT_FALSE(readable(self->monitor));

	ASSERT_EQ(0, munmap(self->pages, PAGE));
	EXPECT_FALSE(mrw_watch_valid(self->monitor, id));
	EXPECT_TRUE(mrw_monitor_pending(self->monitor));
	EXPECT_TRUE(readable(self->monitor));

	struct seen seen = drain(self->monitor);

	EXPECT_EQ(1, seen.count);
	EXPECT_EQ(id, seen.last.watch);
	EXPECT_EQ(42, seen.last.cookie);
	EXPECT_EQ(self->pages + 7, seen.last.addr);
	EXPECT_EQ(99, seen.last.len);
	EXPECT_EQ(0, seen.last.flags);
	EXPECT_FALSE(mrw_monitor_pending(self->monitor));
	EXPECT_FALSE(readable(self->monitor));
	EXPECT_EQ(0, drain(self->monitor).count);
	EXPECT_EQ(0, mrw_watch_remove(self->monitor, id));
}

TEST_F(monitor, identical_watches_are_separate)
{
	uint64_t removed = watch(self->monitor, self->pages, 0, 0);
	struct mrw_monitor *other;

	ASSERT_EQ(0, mrw_monitor_open(NULL, &other));
	watch(self->monitor, self->pages, 0, 1);
	watch(self->monitor, self->pages, PINNED, 2);
	watch(other, self->pages, 0, 3);
	ASSERT_EQ(0, munmap(self->pages, PAGE));
	ASSERT_EQ(0, mrw_watch_remove(self->monitor, removed));

	struct seen seen = drain(self->monitor);

	EXPECT_EQ(2, seen.count);
	EXPECT_EQ(0, seen.by_cookie[0]);
	EXPECT_EQ(1, drain(other).by_cookie[3]);
	EXPECT_EQ(0, mrw_monitor_close(other));
}

TEST_F(monitor, a_suspect_is_saved_only_while_its_pages_stay)
{
	uint64_t id = watch(self->monitor, self->pages, PINNED, 0);
	struct ibv_mr *mr;
	struct wire wire;

	ASSERT_EQ(0, wire_open(&wire, NULL));
	mr = ibv_reg_mr(wire.pd, self->pages, PAGE, WIRE_ACCESS);
	ASSERT_NE(NULL, mr);
	ASSERT_EQ(0, mrw_watch_confirm(self->monitor, id));

	for (int round = 0; round < 2; round++) {
		ASSERT_EQ(0, madvise(self->pages, PAGE, MADV_FREE));
		EXPECT_FALSE(mrw_watch_valid(self->monitor, id));
		EXPECT_EQ(MRW_EVENT_SUSPECT, drain(self->monitor).last.flags);
		EXPECT_EQ(0, mrw_watch_revalidate(self->monitor, id, 0));
		EXPECT_TRUE(mrw_watch_valid(self->monitor, id));
		EXPECT_EQ(0, wire_check(&wire, mr, self->pages, PAGE));
	}

	ASSERT_EQ(0, madvise(self->pages, PAGE, MADV_DONTNEED));
	EXPECT_EQ(MRW_EVENT_SUSPECT, drain(self->monitor).last.flags);
	EXPECT_EQ(-ESTALE, mrw_watch_revalidate(self->monitor, id, 0));
	EXPECT_EQ(WIRE_STALE, wire_check(&wire, mr, self->pages, PAGE));

	struct seen seen = drain(self->monitor);

	EXPECT_EQ(1, seen.count);
	EXPECT_EQ(0, seen.last.flags);
}

TEST_F(monitor, an_event_before_confirming_is_final)
{
	uint64_t id = watch(self->monitor, self->pages, PINNED, 0);

	ASSERT_EQ(0, madvise(self->pages, PAGE, MADV_FREE));
	EXPECT_EQ(-ESTALE, mrw_watch_confirm(self->monitor, id));
	EXPECT_EQ(-ESTALE, mrw_watch_revalidate(self->monitor, id, 0));

	struct seen seen = drain(self->monitor);

	EXPECT_EQ(1, seen.count);
	EXPECT_EQ(0, seen.last.flags);
}

TEST_F(monitor, an_overflow_reports_each_watch_once)
{
	for (int i = 0; i < PAGES; i++)
		watch(self->monitor, self->pages + i * PAGE, 0, i);
	ASSERT_EQ(0, munmap(self->pages, PAGES * PAGE));

	struct seen seen = drain(self->monitor);

	for (int i = 0; i < PAGES; i++)
		EXPECT_EQ(1, seen.by_cookie[i]);
	EXPECT_FALSE(mrw_monitor_pending(self->monitor));
	EXPECT_FALSE(readable(self->monitor));
}

struct slow_delivery {
	struct mrw_monitor *monitor;
	sem_t entered, may_return;
	int from_inside;
	bool delivered;
};

static void deliver_slowly(const struct mrw_event *event, void *arg)
{
	struct slow_delivery *slow = arg;

	slow->from_inside = mrw_monitor_drain(slow->monitor, deliver_slowly, slow);
	REQUIRE(!mrw_watch_remove(slow->monitor, event->watch));
	sem_post(&slow->entered);
	sem_wait(&slow->may_return);
	slow->delivered = true;
}

static void *drain_slowly(void *arg)
{
	struct slow_delivery *slow = arg;

	REQUIRE(!mrw_monitor_drain(slow->monitor, deliver_slowly, slow));
	REQUIRE(slow->delivered);
	return NULL;
}

TEST_F(monitor, a_change_is_pending_until_its_callback_returns)
{
	struct slow_delivery slow = { .monitor = self->monitor };
	pthread_t first, second;

	sem_init(&slow.entered, 0, 0);
	sem_init(&slow.may_return, 0, 0);
	watch(self->monitor, self->pages, 0, 0);
	ASSERT_EQ(0, madvise(self->pages, PAGE, MADV_DONTNEED));
	ASSERT_EQ(0, pthread_create(&first, NULL, drain_slowly, &slow));
	sem_wait(&slow.entered);
	ASSERT_EQ(0, pthread_create(&second, NULL, drain_slowly, &slow));

	EXPECT_TRUE(mrw_monitor_pending(self->monitor));
	EXPECT_TRUE(mrw_counts_pending(mrw_monitor_counts(self->monitor)));
	/* Neither waits for the delivery. */
	EXPECT_EQ(0, mrw_watch_remove(self->monitor, watch(self->monitor, self->pages, 0, 1)));
	sem_post(&slow.may_return);
	pthread_join(first, NULL);
	pthread_join(second, NULL);
	EXPECT_EQ(-EDEADLK, slow.from_inside);
	EXPECT_FALSE(mrw_monitor_pending(self->monitor));
}

TEST_F(monitor, the_counts_say_what_is_pending)
{
	const struct mrw_counts *counts = mrw_monitor_counts(self->monitor);

	EXPECT_EQ(NULL, mrw_monitor_counts(NULL));
	for (int round = 0; round < 2; round++) {
		self->pages[0] = 1;
		watch(self->monitor, self->pages, 0, 0);
		EXPECT_FALSE(mrw_counts_pending(counts));
		ASSERT_EQ(0, madvise(self->pages, PAGE, MADV_DONTNEED));
		EXPECT_TRUE(mrw_counts_pending(counts));
		EXPECT_EQ(1, drain(self->monitor).count);
		EXPECT_FALSE(mrw_counts_pending(counts));
	}
}

TEST_F(monitor, bad_watches)
{
	struct mrw_monitor *monitor = self->monitor;
	uint64_t id = 0;

	ASSERT_EQ(0, munmap(self->pages + PAGE, PAGE));
	EXPECT_EQ(-EINVAL, mrw_watch_add(monitor, self->pages, 0, 0, 0, &id));
	EXPECT_EQ(-EINVAL, mrw_watch_add(monitor, self->pages, SIZE_MAX, 0, 0, &id));
	EXPECT_EQ(-EINVAL, mrw_watch_add(monitor, self->pages, 1, PINNED | MRW_WATCH_LATE, 0, &id));
	EXPECT_EQ(-EINVAL, mrw_watch_add(monitor, self->pages, 1, 0, 0, NULL));
	EXPECT_EQ(-EINVAL, mrw_watch_add(NULL, self->pages, 1, 0, 0, &id));
	EXPECT_EQ(-EOPNOTSUPP, mrw_watch_add(monitor, self->pages, 1, 1U << 31, 0, &id));
	EXPECT_EQ(-EFAULT, mrw_watch_add(monitor, self->pages, 3 * PAGE, 0, 0, &id));
	EXPECT_EQ(-EFAULT, mrw_watch_add(monitor, self->pages, 3 * PAGE, PINNED, 0, &id));
	EXPECT_EQ(-EFAULT, mrw_watch_add(monitor, (void *)(-1024 * PAGE), 1, PINNED, 0, &id));
	EXPECT_EQ(-EINVAL, mrw_monitor_drain(monitor, NULL, NULL));
	EXPECT_EQ(0, id);
	ASSERT_EQ(0, munmap(self->pages, PAGES * PAGE));
	EXPECT_FALSE(mrw_monitor_pending(monitor));
}

TEST_F(monitor, stale_and_foreign_ids)
{
	uint64_t stale = watch(self->monitor, self->pages, 0, 0), good;
	struct mrw_monitor *other;

	ASSERT_EQ(0, mrw_watch_remove(self->monitor, stale));
	good = watch(self->monitor, self->pages, 0, 0);
	ASSERT_EQ(0, mrw_monitor_open(NULL, &other));

	uint64_t bad[] = { stale, watch(other, self->pages, 0, 0), 0, UINT64_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_FALSE(mrw_watch_valid(self->monitor, bad[i]));
		EXPECT_EQ(-ENOENT, mrw_watch_confirm(self->monitor, bad[i]));
		EXPECT_EQ(-ENOENT, mrw_watch_revalidate(self->monitor, bad[i], 0));
		EXPECT_EQ(-ENOENT, mrw_watch_remove(self->monitor, bad[i]));
	}
	EXPECT_EQ(-EOPNOTSUPP, mrw_watch_revalidate(self->monitor, good, 1U << 31));
	EXPECT_TRUE(mrw_watch_valid(self->monitor, good));
	EXPECT_EQ(0, mrw_monitor_close(other));
}

static int in_child(struct mrw_monitor *inherited, uint64_t id, char *page)
{
	struct mrw_monitor *own;
	uint64_t unused;

	CHECK(!mrw_monitor_open(NULL, &own));
	CHECK(mrw_watch_valid(own, watch(own, page, 0, 0)));
	CHECK(!mrw_watch_valid(inherited, id) && mrw_monitor_pending(inherited));
	CHECK(mrw_counts_pending(mrw_monitor_counts(inherited)));
	CHECK(mrw_watch_add(inherited, page, 1, 0, 0, &unused) == -EBADF);
	CHECK(mrw_watch_confirm(inherited, id) == -EBADF);
	CHECK(mrw_watch_revalidate(inherited, id, 0) == -EBADF);
	CHECK(mrw_watch_remove(inherited, id) == -EBADF);
	CHECK(mrw_monitor_drain(inherited, note, NULL) == -EBADF);
	CHECK(mrw_monitor_fd(inherited) == -EBADF && mrw_monitor_close(inherited) == -EBADF);
	return mrw_monitor_close(own);
}

TEST_F(monitor, a_forked_child_is_refused)
{
	char *shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint64_t id = watch(self->monitor, shared, PINNED, 0);
	pid_t child = fork();

	if (!child)
		_exit(!!in_child(self->monitor, id, shared));
	EXPECT_EQ(0, wait_for_exit(child));
	EXPECT_TRUE(mrw_watch_valid(self->monitor, id));
}

TEST(bad_options)
{
	struct mrw_monitor_opts opts = { .size = sizeof(opts) - 1 };
	struct mrw_cause cause = { .size = sizeof(cause) };
	long descriptors = count_descriptors();
	struct mrw_monitor *monitor = NULL;

	EXPECT_EQ(-EINVAL, mrw_monitor_open(NULL, NULL));
	EXPECT_EQ(-EINVAL, mrw_monitor_open(&opts, &monitor));
	opts = (struct mrw_monitor_opts){ .size = sizeof(opts), .flags = 1 };
	EXPECT_EQ(-EOPNOTSUPP, mrw_monitor_open(&opts, &monitor));
	opts = (struct mrw_monitor_opts){ .size = sizeof(opts), .ring_events = 100 };
	EXPECT_EQ(-EINVAL, mrw_monitor_open(&opts, &monitor));
	mrw_last_cause(&cause);
	EXPECT_EQ(MRW_CAUSE_BAD_ARGUMENT, cause.code);

	setenv("MRWATCH_DEVICE", "/dev/null", 1);
	EXPECT_EQ(-EPROTO, mrw_monitor_open(NULL, &monitor));
	setenv("MRWATCH_DEVICE", "/dev/no-such-device", 1);
	EXPECT_EQ(-ENODEV, mrw_monitor_open(NULL, &monitor));
	EXPECT_EQ(NULL, monitor);
	EXPECT_EQ(descriptors, count_descriptors());
}

TEST_HARNESS_MAIN
