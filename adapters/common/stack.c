// SPDX-License-Identifier: MIT
/* The table of stacks, their states, and the lines that tell users about them. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cause.h"
#include "base/job.h"
#include "base/log.h"
#include "common/stack.h"
#include "preload.h"

#define TEXT_SIZE 960

#define FORMAT_INTO(text, fmt)                            \
	do {                                              \
		va_list args;                             \
		va_start(args, fmt);                      \
		vsnprintf(text, sizeof(text), fmt, args); \
		va_end(args);                             \
	} while (0)

#define VARIABLES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The id comes last, because gcc 8 warns of missing fields if a compound literal does. */
struct stack stacks[MRW_STACKS] = {
	[MRW_STACK_VERBS] = { .id = MRW_STACK_VERBS },
	[MRW_STACK_LIBFABRIC] = {
		.library = "libfabric.",
		.registrar = "libfabric",
		.fingerprint = "mr_cache_max_count",
		.evicts_on_failure = true,
		.switches = VARIABLES("FI_MR_CACHE_MONITOR"),
		.limits = VARIABLES("FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MAX_SIZE"),
		.id = MRW_STACK_LIBFABRIC,
	},
	[MRW_STACK_UCX] = {
		.library = "libucp",
		.registrar = "libuct",
		.fingerprint = "ucp_rcache",
		.switches = VARIABLES("UCX_RCACHE_ENABLE", "UCX_MEM_EVENTS", "UCX_IB_REG_METHODS"),
		.limits = VARIABLES("UCX_RCACHE_MAX_SIZE", "UCX_RCACHE_MAX_REGIONS",
				    "UCX_IB_RCACHE_MAX_SIZE", "UCX_IB_RCACHE_MAX_REGIONS"),
		.id = MRW_STACK_UCX,
	},
	[MRW_STACK_OPENMPI] = {
		.switches = VARIABLES("OMPI_MCA_mpi_leave_pinned", "OMPI_MCA_opal_leave_pinned",
				      "OMPI_MCA_memory"),
		.id = MRW_STACK_OPENMPI,
	},
};

bool calls_mpi;

void publish_figures(bool urgent)
{
	struct process *process = the_process;

	if (!mrw_figures_are_due(&process->figures_writer) && !urgent)
		return;
	for_each_stack(stack)
		figures_of(stack->id)->state = stack->state;
	mrw_figures_write(&process->figures_writer, &process->figures);
}

void stack_announce(struct stack *stack, const char *version)
{
	lock_process();
	store_relaxed(&stack->announced, true);
	if (!*stack->state.version && *version)
		snprintf(stack->state.version, sizeof(stack->state.version), "%s", version);
	unlock_process();
}

static void say(const struct stack *stack, const char *rank, const char *text)
{
	bool for_node = mrw_log_for_node(!rank);

	mrw_log(MRW_LOG_WARN, "%s%s%s%s%s%s: %s", rank && *rank ? "rank " : "", rank ?: "",
		rank && *rank ? ": " : "", mrw_stack_name(stack->id),
		*stack->state.version ? " " : "", stack->state.version, text);
	mrw_log_for_node(for_node);
}

void stack_warn(const struct stack *stack, const char *fmt, ...)
{
	char text[TEXT_SIZE];

	FORMAT_INTO(text, fmt);
	say(stack, mrw_rank() ?: "", text);
}

void stack_warn_node(const struct stack *stack, const char *fmt, ...)
{
	char text[TEXT_SIZE];

	FORMAT_INTO(text, fmt);
	say(stack, NULL, text);
}

