// SPDX-License-Identifier: MIT
/* Finding the cause of a failed registration or queue, and giving it one line. */
#include <errno.h>
#include <string.h>

#include <mrwatch/verbs.h>

#include "base/cause.h"
#include "base/limits.h"
#include "base/text.h"
#include "diagnosis/origin.h"
#include "registrations/room.h"
#include "verbs/failures.h"

/*
 * While a stack is probing the device it expects some queues to fail. We then blame the
 * locked-memory limit only if no more than this much of it is left.
 */
#define NEAR_LIMIT (1 << 20)

_Static_assert(MRW_FIGURES_CAUSES <= 32, "causes_said has a bit for each cause");

static bool is_memlock(unsigned int code)
{
	return code == MRW_CAUSE_MEMLOCK_SOFT || code == MRW_CAUSE_MEMLOCK_HARD ||
	       code == MRW_CAUSE_MEMLOCK_ZERO;
}

static bool is_shortage(unsigned int code)
{
	return is_memlock(code) || code == MRW_CAUSE_NO_MEMORY || code == MRW_CAUSE_RDMA_CGROUP ||
	       code == MRW_CAUSE_DEVICE_ENTRIES || code == MRW_CAUSE_MAP_COUNT;
}

/* Is the stack still finding out what the devices can do? */
static bool is_probing(const struct stack *stack)
{
	return stack == UCX ? this_thread.ucx.context != NULL :
			      stack == LIBFABRIC && !load_relaxed(&stack->announced);
}

/* Returns whether this is the process's first failure of that cause. */
static bool count_failure(const struct stack *stack, unsigned int code)
{
	struct process *process = lock_process();
	bool first;

	if (code >= MRW_FIGURES_CAUSES)
		code = MRW_CAUSE_UNKNOWN;
	first = !(process->causes_said & 1U << code);
	process->causes_said |= 1U << code;
	figures_of(stack->id)->counters.failures[code]++;
	publish_figures(first);
	unlock_process();
	return first;
}

static void say(const struct stack *stack, const char *action, const struct mrw_cause *cause)
{
	const char *own_fix = strrchr(cause->text, ';');
	char fix[320] = "";

	if (is_memlock(cause->code) && cause->limit == cause->hard_limit &&
	    !mrw_describe_memlock_origin(fix, sizeof(fix)))
		*fix = '\0';
	if (cause->code == MRW_CAUSE_READ_ONLY && stack == LIBFABRIC)
		strcpy(fix, "libfabric's cache asks to write to every buffer, so make this one "
			    "writable, or set FI_MR_CACHE_MAX_COUNT=0");
	/* If we have a more specific fix, it replaces the one at the end of the cause's text. */
	stack_warn(stack, "cannot %s (%s): %.*s%s%s", action, mrw_cause_name(cause->code),
		   (int)(*fix && own_fix ? (size_t)(own_fix - cause->text) : sizeof(cause->text)),
		   cause->text, *fix ? "; " : "", fix);
}

/* Whether the failed call was only a stack's test for a feature, which merits no warning. */
static bool tests_for_a_feature(const struct request *request, int error)
{
	if (request->dmabuf)
		return error != ENOMEM && error != EAGAIN;
	return !request->len || (!request->addr && request->access & IBV_ACCESS_ON_DEMAND) ||
	       (request->access & IBV_ACCESS_ON_DEMAND && (error == EOPNOTSUPP || error == EINVAL));
}

static void find_cause(const struct failure *failure, struct mrw_cause *cause)
{
	const struct request *request = &failure->request;
	bool was_in_verbs = this_thread.in_verbs;

	/* Finding the cause may register a page, which our wrappers must not count. */
	this_thread.in_verbs = true;
	*cause = (struct mrw_cause){ .size = sizeof(*cause) };
	if (request->dmabuf)
		mrw_cause_set(cause, MRW_CAUSE_UNKNOWN, failure->error,
			      "the driver refuses a dma-buf of %s (%s); see the kernel log",
			      mrw_size_text(request->len), mrw_error_text(failure->error));
	else if (request->again && failure->error == EOPNOTSUPP)
		mrw_cause_set(cause, MRW_CAUSE_BAD_ARGUMENT, failure->error,
			      "%s cannot re-register a region at a new address; deregister it, and "
			      "register the new range",
			      ibv_get_device_name(request->pd->context->device));
	else
		mrw_verbs_explain(request->pd, request->addr, request->len, request->access,
				  failure->error, cause);
	this_thread.in_verbs = was_in_verbs;
}

