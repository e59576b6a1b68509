// SPDX-License-Identifier: MIT
/*
 * Checks the limits that can make a registration fail in the examined process: locked memory (with
 * limits.conf and CAP_IPC_LOCK), memory, the number of mappings and the RDMA cgroup.
 */
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/cgroup.h"
#include "base/limits.h"
#include "base/proc.h"
#include "base/text.h"
#include "common/util.h"
#include "doctor.h"

#define IPC_LOCK (1ULL << CAP_IPC_LOCK)
/* This is the kernel's default limit. libfabric's rxm provider needs more just to start. */
#define TOO_LOW_FOR_SOME_STACKS (8ULL << 20)
/* Each rank needs a protection domain, queues, and a region for each of its buffer pools. */
#define FEW_RDMA_OBJECTS 32

static bool fits(const struct mrw_process *process, uint64_t limit, uint64_t need)
{
	if (limit == MRW_UNLIMITED || need == MRW_UNLIMITED)
		return limit == MRW_UNLIMITED;
	return process->pinned <= limit && mrw_pinned_size(0, need) <= limit - process->pinned;
}

/* The locked memory that --need takes. A buffer counts in full once for each device. */
static uint64_t total_need(const struct doctor *doctor)
{
	uint64_t total;

	if (doctor->need == MRW_UNLIMITED ||
	    __builtin_mul_overflow(mrw_pinned_size(0, doctor->need), doctor->devices, &total))
		return MRW_UNLIMITED;
	return total;
}

static enum status judge(const struct doctor *doctor, uint64_t limit)
{
	if (doctor->exempt)
		return STATUS_OK;
	if (!fits(doctor->chain, limit, total_need(doctor) ?: DEFAULT_NEED))
		return STATUS_FAIL;
	/* Warn if the limit would shrink a cache's default budget, a quarter of the memory. */
	return !doctor->need && limit < doctor->usable_memory / 4 ? STATUS_WARN : STATUS_OK;
}

static enum status check_memlock(struct doctor *doctor)
{
	const struct mrw_process *process = doctor->chain;
	enum status status = judge(doctor, process->soft);
	bool soft_only = judge(doctor, process->hard) < status;
	const char *code = "enough", *verdict = "";
	bool multiplied = doctor->devices > 1 && doctor->need != MRW_UNLIMITED;
	char requested[128] = "";

	if (status == STATUS_FAIL)
		verdict = soft_only ? ": the soft limit is too low" : ": the hard limit is too low";
	else if (status == STATUS_WARN && process->soft <= TOO_LOW_FOR_SOME_STACKS)
		verdict =
			": an MPI job may not start, and large transfers will fail or go uncached";
	else if (status == STATUS_WARN)
		verdict = ": large transfers will fail or go uncached";
	if (status != STATUS_OK)
		code = soft_only ? "soft-limit" : "hard-limit";
	if (multiplied)
		snprintf(requested, sizeof(requested),
			 ", requested %s, which on %u devices takes %s",
			 mrw_size_text(doctor->need), doctor->devices,
			 mrw_size_text(total_need(doctor)));
	else if (doctor->need)
		snprintf(requested, sizeof(requested), ", requested %s",
			 mrw_size_text(doctor->need));

	report_add(&doctor->report, status, "memlock", code, "soft %s, hard %s, pinned %s%s%s",
		   mrw_size_text(process->soft), mrw_size_text(process->hard),
		   mrw_size_text(process->pinned), requested, verdict);
	report_number(&doctor->report, "soft", process->soft);
	report_number(&doctor->report, "hard", process->hard);
	report_number(&doctor->report, "pinned", process->pinned);
	report_number(&doctor->report, "requested", doctor->need);
	if (multiplied)
		report_number(&doctor->report, "devices", doctor->devices);
	if (status == STATUS_OK)
		return status;

	if (soft_only) {
		report_fix(&doctor->report, "The hard limit has room, so this needs no privilege. "
					    "Before the program, in the job script, run:");
		report_fix_line(&doctor->report, "ulimit -S -l hard");
	}
	check_origin(doctor, status, soft_only);
	return status;
}

/*
 * Whether someone has reduced the process's bounding set, as a container runtime does. An ordinary
 * process has every capability in that set.
 */
static bool bounding_set_was_chosen(const struct mrw_process *process)
{
	uint64_t last;

	return mrw_read_number("/proc/sys/kernel/cap_last_cap", "", &last) && last < 63 &&
	       process->cap_bounding != (2ULL << last) - 1;
}

