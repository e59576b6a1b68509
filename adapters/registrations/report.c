// SPDX-License-Identifier: MIT
/* The lines that MRWATCH_REPORT asks for, at exit: one for each stack that the process used. */
#include <inttypes.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/job.h"
#include "base/log.h"
#include "registrations/registrations.h"

static void print_figures(FILE *line, const struct mrw_stack_figures *figures)
{
	const struct mrw_counters *counters = &figures->counters;

	fprintf(line, "watched=%" PRIu64 " invalidated=%" PRIu64 " unwatched=%" PRIu64,
		counters->watched, counters->invalidated, counters->unwatched);
	if (figures->state.hooks != MRW_HOOKS_UNUSED)
		fprintf(line, " hooks=%s", mrw_hooks_name(figures->state.hooks));
	fprintf(line, " registrations=%" PRIu64 " failures=%" PRIu64, counters->registrations,
		mrw_count_failures(counters));
	for (unsigned int cause = 0; cause < MRW_FIGURES_CAUSES; cause++)
		if (counters->failures[cause])
			fprintf(line, " failures.%s=%" PRIu64, mrw_cause_name(cause),
				counters->failures[cause]);
	fprintf(line, " pinned=%" PRIu64 " peak_pinned=%" PRIu64, figures->pinned,
		figures->peak_pinned);
	if (figures->state.counts_hits)
		fprintf(line, " hits=%" PRIu64, counters->hits);
	if (counters->unseen)
		fprintf(line, " unseen=%" PRIu64, counters->unseen);
	if (figures->state.counts_rescues)
		fprintf(line, " rescues=%" PRIu64, counters->rescues);
	fprintf(line, " lost_while_held=%" PRIu64, counters->lost_while_held);
}

/*
 * Flush standard output, and start a new line if the program left one unfinished. exit() would
 * flush only after our report, which could then land in the middle of one of the program's lines.
 */
static void start_a_new_line(void)
{
	bool is_unfinished;

	if (ftrylockfile(stdout))
		return;
	is_unfinished = __fpending(stdout) && stdout->_IO_write_ptr[-1] != '\n';
	fflush(stdout);
	funlockfile(stdout);
	if (is_unfinished)
		dprintf(STDERR_FILENO, "\n");
}

static void report_stack(enum mrw_stack_id id, const struct mrw_stack_figures *figures)
{
	const struct mrw_stack_state *state = &figures->state;
	const char *why_not = mrw_why_unprotected(figures), *reason = why_not ?: state->reason;
	char text[1024] = "";
	FILE *line = fmemopen(text, sizeof(text) - 1, "w");

	if (!line)
		return;
	if (mrw_rank())
		fprintf(line, "rank %.32s: ", mrw_rank());
	fprintf(line, "%s%s%s: %sprotected", mrw_stack_name(id), *state->version ? " " : "",
		state->version, why_not ? "not " : "");
	fprintf(line, *reason ? " (%s): " : "%s: ", reason);
	print_figures(line, figures);
	fclose(line);
	start_a_new_line();
	mrw_log_requested(text);
}

__attribute__((destructor)) static void report(void)
{
	struct process *process = load_acquire(&the_process);

	/*
	 * A forked child that used no RDMA has not started, and must not report its parent's
	 * stacks.
	 */
	if (!load_acquire(&process->started))
		return;
	lock_process();
	collect_changes();
	process->figures.exited = true;
	publish_figures(true);
	unlock_process();
	if (!mrw_report_is_wanted() || process->figures_writer.is_awaited)
		return;
	for (int id = 0; id < MRW_STACKS; id++)
		if (mrw_stack_is_of_note(figures_of(id)))
			report_stack(id, figures_of(id));
}