/* Finding a cause reads /proc and a stack may retry very often, so the answer is remembered. */
static unsigned int cause_of(struct failure *failure)
{
	struct mrw_cause cause;

	if (failure->cause == MRW_CAUSE_NONE) {
		find_cause(failure, &cause);
		failure->cause = cause.code;
	}
	return failure->cause;
}

bool failure_was_shortage(void)
{
	struct failure *failure = &this_thread.failure;

	if (!failure->pending || !is_shortage(cause_of(failure)))
		return false;
	room_note_shortage(failure->cause);
	return true;
}

void settle_failure(bool failed)
{
	struct failure *failure = &this_thread.failure;
	const struct stack *stack = &stacks[failure->stack];
	struct mrw_cause cause;
	int saved = errno;
	bool shortage = failed && failure_was_shortage();

	if (failed && (shortage || !is_probing(stack)) && count_failure(stack, cause_of(failure))) {
		find_cause(failure, &cause);
		say(stack, "register memory", &cause);
	}
	failure->pending = false;
	errno = saved;
}

void explain_registration(const struct stack *stack, const struct request *request, int error)
{
	struct failure *last = &this_thread.failure;

	/* A flush registers only our bait, and has done its work even if that fails. */
	if (this_thread.flushing || tests_for_a_feature(request, error))
		return;
	if (last->error != error || last->request.addr != request->addr ||
	    last->request.len != request->len)
		last->cause = MRW_CAUSE_NONE;
	*last = (struct failure){ *request, stack->id, error ?: EIO, last->cause, true };
	if (!this_thread.in_look_up)
		settle_failure(true);
}

/* The driver does not say how much a queue needed, so a limit can only be the likely cause. */
static bool blame_memlock(struct mrw_cause *cause, int error, bool probing)
{
	struct mrw_memlock lock;

	mrw_read_memlock(&lock);
	if (lock.exempt || lock.soft >= mrw_usable_memory() || (error == EPERM && lock.soft) ||
	    (probing && lock.soft > lock.pinned + NEAR_LIMIT))
		return false;
	mrw_cause_set(
		cause, lock.soft < lock.hard ? MRW_CAUSE_MEMLOCK_SOFT : MRW_CAUSE_MEMLOCK_HARD,
		error,
		"queues are pinned too, and this one probably exceeds the locked-memory limit "
		"of %s, with %s already pinned%s",
		mrw_size_text(lock.soft), mrw_size_text(lock.pinned),
		lock.soft < lock.hard ? "; raise it with 'ulimit -S -l hard'" : "");
	cause->limit = lock.soft;
	cause->hard_limit = lock.hard;
	return true;
}

static bool blame_cgroup(struct mrw_cause *cause)
{
	mrw_explain(cause, 1, 0, EAGAIN, cause);
	return cause->code == MRW_CAUSE_RDMA_CGROUP && !(cause->flags & MRW_CAUSE_UNCERTAIN);
}

void explain_queue(const struct stack *stack, const char *action, int error)
{
	struct mrw_cause cause = { .size = sizeof(cause) };
	bool blamed = false;

	if (error == ENOMEM || error == EPERM)
		blamed = blame_memlock(&cause, error, is_probing(stack));
	else if (error == EAGAIN)
		blamed = blame_cgroup(&cause);
	if (!blamed)
		return;
	room_note_shortage(cause.code);
	if (count_failure(stack, cause.code))
		say(stack, action, &cause);
}

bool explain_queue_size(const struct stack *stack, struct ibv_context *device, int entries)
{
	struct mrw_cause cause = { .size = sizeof(cause) };
	struct ibv_device_attr attr;

	if (ibv_query_device(device, &attr) || entries <= attr.max_cqe)
		return false;
	mrw_cause_set(&cause, MRW_CAUSE_BAD_ARGUMENT, EINVAL,
		      "%d entries is more than the %d that %s allows; ask for fewer", entries,
		      attr.max_cqe, ibv_get_device_name(device->device));
	if (count_failure(stack, cause.code))
		say(stack, "create a completion queue", &cause);
	return true;
}
