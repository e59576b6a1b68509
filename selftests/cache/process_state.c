// SPDX-License-Identifier: GPL-2.0-only
/* What a program may do to its own process around a cache: filters, locks and descriptors. */
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <kselftest_harness.h>
#include <mrwatch/monitor.h>

#include "support/crowd.h"
#include "support/device.h"
#include "support/forbid.h"
#include "support/job.h"
#include "support/ledger.h"

static struct ledger ledger;
static char *pages;

static int use(size_t page)
{
	return ledger_use(&ledger, spaced_page(pages, page), PAGE, LEDGER_WRITE);
}

static void replace(size_t page)
{
	REQUIRE(map_anonymous(spaced_page(pages, page), PAGE));
}

static void hit_first_page(void *unused)
{
	REQUIRE(use(0) == LEDGER_HIT);
}

/* Page 0 is cached, and another thread has held it, so that releasing it takes a barrier. */
static void start(uint32_t flags)
{
	capture_warnings();
	pages = map_spaced_pages(8);
	REQUIRE(!ledger_open(&ledger, (struct mrw_cache_opts){ .flags = flags }));
	REQUIRE(use(0) == LEDGER_MISS);
	crowd_run(1, hit_first_page, NULL);
}

static void expect_coherent_caching(struct __test_metadata *_metadata, long live)
{
	for (int i = 0; i < 100; i++) {
		replace(0);
		ASSERT_EQ(LEDGER_MISS, use(0));
		ASSERT_EQ(LEDGER_HIT, use(0));
		ASSERT_EQ(live, ledger.live);
	}
}

TEST(membarrier_is_forbidden_late)
{
	cpu_set_t before, after;
	struct mrw_region *held;

	start(0);
	ASSERT_EQ(LEDGER_MISS, use(1));
	ASSERT_EQ(0, mrw_get(ledger.cache, spaced_page(pages, 1), PAGE, 0, &held));
	ASSERT_EQ(0, sched_getaffinity(0, sizeof(before), &before));
	forbid_call(SYS_membarrier, EPERM);

	expect_coherent_caching(_metadata, 2);
	mrw_put(held);
	EXPECT_EQ(1, ledger.live);
	ASSERT_EQ(0, sched_getaffinity(0, sizeof(after), &after));
	EXPECT_TRUE(CPU_EQUAL(&before, &after));
	EXPECT_EQ(0, warning_count());
	EXPECT_EQ(0, ledger_close(&ledger));
}

/* Also the control of the above: it shows that a barrier was due. */
TEST(every_barrier_is_forbidden_late)
{
	start(0);
	forbid_call(SYS_membarrier, EPERM);
	forbid_call(SYS_sched_setaffinity, EPERM);
	expect_coherent_caching(_metadata, 2);
	EXPECT_EQ(1, warning_count());
	EXPECT_CONTAINS(last_warning(), "seccomp");
	EXPECT_EQ(0, ledger_close(&ledger));
}

#define CPUSETS "/sys/fs/cgroup/job-cpusets"

static void move_to_cpuset(int cpu)
{
	REQUIRE(!write_text(cpu ? CPUSETS "/1/cgroup.threads" : CPUSETS "/0/cgroup.threads", "0"));
}

static atomic_bool has_moved;

static void *stay_in_second_cpuset(void *unused)
{
	move_to_cpuset(1);
	has_moved = true;
	pause();
	return NULL;
}

FIXTURE(cpusets){};