/* Record the stack's state. It can only get worse, so a later success never hides a problem. */
static void set_state(struct stack *stack, enum mrw_hooks hooks, enum mrw_verdict verdict,
		      const char *reason)
{
	lock_process();
	if (hooks > stack->state.hooks || verdict > stack->state.verdict) {
		stack->state.hooks = hooks;
		stack->state.verdict = verdict;
		snprintf(stack->state.reason, sizeof(stack->state.reason), "%.*s",
			 (int)sizeof(stack->state.reason) - 1, reason);
	}
	if (hooks != MRW_HOOKS_STOCK) {
		store_relaxed(&stack->served, true);
		stack->has_own_limit = first_variable_set(stack->limits);
	}
	stack->state.counts_hits |= hooks == MRW_HOOKS_REPLACED;
	publish_figures(true);
	unlock_process();
}

void stack_counts_rescues(struct stack *stack)
{
	lock_process();
	stack->state.counts_rescues = true;
	unlock_process();
}

void stack_replaced(struct stack *stack)
{
	set_state(stack, MRW_HOOKS_REPLACED, MRW_PROTECTED, "");
}

void stack_added(struct stack *stack, const char *reason)
{
	set_state(stack, MRW_HOOKS_ADDED, MRW_PROTECTED, reason);
}

static void leave_alone(struct stack *stack, const char *reason)
{
	set_state(stack, MRW_HOOKS_STOCK, MRW_NOT_PROTECTED, reason);
	if (!this_process()->settings.run_strict)
		return;
	/* Every rank prints this, since the launcher may kill the others as soon as one exits. */
	stack_warn(stack, STRICT_LINE, reason);
	_exit(EXIT_CANNOT_PREPARE);
}

void stack_left_alone(struct stack *stack, const char *fmt, ...)
{
	char reason[TEXT_SIZE];

	FORMAT_INTO(reason, fmt);
	leave_alone(stack, reason);
	stack_warn_node(stack, "not protected: %s", reason);
}

void stack_uncached(struct stack *stack, const char *fmt, ...)
{
	char reason[TEXT_SIZE];

	FORMAT_INTO(reason, fmt);
	/* No key goes stale where none is cached. */
	set_state(stack, MRW_HOOKS_STOCK, MRW_PROTECTED, reason);
	store_relaxed(&stack->uncached, true);
	stack_warn_node(stack, "runs uncached: %s", reason);
}

bool stack_has_module(struct stack *stack)
{
	const struct process *process = this_process();
	const char *variable = process->settings.uncached_by;

	if (process->settings.uncached) {
		stack_uncached(stack, "%s is %s", variable,
			       strcmp(variable, "MRWATCH_MODE") ? "0" : "uncached");
	} else if (!has_module()) {
		bool for_node = mrw_log_for_node(true);

		leave_alone(stack, process->no_module.text);
		mrw_log(MRW_LOG_WARN, NO_MODULE_LINE, process->no_module.text);
		mrw_log_for_node(for_node);
	}
	return has_module();
}

static const char *watch_error_text(int error)
{
	switch (-error) {
	case EFAULT:
	case EMEDIUMTYPE:
		return "this kind of memory cannot be watched";
	case ENOSPC:
	case EMLINK:
	case EDQUOT:
		return "a cap on watches is reached";
	case EBADF:
	case ENOTTY:
		return "the program has closed the descriptor of the device";
	default:
		return NULL;
	}
}

void stack_cannot_watch(const struct stack *stack, const void *addr, size_t len, int error)
{
	/* These errors mean that the range was changing just then. They merit no warning. */
	bool passing = error == -ESTALE || error == -EAGAIN || error == -ENOENT;

	mrw_log(MRW_LOG_DEBUG, "cannot watch %zu bytes at %p: %s", len, addr,
		mrw_error_text(error));
	if (!passing && load_relaxed(&stack->served))
		stack_warn_node(stack, "some buffers stay uncached: %s",
				watch_error_text(error) ?: mrw_error_text(error));
}

const char *first_variable_set(const char *const *names)
{
	for (; names && *names; names++) {
		const char *value = secure_getenv(*names);

		if (value && *value)
			return *names;
	}
	return NULL;
}

bool any_stack_is_served(void)
{
	for_each_stack(stack)
		if (load_relaxed(&stack->served))
			return true;
	return false;
}
