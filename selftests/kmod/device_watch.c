// SPDX-License-Identifier: GPL-2.0-only
/* The states of plain and pinned watches, and what revalidation decides. */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "support/device.h"
#include "support/kernel.h"
#include "support/process.h"
#include "support/wire.h"

#define PAGES 200
#define NOFAULT MRWATCH_REVALIDATE_NOFAULT

#define WORD() device_word(&self->dev, &self->watch)
#define REVALIDATE(flags) device_revalidate(&self->dev, &self->watch, flags)

FIXTURE(watch)
{
	struct device dev;
	struct wire wire;
	struct mrwatch_watch watch;
	char *map;
	size_t len;
};

FIXTURE_SETUP(watch)
{
	self->len = PAGES * PAGE;
	self->map = map_alone(self->len);
	ASSERT_NE(NULL, self->map);
	ASSERT_EQ(0, device_open(&self->dev, 0, 0));
}

FIXTURE_TEARDOWN(watch)
{
}

static void watch_and_pin(struct __test_metadata *_metadata, FIXTURE_DATA(watch) * self)
{
	ASSERT_EQ(0, wire_open(&self->wire, NULL));
	ASSERT_EQ(0, device_watch(&self->dev, self->map, self->len, WATCH_PINNED, &self->watch));
	ASSERT_NE(NULL, ibv_reg_mr(self->wire.pd, self->map, self->len, WIRE_ACCESS));
	ASSERT_EQ(self->watch.token, WORD());
}

