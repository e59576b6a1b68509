// SPDX-License-Identifier: GPL-2.0-only
/*
 * Changes that leave the registered pages where they are. Each shows that it happened: by
 * its effect on the page table, on a kernel counter, or on the twin that nothing pins.
 */
#include <linux/mempolicy.h>
#include <sched.h>
#include <spawn.h>
#include <sys/resource.h>

#include "kernel.h"
#include "newer_abi.h"
#include "numa_balancing.h"
#include "scene.h"

#define KSM_SETTINGS "/sys/kernel/mm/ksm/"
#define VMSTAT(name) read_number("/proc/vmstat", name " ")

/* The harness's time limit ends a wait that fails. */
#define WAIT_UNTIL(condition) \
	while (!(condition))  \
	usleep(10000)

/* Expects @call to split a mapping. */
#define CHECK_SPLITS(call)                        \
	do {                                      \
		long before = count_mappings();   \
                                                  \
		CHECK(!(call));                   \
		CHECK(count_mappings() > before); \
	} while (0)

static int unmap_neighbour(struct scene *scene)
{
	CHECK_SPLITS(munmap(scene->twin, scene->len));
	return 0;
}

static int unmap_both_sides(struct scene *scene)
{
	CHECK_SPLITS(munmap(scene->addr - PAGE, PAGE));
	CHECK_SPLITS(munmap(scene->addr + scene->len, PAGE));
	return 0;
}

static int protect_neighbour(struct scene *scene)
{
	CHECK_SPLITS(mprotect(scene->twin, scene->len, PROT_NONE));
	return 0;
}

static int lock_half(struct scene *scene)
{
	CHECK_SPLITS(mlock(scene->addr, scene->len / 2));
	return 0;
}

static long bind_to(void *addr, size_t len, int node, unsigned int flags)
{
	unsigned long nodes = 1UL << node;

	return syscall(SYS_mbind, addr, len, MPOL_BIND, &nodes, 8 * sizeof(nodes), flags);
}

static int bind_half(struct scene *scene)
{
	NEED(scene, !access("/sys/devices/system/node/node0", F_OK), "NUMA");
	CHECK_SPLITS(bind_to(scene->addr, scene->len / 2, 0, 0));
	return 0;
}

static int keep_half_from_children(struct scene *scene)
{
	CHECK_SPLITS(madvise(scene->addr, scene->len / 2, MADV_DONTFORK));
	return 0;
}

static int trim_heap(struct scene *scene)
{
	CHECK(sbrk(0) == scene->map + scene->map_len);
	CHECK(!brk(scene->addr + scene->len));
	CHECK(msync(scene->twin, PAGE, MS_ASYNC) && errno == ENOMEM);
	return 0;
}

static int grow_mapping(struct scene *scene)
{
	size_t kept = scene->twin - scene->map;

	CHECK(mremap(scene->map, scene->map_len, kept, 0) == scene->map);
	CHECK(mremap(scene->map, kept, scene->map_len, 0) == scene->map);
	CHECK(!is_present(scene->twin));
	return 0;
}

static int split_pmd(struct scene *scene)
{
	long before = VMSTAT("thp_split_pmd");

	CHECK(!madvise(scene->twin, scene->len, MADV_DONTNEED));
	CHECK(VMSTAT("thp_split_pmd") > before);
	return 0;
}

static int split_folio(struct scene *scene)
{
	long before = VMSTAT("thp_split_page_failed");

	CHECK(!madvise(scene->twin, scene->len, MADV_COLD));
	CHECK(VMSTAT("thp_split_page_failed") > before);
	return 0;
}

static int overwrite(struct scene *scene)
{
	fill_fresh(scene->addr, scene->len);
	return 0;
}

static int overwrite_and_unmap(struct scene *scene)
{
	overwrite(scene);
	return munmap(scene->map, scene->map_len);
}

static int fork_and_change_the_copy(struct scene *scene)
{
	char before[64];

	memcpy(before, scene->addr, sizeof(before));
	CHECK(!scene_in_child(scene, overwrite_and_unmap));
	CHECK(!memcmp(before, scene->addr, sizeof(before)));
	return 0;
}

static int fork_and_write(struct scene *scene)
{
	return fork_idle_child(scene) ?: overwrite(scene);
}

/* The C library does this with vfork() and exec. */
static int spawn(struct scene *scene)
{
	char *arguments[] = { "true", NULL };
	pid_t child;

	CHECK(!posix_spawnp(&child, "true", NULL, NULL, arguments, environ));
	CHECK(!wait_for_exit(child));
	return 0;
}

