// SPDX-License-Identifier: GPL-2.0-only
/* Real failures of ibv_reg_mr(), explained alike with and without a cache. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <kselftest_harness.h>
#include <mrwatch/monitor.h>

#include "support/forbid.h"
#include "support/job.h"
#include "support/kernel.h"

FIXTURE(cause)
{
	struct rig rig;
	char *buffer;
	struct mrw_cause cause;
};

FIXTURE_SETUP(cause)
{
	capture_warnings();
	ASSERT_EQ(0, rig_open(&self->rig, NULL));
	self->buffer = map_anonymous(NULL, 4 * MIB);
	ASSERT_EQ(0, forbid_thp(self->buffer, 4 * MIB));
}

FIXTURE_TEARDOWN(cause)
{
	EXPECT_EQ(0, warning_count());
	EXPECT_EQ(0, rig_close(&self->rig));
}

/* Fail twice, bare and through the cache. Returns the get's error, and keeps its cause. */
static int refusal(struct __test_metadata *_metadata, FIXTURE_DATA(cause) * self, void *addr,
		   size_t len, unsigned int access)
{
	struct mrw_cause bare = { .size = sizeof(bare) };
	struct mrw_region *region;
	int err;

	ASSERT_EQ(NULL, ibv_reg_mr(self->rig.wire.pd, addr, len, access));
	ASSERT_EQ(0, mrw_verbs_explain(self->rig.wire.pd, addr, len, access, errno, &bare));
	err = mrw_get(self->rig.cache, addr, len, access, &region);
	self->cause = last_cause();

	EXPECT_CAUSE(mrw_cause_name(self->cause.code), bare);
	EXPECT_EQ(self->cause.fault_addr, bare.fault_addr);
	EXPECT_EQ(self->cause.limit, bare.limit);
	EXPECT_EQ((uintptr_t)addr, bare.addr);
	EXPECT_EQ(len, bare.len);
	TH_LOG("%s", self->cause.text);
	return err;
}

#define REFUSAL(addr, len, access) refusal(_metadata, self, addr, len, access)

static char *map_file(size_t file_len, size_t len, int prot, const char *folder)
{
	int fd = open(folder, O_TMPFILE | O_RDWR, 0600);
	char *addr;

	REQUIRE(fd >= 0 && !ftruncate(fd, file_len));
	addr = mmap(NULL, len, prot, MAP_SHARED, fd, 0);
	REQUIRE(addr != MAP_FAILED);
	close(fd);
	return addr;
}

TEST_F(cause, soft_limit)
{
	limit_memlock(MIB, 8 * MIB);
	EXPECT_EQ(-ENOMEM, REFUSAL(self->buffer, 2 * MIB, WIRE_ACCESS));
	EXPECT_CAUSE("memlock-soft", self->cause);
	EXPECT_EQ(0, self->cause.flags);
	EXPECT_EQ(MIB, self->cause.limit);
	EXPECT_EQ(8 * MIB, self->cause.hard_limit);
	EXPECT_EQ(WIRE_PEER_BYTES, self->cause.used);
	EXPECT_CONTAINS(self->cause.text, "ulimit -S -l hard");

	/* The advice works, in a cache that was made before it was taken. */
	limit_memlock(8 * MIB, 8 * MIB);
	EXPECT_EQ(0, touch(self->rig.cache, self->buffer, 2 * MIB));
}

TEST_F(cause, hard_limit)
{
	limit_memlock(MIB, 2 * MIB);
	EXPECT_EQ(-ENOMEM, REFUSAL(self->buffer, 2 * MIB, WIRE_ACCESS));
	EXPECT_CAUSE("memlock-hard", self->cause);
	EXPECT_EQ(0, self->cause.flags);
	EXPECT_CONTAINS(self->cause.text, "hard locked-memory limit of 2 MiB");
}