static int map_shmem(void *addr, size_t len)
{
	int fd = memfd_create("watch", 0);

	if (fd < 0 || ftruncate(fd, (off_t)len) ||
	    mmap(addr, len, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != addr)
		return -1;
	return fd;
}

static bool is_present(const void *addr)
{
	return pagemap_entry(addr) & PAGEMAP_PRESENT;
}

TEST_F(watch, query)
{
	struct mrwatch_query query = { sizeof(query) };

	ASSERT_EQ(0, device_ioctl(self->dev.fd, MRWATCH_IOC_QUERY, &query));
	EXPECT_EQ(MRWATCH_ABI_VERSION, query.abi_version);
	EXPECT_EQ(MRWATCH_FEATURE_PINNED | MRWATCH_FEATURE_LATE | MRWATCH_FEATURE_FOOTPRINT |
			  MRWATCH_FEATURE_MAPPING | MRWATCH_FEATURE_IDENTITY |
			  MRWATCH_FEATURE_TRACED,
		  query.features);
	EXPECT_EQ(device_parameter("max_frame_bytes"), query.max_frame_bytes);
	EXPECT_EQ(device_parameter("max_watches"), query.max_watches);
	EXPECT_EQ(device_parameter("max_page_watches"), query.max_page_watches);
	EXPECT_EQ(device_parameter("max_contexts"), query.max_contexts);
	EXPECT_EQ(device_parameter("max_ring_events"), query.max_ring_events);
	EXPECT_EQ(query.max_watches, self->dev.setup.max_watches);
	EXPECT_EQ(MRWATCH_WORD_DEAD, self->dev.words[query.max_watches - 1]);
}

TEST_F(watch, plain_faults_nothing_in_and_ends_at_its_first_event)
{
	ASSERT_EQ(0, device_watch(&self->dev, self->map, self->len, WATCH_PLAIN, &self->watch));
	EXPECT_FALSE(is_present(self->map));
	self->map[0] = 1;
	ASSERT_EQ(0, mprotect(self->map, self->len, PROT_READ));
	ASSERT_EQ(0, mprotect(self->map, self->len, PROT_READ | PROT_WRITE));
	EXPECT_EQ(pins_survive_protection() ? self->watch.token : MRWATCH_WORD_DEAD, WORD());

	ASSERT_EQ(0, disturb_pages(self->map, PAGE));
	EXPECT_EQ(MRWATCH_WORD_DEAD, WORD());
	EXPECT_EQ(-ESTALE, REVALIDATE(0));
	EXPECT_EQ(0, device_unwatch(&self->dev, &self->watch));
}

TEST_F(watch, pinned_faults_in_its_range_and_no_more)
{
	const size_t first = 3, last = PAGES - 3;

	/* Where pages are large, the mapping has room for a huge one. */
	ASSERT_EQ(0, forbid_thp(self->map, self->len));
	/* Among untouched pages: one that is there, the zero page, and the edges of mappings. */
	self->map[10 * PAGE] = 1;
	EXPECT_EQ(0, *(volatile char *)&self->map[80 * PAGE]);
	ASSERT_EQ(0, madvise(self->map + 100 * PAGE, 5 * PAGE, MADV_DONTDUMP));
	ASSERT_LE(0, map_shmem(self->map + 170 * PAGE, 5 * PAGE));

	self->map += first * PAGE;
	self->len = (last - first + 1) * PAGE;
	watch_and_pin(_metadata, self);
	EXPECT_FALSE(is_present(self->map - PAGE));
	EXPECT_FALSE(is_present(self->map + self->len));
	EXPECT_EQ(1, self->map[(10 - first) * PAGE]);
	ASSERT_EQ(0, disturb_pages(self->map, PAGE));
	EXPECT_EQ(0, REVALIDATE(NOFAULT));
}

TEST_F(watch, pinned_faults_nothing_in_that_it_may_not_write)
{
	char *sealed = self->map + 8 * PAGE;

	ASSERT_EQ(0, mprotect(sealed, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, device_watch(&self->dev, sealed, PAGE, WATCH_PINNED, &self->watch));
	EXPECT_EQ(-EFAULT,
		  device_watch(&self->dev, self->map, self->len, WATCH_PINNED, &self->watch));
	EXPECT_FALSE(is_present(sealed));
}

static void *supply_page(void *fd)
{
	char *contents = memset(map_anonymous(NULL, PAGE), 7, PAGE);
	struct uffdio_copy copy = { .src = (uintptr_t)contents, .len = PAGE };
	struct uffd_msg message;

	if (read(*(int *)fd, &message, sizeof(message)) == sizeof(message)) {
		copy.dst = message.arg.pagefault.address;
		/* It takes the lock of the address space, which the fault must not hold. */
		munmap(map_anonymous(NULL, PAGE), PAGE);
		ioctl(*(int *)fd, UFFDIO_COPY, &copy);
	}
	return NULL;
}

TEST_F(watch, pinned_waits_for_userfaultfd_as_a_registration_does)
{
	struct uffdio_register area = { { (uintptr_t)self->map + PAGE, PAGE },
					UFFDIO_REGISTER_MODE_MISSING };
	struct uffdio_api api = { .api = UFFD_API };
	int fd = syscall(SYS_userfaultfd, O_CLOEXEC);
	pthread_t supplier;
	int err;

	ASSERT_EQ(0, ioctl(fd, UFFDIO_API, &api));
	ASSERT_EQ(0, ioctl(fd, UFFDIO_REGISTER, &area));
	ASSERT_EQ(0, pthread_create(&supplier, NULL, supply_page, &fd));
	err = device_watch(&self->dev, self->map, 3 * PAGE, WATCH_PINNED, &self->watch);
	/* A long-term pin cannot wait on older kernels. */
	if (err) {
		EXPECT_EQ(-EFAULT, err);
		ASSERT_EQ(0, wire_open(&self->wire, NULL));
		EXPECT_EQ(NULL, ibv_reg_mr(self->wire.pd, self->map, 3 * PAGE, WIRE_ACCESS));
		return;
	}
	EXPECT_TRUE(is_present(self->map + PAGE));
	EXPECT_TRUE(is_present(self->map + 2 * PAGE));
	EXPECT_EQ(7, self->map[PAGE]);
	pthread_join(supplier, NULL);
}

TEST_F(watch, covers_whole_pages_and_no_more)
{
	struct mrwatch_watch first, last;
	char *page = self->map + 4 * PAGE;

	ASSERT_EQ(0, device_watch(&self->dev, page, 2 * PAGE, WATCH_PINNED, &self->watch));
	ASSERT_EQ(0, device_watch(&self->dev, page - 1, 2, WATCH_PLAIN, &first));
	ASSERT_EQ(0, device_watch(&self->dev, page + 2 * PAGE - 1, 2, WATCH_PLAIN, &last));
	ASSERT_EQ(0, munmap(page - PAGE, PAGE));
	ASSERT_NE(NULL, map_anonymous(page + 2 * PAGE, PAGE));
	EXPECT_EQ(MRWATCH_WORD_DEAD, device_word(&self->dev, &first));
	EXPECT_EQ(MRWATCH_WORD_DEAD, device_word(&self->dev, &last));
	EXPECT_EQ(0, REVALIDATE(0));
}

TEST_F(watch, dead_watch_keeps_its_slot_and_tokens_never_repeat)
{
	struct mrwatch_watch second, third;

	ASSERT_EQ(0, device_watch(&self->dev, self->map, 1, WATCH_PINNED, &self->watch));
	ASSERT_NE(NULL, map_anonymous(self->map, PAGE));
	ASSERT_EQ(0, device_watch(&self->dev, self->map, 1, WATCH_PINNED, &second));
	EXPECT_EQ(MRWATCH_WORD_DEAD, WORD());

	ASSERT_EQ(0, device_unwatch(&self->dev, &second));
	EXPECT_EQ(MRWATCH_WORD_DEAD, device_word(&self->dev, &second));
	ASSERT_EQ(0, device_watch(&self->dev, self->map, 1, WATCH_PINNED, &third));
	EXPECT_EQ(MRWATCH_WATCH_SLOT(second.id), MRWATCH_WATCH_SLOT(third.id));
	EXPECT_NE(second.id, third.id);
	EXPECT_NE(second.token, third.token);
	EXPECT_EQ(-ENOENT, device_unwatch(&self->dev, &second));
	EXPECT_EQ(1, self->dev.ring->changes);
}

TEST_F(watch, unwatch_takes_a_full_list)
{
	__u64 ids[MRWATCH_UNWATCH_MAX];
	struct mrwatch_unwatch request = { sizeof(request), ARRAY_SIZE(ids), (uintptr_t)ids };

	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		ASSERT_EQ(0, device_watch(&self->dev, self->map, (i % 8 + 1) * PAGE, WATCH_PINNED,
					  &self->watch));
		ids[i] = self->watch.id;
	}
	ASSERT_EQ(0, device_ioctl(self->dev.fd, MRWATCH_IOC_UNWATCH, &request));
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		EXPECT_EQ(MRWATCH_WORD_DEAD, self->dev.words[MRWATCH_WATCH_SLOT(ids[i])]);
	EXPECT_EQ(0, device_fdinfo(self->dev.fd, "watches"));
}

/* Enough watches, and enough with one start, for the kernel to pause many times. */
TEST_F(watch, one_change_reaches_every_watch_once)
{
	const size_t count = 3000;

	for (size_t i = 0; i < count; i++) {
		char *addr = self->map + (i % 5 ? i % (PAGES - 2) : 50) * PAGE;

		ASSERT_EQ(0, device_watch(&self->dev, addr, (i % 3 + 1) * PAGE, WATCH_PINNED,
					  &self->watch));
	}
	ASSERT_EQ(0, disturb_pages(self->map, self->len));
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(MRWATCH_WORD_SUSPECT, self->dev.words[i]);
	EXPECT_EQ(count, self->dev.ring->changes);

	ASSERT_EQ(0, munmap(self->map, self->len));
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(MRWATCH_WORD_DEAD, self->dev.words[i]);
	EXPECT_EQ(2 * count, self->dev.ring->changes);
}

TEST_F(watch, late_is_refused_on_a_shared_ordinary_file_alone)
{
	int file = open("/proc/self/exe", O_RDONLY);
	char *addr = self->map;

	ASSERT_EQ(addr, mmap(addr, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0));
	ASSERT_LE(0, map_shmem(addr + PAGE, PAGE));
	ASSERT_NE(MAP_FAILED,
		  mmap(addr + 3 * PAGE, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0));
	EXPECT_EQ(0, device_watch(&self->dev, addr, 3 * PAGE, MRWATCH_WATCH_LATE, &self->watch));
	EXPECT_EQ(-EMEDIUMTYPE,
		  device_watch(&self->dev, addr, 4 * PAGE, MRWATCH_WATCH_LATE, &self->watch));
	EXPECT_EQ(0, device_watch(&self->dev, addr, 4 * PAGE, WATCH_PLAIN, &self->watch));
}

TEST_F(watch, revalidation_issues_a_new_token)
{
	uint64_t token;

	watch_and_pin(_metadata, self);
	token = self->watch.token;
	EXPECT_EQ(0, REVALIDATE(0));
	EXPECT_EQ(token, self->watch.token);

	ASSERT_EQ(0, disturb_pages(self->map + 70 * PAGE, 100 * PAGE));
	EXPECT_EQ(MRWATCH_WORD_SUSPECT, WORD());
	EXPECT_EQ(0, REVALIDATE(NOFAULT));
	EXPECT_NE(token, self->watch.token);
	EXPECT_EQ(self->watch.token, WORD());
}

TEST_F(watch, any_one_replaced_page_is_found)
{
	static const size_t victims[] = { 0, 1, 63, 64, 65, PAGES - 1 };

	/* Faults out of order leave many extents. */
	for (size_t i = 0; i < PAGES; i += 3)
		self->map[i * PAGE] = 1;
	for (size_t i = 0; i < ARRAY_SIZE(victims); i++) {
		char *page = self->map + victims[i] * PAGE;

		watch_and_pin(_metadata, self);
		ASSERT_EQ(0, madvise(page, PAGE, MADV_DONTNEED));
		*page = 1;
		/* A later event elsewhere must not hide the first. */
		ASSERT_EQ(0, disturb_pages(self->map + 100 * PAGE, PAGE));
		EXPECT_EQ(-ESTALE, REVALIDATE(0));
		EXPECT_EQ(MRWATCH_WORD_DEAD, WORD());
	}
}

/* Arming and revalidating read the page tables in different ways, which must agree. */
TEST_F(watch, resident_pages_of_mixed_kinds_are_recorded_exactly)
{
	const size_t stride = 37, shared_at = 120, shared_pages = 9;

	ASSERT_LE(0, map_shmem(self->map + shared_at * PAGE, shared_pages * PAGE));
	for (size_t i = 0; i < PAGES; i++)
		self->map[i * stride % PAGES * PAGE] = 1;
	/* These entries become clean and old, and so differ from their neighbours. */
	for (size_t i = 0; i < shared_at; i += 5)
		ASSERT_EQ(0, madvise(self->map + i * PAGE, PAGE, MADV_FREE));
	watch_and_pin(_metadata, self);

	/* The span to compare runs from the first page that was disturbed to the last. */
	ASSERT_EQ(0, disturb_pages(self->map, PAGE));
	ASSERT_EQ(0, disturb_pages(self->map + self->len - PAGE, PAGE));
	EXPECT_EQ(MRWATCH_WORD_SUSPECT, WORD());
	EXPECT_EQ(0, REVALIDATE(0));

	ASSERT_EQ(0, madvise(self->map + 51 * PAGE, PAGE, MADV_DONTNEED));
	self->map[51 * PAGE] = 1;
	EXPECT_EQ(-ESTALE, REVALIDATE(0));
}

TEST_F(watch, discarded_private_memory_is_dead_without_a_fault)
{
	for (uint32_t flags = 0; flags <= NOFAULT; flags++) {
		watch_and_pin(_metadata, self);
		ASSERT_EQ(0, madvise(self->map + PAGE, PAGE, MADV_DONTNEED));
		EXPECT_EQ(-ESTALE, REVALIDATE(flags));
		EXPECT_FALSE(is_present(self->map + PAGE));
	}
}

TEST_F(watch, unmapped_shared_memory_stays_suspect_until_a_fault)
{
	ASSERT_LE(0, map_shmem(self->map, self->len));
	watch_and_pin(_metadata, self);
	ASSERT_EQ(0, madvise(self->map, self->len, MADV_DONTNEED));
	EXPECT_EQ(-EAGAIN, REVALIDATE(NOFAULT));
	EXPECT_EQ(MRWATCH_WORD_SUSPECT, WORD());
	EXPECT_FALSE(is_present(self->map));
	EXPECT_EQ(0, REVALIDATE(0));
	EXPECT_TRUE(is_present(self->map + self->len - 1));
}

TEST_F(watch, hole_behind_unmapped_shared_memory_is_dead_without_a_fault)
{
	int fd = map_shmem(self->map, self->len);

	watch_and_pin(_metadata, self);
	ASSERT_EQ(0, madvise(self->map, self->len, MADV_DONTNEED));
	ASSERT_EQ(0, fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 9 * PAGE, PAGE));
	EXPECT_EQ(-ESTALE, REVALIDATE(NOFAULT));
	EXPECT_FALSE(is_present(self->map + 9 * PAGE));
}

