// SPDX-License-Identifier: MIT
/* Reading the limits on locked memory, memory and mappings, and the number of local ranks. */
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/limits.h"

#include "base/cgroup.h"
#include "base/proc.h"
#include "base/text.h"

/* The kernel gives its initial user namespace this inode number. */
#define INITIAL_USER_NAMESPACE 0xeffffffdU

bool mrw_in_initial_user_namespace(pid_t pid)
{
	struct stat ns;
	char map[64];

	if (!stat(mrw_proc_path(pid, "ns/user"), &ns))
		return ns.st_ino == INITIAL_USER_NAMESPACE;
	/*
	 * We may not read the namespace link of another user's process, but may read its uid_map.
	 * The initial namespace maps all 4294967295 ids.
	 */
	if (mrw_read_field(mrw_proc_path(pid, "uid_map"), "", map, sizeof(map)))
		return strstr(map, " 4294967295");
	return access(mrw_proc_path(pid, "uid_map"), F_OK);
}

static bool has_ipc_lock(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, data) &&
	       data[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

static uint64_t limit_bytes(rlim64_t limit)
{
	return limit == RLIM64_INFINITY ? MRW_UNLIMITED : limit;
}

uint64_t mrw_soft_memlock(void)
{
	struct rlimit64 limit;

	return getrlimit64(RLIMIT_MEMLOCK, &limit) ? MRW_UNLIMITED : limit_bytes(limit.rlim_cur);
}

void mrw_read_memlock(struct mrw_memlock *memlock)
{
	struct rlimit64 limit = { RLIM64_INFINITY, RLIM64_INFINITY };

	getrlimit64(RLIMIT_MEMLOCK, &limit);
	memlock->soft = limit_bytes(limit.rlim_cur);
	memlock->hard = limit_bytes(limit.rlim_max);
	if (!mrw_read_number(mrw_proc_path(0, "status"), "VmPin:", &memlock->pinned))
		memlock->pinned = 0;
	memlock->exempt = has_ipc_lock() && mrw_in_initial_user_namespace(0);
}

void mrw_lift_memlock(void)
{
	struct rlimit64 limit;

	if (getrlimit64(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == limit.rlim_max)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit64(RLIMIT_MEMLOCK, &limit);
}

uint64_t mrw_usable_memory(void)
{
	return mrw_usable_memory_of(0);
}

uint64_t mrw_usable_memory_of(pid_t pid)
{
	uint64_t limit = mrw_cgroup_memory_limit(pid);
	struct sysinfo node;

	if (!sysinfo(&node) && (uint64_t)node.totalram * node.mem_unit < limit)
		return (uint64_t)node.totalram * node.mem_unit;
	return limit;
}

bool mrw_read_map_count(pid_t pid, uint64_t *count, uint64_t *limit)
{
	struct mrw_lines lines;
	const char *line;

	if (!mrw_read_number("/proc/sys/vm/max_map_count", "", limit) ||
	    !mrw_lines_open(&lines, mrw_proc_path(pid, "maps")))
		return false;
	*count = 0;
	while ((line = mrw_lines_next(&lines)))
		*count += !strstr(line, " [vsyscall]"); /* the kernel does not count it */
	mrw_lines_close(&lines);
	return true;
}

uint64_t mrw_pinned_size(uint64_t addr, uint64_t len)
{
	uint64_t mask = sysconf(_SC_PAGESIZE) - 1, size;

	if (__builtin_add_overflow(len, (addr & mask) + mask, &size))
		return ~mask;
	return size & ~mask;
}

/* Slurm writes the tasks of nodes 0 to 3 as "8(x3),5". */
static uint64_t slurm_local_ranks(void)
{
	const char *list = secure_getenv("SLURM_STEP_TASKS_PER_NODE");
	const char *id = secure_getenv("SLURM_NODEID");
	uint64_t node;

	if (!list || !id || !mrw_parse_count(id, &node))
		return 0;
	for (;;) {
		uint64_t tasks, nodes = 1;
		char *end;

		tasks = strtoull(list, &end, 10);
		if (!strncmp(end, "(x", 2))
			nodes = strtoull(end + 2, &end, 10);
		if (node < nodes)
			return tasks;
		node -= nodes;
		list = strchr(end, ',');
		if (!list)
			return 0;
		list++;
	}
}

static bool plausible_ranks(uint64_t ranks)
{
	return ranks >= 1 && ranks <= MRW_MAX_LOCAL_RANKS;
}

unsigned int mrw_local_ranks(void)
{
	/* The innermost launcher first: torchrun and mpirun run under srun. */
	static const char *const names[] = {
		"MRWATCH_LOCAL_RANKS",
		"LOCAL_WORLD_SIZE", /* torchrun */
		"OMPI_COMM_WORLD_LOCAL_SIZE", /* Open MPI */
		"MV2_COMM_WORLD_LOCAL_SIZE", /* MVAPICH */
		"MPI_LOCALNRANKS", /* Hydra: MPICH and Intel MPI */
		"PALS_LOCAL_SIZE", /* Cray PALS */
		"PMI_LOCAL_SIZE", /* Cray PMI */
	};
	uint64_t ranks;

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++) {
		const char *text = secure_getenv(names[i]);

		if (text && mrw_parse_count(text, &ranks) && plausible_ranks(ranks))
			return ranks;
	}
	ranks = slurm_local_ranks();
	return plausible_ranks(ranks) ? ranks : 1;
}