static int write_parent_memory(struct scene *scene)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/mem", getppid());
	fd = open(path, O_WRONLY | O_CLOEXEC);
	CHECK(pwrite(fd, "poke", 4, (uintptr_t)scene->addr) == 4);
	return 0;
}

static int write_as_debugger(struct scene *scene)
{
	NEED(scene, !geteuid(), "root");
	CHECK(!scene_in_child(scene, write_parent_memory));
	CHECK(!memcmp(scene->addr, "poke", 4));
	return 0;
}

static bool is_writable(char *addr)
{
	return !getrusage(RUSAGE_SELF, (struct rusage *)addr);
}

static int protect_and_restore(struct scene *scene, char *addr, size_t len, int protection)
{
	CHECK(!mprotect(addr, len, protection));
	CHECK(!is_writable(scene->addr));
	scene_idle(scene);
	CHECK(!mprotect(addr, len, READ_WRITE));
	return 0;
}

static int protect_read_only(struct scene *scene)
{
	return protect_and_restore(scene, scene->addr, scene->len, PROT_READ);
}

static int protect_none(struct scene *scene)
{
	return protect_and_restore(scene, scene->addr, scene->len, PROT_NONE);
}

static int protect_whole_mapping(struct scene *scene)
{
	return protect_and_restore(scene, scene->map, scene->map_len, PROT_NONE);
}

static int protect_by_key(struct scene *scene)
{
	int key = pkey_alloc(0, PKEY_DISABLE_WRITE);

	NEED(scene, key >= 0, "protection keys");
	CHECK(!pkey_mprotect(scene->addr, scene->len, READ_WRITE, key));
	CHECK(!is_writable(scene->addr));
	scene_idle(scene);
	CHECK(!pkey_set(key, 0));
	return 0;
}

static int node_of(void *page)
{
	int node = -1;

	syscall(SYS_move_pages, 0, 1, &page, NULL, &node, 0);
	return node;
}

static int find_other_node(struct scene *scene, int *node)
{
	NEED(scene, !access("/sys/devices/system/node/node1", F_OK), "two NUMA nodes");
	*node = !node_of(scene->addr);
	return 0;
}

static void move_page(void *page, int node)
{
	int status;

	syscall(SYS_move_pages, 0, 1, &page, &node, &status, MPOL_MF_MOVE);
}

static int move_to_other_node(struct scene *scene)
{
	int node;

	if (find_other_node(scene, &node))
		return -1;
	move_page(scene->addr, node);
	move_page(scene->twin, node);
	CHECK(node_of(scene->twin) == node);
	return 0;
}

static int bind_to_other_node(struct scene *scene)
{
	int node;

	if (find_other_node(scene, &node))
		return -1;
	CHECK(!bind_to(scene->map, scene->map_len, node, MPOL_MF_MOVE));
	CHECK(node_of(scene->twin) == node);
	return 0;
}