TEST_F(watch, revalidation_ignores_protection)
{
	static const int protections[] = { PROT_READ, PROT_NONE };

	for (size_t i = 0; i < ARRAY_SIZE(protections); i++) {
		ASSERT_EQ(0, mprotect(self->map, self->len, PROT_READ | PROT_WRITE));
		watch_and_pin(_metadata, self);
		ASSERT_EQ(0, disturb_pages(self->map, PAGE));
		ASSERT_EQ(0, mprotect(self->map, self->len, protections[i]));
		EXPECT_NE(-ESTALE, REVALIDATE(NOFAULT));
		EXPECT_EQ(0, REVALIDATE(0));
	}
}

/* @map is one shared huge page, watched and pinned. */
FIXTURE(hugetlb)
{
	struct device dev;
	struct wire wire;
	struct mrwatch_watch watch;
	char *map;
	size_t len;
	long pool;
	int fd;
};

FIXTURE_SETUP(hugetlb)
{
	self->pool = read_number(HUGE_PAGE_POOL, "");
	ASSERT_EQ(0, write_text(HUGE_PAGE_POOL, "%ld", self->pool + 2));
	ASSERT_EQ(0, device_open(&self->dev, 0, 0));
	ASSERT_EQ(0, wire_open(&self->wire, NULL));
	self->len = read_number("/proc/meminfo", "Hugepagesize:") * 1024;
	self->fd = memfd_create("watch", MFD_HUGETLB);
	self->map = mmap(NULL, self->len, PROT_READ | PROT_WRITE, MAP_SHARED, self->fd, 0);
	ASSERT_NE(MAP_FAILED, self->map);
	ASSERT_EQ(0, device_watch(&self->dev, self->map, PAGE, WATCH_PINNED, &self->watch));
	ASSERT_NE(NULL, ibv_reg_mr(self->wire.pd, self->map, PAGE, WIRE_ACCESS));
}

