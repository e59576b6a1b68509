// SPDX-License-Identifier: MIT
/*
 * Why the kernel could not supply a page of a mapping that may be pinned.
 *
 * Pinning faults each page in, and whatever would have sent the process SIGBUS or SIGSEGV gives
 * EFAULT instead. So we find the page by having the kernel read it again, and then look at what
 * should have supplied it.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/text.h"
#include "diagnosis/faults.h"

#define PAGES_PER_READ 64

/* Returns @end if all can be read, or if the system call is forbidden. */
static uint64_t first_unreadable_page(uint64_t start, uint64_t end, uint64_t page_size)
{
	for (start &= -page_size; start < end; start += PAGES_PER_READ * page_size) {
		struct iovec from[PAGES_PER_READ];
		char bytes[PAGES_PER_READ];
		struct iovec to = { bytes, 0 };
		ssize_t got;

		for (uint64_t at = start; at < end && to.iov_len < PAGES_PER_READ; at += page_size)
			from[to.iov_len++] = (struct iovec){ (void *)at, 1 };
		/* Not getpid(): the first thread has no memory once it has exited. */
		got = process_vm_readv(syscall(SYS_gettid), &to, 1, from, to.iov_len, 0);
		if (got < 0)
			return errno == EFAULT ? start : end;
		if ((size_t)got < to.iov_len)
			return start + got * page_size;
	}
	return end;
}

bool mrw_explain_full_file_system(struct mrw_cause *cause, const struct mrw_failure *failure,
				  const struct mrw_mapping *map, uint64_t start)
{
	const struct mrw_culprit rest = { start, map->end, map->name };
	const char *slash = strrchr(map->name, '/');
	struct statvfs space;
	struct stat status;
	char folder[256];

	/* The file may have been deleted, so ask its folder, if that is on the same device. */
	if (!slash)
		return false;
	snprintf(folder, sizeof(folder), "%.*s", MAX((int)(slash - map->name), 1), map->name);
	if (stat(folder, &status) || status.st_dev != makedev(map->major, map->minor) ||
	    statvfs(folder, &space) || !space.f_blocks || space.f_bavail)
		return false;
	mrw_blame(cause, failure, MRW_CAUSE_FILE_SPACE, &rest,
		  "cannot be given pages, because all %s of its file system are in use; "
		  "remove files there, or enlarge it (--shm-size for a container's /dev/shm)",
		  mrw_size_text((uint64_t)space.f_blocks * space.f_frsize));
	cause->limit = (uint64_t)space.f_blocks * space.f_frsize;
	cause->used = cause->limit;
	return true;
}

static uint64_t pool_count(uint64_t page_size, const char *counter)
{
	uint64_t count;
	char path[128];

	snprintf(path, sizeof(path), "/sys/kernel/mm/hugepages/hugepages-%" PRIu64 "kB/%s",
		 page_size / 1024, counter);
	return mrw_read_number(path, "", &count) ? count : 0;
}

static bool blame_huge_page_shortage(struct mrw_cause *cause, const struct mrw_failure *failure,
				     const struct mrw_details *details, uint64_t start)
{
	const struct mrw_culprit rest = { start, details->map.end, details->map.name };
	uint64_t size = details->page_size;
	struct mrw_hugetlb_quota quota;

	if (mrw_cgroup_hugetlb_is_full(size, &quota)) {
		mrw_blame(cause, failure, MRW_CAUSE_HUGE_PAGES, &rest,
			  "needs huge pages, but the hugetlb cgroup allows %s and %s are in use; "
			  "ask for more for the job or pod, or raise %.160s",
			  mrw_size_text(quota.limit), mrw_size_text(quota.used), quota.file);
		cause->limit = quota.limit;
		cause->used = quota.used;
		return true;
	}
	if (mrw_explain_full_file_system(cause, failure, &details->map, start))
		return true;
	if (pool_count(size, "free_hugepages") > pool_count(size, "resv_hugepages"))
		return false;
	mrw_blame(cause, failure, MRW_CAUSE_HUGE_PAGES, &rest,
		  "needs huge pages, but all %" PRIu64 " pages of %s in the node's pool are in use "
		  "or reserved; raise /sys/kernel/mm/hugepages/hugepages-%" PRIu64
		  "kB/nr_hugepages",
		  pool_count(size, "nr_hugepages"), mrw_size_text(size), size / 1024);
	cause->limit = pool_count(size, "nr_hugepages") * size;
	cause->used = cause->limit;
	return true;
}

