// SPDX-License-Identifier: GPL-2.0-only
/* Bad input gets its one errno and changes nothing. */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <poll.h>

#include "support/check.h"
#include "support/device.h"
#include "support/process.h"

_Static_assert(sizeof(struct mrwatch_query) == 40, "query");
_Static_assert(sizeof(struct mrwatch_setup) == 64, "setup");
_Static_assert(sizeof(struct mrwatch_watch) == 48, "watch");
_Static_assert(sizeof(struct mrwatch_unwatch) == 16, "unwatch");
_Static_assert(sizeof(struct mrwatch_revalidate) == 24, "revalidate");
_Static_assert(sizeof(struct mrwatch_footprint) == 80, "footprint");
_Static_assert(sizeof(struct mrwatch_mapping) == 72, "mapping");
_Static_assert(sizeof(struct mrwatch_identity) == 16, "identity");
_Static_assert(sizeof(struct mrwatch_check) == 80, "check");
_Static_assert(sizeof(struct mrwatch_event) == 40, "event");
_Static_assert(sizeof(struct mrwatch_ring) == 128, "ring");
_Static_assert(sizeof(struct mrwatch_consumer) == 16, "consumer");

#define KERNEL_ADDRESS ((void *)0xffffffff81000000)

/* A context with one suspect watch, and a file before SETUP. @map's third page is a hole. */
struct bench {
	struct device dev;
	struct mrwatch_watch watch;
	int fresh_fd;
	char *map;
};

static int bench_open(struct bench *bench, uint32_t flags)
{
	CHECK(!device_open(&bench->dev, 0, 0));
	bench->fresh_fd = open(MRWATCH_DEVICE_PATH, O_RDWR);
	bench->map = map_alone(4 * PAGE);
	CHECK(bench->fresh_fd >= 0 && bench->map && !munmap(bench->map + 2 * PAGE, PAGE));
	CHECK(!device_watch(&bench->dev, bench->map, PAGE, WATCH_PINNED | flags, &bench->watch));
	return disturb_pages(bench->map, PAGE);
}

static int bench_is_unchanged(struct bench *bench)
{
	struct mrwatch_setup setup = { sizeof(setup) };
	struct mrwatch_watch next;

	CHECK(device_word(&bench->dev, &bench->watch) == MRWATCH_WORD_SUSPECT);
	CHECK(bench->dev.ring->changes == 1 && bench->dev.consumer->tail == 0);
	CHECK(device_fdinfo(bench->dev.fd, "watches") == 1);
	CHECK(device_fdinfo(bench->dev.fd, "watched-bytes") == (long)PAGE);
	CHECK(!device_watch(&bench->dev, bench->map, 1, WATCH_PLAIN, &next));
	CHECK(MRWATCH_WATCH_SLOT(next.id) == 1);
	CHECK(!device_unwatch(&bench->dev, &bench->watch));
	CHECK(!device_ioctl(bench->fresh_fd, MRWATCH_IOC_SETUP, &setup));
	return 0;
}

/* What every ioctl has in common. @request is a good one, at the start of three pages. */
FIXTURE(request)
{
	struct bench bench;
	uint32_t *request;
	int fd;
	bool succeeded;
};

FIXTURE_VARIANT(request)
{
	unsigned long number;
	uint32_t size;
};

#define ADD_REQUEST(name, NAME)                                   \
	FIXTURE_VARIANT_ADD(request, name)                        \
	{                                                         \
		MRWATCH_IOC_##NAME, sizeof(struct mrwatch_##name) \
	}

ADD_REQUEST(query, QUERY);
ADD_REQUEST(setup, SETUP);
ADD_REQUEST(watch, WATCH);
ADD_REQUEST(unwatch, UNWATCH);
ADD_REQUEST(revalidate, REVALIDATE);
ADD_REQUEST(footprint, FOOTPRINT);
ADD_REQUEST(mapping, MAPPING);
ADD_REQUEST(identity, IDENTIFY);
ADD_REQUEST(check, CHECK);

