// SPDX-License-Identifier: MIT
/*
 * mrw_verbs_explain(), which refines the cause from mrw_explain() by asking the device and checking
 * the access flags.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include <mrwatch/verbs.h>

#include "base/sized.h"
#include "verbs/rules.h"

static void __attribute__((format(printf, 4, 5)))
restate(struct mrw_cause *cause, enum mrw_cause_code code, unsigned int flags, const char *fmt, ...)
{
	va_list args;

	*cause = (struct mrw_cause){
		.size = sizeof(*cause),
		.code = code,
		.flags = flags,
		.error = cause->error,
		.addr = cause->addr,
		.len = cause->len,
	};
	va_start(args, fmt);
	vsnprintf(cause->text, sizeof(cause->text), fmt, args);
	va_end(args);
}

static void ask_device(struct mrw_cause *cause, struct ibv_pd *pd, unsigned int access)
{
	const char *name = ibv_get_device_name(pd->context->device);
	struct ibv_device_attr attr;

	if (ibv_query_device(pd->context, &attr))
		return;

	if (cause->error != ENOSPC && attr.max_mr_size && cause->len > attr.max_mr_size) {
		restate(cause, MRW_CAUSE_BAD_ARGUMENT, 0,
			"%" PRIu64 " bytes is more than the %" PRIu64
			" that %s allows in one region; register it in parts",
			cause->len, (uint64_t)attr.max_mr_size, name);
		cause->limit = attr.max_mr_size;
	} else if (cause->error == ENOSPC || probe(pd) == cause->error) {
		/*
		 * Other errors could also mean that the kernel is out of memory, or that the
		 * firmware has failed.
		 */
		bool unsure = cause->error != ENOSPC && cause->error != EINVAL;

		restate(cause, MRW_CAUSE_DEVICE_ENTRIES, unsure ? MRW_CAUSE_UNCERTAIN : 0,
			"%s refuses even one page, so its %d entries for regions are %sall in use; "
			"use fewer and larger regions, and see who has them with "
			"'rdma resource show mr'",
			name, attr.max_mr, unsure ? "probably " : "");
		cause->limit = attr.max_mr;
	} else if (cause->error == EINVAL) {
		restate(cause, MRW_CAUSE_BAD_ARGUMENT, MRW_CAUSE_UNCERTAIN,
			"%s has room for a region, so it probably rejects the access flags %#x; "
			"ask only for what it supports",
			name, access);
	}
}

static void refine(struct mrw_cause *cause, struct ibv_pd *pd, unsigned int access)
{
	int error = cause->error;
	bool open;

	/*
	 * mrw_explain() may have blamed io_uring's way of charging, if the process has a ring too.
	 * io_uring adds up all of a user's processes, but verbs charges this process alone.
	 */
	if (cause->code == MRW_CAUSE_MEMLOCK_USER)
		restate(cause, MRW_CAUSE_NO_MEMORY, MRW_CAUSE_UNCERTAIN,
			"the locked-memory limit has room, so the job, the kernel or the device "
			"probably ran out of memory; register less at a time, and see the kernel log");
	open = cause->flags & MRW_CAUSE_UNCERTAIN;

	if (error == EINVAL && lacks_local_write(access))
		restate(cause, MRW_CAUSE_BAD_ARGUMENT, 0,
			"remote write or atomic access needs local write access; "
			"add IBV_ACCESS_LOCAL_WRITE");
	else if (error == EOPNOTSUPP && cause->code == MRW_CAUSE_UNKNOWN)
		restate(cause, MRW_CAUSE_BAD_ARGUMENT, MRW_CAUSE_UNCERTAIN,
			"%s probably does not support the access flags %#x; "
			"ask only for what it supports",
			ibv_get_device_name(pd->context->device), access);
	else if (error == ENOSPC || (open && error == ENOMEM) ||
		 (cause->code == MRW_CAUSE_UNKNOWN && error != EFAULT))
		ask_device(cause, pd, access);
}

int mrw_verbs_explain(struct ibv_pd *pd, const void *addr, size_t len, unsigned int access,
		      int error, struct mrw_cause *cause)
{
	struct mrw_cause found = { .size = sizeof(found) };
	int saved = errno;

	if (!pd)
		return -EINVAL;
	mrw_explain(addr, len, access & WRITE_ACCESS ? MRW_EXPLAIN_WRITE : 0, error, &found);
	refine(&found, pd, access);
	errno = saved;
	return mrw_sized_out(cause, &found, sizeof(found),
			     mrw_size_through(struct mrw_cause, text));
}