static long page_faults(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

static bool write_faults(char *addr)
{
	long before = page_faults();

	*(volatile char *)addr = 1;
	return page_faults() > before;
}

static int balance_nodes(struct scene *scene)
{
	long before = VMSTAT("numa_pte_updates");

	/* The scan passes over pages that are on the right node already. */
	if (move_to_other_node(scene) || start_numa_balancing(scene))
		return -1;
	/* It also passes over a page that is still in an LRU batch. This empties those. */
	move_page(scene->twin, node_of(scene->twin));
	/* It runs on the CPU time of the process, and makes the next access fault. */
	while (!write_faults(scene->twin) || VMSTAT("numa_pte_updates") == before)
		continue;
	return 0;
}

static int offline_softly(struct scene *scene)
{
	long before = VMSTAT("pgmigrate_fail");

	NEED(scene, in_guest(), "a machine that can spare a page");
	CHECK(madvise(scene->addr, PAGE, MADV_SOFT_OFFLINE));
	/* Some of these, such as RHEL 9.2's, do not count a page that stays busy. */
	if (kernel_at_least(5, 14) && !kernel_at_least(6, 1))
		CHECK(errno == EBUSY);
	else
		CHECK(VMSTAT("pgmigrate_fail") > before);
	return 0;
}

static int compact(struct scene *scene)
{
	long before = VMSTAT("compact_migrate_scanned");

	NEED(scene, !write_text("/proc/sys/vm/compact_memory", "1"), "root and compaction");
	CHECK(VMSTAT("compact_migrate_scanned") > before);
	return 0;
}

/* From the start of the range to the end of the twin. */
static size_t span(const struct scene *scene)
{
	return scene->twin + scene->len - scene->addr;
}

static int swap_out(struct scene *scene)
{
	NEED(scene, read_number("/proc/meminfo", "SwapFree:") > 0, "swap");
	CHECK(!madvise(scene->addr, span(scene), MADV_PAGEOUT));
	CHECK(pagemap_entry(scene->twin) & PAGEMAP_SWAPPED);
	return 0;
}

static int page_out_parent(struct scene *scene)
{
	return advise_process(getppid(), scene->addr, scene->len, MADV_PAGEOUT);
}

static int page_out_from_elsewhere(struct scene *scene)
{
	NEED(scene, !geteuid() && read_number("/proc/meminfo", "SwapFree:") > 0, "root and swap");
	CHECK(!scene_in_child(scene, page_out_parent));
	CHECK(!is_present(scene->addr));
	return 0;
}

static int cool(struct scene *scene)
{
	CHECK(!madvise(scene->addr, scene->len, MADV_COLD));
	return 0;
}

static int free_lazily(struct scene *scene)
{
	CHECK(!madvise(scene->addr, span(scene), MADV_FREE));
	/* This empties the batch in which the pages wait to be counted. */
	CHECK(!madvise(scene->map, PAGE, MADV_COLD));
	CHECK(read_number("/proc/self/smaps_rollup", "LazyFree:") > 0);
	return 0;
}

static int free_and_reclaim(struct scene *scene)
{
	CHECK(!free_lazily(scene));
	scene_idle(scene);
	CHECK(!madvise(scene->addr, span(scene), MADV_PAGEOUT));
	CHECK(!(pagemap_entry(scene->twin) & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED)));
	return 0;
}

/* The next block, with one small page and no pin, is what a collapse can take. */
static int invite_collapse(struct scene *scene)
{
	scene->block[scene->huge] = 1;
	NEED(scene, !madvise(scene->map, scene->map_len, MADV_HUGEPAGE), "transparent huge pages");
	return 0;
}

static bool next_block_collapsed(const struct scene *scene)
{
	return is_present(scene->map + scene->map_len - PAGE);
}

static int collapse(struct scene *scene)
{
	if (invite_collapse(scene))
		return -1;
	CHECK(madvise(scene->block, scene->huge, MADV_COLLAPSE));
	CHECK(!madvise(scene->block + scene->huge, scene->huge, MADV_COLLAPSE));
	CHECK(next_block_collapsed(scene));
	return 0;
}

static int collapse_in_background(struct scene *scene)
{
	if (invite_collapse(scene) ||
	    scene_set(scene, THP_SETTINGS "khugepaged/scan_sleep_millisecs", "10"))
		return -1;
	/* Before Linux 6.1, only a fault makes the mapping known to khugepaged. */
	scene->map[0] = 1;
	WAIT_UNTIL(next_block_collapsed(scene));
	return 0;
}

static int merge_same_pages(struct scene *scene)
{
	uint64_t frames[2];
	long scans;

	memset(scene->twin, 'k', scene->len);
	/* A smart scan would leave out, for several passes, pages that have not merged so far. */
	if (!access(KSM_SETTINGS "smart_scan", F_OK) &&
	    scene_set(scene, KSM_SETTINGS "smart_scan", "0"))
		return -1;
	if (scene_set(scene, KSM_SETTINGS "sleep_millisecs", "1") ||
	    scene_set(scene, KSM_SETTINGS "run", "1"))
		return -1;
	CHECK(!madvise(scene->map, scene->map_len, MADV_MERGEABLE));
	WAIT_UNTIL(!read_frames(scene->twin, 2, frames) && frames[0] && frames[0] == frames[1]);
	/* Now there is a page to merge the pinned ones into, once two passes see them alike. */
	memset(scene->addr, 'k', scene->len);
	scans = read_number(KSM_SETTINGS "full_scans", "");
	WAIT_UNTIL(read_number(KSM_SETTINGS "full_scans", "") >= scans + 3);
	return 0;
}