FIXTURE_SETUP(request)
{
	struct bench *bench = &self->bench;
	void *request = map_alone(3 * PAGE);

	ASSERT_EQ(0, bench_open(bench,
				variant->number == MRWATCH_IOC_CHECK ? MRWATCH_WATCH_TRACED : 0));
	if (variant->number == MRWATCH_IOC_WATCH || variant->number == MRWATCH_IOC_FOOTPRINT)
		*(struct mrwatch_watch *)request =
			(struct mrwatch_watch){ .addr = (uintptr_t)bench->map, .length = 1 };
	if (variant->number == MRWATCH_IOC_MAPPING)
		*(struct mrwatch_mapping *)request =
			(struct mrwatch_mapping){ .addr = (uintptr_t)bench->map, .length = 1 };
	if (variant->number == MRWATCH_IOC_UNWATCH)
		*(struct mrwatch_unwatch *)request =
			(struct mrwatch_unwatch){ .count = 1, .ids = (uintptr_t)&bench->watch.id };
	if (variant->number == MRWATCH_IOC_REVALIDATE)
		((struct mrwatch_revalidate *)request)->id = bench->watch.id;
	if (variant->number == MRWATCH_IOC_CHECK)
		*(struct mrwatch_check *)request = (struct mrwatch_check){
			.id = bench->watch.id, .addr = (uintptr_t)bench->map, .length = 1
		};
	self->request = request;
	*self->request = variant->size;
	self->fd = variant->number == MRWATCH_IOC_SETUP ? bench->fresh_fd : bench->dev.fd;
}

FIXTURE_TEARDOWN(request)
{
	if (!self->succeeded)
		EXPECT_EQ(0, bench_is_unchanged(&self->bench));
}

#define SEND() device_ioctl(self->fd, variant->number, self->request)

TEST_F(request, wrong_size)
{
	for (*self->request = 0; *self->request < variant->size; ++*self->request)
		EXPECT_EQ(-EINVAL, SEND());
	*self->request = UINT32_MAX;
	EXPECT_EQ(-E2BIG, SEND());
	*self->request = variant->size + 8;
	((char *)self->request)[variant->size + 7] = 1;
	EXPECT_EQ(-E2BIG, SEND());
}

TEST_F(request, long_with_zeros)
{
	*self->request = variant->size + 8;
	EXPECT_EQ(0, SEND());
	EXPECT_EQ(variant->size + 8, *self->request);
	self->succeeded = true;
}

TEST_F(request, bad_pointer)
{
	char *end = (char *)self->request + PAGE;

	EXPECT_EQ(-EFAULT, device_ioctl(self->fd, variant->number, NULL));
	EXPECT_EQ(-EFAULT, device_ioctl(self->fd, variant->number, KERNEL_ADDRESS));
	ASSERT_EQ(0, mprotect(end, PAGE, PROT_NONE));
	memcpy(end - 8, self->request, 8);
	EXPECT_EQ(-EFAULT, device_ioctl(self->fd, variant->number, end - 8));
}

TEST_F(request, read_only)
{
	ASSERT_EQ(0, mprotect(self->request, PAGE, PROT_READ));
	self->succeeded = variant->number == MRWATCH_IOC_UNWATCH;
	EXPECT_EQ(self->succeeded ? 0 : -EFAULT, SEND());
}

TEST_F(request, other_address_space)
{
	pid_t child = fork();

	if (!child)
		_exit(-SEND());
	EXPECT_EQ(EBADF, wait_for_exit(child));
}

TEST_F(request, wrong_phase)
{
	bool any_phase = variant->number == MRWATCH_IOC_QUERY ||
			 variant->number == MRWATCH_IOC_MAPPING ||
			 variant->number == MRWATCH_IOC_IDENTIFY;

	self->fd = self->fd == self->bench.fresh_fd ? self->bench.dev.fd : self->bench.fresh_fd;
	EXPECT_EQ(any_phase ? 0 : -EBADFD, SEND());
}

FIXTURE(input)
{
	struct bench bench;
};

FIXTURE_SETUP(input)
{
	ASSERT_EQ(0, bench_open(&self->bench, 0));
}

FIXTURE_TEARDOWN(input)
{
	EXPECT_EQ(0, bench_is_unchanged(&self->bench));
}

static int setup(struct bench *bench, uint32_t flags, uint32_t ring_events, uint32_t max_watches)
{
	struct mrwatch_setup request = { sizeof(request), flags, ring_events, max_watches };

	return device_ioctl(bench->fresh_fd, MRWATCH_IOC_SETUP, &request);
}

static int watch(struct bench *bench, const void *addr, size_t len, uint32_t flags)
{
	struct mrwatch_watch request;

	return device_watch(&bench->dev, addr, len, flags, &request);
}

static int unwatch(struct bench *bench, const void *ids, uint32_t count)
{
	struct mrwatch_unwatch request = { sizeof(request), count, (uintptr_t)ids };

	return device_ioctl(bench->dev.fd, MRWATCH_IOC_UNWATCH, &request);
}

static int map(int fd, int prot, int flags, uint64_t offset, uint64_t length)
{
	return mmap(NULL, length, prot, flags, fd, (off_t)offset) == MAP_FAILED ? -errno : 0;
}

