// SPDX-License-Identifier: GPL-2.0-only
/* Registrations of good mappings that fail because the kernel cannot supply or charge a page. */
#include <fcntl.h>
#include <liburing.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <kselftest_harness.h>

#include "support/forbid.h"
#include "support/job.h"
#include "support/kernel.h"

#define HUGE_PAGE (2 * MIB)
#define POOL "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"
#define CONTROLLERS "/sys/fs/cgroup/cgroup.subtree_control"
#define READ_WRITE (PROT_READ | PROT_WRITE)

FIXTURE(fault)
{
	struct rig rig;
	struct mrw_cause cause;
};

FIXTURE_SETUP(fault)
{
	ASSERT_EQ(0, rig_open(&self->rig, NULL));
	ASSERT_EQ(0, write_text(POOL, "8"));
}

FIXTURE_TEARDOWN(fault)
{
	EXPECT_EQ(0, rig_close(&self->rig));
}

/* The get must fail with EFAULT, for this cause, at this offset. */
#define EXPECT_FAULT(name, addr, len, offset)                                    \
	do {                                                                     \
		EXPECT_EQ(-EFAULT, touch(self->rig.cache, addr, len));           \
		self->cause = last_cause();                                      \
		EXPECT_CAUSE(name, self->cause);                                 \
		EXPECT_EQ((uintptr_t)(addr) + (offset), self->cause.fault_addr); \
		TH_LOG("%s", self->cause.text);                                  \
	} while (0)

static char *map(size_t len, int flags, int fd)
{
	char *addr = mmap(NULL, len, READ_WRITE, flags | MAP_NORESERVE, fd, 0);

	REQUIRE(addr != MAP_FAILED);
	return addr;
}

static char *map_hugetlb(size_t len)
{
	return map(len, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1);
}

/* A deleted file of @len bytes, on a file system of the test's own. */
static char *map_file_on(const char *type, const char *options, size_t len)
{
	int fd;

	REQUIRE(!unshare(CLONE_NEWNS) && !mount(type, "/dev/shm", type, 0, options));
	fd = open("/dev/shm/buffer", O_RDWR | O_CREAT, 0600);
	REQUIRE(fd >= 0 && !ftruncate(fd, len) && !unlink("/dev/shm/buffer"));
	return map(len, MAP_SHARED, fd);
}

TEST_F(fault, hugetlb_cgroup)
{
	char *addr = map_hugetlb(16 * MIB);

	enter_cgroup("hugetlb.2MB.max", "4M");
	EXPECT_FAULT("huge-pages", addr, 16 * MIB, 4 * MIB);
	EXPECT_CONTAINS(self->cause.text, "cgroup allows 4 MiB");
	EXPECT_CONTAINS(self->cause.text, "/hugetlb.2MB.max");
	EXPECT_EQ(0, self->cause.flags);
	EXPECT_EQ(0, touch(self->rig.cache, addr, 4 * MIB));
}

TEST_F(fault, hugetlb_cgroup_of_reservations)
{
	char *addr = map_hugetlb(16 * MIB);

	enter_cgroup("hugetlb.2MB.rsvd.max", "2M");
	EXPECT_FAULT("huge-pages", addr, 16 * MIB, 2 * MIB);
	EXPECT_CONTAINS(self->cause.text, "/hugetlb.2MB.rsvd.max");
}

TEST_F(fault, empty_pool)
{
	char *addr = map_hugetlb(20 * MIB);

	EXPECT_FAULT("huge-pages", addr, 20 * MIB, 16 * MIB);
	EXPECT_CONTAINS(self->cause.text, "all 8 pages of 2 MiB");
	EXPECT_CONTAINS(self->cause.text, POOL);
	ASSERT_EQ(0, write_text(POOL, "10"));
	EXPECT_EQ(0, touch(self->rig.cache, addr, 20 * MIB));
}

TEST_F(fault, empty_pool_where_reading_is_forbidden)
{
	char *addr = map_hugetlb(20 * MIB);

	forbid_call(SYS_process_vm_readv, EPERM);
	EXPECT_FAULT("huge-pages", addr, 20 * MIB, 0);
	EXPECT_EQ(MRW_CAUSE_UNCERTAIN, self->cause.flags);
}

