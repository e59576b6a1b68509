// SPDX-License-Identifier: MIT
/* The lines that MRWATCH_REPORT asks for, at exit. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/job.h"
#include "base/log.h"
#include "common/loader.h"
#include "common/stack.h"

struct line {
	char text[1024];
};

static void STACK_PRINTF(2) append(struct line *line, const char *fmt, ...)
{
	size_t len = strlen(line->text);
	va_list args;

	va_start(args, fmt);
	vsnprintf(line->text + len, sizeof(line->text) - len, fmt, args);
	va_end(args);
}

static void append_figures(struct line *line, const struct mrw_stack_figures *figures)
{
	const struct mrw_counters *counters = &figures->counters;

	append(line, " registrations=%" PRIu64 " failures=%" PRIu64, counters->registrations,
	       mrw_count_failures(counters));
	for (unsigned int cause = 0; cause < MRW_FIGURES_CAUSES; cause++)
		if (counters->failures[cause])
			append(line, " failures.%s=%" PRIu64, mrw_cause_name(cause),
			       counters->failures[cause]);
	append(line, " pinned=%" PRIu64 " peak_pinned=%" PRIu64, figures->pinned,
	       figures->peak_pinned);
	if (figures->state.counts_hits)
		append(line, " hits=%" PRIu64, counters->hits);
	if (counters->unseen)
		append(line, " unseen=%" PRIu64, counters->unseen);
}

static bool is_library_of(const struct object *object, void *stack)
{
	const char *prefix = ((const struct stack *)stack)->library;

	return !strncmp(basename(object->path), prefix, strlen(prefix));
}

static void report_stack(const struct stack *stack, const struct mrw_stack_figures *figures,
			 const struct process *process)
{
	const struct mrw_counters *counters = &figures->counters;
	bool registered = counters->registrations || counters->unseen ||
			  mrw_count_failures(counters);
	bool plain = stack == VERBS;
	struct line line = { "" };

	if (stack->state.hooks == MRW_HOOKS_UNUSED && !registered &&
	    (plain || !mrw_rank() || library_role != ROLE_PRELOAD ||
	     !find_object(is_library_of, (void *)stack)))
		return;
	if (mrw_rank())
		append(&line, "rank %.32s: ", mrw_rank());
	append(&line, "%s", mrw_stack_name(stack->id));
	if (stack->state.hooks != MRW_HOOKS_UNUSED && *stack->state.version)
		append(&line, " %s", stack->state.version);

	if (stack->state.hooks == MRW_HOOKS_STOCK || (plain && !process->device.ring))
		append(&line, ": inactive: %s%s", plain ? "no monitor" : stack->state.reason,
		       registered ? "; hooks=stock" : "");
	else if (stack->state.hooks == MRW_HOOKS_UNUSED && !plain)
		append(&line, ": unused%s", registered ? ":" : "");
	else
		append(&line,
		       ": active: watched=%" PRIu64 " invalidated=%" PRIu64 " unwatched=%" PRIu64,
		       counters->watched, counters->invalidated, counters->unwatched);

	if (stack->state.hooks == MRW_HOOKS_REPLACED || stack->state.hooks == MRW_HOOKS_ADDED)
		append(&line, " hooks=%s", mrw_hooks_name(stack->state.hooks));
	if (registered)
		append_figures(&line, figures);
	if (stack->state.hooks == MRW_HOOKS_ADDED && *stack->state.reason)
		append(&line, " (%s)", stack->state.reason);
	mrw_log_requested(line.text);
}

__attribute__((destructor)) static void report(void)
{
	struct process *process = load_acquire(&the_process);

	if (load_acquire(&process->started)) {
		lock_process();
		process->figures.exited = true;
		publish_figures(true);
		unlock_process();
	}
	/* A forked child that used no RDMA must not report its parent's stacks. */
	if (!process->changes || !mrw_report_is_wanted() || stands_aside())
		return;
	for_each_stack(stack)
		report_stack(stack, figures_of(stack->id), process);
}
