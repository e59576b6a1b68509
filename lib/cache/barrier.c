// SPDX-License-Identifier: MIT
/*
 * A substitute for membarrier(2), which moves the calling thread to each CPU in turn. A context
 * switch is a memory barrier. So once the caller has run on a CPU, the thread that was running
 * there has passed one. This runs under a cache's lock, and so avoids malloc() and cancellation
 * points.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cache/barrier.h"

/* The most that Linux can be built for. */
#define MAX_CPUS 8192

struct cpus {
	cpu_set_t set[MAX_CPUS / CPU_SETSIZE];
};

/* Runs on each CPU that the caller's cpuset allows, and adds it to @visited. */
static int visit_cpus(size_t size, struct cpus *visited)
{
	struct cpus one;

	for (size_t cpu = 0; cpu < size * CHAR_BIT; cpu++) {
		CPU_ZERO_S(size, one.set);
		CPU_SET_S(cpu, size, one.set);
		/* EINVAL: the CPU is absent, or outside the cpuset. */
		if (!sched_setaffinity(0, size, one.set))
			CPU_SET_S(cpu, size, visited->set);
		else if (errno != EINVAL)
			return -errno;
	}
	return 0;
}

static int check_thread(pid_t thread, size_t size, const struct cpus *visited)
{
	struct cpus allowed;

	if (sched_getaffinity(thread, size, allowed.set))
		return errno == ESRCH ? 0 : -errno;
	CPU_OR_S(size, allowed.set, allowed.set, visited->set);
	return CPU_EQUAL_S(size, allowed.set, visited->set) ? 0 : -EXDEV;
}

/*
 * Checks that no thread may run on a CPU that was not visited. That can happen, because the threads
 * of a process can be in different cpusets.
 */
static int check_all_threads(size_t size, const struct cpus *visited)
{
	long folder = syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_CLOEXEC), got;
	_Alignas(struct dirent64) char entries[512];
	int err = 0;

	if (folder < 0)
		return -errno;
	while (!err && (got = syscall(SYS_getdents64, folder, entries, sizeof(entries)))) {
		const struct dirent64 *entry;

		if (got < 0)
			err = -errno;
		for (long at = 0; at < got && !err; at += entry->d_reclen) {
			entry = (const struct dirent64 *)(entries + at);
			if (entry->d_name[0] != '.')
				err = check_thread((pid_t)strtol(entry->d_name, NULL, 10), size,
						   visited);
		}
	}
	syscall(SYS_close, folder);
	return err;
}

int mrw_barrier_by_migration(void)
{
	struct cpus before, visited = { 0 };
	long size = syscall(SYS_sched_getaffinity, 0, sizeof(before.set), before.set);
	int err;

	if (size < 0)
		return -errno;
	err = visit_cpus((size_t)size, &visited);
	sched_setaffinity(0, (size_t)size, before.set);
	return err ?: check_all_threads((size_t)size, &visited);
}