static void check_capability(struct doctor *doctor, bool limit_is_low)
{
	enum status status = limit_is_low ? STATUS_NOTE : STATUS_OK;
	const struct mrw_process *process = doctor->chain;
	struct report *report = &doctor->report;

	if (process->soft == MRW_UNLIMITED) {
		report_add(report, STATUS_OK, "capability", "not-needed",
			   "there is no limit for CAP_IPC_LOCK to lift");
	} else if (doctor->exempt) {
		report_add(report, STATUS_NOTE, "capability", "effective",
			   "CAP_IPC_LOCK lifts the limit for this process; "
			   "jobs that lack it are still bound");
	} else if (process->cap_effective & IPC_LOCK) {
		report_add(report, status, "capability", "user-namespace",
			   "the limit still applies: CAP_IPC_LOCK is held only inside a user "
			   "namespace, and the kernel honours it in the initial one alone");
		if (limit_is_low)
			report_fix(report, "Raise the limit of whatever starts the namespace.");
	} else if (process->cap_permitted & IPC_LOCK) {
		report_add(report, status, "capability", "permitted-only",
			   "the limit still applies: CAP_IPC_LOCK is permitted but not effective");
		if (limit_is_low)
			report_fix(report, "Give the program cap_ipc_lock=ep, or raise the limit.");
	} else if (process->cap_bounding & IPC_LOCK) {
		report_add(report, status, "capability", "bounding-only",
			   "the limit still applies: CAP_IPC_LOCK is only in the bounding set, "
			   "which grants nothing");
		if (limit_is_low && bounding_set_was_chosen(process))
			report_fix(
				report,
				"A capability added to a container reaches only its root user. "
				"Raise the limit, or give the program cap_ipc_lock=ep with setcap.");
	} else {
		report_add(report, status, "capability", "absent",
			   "the limit applies: the process does not have CAP_IPC_LOCK");
	}
}

static char *describe_limit(const struct configured_limit *limit, const char *type)
{
	if (!limit->rank)
		return plain_text("no %s limit", type);
	if (limit->bytes == MRW_UNLIMITED)
		return plain_text("%s unlimited (%s)", type, limit->place);
	return plain_text("%s %" PRIu64 ", which is in KiB and means %s (%s)", type,
			  limit->bytes / 1024, mrw_size_text(limit->bytes), limit->place);
}

static char *describe_limits(const struct limits_conf *conf)
{
	char *soft, *hard, *both;

	if (conf->soft.rank && conf->hard.rank && !strcmp(conf->soft.place, conf->hard.place))
		return describe_limit(&conf->soft, "memlock");
	soft = describe_limit(&conf->soft, "soft");
	hard = describe_limit(&conf->hard, "hard");
	both = plain_text("%s and %s", soft, hard);
	free(soft);
	free(hard);
	return both;
}

static void compare_limits_conf(struct doctor *doctor, bool limit_is_low)
{
	const struct limits_conf *conf = &doctor->conf;
	const struct mrw_process *process = doctor->chain;
	uint64_t hard = conf->hard.rank ? conf->hard.bytes : process->hard;
	uint64_t soft = MIN(conf->soft.rank ? conf->soft.bytes : process->soft, hard);
	struct report *report = &doctor->report;
	char *configured = describe_limits(conf);

	if (soft == process->soft && hard == process->hard)
		report_add(report, limit_is_low ? STATUS_NOTE : STATUS_OK, "limits.conf", "agrees",
			   "user '%s' gets %s", conf->user, configured);
	else
		report_add(report, limit_is_low ? STATUS_WARN : STATUS_NOTE, "limits.conf",
			   "disagrees",
			   "user '%s' should get %s, but soft %s and hard %s are in force: "
			   "the file applies only when pam_limits opens a new session",
			   conf->user, configured, mrw_size_text(process->soft),
			   mrw_size_text(process->hard));
	free(configured);

	if (conf->soft.rank) {
		report_number(report, "soft", conf->soft.bytes);
		report_string(report, "soft_place", conf->soft.place);
	}
	if (conf->hard.rank) {
		report_number(report, "hard", conf->hard.bytes);
		report_string(report, "hard_place", conf->hard.place);
	}
	if (limit_is_low && (!conf->soft.rank || !conf->hard.rank))
		report_fix(report, "Write '-' as the type, which sets both limits.");
}