#define EXPECT_WATCH(err, addr, len)                                          \
	do {                                                                  \
		EXPECT_EQ(err, watch(&self->bench, addr, len, WATCH_PLAIN));  \
		EXPECT_EQ(err, watch(&self->bench, addr, len, WATCH_PINNED)); \
	} while (0)

TEST_F(input, unknown_ioctl)
{
	int fd = self->bench.dev.fd;

	EXPECT_EQ(-ENOTTY, device_ioctl(fd, MRWATCH_IOC_QUERY - 1, NULL));
	EXPECT_EQ(-ENOTTY, device_ioctl(fd, MRWATCH_IOC_CHECK + 1, NULL));
	EXPECT_EQ(-ENOTTY, device_ioctl(fd, _IOWR(MRWATCH_IOC_TYPE, 0x80, int), NULL));
}

TEST_F(input, unknown_flags)
{
	for (uint32_t flag = 1; flag; flag <<= 1) {
		EXPECT_EQ(-EOPNOTSUPP, setup(&self->bench, flag, 0, 0));
		if (flag > MRWATCH_WATCH_TRACED)
			EXPECT_EQ(-EOPNOTSUPP, watch(&self->bench, self->bench.map, 1, flag));
		if (flag > MRWATCH_REVALIDATE_NOFAULT)
			EXPECT_EQ(-EOPNOTSUPP,
				  device_revalidate(&self->bench.dev, &self->bench.watch, flag));
	}
}

TEST_F(input, setup_out_of_range)
{
	EXPECT_EQ(-EINVAL, setup(&self->bench, 0, 3, 0));
	EXPECT_EQ(-EINVAL, setup(&self->bench, 0, 2 * device_parameter("max_ring_events"), 0));
	EXPECT_EQ(-EINVAL, setup(&self->bench, 0, 0, device_parameter("max_watches") + 1));
}

TEST_F(input, watch_flags_that_exclude_each_other)
{
	char *addr = self->bench.map;

	EXPECT_EQ(-EINVAL, watch(&self->bench, addr, 1, MRWATCH_WATCH_WRITE));
	EXPECT_EQ(-EINVAL, watch(&self->bench, addr, 1, MRWATCH_WATCH_PINNED | MRWATCH_WATCH_LATE));
}

TEST_F(input, watch_empty_or_wrapping_range)
{
	EXPECT_WATCH(-EINVAL, self->bench.map, 0);
	EXPECT_WATCH(-EINVAL, self->bench.map, SIZE_MAX);
	EXPECT_WATCH(-EINVAL, (void *)UINTPTR_MAX, 2);
}

TEST_F(input, watch_unmapped_range)
{
	EXPECT_WATCH(-EFAULT, NULL, 1);
	EXPECT_WATCH(-EFAULT, KERNEL_ADDRESS, PAGE);
	EXPECT_WATCH(-EFAULT, (void *)UINTPTR_MAX, 1);
	EXPECT_WATCH(-EFAULT, self->bench.map + PAGE, PAGE + 1);
	EXPECT_WATCH(-EFAULT, self->bench.map + PAGE, 3 * PAGE);
	EXPECT_WATCH(-EFAULT, self->bench.map + 3 * PAGE - 1, 2);
}

/* Page tables ignore the bits above their top level, so such an address looks like a mapped one. */
TEST_F(input, watch_alias_above_the_address_space)
{
	*self->bench.map = 1;
	for (int bit = 47; bit < 55; bit++)
		EXPECT_WATCH(-EFAULT, (char *)((uintptr_t)self->bench.map ^ 1UL << bit), 1);
}

TEST_F(input, watch_device_or_reserved_memory)
{
	EXPECT_WATCH(-EMEDIUMTYPE, self->bench.dev.consumer, 1);
	ASSERT_EQ(0, mprotect(self->bench.map + PAGE, PAGE, PROT_NONE));
	EXPECT_WATCH(-EMEDIUMTYPE, self->bench.map + PAGE, 1);
}