/*
 * Explains an unreadable page at @start that no shortage accounts for. Each of these causes is only
 * a guess.
 */
static void blame_page(struct mrw_cause *cause, const struct mrw_failure *failure,
		       const struct mrw_details *details, uint64_t start)
{
	const struct mrw_culprit page = { start, start + details->page_size, details->map.name };
	uint64_t corrupted = 0;

	mrw_read_number("/proc/meminfo", "HardwareCorrupted:", &corrupted);
	if (details->hugetlb)
		mrw_blame(
			cause, failure, MRW_CAUSE_HUGE_PAGES, &page,
			"gets no huge page though the pool has some, so they are probably on NUMA "
			"nodes that its policy or cpuset forbids; see "
			"/sys/devices/system/node/node*/hugepages, and check the file's size");
	else if (mrw_ends_with(page.name, " (deleted)"))
		mrw_blame(cause, failure, MRW_CAUSE_HOLE, &page,
			  "cannot be read, and probably lies beyond the end of the file; "
			  "extend the file, or register less");
	else if (*page.name == '/')
		mrw_blame(cause, failure, MRW_CAUSE_BAD_PAGE, &page,
			  "cannot be read from its file, probably for an I/O error or a quota; "
			  "see the kernel log and 'quota'");
	else if (corrupted)
		mrw_blame(
			cause, failure, MRW_CAUSE_BAD_PAGE, &page,
			"cannot be read, probably for a memory error, to which this node has lost "
			"%s; see the kernel log, and have the node checked",
			mrw_size_text(corrupted));
	else
		mrw_blame(cause, failure, MRW_CAUSE_BAD_PAGE, &page,
			  "cannot be read, so it is probably a guard page (MADV_GUARD_INSTALL) or "
			  "was lost in swap; check the buffer's length, and see the kernel log");
}

static bool key_forbids(int key, bool write)
{
	/*
	 * Do not ask about the default key 0, because pkey_get() faults on a CPU without protection
	 * keys.
	 */
	int rights = key ? pkey_get(key) : 0;

	return rights > 0 && (write || rights & PKEY_DISABLE_ACCESS);
}

static bool check_mapping(struct mrw_cause *cause, const struct mrw_failure *failure,
			  const struct mrw_details *details)
{
	const struct mrw_mapping *map = &details->map;
	const struct mrw_culprit whole = { map->start, map->end, map->name };
	uint64_t end = MIN(map->end, failure->addr + failure->len), bad;

	if (key_forbids(details->key, failure->write))
		return mrw_blame(cause, failure, MRW_CAUSE_PROT_NONE, &whole,
				 "has protection key %d, which denies this thread the access; "
				 "allow it with pkey_set() while registering",
				 details->key);
	/*
	 * Do not read such a page. That would block for ever if this thread is the one that handles
	 * its faults.
	 */
	if (details->userfault) {
		mrw_blame(cause, failure, MRW_CAUSE_BAD_PAGE, &whole,
			  "gets its pages from a userfaultfd, which probably refuses the kernel's "
			  "own faults (UFFD_USER_MODE_ONLY); touch every page before registering");
		cause->flags |= MRW_CAUSE_UNCERTAIN;
		return true;
	}

	bad = first_unreadable_page(MAX(map->start, failure->addr), end, details->page_size);
	if (bad == end) {
		/*
		 * Every page can be read. But a private huge page that a fork has shared must be
		 * copied to be pinned for writing, and that needs a free huge page.
		 */
		if (!details->hugetlb || !failure->write || map->traits & MRWATCH_TRAIT_SHARED ||
		    !blame_huge_page_shortage(cause, failure, details, map->start))
			return false;
	} else if (details->hugetlb ? blame_huge_page_shortage(cause, failure, details, bad) :
				      mrw_explain_full_file_system(cause, failure, map, bad)) {
		return true;
	} else {
		blame_page(cause, failure, details, bad);
	}
	cause->flags |= MRW_CAUSE_UNCERTAIN;
	return true;
}

bool mrw_explain_faults(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	struct mrw_details details;
	struct mrw_lines smaps;
	bool found = false;

	if (!mrw_lines_open(&smaps, mrw_proc_path(0, "smaps")))
		return false;
	while (!found && mrw_next_details(&smaps, failure->addr, &details) &&
	       details.map.start < failure->addr + failure->len)
		found = check_mapping(cause, failure, &details);
	mrw_lines_close(&smaps);
	return found;
}