TEST_F(cause, limit_counts_whole_pages)
{
	limit_memlock(MIB + WIRE_PEER_BYTES, MIB + WIRE_PEER_BYTES);
	EXPECT_EQ(-ENOMEM, REFUSAL(self->buffer + 1, MIB, WIRE_ACCESS));
	EXPECT_CAUSE("memlock-hard", self->cause);
	EXPECT_EQ(0, touch(self->rig.cache, self->buffer, MIB));
}

TEST_F(cause, limit_of_zero)
{
	limit_memlock(0, 0);
	EXPECT_EQ(-EPERM, REFUSAL(self->buffer, 1, WIRE_ACCESS));
	EXPECT_CAUSE("memlock-zero", self->cause);
}

TEST_F(cause, capability_is_void_in_a_user_namespace)
{
	limit_memlock(MIB, MIB);
	ASSERT_EQ(0, unshare(CLONE_NEWUSER));
	EXPECT_EQ(-ENOMEM, REFUSAL(self->buffer, 2 * MIB, WIRE_ACCESS));
	EXPECT_CAUSE("memlock-hard", self->cause);
}

TEST_F(cause, limit_is_not_blamed_under_the_capability)
{
	struct mrw_cause cause = { .size = sizeof(cause) };

	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ MIB, MIB }));
	EXPECT_EQ(0, touch(self->rig.cache, self->buffer, 2 * MIB));
	ASSERT_EQ(0, mrw_explain(self->buffer, 2 * MIB, 0, ENOMEM, &cause));
	EXPECT_CAUSE("no-memory", cause);
	EXPECT_EQ(MRW_CAUSE_UNCERTAIN, cause.flags);
}

TEST_F(cause, rdma_cgroup)
{
	enter_cgroup("rdma.max", "rxe0 hca_object=0");
	limit_memlock(8 * MIB, 8 * MIB);
	EXPECT_EQ(-ENOMEM, REFUSAL(self->buffer, PAGE, WIRE_ACCESS));
	EXPECT_CAUSE("rdma-cgroup", self->cause);
	EXPECT_EQ(0, self->cause.flags);
	EXPECT_EQ(EAGAIN, self->cause.error);
	EXPECT_CONTAINS(self->cause.text, "/rdma.max");
}

/* The errnos of hardware drivers are passed in here, since soft-RoCE gives none of them. */
static struct mrw_cause explained(const void *addr, size_t len, int error)
{
	struct mrw_cause cause = { .size = sizeof(cause) };

	REQUIRE(!mrw_explain(addr, len, MRW_EXPLAIN_WRITE, error, &cause));
	return cause;
}

TEST_F(cause, limit_under_the_errno_of_another_driver)
{
	limit_memlock(MIB, 8 * MIB);
	EXPECT_CAUSE("memlock-soft", explained(self->buffer, 2 * MIB, EFAULT));
	EXPECT_CAUSE("memlock-soft", explained(self->buffer, 2 * MIB, EIO));
	EXPECT_CAUSE("unknown", explained(self->buffer, 2 * MIB, EINVAL));
	EXPECT_CAUSE("unknown", explained(self->buffer, PAGE, EFAULT));
	ASSERT_EQ(0, munmap(self->buffer + MIB, PAGE));
	EXPECT_CAUSE("hole", explained(self->buffer, 2 * MIB, EFAULT));
	limit_memlock(0, 0);
	EXPECT_CAUSE("memlock-zero", explained(self->buffer, PAGE, EFAULT));
}

TEST_F(cause, try_again_is_the_device_unless_a_cgroup_may_be_full)
{
	EXPECT_CAUSE("device-entries", explained(self->buffer, PAGE, EAGAIN));
	EXPECT_EQ(MRW_CAUSE_UNCERTAIN, explained(self->buffer, PAGE, EAGAIN).flags);
	enter_cgroup("rdma.max", "rxe0 hca_object=1000");
	EXPECT_CAUSE("device-entries", explained(self->buffer, PAGE, EAGAIN));
	ASSERT_EQ(0, unshare(CLONE_NEWCGROUP));
	EXPECT_CAUSE("rdma-cgroup", explained(self->buffer, PAGE, EAGAIN));
	EXPECT_EQ(MRW_CAUSE_UNCERTAIN, explained(self->buffer, PAGE, EAGAIN).flags);
}