static int clear_soft_dirty(struct scene *scene)
{
	NEED(scene, pagemap_entry(scene->addr) & PAGEMAP_SOFT_DIRTY, "soft-dirty tracking");
	CHECK(!write_text("/proc/self/clear_refs", "4"));
	CHECK(!(pagemap_entry(scene->twin) & PAGEMAP_SOFT_DIRTY));
	return 0;
}

/* Returns a userfaultfd for the mapping, or -1. */
static int open_userfaultfd(struct scene *scene, uint64_t features)
{
	struct uffdio_api api = { .api = UFFD_API, .features = features };
	struct uffdio_register area = {
		.range = { (uintptr_t)scene->map, scene->map_len },
		.mode = UFFDIO_REGISTER_MODE_WP,
	};
	int fd = syscall(SYS_userfaultfd, O_CLOEXEC);

	NEED(scene, fd >= 0 && !ioctl(fd, UFFDIO_API, &api), "userfaultfd");
	NEED(scene, !ioctl(fd, UFFDIO_REGISTER, &area), "userfaultfd with write protection");
	return fd;
}

static int protect_by_userfaultfd(struct scene *scene)
{
	struct uffdio_writeprotect request = {
		.range = { (uintptr_t)scene->addr, scene->len },
		.mode = UFFDIO_WRITEPROTECT_MODE_WP,
	};
	int fd = open_userfaultfd(scene, 0);

	if (fd < 0)
		return -1;
	CHECK(!ioctl(fd, UFFDIO_WRITEPROTECT, &request));
	/* The page map shows this only since Linux 5.14. */
	CHECK(pagemap_entry(scene->addr) & PAGEMAP_UFFD_WP || !kernel_at_least(5, 14));
	scene_idle(scene);
	request.mode = 0;
	CHECK(!ioctl(fd, UFFDIO_WRITEPROTECT, &request));
	return 0;
}

static int protect_by_scan(struct scene *scene)
{
	struct pm_scan_arg request = {
		.size = sizeof(request),
		.flags = PM_SCAN_WP_MATCHING | PM_SCAN_CHECK_WPASYNC,
		.start = (uintptr_t)scene->addr,
		.end = (uintptr_t)scene->addr + scene->len,
	};

	if (open_userfaultfd(scene, UFFD_FEATURE_WP_ASYNC | UFFD_FEATURE_WP_UNPOPULATED) < 0)
		return -1;
	CHECK(ioctl(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC), PAGEMAP_SCAN, &request) >= 0);
	CHECK(pagemap_entry(scene->addr) & PAGEMAP_UFFD_WP);
	return 0;
}

static int move_by_userfaultfd(struct scene *scene)
{
	struct uffdio_move request = {
		.dst = (uintptr_t)scene->map,
		.src = (uintptr_t)scene->addr,
		.len = scene->len,
	};
	int fd = open_userfaultfd(scene, UFFD_FEATURE_MOVE);

	if (fd < 0)
		return -1;
	CHECK(ioctl(fd, UFFDIO_MOVE, &request) && errno == EBUSY);
	request.src = (uintptr_t)scene->twin;
	CHECK(!ioctl(fd, UFFDIO_MOVE, &request));
	return 0;
}

static int write_back(struct scene *scene)
{
	overwrite(scene);
	CHECK(!fdatasync(scene->fd));
	/* Cleaning has write-protected the page. */
	CHECK(write_faults(scene->addr));
	return 0;
}

static int unshare_tables_by_split(struct scene *scene)
{
	CHECK_SPLITS(madvise(scene->map, scene->huge, MADV_DONTFORK));
	NEED(scene, !is_present(scene->addr), "shared hugetlb page tables");
	return 0;
}

static int map_same_pages_again(struct scene *scene)
{
	CHECK(!munmap(scene->addr, scene->len));
	return scene_refill(scene, scene->addr, scene->len);
}

static int move_there_and_back(struct scene *scene)
{
	return move_mapping(scene->addr, scene->map, scene->len, 0) ?:
		       move_mapping(scene->map, scene->addr, scene->len, 0);
}

/* On the others fork shares the pinned page, so a write might copy it. */
static enum outcome after_hugetlb_fork(void)
{
	return kernel_at_least(5, 12) || kernel_is_rhel_8() ? OUTCOME_APPARENT : OUTCOME_REMAPPED;
}

#define QUIET(name, memory, apply, ...)                                     \
	{                                                                   \
		name, set_up_##memory, apply, OUTCOME_APPARENT, __VA_ARGS__ \
	}