TEST_F(fault, pool_is_on_another_numa_node)
{
	char *addr = map_hugetlb(HUGE_PAGE);
	const unsigned long second_node = 2;

	if (access("/sys/devices/system/node/node1", F_OK))
		SKIP(return, "needs two NUMA nodes");
	ASSERT_EQ(0, write_text("/sys/devices/system/node/node1/hugepages/hugepages-2048kB/"
				"nr_hugepages",
				"0"));
	ASSERT_EQ(0, syscall(SYS_mbind, addr, HUGE_PAGE, 2 /* MPOL_BIND */, &second_node, 3, 0));
	EXPECT_FAULT("huge-pages", addr, HUGE_PAGE, 0);
	EXPECT_CONTAINS(self->cause.text, "NUMA");
}

TEST_F(fault, full_hugetlbfs)
{
	char *addr = map_file_on("hugetlbfs", "size=4M", 8 * MIB);

	EXPECT_FAULT("file-space", addr, 8 * MIB, 4 * MIB);
}

TEST_F(fault, full_tmpfs)
{
	char *addr = map_file_on("tmpfs", "size=1M", 4 * MIB);

	EXPECT_FAULT("file-space", addr, 4 * MIB, MIB);
	EXPECT_CONTAINS(self->cause.text, "/dev/shm/buffer");
	EXPECT_EQ(MIB, self->cause.limit);
	EXPECT_EQ(0, self->cause.flags);
	ASSERT_EQ(0, mount(NULL, "/dev/shm", NULL, MS_REMOUNT, "size=4M"));
	EXPECT_EQ(0, touch(self->rig.cache, addr, 4 * MIB));
}

TEST_F(fault, full_disk)
{
	int fd, filler;
	char *addr;

	if (!getenv("MRW_KERNEL"))
		SKIP(return, "needs a disk that may be filled");
	fd = open(getenv("MRW_SCRATCH"), O_TMPFILE | O_RDWR, 0600);
	filler = open(getenv("MRW_SCRATCH"), O_TMPFILE | O_RDWR, 0600);
	addr = map(16 * MIB, MAP_SHARED, fd);
	ASSERT_EQ(0, ftruncate(fd, 16 * MIB));
	ASSERT_EQ(-1, fallocate(filler, 0, 0, 1024 * 1024 * MIB));
	ASSERT_EQ(ENOSPC, errno);
	/* From Linux 6.5 such a mapping is refused before any page is looked at. */
	EXPECT_FAULT(kernel_at_least(6, 5) ? "shared-file" : "file-space", addr, 16 * MIB, 0);
}

TEST_F(fault, beyond_the_end_of_a_nameless_file)
{
	int fd = memfd_create("short", 0);
	char *addr = map(100 * PAGE, MAP_SHARED, fd);

	ASSERT_EQ(0, ftruncate(fd, 70 * PAGE));
	EXPECT_FAULT("hole", addr, 100 * PAGE, 70 * PAGE);
	EXPECT_CONTAINS(self->cause.text, "end of the file");
}

static void survive(int signal)
{
}