TEST_F(cause, hole_at_the_start)
{
	/* A cache's first get maps memory, which could land in the hole. */
	ASSERT_EQ(0, touch(self->rig.cache, self->buffer + MIB, PAGE));
	ASSERT_EQ(0, munmap(self->buffer + PAGE, 2 * PAGE));
	EXPECT_EQ(-EFAULT, REFUSAL(self->buffer + 2 * PAGE, 4 * PAGE, WIRE_ACCESS));
	EXPECT_CAUSE("hole", self->cause);
	EXPECT_EQ((uintptr_t)self->buffer + 2 * PAGE, self->cause.fault_addr);
	EXPECT_EQ(PAGE, self->cause.fault_len);
}

TEST_F(cause, null_pointer)
{
	EXPECT_EQ(-EFAULT, REFUSAL(NULL, 100, WIRE_ACCESS));
	EXPECT_CAUSE("hole", self->cause);
	EXPECT_EQ(100, self->cause.fault_len);
}

TEST_F(cause, beyond_the_end_of_a_file)
{
	char path[] = "/dev/shm/cause-XXXXXX";
	int fd = mkstemp(path);
	char *addr;

	ASSERT_EQ(0, ftruncate(fd, PAGE + 1));
	addr = mmap(NULL, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	EXPECT_EQ(-EFAULT, REFUSAL(addr, 3 * PAGE, WIRE_ACCESS));
	unlink(path);
	EXPECT_CAUSE("hole", self->cause);
	EXPECT_EQ((uintptr_t)addr + 2 * PAGE, self->cause.fault_addr);
	EXPECT_CONTAINS(self->cause.text, "end of the file");
}

TEST_F(cause, read_only_mapping)
{
	ASSERT_EQ(0, mprotect(self->buffer + PAGE, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, REFUSAL(self->buffer, 3 * PAGE, WIRE_ACCESS));
	EXPECT_CAUSE("read-only", self->cause);
	EXPECT_EQ((uintptr_t)self->buffer + PAGE, self->cause.fault_addr);
	EXPECT_EQ(PAGE, self->cause.fault_len);
}

TEST_F(cause, read_only_memory_serves_reads_alone)
{
	struct wire *wire = &self->rig.wire;
	struct mrw_region *region;
	struct ibv_mr *mr;

	fill_fresh(self->buffer, PAGE);
	/* Empties the LRU batch. On 5.10 every registration would copy a page that is still in it. */
	ASSERT_EQ(0, madvise(self->buffer, PAGE, MADV_COLD));
	ASSERT_EQ(0, mprotect(self->buffer, PAGE, PROT_READ));
	ASSERT_EQ(0, mrw_get(self->rig.cache, self->buffer, PAGE, IBV_ACCESS_REMOTE_READ, &region));
	mr = mrw_verbs_mr(region);
	EXPECT_EQ(0, wire_check_out(wire, mr, self->buffer, PAGE));
	if (wire_reports_bad_keys(wire)) {
		EXPECT_EQ(-EACCES, wire_peer_write(wire, mr->rkey, self->buffer, PAGE));
	}
	mrw_put(region);

	EXPECT_EQ(1, cache_stats(self->rig.cache).regions);
	EXPECT_EQ(-EFAULT, REFUSAL(self->buffer, PAGE, IBV_ACCESS_LOCAL_WRITE));
	EXPECT_CAUSE("read-only", self->cause);

	/* On 5.10 this write leaves the pinned page behind. */
	ASSERT_EQ(0, mprotect(self->buffer, PAGE, PROT_READ | PROT_WRITE));
	fill_fresh(self->buffer, PAGE);
	ASSERT_EQ(0, mrw_get(self->rig.cache, self->buffer, PAGE, IBV_ACCESS_REMOTE_READ, &region));
	EXPECT_EQ(0, wire_check_out(wire, mrw_verbs_mr(region), self->buffer, PAGE));
	mrw_put(region);
}

TEST_F(cause, read_only_file_is_named)
{
	int fd = memfd_create("table\033[2J", 0);
	char *addr;

	ASSERT_EQ(0, ftruncate(fd, PAGE));
	addr = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0);
	EXPECT_EQ(-EFAULT, REFUSAL(addr, PAGE, WIRE_ACCESS));
	EXPECT_CAUSE("read-only", self->cause);
	EXPECT_CONTAINS(self->cause.text, "/memfd:table?[2J");
}

/* The list of mappings is as slow to read as it is long. */
TEST_F(cause, a_get_finds_it_without_the_list_of_mappings)
{
	struct mrw_cause bare = { .size = sizeof(bare) };
	char *file = map_file(PAGE, PAGE, PROT_READ, "/dev/shm");

	forbid_call(SYS_openat, EPERM);
	EXPECT_EQ(-EFAULT, touch(self->rig.cache, file, PAGE));
	self->cause = last_cause();
	EXPECT_CAUSE("read-only", self->cause);
	EXPECT_CONTAINS(self->cause.text, "(/dev/shm/");
	/* The control has no module to ask. */
	ASSERT_EQ(0, mrw_explain(file, PAGE, MRW_EXPLAIN_WRITE, EFAULT, &bare));
	EXPECT_CAUSE("unknown", bare);
}

TEST_F(cause, guard_page)
{
	ASSERT_EQ(0, mprotect(self->buffer + 2 * PAGE, PAGE, PROT_NONE));
	EXPECT_EQ(-EFAULT, REFUSAL(self->buffer, 2 * PAGE + 1, WIRE_ACCESS));
	EXPECT_CAUSE("prot-none", self->cause);
	EXPECT_EQ((uintptr_t)self->buffer + 2 * PAGE, self->cause.fault_addr);
	EXPECT_EQ(1, self->cause.fault_len);
}

TEST_F(cause, io_mapping)
{
	static char maps[64 * KIB];
	char *line;

	ASSERT_EQ(0, read_text("/proc/self/maps", maps, sizeof(maps)));
	/* The module marks its own mappings as I/O, on every kernel. */
	line = strstr(maps, "/dev/mrwatch");
	ASSERT_NE(NULL, line);
	*line = '\0';
	line = strrchr(maps, '\n');
	EXPECT_EQ(-EFAULT, REFUSAL((void *)strtoul(line, NULL, 16), PAGE, IBV_ACCESS_REMOTE_READ));
	EXPECT_CAUSE("io-mapping", self->cause);
	EXPECT_CONTAINS(self->cause.text, "/dev/mrwatch");
}

TEST_F(cause, shared_file)
{
	char *addr = map_file(PAGE, PAGE, PROT_READ | PROT_WRITE, getenv("MRW_SCRATCH"));
	const unsigned int accesses[] = { WIRE_ACCESS, IBV_ACCESS_REMOTE_READ };

	/* RHEL 9.6 refuses both, and Linux 6.1 neither. */
	for (size_t i = 0; i < ARRAY_SIZE(accesses); i++) {
		struct ibv_mr *mr = ibv_reg_mr(self->rig.wire.pd, addr, PAGE, accesses[i]);
		struct mrw_region *region;

		if (mr) {
			EXPECT_FALSE(kernel_at_least(6, 5) && accesses[i] == WIRE_ACCESS);
			ibv_dereg_mr(mr);
			ASSERT_EQ(0, mrw_get(self->rig.cache, addr, PAGE, accesses[i], &region));
			mrw_put(region);
			continue;
		}
		EXPECT_EQ(-EFAULT, REFUSAL(addr, PAGE, accesses[i]));
		EXPECT_CAUSE("shared-file", self->cause);
		EXPECT_CONTAINS(self->cause.text, getenv("MRW_SCRATCH"));
	}
}

TEST_F(cause, shared_file_that_is_read_only)
{
	char *addr = map_file(PAGE, PAGE, PROT_READ, getenv("MRW_SCRATCH"));
	struct mrw_region *region;

	if (kernel_at_least(6, 2)) {
		ASSERT_EQ(0, mrw_get(self->rig.cache, addr, PAGE, 0, &region));
		mrw_put(region);
		return;
	}
	EXPECT_EQ(-EFAULT, REFUSAL(addr, PAGE, 0));
	EXPECT_CAUSE("read-only", self->cause);
}

TEST_F(cause, shared_memory_is_not_blamed)
{
	const int prot = PROT_READ | PROT_WRITE;
	char *kinds[] = { map_file(PAGE, PAGE, prot, "/dev/shm"),
			  mmap(NULL, PAGE, prot, MAP_SHARED | MAP_ANONYMOUS, -1, 0) };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct mrw_cause cause = { .size = sizeof(cause) };

		ASSERT_EQ(0, mrw_explain(kinds[i], PAGE, MRW_EXPLAIN_WRITE, EFAULT, &cause));
		EXPECT_CAUSE("unknown", cause);
		EXPECT_EQ(MRW_CAUSE_UNCERTAIN, cause.flags);
	}
}

