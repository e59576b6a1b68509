// SPDX-License-Identifier: MIT
/* From the errno of a failed registration to its cause. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "base/cause.h"
#include "base/cgroup.h"
#include "base/limits.h"
#include "base/text.h"
#include "diagnosis/faults.h"
#include "diagnosis/mappings.h"
#include "diagnosis/rings.h"

/* A cgroup this close to its limit may have been full when the registration failed. */
#define NEAR_QUOTA 16

static bool explain_memlock(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	uint64_t need = mrw_pinned_size(failure->addr, failure->len);
	struct mrw_memlock lock;
	bool hard_has_room;

	mrw_read_memlock(&lock);
	/* The kernel gives EPERM only for a limit of 0, so any other limit is not to blame. */
	if (lock.exempt || lock.soft == MRW_UNLIMITED ||
	    (need <= lock.soft && lock.pinned <= lock.soft - need) ||
	    (failure->error == EPERM && lock.soft))
		return false;

	hard_has_room = lock.hard > lock.soft && need <= lock.hard &&
			lock.pinned <= lock.hard - need;
	if (!lock.soft)
		mrw_cause_set(cause, MRW_CAUSE_MEMLOCK_ZERO, failure->error,
			      "the locked-memory limit is 0, so nothing can be registered; %s",
			      hard_has_room ? "raise it with 'ulimit -S -l hard'" :
					      "'mrwatch doctor' says where to raise it");
	else if (hard_has_room)
		mrw_cause_set(cause, MRW_CAUSE_MEMLOCK_SOFT, failure->error,
			      "registering %s with %s already pinned exceeds the soft "
			      "locked-memory limit of %s; the hard limit is %s, so run "
			      "'ulimit -S -l hard' before the program",
			      mrw_size_text(need), mrw_size_text(lock.pinned),
			      mrw_size_text(lock.soft), mrw_size_text(lock.hard));
	else
		mrw_cause_set(cause, MRW_CAUSE_MEMLOCK_HARD, failure->error,
			      "registering %s with %s already pinned exceeds the hard "
			      "locked-memory limit of %s; register less at a time, or have the "
			      "limit raised where 'mrwatch doctor' says it was set",
			      mrw_size_text(need), mrw_size_text(lock.pinned),
			      mrw_size_text(lock.hard));
	cause->limit = lock.soft;
	cause->hard_limit = lock.hard;
	cause->used = lock.pinned;
	return true;
}

static bool explain_map_count(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	uint64_t count, limit;

	if (!mrw_read_map_count(0, &count, &limit) || count + MRW_MAPPINGS_PER_REGION <= limit)
		return false;
	mrw_cause_set(cause, MRW_CAUSE_MAP_COUNT, failure->error,
		      "the process has %" PRIu64 " mappings and vm.max_map_count is %" PRIu64
		      "; raise it with sysctl, or turn off the fork-safe mode of libibverbs, "
		      "which splits a mapping for each region",
		      count, limit);
	cause->limit = limit;
	cause->used = count;
	return true;
}

static bool explain_rdma_cgroup(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	struct mrw_rdma_quota quota;

	if (!mrw_cgroup_rdma_quota(0, &quota) || quota.used < quota.limit)
		return false;
	mrw_cause_set(cause, MRW_CAUSE_RDMA_CGROUP, failure->error,
		      "the RDMA cgroup allows %" PRIu64 " entries (regions, queues and other "
		      "objects) on %s and %" PRIu64 " are in use; raise hca_object in %.240s",
		      quota.limit, quota.device, quota.used, quota.file);
	cause->limit = quota.limit;
	cause->used = quota.used;
	return true;
}

static bool explain_mappings(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	return mrw_explain_mappings(cause, NULL, failure->addr, failure->len, failure->write,
				    failure->error);
}

static bool heap_is_exhausted(void)
{
	/* volatile, or the compiler drops the pair of calls. */
	void *volatile probe = calloc(1, 4096);
	bool exhausted = !probe;

	free(probe);
	return exhausted;
}

static void explain_no_memory(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	uint64_t usable = mrw_usable_memory(), headroom = mrw_cgroup_memory_headroom(0);

	if (heap_is_exhausted()) {
		mrw_cause_set(cause, MRW_CAUSE_NO_MEMORY, ENOMEM,
			      "malloc() fails in this process, so the device is not at fault; "
			      "free memory, or raise 'ulimit -v' and 'ulimit -d'");
	} else if (failure->len > usable) {
		mrw_cause_set(cause, MRW_CAUSE_NO_MEMORY, ENOMEM,
			      "%s is more than the %s of memory that this process may use; "
			      "register less at a time",
			      mrw_size_text(failure->len), mrw_size_text(usable));
		cause->limit = usable;
	} else if (mrw_explain_rings(cause, failure)) {
		return;
	} else if (failure->len > headroom) {
		/*
		 * This is only a guess: pages of the range that are already present need no more
		 * memory.
		 */
		mrw_cause_set(cause, MRW_CAUSE_NO_MEMORY, ENOMEM,
			      "the memory cgroup has only %s of its %s left, probably too little "
			      "for the pages of %s; give the job more memory, or free some",
			      mrw_size_text(headroom), mrw_size_text(usable),
			      mrw_size_text(failure->len));
		cause->flags |= MRW_CAUSE_UNCERTAIN;
		cause->limit = usable;
	} else {
		mrw_cause_set(cause, MRW_CAUSE_NO_MEMORY, ENOMEM,
			      "no limit of this process forbids registering %s, so the kernel or "
			      "the device probably ran out of memory; register less at a time, "
			      "and see the kernel log",
			      mrw_size_text(failure->len));
		cause->flags |= MRW_CAUSE_UNCERTAIN;
	}
}