static void check_limits_conf(struct doctor *doctor, bool limit_is_low)
{
	const struct limits_conf *conf = &doctor->conf;
	struct report *report = &doctor->report;

	if (conf->waiver)
		report_add(
			report, STATUS_NOTE, "limits.conf", "waived",
			"%s exempts user '%s' from every line, so a login keeps the inherited limit",
			conf->waiver, conf->user);
	else if (!conf->soft.rank && !conf->hard.rank)
		report_add(report, limit_is_low ? STATUS_NOTE : STATUS_OK, "limits.conf", "unset",
			   "no memlock line applies to user '%s'", conf->user);
	else
		compare_limits_conf(doctor, limit_is_low);

	for (size_t i = 0; i < conf->problem_count; i++) {
		report_add(report, STATUS_WARN, "limits.conf", "bad-line", "%s: %s",
			   conf->problems[i].place, conf->problems[i].text);
		report_string(report, "place", conf->problems[i].place);
	}
}

static void check_memory(struct doctor *doctor)
{
	bool fails = doctor->need != MRW_UNLIMITED && doctor->need > doctor->usable_memory;

	report_add(&doctor->report, fails ? STATUS_FAIL : STATUS_OK, "memory",
		   fails ? "too-small" : "enough", "the node and the memory cgroup allow %s%s",
		   mrw_size_text(doctor->usable_memory), fails ? ", less than requested" : "");
	report_number(&doctor->report, "limit", doctor->usable_memory);
	if (fails)
		report_fix(&doctor->report,
			   "Give the job more memory, or register less at a time.");
}

/* @step is how much of @limit one registration may take. */
static enum status judge_use(uint64_t used, uint64_t limit, uint64_t step, const char **code)
{
	if (used + step > limit) {
		*code = "full";
		return STATUS_FAIL;
	}
	if (used >= limit - limit / 10) {
		*code = "nearly-full";
		return STATUS_WARN;
	}
	*code = "enough";
	return STATUS_OK;
}

static void check_map_count(struct doctor *doctor)
{
	struct report *report = &doctor->report;
	uint64_t count, limit;
	enum status status;
	const char *code;

	if (!mrw_read_map_count(doctor->chain->thread, &count, &limit)) {
		report_add(report, STATUS_NOTE, "map-count", "hidden",
			   "only its owner and root can count the process's mappings");
		return;
	}
	status = judge_use(count, limit, MRW_MAPPINGS_PER_REGION, &code);
	report_add(report, status, "map-count", code,
		   "%" PRIu64 " mappings, and vm.max_map_count is %" PRIu64, count, limit);
	report_number(report, "used", count);
	report_number(report, "limit", limit);
	if (status == STATUS_OK)
		return;
	report_fix(report, "The fork-safe mode of libibverbs (RDMAV_FORK_SAFE) splits a mapping "
			   "for each region. Turn it off, or raise the limit as root:");
	report_fix_line(report, "sysctl -w vm.max_map_count=%" PRIu64, MAX(limit * 2, 1 << 20));
}

static void check_rdma_cgroup(struct doctor *doctor)
{
	struct report *report = &doctor->report;
	struct mrw_rdma_quota quota;
	enum status status;
	const char *code;

	if (!mrw_cgroup_rdma_quota(doctor->chain->thread, &quota))
		return;
	status = judge_use(quota.used, quota.limit, 1, &code);
	if (status == STATUS_OK && quota.limit - quota.used < FEW_RDMA_OBJECTS) {
		status = STATUS_WARN;
		code = "nearly-full";
	}
	report_add(report, status, "rdma-cgroup", code,
		   "%" PRIu64 " of the %" PRIu64 " objects allowed on %s are in use", quota.used,
		   quota.limit, quota.device);
	report_number(report, "used", quota.used);
	report_number(report, "limit", quota.limit);
	report_string(report, "device", quota.device);
	if (status != STATUS_OK)
		report_fix(report, "Raise hca_object in %s.", quota.file);
}

void check_limits(struct doctor *doctor)
{
	const struct mrw_process *process = doctor->chain;
	bool limit_is_low;

	doctor->exempt = process->cap_effective & IPC_LOCK &&
			 mrw_in_initial_user_namespace(process->thread);
	doctor->usable_memory = mrw_usable_memory_of(process->thread);
	doctor->devices = (doctor->need ? count_active_devices(doctor) : 0) ?: 1;

	limit_is_low = check_memlock(doctor) != STATUS_OK;
	check_limits_conf(doctor, limit_is_low);
	check_capability(doctor, limit_is_low);
	check_memory(doctor);
	check_map_count(doctor);
	check_rdma_cgroup(doctor);
}