TEST_F(cause, remote_write_without_local_write)
{
	EXPECT_EQ(-EINVAL, REFUSAL(self->buffer, PAGE, IBV_ACCESS_REMOTE_WRITE));
	EXPECT_CAUSE("bad-argument", self->cause);
	EXPECT_CONTAINS(self->cause.text, "IBV_ACCESS_LOCAL_WRITE");
}

TEST_F(cause, unknown_access_flag)
{
	EXPECT_EQ(-EINVAL, REFUSAL(self->buffer, PAGE, 1 << 19));
	EXPECT_CAUSE("bad-argument", self->cause);
	EXPECT_EQ(MRW_CAUSE_UNCERTAIN, self->cause.flags);
}

TEST_F(cause, unsupported_feature_is_not_blamed_on_the_range)
{
	struct mrw_cause cause = { .size = sizeof(cause) };

	ASSERT_EQ(0, mprotect(self->buffer, PAGE, PROT_NONE) | munmap(self->buffer + PAGE, PAGE));
	ASSERT_EQ(0, mrw_verbs_explain(self->rig.wire.pd, self->buffer, 2 * PAGE,
				       IBV_ACCESS_ON_DEMAND, EOPNOTSUPP, &cause));
	EXPECT_CAUSE("bad-argument", cause);
}