static void explain_unknown(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	mrw_cause_set(cause, MRW_CAUSE_UNKNOWN, failure->error,
		      "registering %s at %#" PRIx64
		      " failed (%s) for no reason that can be seen; %s",
		      mrw_size_text(failure->len), failure->addr, mrw_error_text(failure->error),
		      failure->error == EFAULT ? "perhaps the range has been mapped again since" :
						 "see the kernel log and 'mrwatch doctor'");
	cause->flags |= MRW_CAUSE_UNCERTAIN;
}

static void explain_full_device(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	bool certain = failure->error == ENOSPC;

	mrw_cause_set(cause, MRW_CAUSE_DEVICE_ENTRIES, failure->error,
		      "the device %shas no entry left for another region; use fewer and larger "
		      "regions, or lower MRWATCH_MAX_REGIONS for the node's jobs",
		      certain ? "" : "probably ");
	cause->flags |= certain ? 0 : MRW_CAUSE_UNCERTAIN;
}

/* EAGAIN comes from a full RDMA cgroup, but also from mlx5 when its firmware has no room. */
static void explain_try_again(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	struct mrw_rdma_quota quota;
	bool was_near = mrw_cgroup_rdma_quota(0, &quota) && quota.used + NEAR_QUOTA >= quota.limit;

	if (!was_near && !mrw_cgroups_may_be_hidden()) {
		explain_full_device(cause, failure);
		return;
	}
	mrw_cause_set(
		cause, MRW_CAUSE_RDMA_CGROUP, EAGAIN,
		"a quota on entries is used up: probably that of an RDMA cgroup%s, or else the "
		"device's; raise hca_object in the cgroup's rdma.max",
		was_near ? "" : " which this process cannot see");
	cause->flags |= MRW_CAUSE_UNCERTAIN;
}

/*
 * Drivers differ in the errno that they give, so it only decides the order in which the limits
 * and the mappings are examined. qedr and ocrdma, for one, turn every failure to pin into EFAULT.
 */
static void explain(struct mrw_cause *cause, const struct mrw_failure *failure)
{
	switch (failure->error) {
	case ENOMEM:
		if (!explain_memlock(cause, failure) && !explain_mappings(cause, failure) &&
		    !explain_map_count(cause, failure))
			explain_no_memory(cause, failure);
		return;
	case EAGAIN:
		if (!explain_rdma_cgroup(cause, failure) && !explain_map_count(cause, failure))
			explain_try_again(cause, failure);
		return;
	case ENOSPC:
		explain_full_device(cause, failure);
		return;
	case EFAULT:
		if (explain_mappings(cause, failure) || explain_memlock(cause, failure) ||
		    mrw_explain_faults(cause, failure))
			return;
		break;
	case EOPNOTSUPP:
		if (explain_mappings(cause, failure))
			return;
		break;
	case EINVAL:
		/*
		 * The kernel refuses a wrong request before it checks any limit, so no limit is to
		 * blame.
		 */
		break;
	default:
		if (explain_memlock(cause, failure))
			return;
		break;
	}
	explain_unknown(cause, failure);
}

int mrw_explain(const void *addr, size_t len, unsigned int flags, int error,
		struct mrw_cause *cause)
{
	const struct mrw_failure failure = {
		.addr = (uintptr_t)addr,
		.len = len,
		.write = flags & MRW_EXPLAIN_WRITE,
		.error = error == INT_MIN ? INT_MAX : abs(error),
	};
	struct mrw_cause found;
	int saved = errno;

	if (flags & ~MRW_EXPLAIN_WRITE)
		return -EOPNOTSUPP;

	if (!error)
		mrw_cause_set(&found, MRW_CAUSE_NONE, 0, "nothing failed");
	else if (!len || len > UINTPTR_MAX - (uintptr_t)addr)
		mrw_cause_set(&found, MRW_CAUSE_BAD_ARGUMENT, error,
			      "the range of %zu bytes at %#" PRIx64 " %s; check the length", len,
			      failure.addr, len ? "wraps around the address space" : "is empty");
	else
		explain(&found, &failure);
	found.addr = failure.addr;
	found.len = len;
	errno = saved;
	return mrw_cause_copy_out(cause, &found);
}