TEST_F(fault, memory_error)
{
	char *addr = map(4 * PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	if (!getenv("MRW_KERNEL"))
		SKIP(return, "needs a machine that can spare a page");
	memset(addr, 1, 4 * PAGE);
	/* Newer kernels signal the injection itself. Explaining must raise no second signal. */
	signal(SIGBUS, survive);
	ASSERT_EQ(0, madvise(addr + 2 * PAGE, PAGE, MADV_HWPOISON));
	signal(SIGBUS, SIG_DFL);
	EXPECT_FAULT("bad-page", addr, 4 * PAGE, 2 * PAGE);
	EXPECT_CONTAINS(self->cause.text, "memory error");
}

TEST_F(fault, userfaultfd_for_user_mode_only)
{
	int fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
	char *addr = map(PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	struct uffdio_register range = { { (uintptr_t)addr, PAGE }, UFFDIO_REGISTER_MODE_MISSING };

	ASSERT_EQ(0, ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	ASSERT_EQ(0, ioctl(fd, UFFDIO_REGISTER, &range));
	EXPECT_FAULT("bad-page", addr, PAGE, 0);
	EXPECT_CONTAINS(self->cause.text, "userfaultfd");
}

TEST_F(fault, protection_key)
{
	char *addr = map(2 * PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	int key = pkey_alloc(0, PKEY_DISABLE_WRITE);

	if (key < 0)
		SKIP(return, "the CPU has no protection keys");
	ASSERT_EQ(0, pkey_mprotect(addr + PAGE, PAGE, READ_WRITE, key));
	EXPECT_FAULT("prot-none", addr, 2 * PAGE, PAGE);
	EXPECT_CONTAINS(self->cause.text, "protection key");
	ASSERT_EQ(0, pkey_set(key, 0));
	EXPECT_EQ(0, touch(self->rig.cache, addr, 2 * PAGE));
}

/* The errno is passed in, because a real shortage would call the OOM killer first. */
TEST(memory_cgroup_with_little_left)
{
	struct mrw_cause cause = { .size = sizeof(cause) };
	char *addr = map(96 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	enter_cgroup("memory.max", "64M");
	ASSERT_EQ(0, mrw_explain(addr, 48 * MIB, 0, ENOMEM, &cause));
	EXPECT_CONTAINS(cause.text, "the kernel or the device");
	memset(addr + 48 * MIB, 1, 32 * MIB);
	ASSERT_EQ(0, mrw_explain(addr, 48 * MIB, 0, ENOMEM, &cause));
	EXPECT_CONTAINS(cause.text, "the memory cgroup has only");
}

/* Returns 0 or -errno. The ring lasts as long as the process. */
static int register_with_a_ring(char *addr, size_t len)
{
	struct io_uring ring;

	REQUIRE(!forbid_thp(addr, len) && !io_uring_queue_init(1, &ring, 0));
	return io_uring_register_buffers(&ring, &(struct iovec){ addr, len }, 1);
}

static pid_t start_holder(size_t len)
{
	int ready[2];
	pid_t holder;
	char byte;

	REQUIRE(!pipe(ready));
	holder = fork();
	if (!holder) {
		REQUIRE(!prctl(PR_SET_NAME, "database") && !prctl(PR_SET_PDEATHSIG, SIGKILL));
		REQUIRE(!register_with_a_ring(map_anonymous(NULL, len), len));
		REQUIRE(write(ready[1], "", 1) == 1);
		pause();
	}
	close(ready[1]);
	REQUIRE(read(ready[0], &byte, 1) == 1);
	return holder;
}

TEST(io_uring_charges_the_user)
{
	struct mrw_cause cause = { .size = sizeof(cause) };
	char *addr = map_anonymous(NULL, 4 * MIB), holder[64];
	struct rig rig;

	limit_memlock(8 * MIB, 8 * MIB);
	snprintf(holder, sizeof(holder), "6 MiB of it in database (pid %d)", start_holder(6 * MIB));
	/* The control: the other process is nothing to one that has no ring. */
	ASSERT_EQ(0, mrw_explain(addr, 4 * MIB, MRW_EXPLAIN_WRITE, ENOMEM, &cause));
	EXPECT_CAUSE("no-memory", cause);

	ASSERT_EQ(-ENOMEM, register_with_a_ring(addr, 4 * MIB));
	ASSERT_EQ(0, register_with_a_ring(addr, MIB));
	ASSERT_EQ(0, mrw_explain(addr, 4 * MIB, MRW_EXPLAIN_WRITE, ENOMEM, &cause));
	TH_LOG("%s", cause.text);
	EXPECT_CAUSE("memlock-user", cause);
	EXPECT_CONTAINS(cause.text, holder);
	EXPECT_EQ(7 * MIB, cause.used);
	EXPECT_EQ(8 * MIB, cause.limit);
	EXPECT_EQ(0, cause.flags);

	/* Verbs has the whole limit to itself, and is never told otherwise. */
	ASSERT_EQ(0, rig_open(&rig, NULL));
	ASSERT_EQ(0, mrw_verbs_explain(rig.wire.pd, addr, 4 * MIB, WIRE_ACCESS, ENOMEM, &cause));
	EXPECT_CAUSE("no-memory", cause);
	EXPECT_EQ(0, touch(rig.cache, addr, 4 * MIB));
}

static long pool_before;

static void clean_up(void)
{
	remove_cgroups();
	write_text(CONTROLLERS, "-hugetlb");
	write_text(POOL, "%ld", pool_before);
}

int main(int argc, char **argv)
{
	pool_before = read_number(POOL, "");
	atexit(clean_up);
	REQUIRE(!write_text(CONTROLLERS, "+hugetlb"));
	wire_preload();
	return test_harness_run(argc, argv);
}