TEST_F(cause, range_that_wraps)
{
	EXPECT_EQ(-EINVAL, REFUSAL(self->buffer, SIZE_MAX, WIRE_ACCESS));
	EXPECT_CAUSE("bad-argument", self->cause);
}

TEST_F(cause, forked_child)
{
	pid_t child = fork();

	if (!child) {
		REQUIRE(touch(self->rig.cache, self->buffer, PAGE) == -EBADF);
		_exit(last_cause().code);
	}
	EXPECT_EQ(MRW_CAUSE_FORKED, wait_for_exit(child));
	EXPECT_CAUSE("none", last_cause());
}

TEST_F(cause, cap_on_contexts)
{
	const char *cap = "/sys/module/mrwatch/parameters/max_contexts";
	long before = read_number(cap, "");
	struct mrw_monitor *monitor;
	int err;

	ASSERT_EQ(0, write_text(cap, "1"));
	err = mrw_monitor_open(NULL, &monitor);
	EXPECT_EQ(0, write_text(cap, "%ld", before));
	EXPECT_EQ(-EUSERS, err);
	self->cause = last_cause();
	EXPECT_CAUSE("module-limit", self->cause);
	EXPECT_CONTAINS(self->cause.text, "max_contexts");
}

int main(int argc, char **argv)
{
	atexit(remove_cgroups);
	wire_preload();
	return test_harness_run(argc, argv);
}