FIXTURE_TEARDOWN_PARENT(hugetlb)
{
	EXPECT_EQ(0, write_text(HUGE_PAGE_POOL, "%ld", self->pool));
}

TEST_F(hugetlb, protection_change_counts)
{
	struct mrwatch_watch plain;

	ASSERT_EQ(0, device_watch(&self->dev, self->map, PAGE, MRWATCH_WATCH_LATE, &plain));
	ASSERT_EQ(0, mprotect(self->map, self->len, PROT_READ));
	EXPECT_EQ(MRWATCH_WORD_DEAD, device_word(&self->dev, &plain));
	EXPECT_EQ(MRWATCH_WORD_SUSPECT, WORD());
	EXPECT_EQ(0, REVALIDATE(NOFAULT));
}

TEST_F(hugetlb, unmap_is_settled_by_a_sweep)
{
	ASSERT_EQ(0, munmap(self->map, self->len));
	EXPECT_EQ(MRWATCH_WORD_SUSPECT, WORD());
	EXPECT_EQ(-ESTALE, REVALIDATE(NOFAULT));
}

TEST_F(hugetlb, same_frame_in_a_private_mapping_is_no_match)
{
	uint64_t before, after;

	ASSERT_EQ(0, read_frames(self->map, 1, &before));
	ASSERT_EQ(self->map, mmap(self->map, self->len, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_FIXED, self->fd, 0));
	ASSERT_EQ(0, *(volatile char *)self->map);
	ASSERT_EQ(0, read_frames(self->map, 1, &after));
	ASSERT_EQ(before, after);
	EXPECT_EQ(-ESTALE, REVALIDATE(0));
}

static const struct itimerval soon = { .it_value.tv_usec = 1000 };
static volatile sig_atomic_t signals;

static void on_alarm(int number)
{
	signals++;
	setitimer(ITIMER_REAL, &soon, NULL);
}

/* Registering a notifier locks every mapping, and fails if a signal arrives meanwhile. */
TEST(setup_succeeds_under_signals)
{
	struct sigaction action = { .sa_handler = on_alarm };
	char *map = map_anonymous(NULL, 4000 * PAGE);
	struct device dev;

	for (size_t i = 0; i < 4000; i += 2)
		ASSERT_EQ(0, mprotect(map + i * PAGE, PAGE, PROT_READ));
	ASSERT_EQ(0, sigaction(SIGALRM, &action, NULL));
	ASSERT_EQ(0, setitimer(ITIMER_REAL, &soon, NULL));
	for (int i = 0; i < 10 || signals < 10; i++) {
		ASSERT_EQ(0, device_open(&dev, 0, 0));
		device_close(&dev);
	}
	signal(SIGALRM, SIG_IGN);
}

int main(int argc, char **argv)
{
	wire_preload();
	return test_harness_run(argc, argv);
}
