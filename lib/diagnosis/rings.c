// SPDX-License-Identifier: MIT
/*
 * The locked-memory limit as io_uring applies it.
 *
 * RDMA compares RLIMIT_MEMLOCK with what one process has pinned. io_uring compares it with what all
 * the user's processes have pinned. The kernel does not show that total, so we add up VmPin over
 * the processes that have a ring. Unlike a ring's list of buffers, VmPin counts huge pages whole,
 * as the limit does, and counts a ring once however many children have inherited it.
 */
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cause.h"
#include "base/limits.h"
#include "base/proc.h"
#include "base/process.h"
#include "base/text.h"
#include "diagnosis/rings.h"

struct holdings {
	uint64_t total;
	struct mrw_process largest; /* of the other processes; its pid is 0 if there is none */
};

static bool has_ring(pid_t pid)
{
	DIR *descriptors = opendir(mrw_proc_path(pid, "fd"));
	const struct dirent *entry;
	bool found = false;

	if (!descriptors)
		return false;
	while (!found && (entry = readdir(descriptors))) {
		char target[32] = "";

		found = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof(target) - 1) >
				0 &&
			!strcmp(target, "anon_inode:[io_uring]");
	}
	closedir(descriptors);
	return found;
}

static bool is_charged(const struct mrw_process *process)
{
	if (process->cap_effective & 1ULL << CAP_IPC_LOCK &&
	    mrw_in_initial_user_namespace(process->thread))
		return false;
	return process->pinned && has_ring(process->thread);
}

static void add_other_processes(struct holdings *holdings)
{
	DIR *proc = opendir("/proc");
	pid_t self = mrw_own_pid();
	struct mrw_process process;

	if (!proc)
		return;
	while (mrw_next_process(proc, getuid(), &process)) {
		if (process.pid == self || !is_charged(&process))
			continue;
		holdings->total += process.pinned;
		if (process.pinned > holdings->largest.pinned)
			holdings->largest = process;
	}
	closedir(proc);
}

bool mrw_explain_rings(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	uint64_t need = mrw_pinned_size(failure->addr, failure->len);
	struct holdings holdings = { 0 };
	struct mrw_memlock lock;
	char holder[128] = "";
	bool exceeds;

	mrw_read_memlock(&lock);
	if (lock.exempt || lock.soft >= mrw_usable_memory() || !has_ring(0))
		return false;
	holdings.total = lock.pinned;
	add_other_processes(&holdings);
	if (holdings.largest.pid)
		snprintf(holder, sizeof(holder), ", %s of it in %s (pid %d)",
			 mrw_size_text(holdings.largest.pinned), holdings.largest.name,
			 holdings.largest.pid);

	/*
	 * Blame the limit even if the pins that we can see leave room. That is still likelier than
	 * a kernel without memory.
	 */
	exceeds = holdings.total + need > lock.soft;
	mrw_cause_set(
		cause, MRW_CAUSE_MEMLOCK_USER, failure->error,
		"io_uring charges all processes of a user together, and user %u has %s pinned%s, "
		"so %s more %s the locked-memory limit of %s%s; release buffers, or raise the limit %s",
		getuid(), mrw_size_text(holdings.total), holder, mrw_size_text(need),
		exceeds ? "exceeds" : "probably exceeds", mrw_size_text(lock.soft),
		exceeds ? "" : " (a huge page counts whole, and so do processes that /proc hides)",
		lock.soft < lock.hard ? "with 'ulimit -S -l hard'" :
					"where 'mrwatch doctor' says it was set");
	cause->flags |= exceeds ? 0 : MRW_CAUSE_UNCERTAIN;
	cause->limit = lock.soft;
	cause->hard_limit = lock.hard;
	cause->used = holdings.total;
	return true;
}