TEST_F(input, watch_read_only_memory_for_writing)
{
	ASSERT_EQ(0, mprotect(self->bench.map + PAGE, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, watch(&self->bench, self->bench.map + PAGE, 1, WATCH_PINNED));
}

TEST_F(input, unwatch_count_or_list)
{
	__u64 ids[MRWATCH_UNWATCH_MAX + 1] = { self->bench.watch.id, self->bench.watch.id };

	EXPECT_EQ(-EINVAL, unwatch(&self->bench, ids, 0));
	EXPECT_EQ(-EINVAL, unwatch(&self->bench, ids, ARRAY_SIZE(ids)));
	EXPECT_EQ(-EINVAL, unwatch(&self->bench, ids, 2));
	EXPECT_EQ(-EFAULT, unwatch(&self->bench, NULL, 1));
	EXPECT_EQ(-EFAULT, unwatch(&self->bench, KERNEL_ADDRESS, MRWATCH_UNWATCH_MAX));
}

TEST_F(input, stale_or_foreign_id)
{
	struct mrwatch_watch bad[5] = {
		{ .id = 0 },
		{ .id = UINT64_MAX },
		{ .id = self->bench.watch.id + (1ULL << 32) },
	};
	struct device other;

	ASSERT_EQ(0, device_watch(&self->bench.dev, self->bench.map, 1, WATCH_PLAIN, &bad[3]));
	ASSERT_EQ(0, device_unwatch(&self->bench.dev, &bad[3]));
	ASSERT_EQ(0, device_open(&other, 0, 0));
	ASSERT_EQ(0, device_watch(&other, self->bench.map, 1, WATCH_PLAIN, &bad[4]));

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		__u64 good_then_bad[] = { self->bench.watch.id, bad[i].id };

		EXPECT_EQ(-ENOENT, device_revalidate(&self->bench.dev, &bad[i], 0));
		EXPECT_EQ(-ENOENT, unwatch(&self->bench, good_then_bad, 2));
	}
}

TEST_F(input, mmap)
{
	const struct mrwatch_setup *areas = &self->bench.dev.setup;
	uint64_t end = areas->words.offset + areas->words.length;
	int fd = self->bench.dev.fd, writable = PROT_READ | PROT_WRITE;

	EXPECT_EQ(-EBADFD, map(self->bench.fresh_fd, PROT_READ, MAP_SHARED, 0, PAGE));
	EXPECT_EQ(-EACCES, map(fd, writable, MAP_SHARED, areas->words.offset, PAGE));
	EXPECT_EQ(-EACCES, map(fd, writable, MAP_SHARED, areas->ring.offset, PAGE));
	EXPECT_EQ(-EINVAL, map(fd, PROT_READ, MAP_PRIVATE, areas->words.offset, PAGE));
	EXPECT_EQ(-EINVAL, map(fd, writable, MAP_SHARED, areas->consumer.offset, 2 * PAGE));
	EXPECT_EQ(-EINVAL, map(fd, PROT_READ, MAP_SHARED, end - PAGE, 2 * PAGE));
	EXPECT_EQ(-EINVAL, map(fd, PROT_READ, MAP_SHARED, end, PAGE));
	EXPECT_EQ(-1, mprotect((void *)self->bench.dev.words, PAGE, writable));
	EXPECT_EQ(-1, mprotect((void *)self->bench.dev.ring, PAGE, writable));
	EXPECT_EQ(MAP_FAILED, mremap(self->bench.dev.consumer, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
}

TEST_F(input, read_and_poll)
{
	struct pollfd poller = { self->bench.fresh_fd, POLLIN };
	struct mrwatch_event event;
	int fd = self->bench.dev.fd;

	EXPECT_EQ(0, device_read(fd, &event, 0));
	EXPECT_EQ(-EINVAL, device_read(fd, &event, sizeof(event) - 1));
	EXPECT_EQ(-EFAULT, device_read(fd, self->bench.map + 2 * PAGE, sizeof(event)));
	EXPECT_EQ(-EBADFD, device_read(self->bench.fresh_fd, &event, sizeof(event)));
	EXPECT_EQ(1, poll(&poller, 1, 0));
	EXPECT_EQ(POLLERR, poller.revents);
}

static int check_in_child(struct device *dev)
{
	struct pollfd poller = { dev->fd, POLLIN };
	struct mrwatch_event event;
	unsigned char resident;

	CHECK(mincore((void *)dev->words, PAGE, &resident) && errno == ENOMEM);
	CHECK(mincore((void *)dev->ring, PAGE, &resident) && errno == ENOMEM);
	CHECK(mincore(dev->consumer, PAGE, &resident) && errno == ENOMEM);
	CHECK(map(dev->fd, PROT_READ, MAP_SHARED, dev->setup.words.offset, PAGE) == -EBADF);
	CHECK(device_read(dev->fd, &event, sizeof(event)) == -EBADF);
	CHECK(poll(&poller, 1, 0) == 1 && poller.revents == POLLERR);
	return 0;
}

TEST_F(input, child_gets_no_mapping_and_no_event)
{
	struct device *dev = &self->bench.dev;
	pid_t child;

	EXPECT_EQ(-1, madvise((void *)dev->words, dev->setup.words.length, MADV_DOFORK));
	child = fork();
	if (!child)
		_exit(!!check_in_child(dev));
	EXPECT_EQ(0, wait_for_exit(child));
}

TEST_HARNESS_MAIN