/* Two threaded cgroups, with one CPU each. */
FIXTURE_SETUP(cpusets)
{
	if (write_text("/sys/fs/cgroup/cgroup.subtree_control", "+cpuset"))
		SKIP(return, "needs cpusets");
	ASSERT_EQ(0,
		  mkdir(CPUSETS, 0755) || mkdir(CPUSETS "/0", 0755) || mkdir(CPUSETS "/1", 0755));
	ASSERT_EQ(0, write_text(CPUSETS "/0/cgroup.type", "threaded"));
	ASSERT_EQ(0, write_text(CPUSETS "/1/cgroup.type", "threaded"));
	ASSERT_EQ(0, write_text(CPUSETS "/cgroup.subtree_control", "+cpuset"));
	ASSERT_EQ(0, write_text(CPUSETS "/0/cpuset.cpus", "0"));
	ASSERT_EQ(0, write_text(CPUSETS "/1/cpuset.cpus", "1"));
	ASSERT_EQ(0, write_text(CPUSETS "/cgroup.procs", "0"));
	move_to_cpuset(0);
	start(0);
}

FIXTURE_TEARDOWN_PARENT(cpusets)
{
	rmdir(CPUSETS "/0");
	rmdir(CPUSETS "/1");
	rmdir(CPUSETS);
	write_text("/sys/fs/cgroup/cgroup.subtree_control", "-cpuset");
}

TEST_F(cpusets, a_barrier_needs_only_the_cpus_of_the_process)
{
	forbid_call(SYS_membarrier, EPERM);
	expect_coherent_caching(_metadata, 1);
	EXPECT_EQ(0, warning_count());
}

/* That thread might hold the region, and no barrier can reach it. So the region must stay. */
TEST_F(cpusets, a_barrier_fails_if_a_thread_is_out_of_reach)
{
	pthread_t thread;

	ASSERT_EQ(0, pthread_create(&thread, NULL, stay_in_second_cpuset, NULL));
	while (!has_moved)
		usleep(1000);
	forbid_call(SYS_membarrier, EPERM);
	expect_coherent_caching(_metadata, 2);
	EXPECT_EQ(1, warning_count());
}

/* What is cached stays coherent, and nothing new is. */
static void expect_module_lost(struct __test_metadata *_metadata)
{
	EXPECT_EQ(LEDGER_MISS, use(1));
	EXPECT_EQ(LEDGER_MISS, use(1));
	EXPECT_EQ(LEDGER_HIT, use(0));
	replace(0);
	EXPECT_EQ(LEDGER_MISS, use(0));
	EXPECT_EQ(1, warning_count());
	EXPECT_CONTAINS(last_warning(), "no longer reaches the module");
	EXPECT_EQ(-EBADF, mrw_cache_fd(ledger.cache));
	EXPECT_EQ(0, ledger_close(&ledger));
}

TEST(ioctl_is_forbidden_late)
{
	start(0);
	forbid_call(SYS_ioctl, EPERM);
	expect_module_lost(_metadata);
}

TEST(opening_files_is_forbidden_late)
{
	char *big;

	SKIP_WITHOUT_THP();
	big = map_huge_pages(4 * THP_SIZE);
	ASSERT_NE(NULL, big);
	start(0);
	forbid_call(SYS_openat, EPERM);
	EXPECT_EQ(LEDGER_MISS, ledger_use(&ledger, big, 4 * THP_SIZE, 0));
	EXPECT_EQ(LEDGER_HIT, ledger_use(&ledger, big, 4 * THP_SIZE, 0));
	expect_coherent_caching(_metadata, 2);
}

static bool is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

TEST(control_destroy_closes_its_own_descriptor)
{
	int fd;

	start(0);
	fd = mrw_cache_fd(ledger.cache);
	EXPECT_EQ(0, ledger_close(&ledger));
	EXPECT_FALSE(is_open(fd));
	EXPECT_EQ(0, warning_count());
}

static int put_file_in_place_of(int fd)
{
	REQUIRE(dup2(memfd_create("file", 0), fd) == fd);
	return fd;
}

TEST(a_file_takes_the_descriptor)
{
	int fd;

	start(0);
	fd = put_file_in_place_of(mrw_cache_fd(ledger.cache));
	expect_module_lost(_metadata);
	EXPECT_TRUE(is_open(fd));
}