#define NOISY(name, memory, apply, ...) QUIET(name, memory, apply, .noisy = true, __VA_ARGS__)
#define SPLIT(name, memory, apply, ...) NOISY(name, memory, apply, .splits = true, __VA_ARGS__)
#define REMAPPED(name, memory, apply)                          \
	{                                                      \
		name, set_up_##memory, apply, OUTCOME_REMAPPED \
	}

const struct change apparent_changes[] = {
	SPLIT("neighbour_munmap", anonymous, unmap_both_sides),
	NOISY("neighbour_munmap_thp_never", thp_never, unmap_neighbour),
	NOISY("neighbour_munmap_thp_always", thp_always, unmap_neighbour),
	SPLIT("neighbour_mprotect", anonymous, protect_neighbour),
	SPLIT("neighbour_mremap", anonymous, grow_mapping),
	SPLIT("split_by_mlock", anonymous, lock_half),
	SPLIT("split_by_mbind", anonymous, bind_half),
	SPLIT("split_by_dontfork", anonymous, keep_half_from_children),
	SPLIT("brk_trim", heap, trim_heap),
	NOISY("thp_pmd_split", thp, split_pmd),
	NOISY("thp_pmd_split_shmem", shmem_thp, split_pmd),
	QUIET("thp_folio_split", thp, split_folio),
	QUIET("fork", anonymous, fork_and_change_the_copy),
	NOISY("fork_thp", thp, fork_and_change_the_copy),
	NOISY("fork_hugetlb", hugetlb_private, fork_and_change_the_copy,
	      .exception = after_hugetlb_fork),
	QUIET("fork_then_write", anonymous, fork_and_write),
	NOISY("fork_then_write_thp", thp, fork_and_write),
	QUIET("posix_spawn", anonymous, spawn),
	QUIET("debugger_write", anonymous, write_as_debugger),
	QUIET("write_to_zero_page", anonymous_read_only, overwrite),
	QUIET("write_to_private_file", file_private, overwrite),
	QUIET("punch_under_private_copy", shmem_private, punch_hole),
	SPLIT("mprotect_read_only", anonymous, protect_read_only, .protects = true),
	SPLIT("mprotect_none", anonymous, protect_none, .protects = true),
	QUIET("mprotect_whole_mapping", anonymous, protect_whole_mapping, .protects = true),
	SPLIT("pkey_mprotect", anonymous, protect_by_key, .protects = true),
	QUIET("numa_balancing", anonymous, balance_nodes),
	NOISY("move_pages", anonymous, move_to_other_node),
	NOISY("mbind_move", anonymous, bind_to_other_node),
	NOISY("soft_offline", anonymous, offline_softly),
	QUIET("compaction", anonymous, compact),
	QUIET("compaction_shmem", shmem, compact),
	QUIET("pageout", anonymous, swap_out),
	NOISY("pageout_shmem", shmem, page_out),
	NOISY("pageout_file", file, page_out),
	NOISY("pageout_process_madvise", shmem, page_out_from_elsewhere, .since = KERNEL(5, 10)),
	QUIET("cold", anonymous, cool),
	NOISY("free", anonymous, free_lazily),
	NOISY("free_then_reclaim", anonymous, free_and_reclaim),
	NOISY("dontneed_shmem", shmem, discard),
	NOISY("dontneed_file", file, discard),
	NOISY("dontneed_shared_hugetlb", hugetlb, discard, .since = KERNEL(5, 18)),
	QUIET("collapse", anonymous, collapse, .since = KERNEL(6, 1)),
	QUIET("khugepaged", anonymous, collapse_in_background),
	NOISY("ksm", anonymous, merge_same_pages),
	QUIET("clear_refs", anonymous, clear_soft_dirty),
	QUIET("userfaultfd_wp", anonymous, protect_by_userfaultfd, .protects = true),
	QUIET("pagemap_scan", anonymous, protect_by_scan, .since = KERNEL(6, 7)),
	NOISY("userfaultfd_move", anonymous, move_by_userfaultfd, .since = KERNEL(6, 8)),
	QUIET("writeback", file, write_back),
	NOISY("pmd_unshare_by_mprotect", hugetlb_shared_tables, unshare_tables),
	NOISY("pmd_unshare_by_split", hugetlb_shared_tables, unshare_tables_by_split),
	REMAPPED("mmap_same_pages_again", shmem, map_same_pages_again),
	REMAPPED("mremap_there_and_back", anonymous, move_there_and_back),
	{},
};