TEST(a_file_takes_the_descriptor_just_before_destroy)
{
	struct mrw_monitor *monitor;
	int fd;

	ASSERT_EQ(0, mrw_monitor_open(NULL, &monitor));
	fd = put_file_in_place_of(mrw_monitor_fd(monitor));
	EXPECT_EQ(0, mrw_monitor_close(monitor));
	EXPECT_TRUE(is_open(fd));
}

/* Its tokens would be compared with the first context's words. */
TEST(another_context_takes_the_descriptor)
{
	struct mrwatch_watch watch;
	struct device other;
	int fd;

	start(0);
	fd = mrw_cache_fd(ledger.cache);
	ASSERT_EQ(0, close(fd));
	ASSERT_EQ(0, device_open(&other, 0, 0));
	ASSERT_EQ(fd, other.fd);
	ASSERT_EQ(0, device_watch(&other, spaced_page(pages, 2), PAGE, WATCH_PINNED, &watch));
	expect_module_lost(_metadata);
	EXPECT_EQ(1, device_fdinfo(other.fd, "watches"));
}

static bool poses_as_first_release;

int ioctl(int fd, unsigned long command, ...)
{
	va_list args;
	void *request;
	int result;

	va_start(args, command);
	request = va_arg(args, void *);
	va_end(args);
	result = (int)syscall(SYS_ioctl, fd, command, request);
	if (poses_as_first_release && command == MRWATCH_IOC_QUERY)
		((struct mrwatch_query *)request)->features &= MRWATCH_FEATURE_PINNED |
							       MRWATCH_FEATURE_LATE;
	return result;
}

/* That module cannot name a context, and each context's first watch has the same id and token. */
TEST(a_new_context_of_the_first_module_takes_the_descriptor)
{
	struct device other;
	int fd;

	poses_as_first_release = true;
	start(0);
	fd = mrw_cache_fd(ledger.cache);
	ASSERT_EQ(0, close(fd));
	ASSERT_EQ(0, device_open(&other, 0, 0));
	ASSERT_EQ(fd, other.fd);
	expect_module_lost(_metadata);
	/* The request did reach the other context, which a newer module would have refused. */
	EXPECT_EQ(1, device_fdinfo(other.fd, "watches"));
}

TEST(files_take_the_descriptors_of_the_reaper)
{
	int first = dup(0), last;

	close(first);
	start(MRW_CACHE_REAPER);
	last = dup(0);
	for (int fd = first; fd < last; fd++)
		put_file_in_place_of(fd);
	EXPECT_EQ(0, ledger_close(&ledger));
	for (int fd = first; fd < last; fd++)
		EXPECT_EQ(0, lseek(fd, 0, SEEK_END));
}

TEST(mlockall_locks_nothing_of_ours)
{
	char *many = map_spaced_pages(2000);
	long locked;

	limit_memlock(MIB, MIB);
	reserve_heap();
	ASSERT_EQ(0, mlockall(MCL_FUTURE));
	/* The control: the cache's own mappings are larger than this. */
	ASSERT_EQ(NULL, map_anonymous(NULL, MIB + PAGE));
	locked = read_number("/proc/self/status", "VmLck:");

	ASSERT_EQ(0, ledger_open(&ledger, (struct mrw_cache_opts){}));
	for (int i = 0; i < 4000; i++)
		ASSERT_EQ(i < 2000 ? LEDGER_MISS : LEDGER_HIT,
			  ledger_use(&ledger, spaced_page(many, i % 2000), PAGE, 0));
	EXPECT_EQ(locked, read_number("/proc/self/status", "VmLck:"));
	ASSERT_NE(NULL, map_anonymous(many, PAGE));
	EXPECT_EQ(LEDGER_MISS, ledger_use(&ledger, many, PAGE, 0));
	EXPECT_EQ(0, ledger_close(&ledger));
}

TEST_HARNESS_MAIN
