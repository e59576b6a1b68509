// SPDX-License-Identifier: MIT
/* Prints a sample as the three tables of "mrwatch stat": watches, stacks and totals. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include <mrwatch/cause.h>

#include "base/text.h"
#include "sample.h"

/* Without --all, show at most this many killed processes, or they would bury the running ones. */
#define MAX_KILLED 32
#define INDENT "        "

static const struct {
	const char *heading;
	bool bytes;
} columns[CONTEXT_COUNTERS] = {
	[WATCHES] = { "WATCHES", false },
	[WATCHED_BYTES] = { "WATCHED", true },
	[PINNED_BYTES] = { "PINNED", true },
	[EVENTS] = { "EVENTS", false },
	[LOST_EVENTS] = { "LOST", false },
	[REVALIDATIONS] = { "REVALID", false },
	[FAILED_REVALIDATIONS] = { "FAILED", false },
};

static void print_row(const struct row *row)
{
	printf("%7d %-7s", row->process.pid, row->usage.device);
	for (size_t i = 0; i < CONTEXT_COUNTERS; i++) {
		if (columns[i].bytes)
			printf(" %11s", mrw_size_text(row->usage.values[i]));
		else
			printf(" %8" PRIu64, row->usage.values[i]);
	}
	printf(" %s\n", row->process.name);
}

static void print_contexts(const struct sample *sample, const struct view *view)
{
	bool any = false;

	printf("%7s %-7s", "PID", "DEVICE");
	for (size_t i = 0; i < CONTEXT_COUNTERS; i++)
		printf(" %*s", columns[i].bytes ? 11 : 8, columns[i].heading);
	puts(" NAME");
	for (size_t i = 0; i < sample->row_count; i++) {
		const struct row *row = &sample->rows[i];

		if (row->usage.contexts && view_has(view, row->process.pid, row->record)) {
			print_row(row);
			any = true;
		}
	}
	if (any)
		return;
	fflush(stdout);
	if (!sample->module_is_loaded)
		fputs("The module is not loaded; see 'mrwatch doctor'.\n", stderr);
	else if (sample->hidden_processes)
		fputs("Only root sees the processes of other users.\n", stderr);
}

static void print_counter_headings(void)
{
	printf(" %8s %8s %10s %8s %8s %11s", "REGS", "FAILURES", "HITS", "CHANGES", "RESCUES",
	       "PINNED");
}

static void print_number_or_dash(int width, uint64_t number, bool is_known)
{
	if (is_known)
		printf(" %*" PRIu64, width, number);
	else
		printf(" %*s", width, "-");
}

static void print_counters(const struct mrw_counters *counters, bool with_hits, bool with_rescues,
			   uint64_t pinned)
{
	printf(" %8" PRIu64 " %8" PRIu64, counters->registrations, mrw_count_failures(counters));
	print_number_or_dash(10, counters->hits, with_hits);
	printf(" %8" PRIu64, counters->invalidated);
	print_number_or_dash(8, counters->rescues, with_rescues);
	printf(" %11s", mrw_size_text(pinned));
}

static void print_failures(const struct mrw_counters *counters)
{
	const char *before = INDENT "failures: ";

	if (!mrw_count_failures(counters))
		return;
	for (unsigned int cause = 0; cause < MRW_FIGURES_CAUSES; cause++) {
		if (counters->failures[cause]) {
			printf("%s%" PRIu64 " %s", before, counters->failures[cause],
			       mrw_cause_name(cause));
			before = ", ";
		}
	}
	putchar('\n');
}

static const char *or_dash(const char *text)
{
	return *text ? text : "-";
}

static void print_stack(const struct record *record, enum mrw_stack_id id, int job_width)
{
	const struct mrw_process_figures *figures = &record->figures;
	const struct mrw_stack_figures *stack = &figures->stacks[id];
	const char *why_not = mrw_why_unprotected(stack), *reason = why_not ?: stack->state.reason;

	printf("%7d %-7s %-*s %5s %-9s %-13s", figures->pid, fate_name(record->fate), job_width,
	       or_dash(figures->job), or_dash(figures->rank), mrw_stack_name(id),
	       why_not ? "not protected" : "protected");
	print_counters(&stack->counters, stack->state.counts_hits, stack->state.counts_rescues,
		       stack->pinned);
	printf(" %11s %s\n", mrw_size_text(stack->peak_pinned), figures->name);
	if (*reason)
		printf(INDENT "%s%s%s: %s\n", mrw_stack_name(id), *stack->state.version ? " " : "",
		       stack->state.version, reason);
	if (stack->counters.lost_while_held)
		printf(INDENT "lost their pages while held: %" PRIu64 "\n",
		       stack->counters.lost_while_held);
	print_failures(&stack->counters);
}

static bool is_shown(const struct record *record, const struct view *view)
{
	for (int id = 0; id < MRW_STACKS; id++)
		if (mrw_stack_is_of_note(&record->figures.stacks[id]))
			return view_has(view, record->figures.pid, record);
	return false;
}

static void print_stacks(const struct records *records, const struct view *view)
{
	size_t job_width = 0, killed = 0;

	for (size_t i = 0; i < records->count; i++)
		if (is_shown(&records->list[i], view))
			job_width = MAX(job_width,
					MAX(strlen(records->list[i].figures.job), strlen("JOB")));
	if (!job_width)
		return;
	printf("\n%7s %-7s %-*s %5s %-9s %-13s", "PID", "STATE", (int)job_width, "JOB", "RANK",
	       "STACK", "VERDICT");
	print_counter_headings();
	printf(" %11s NAME\n", "PEAK");

	for (size_t i = 0; i < records->count; i++) {
		const struct record *record = &records->list[i];

		if (!is_shown(record, view) ||
		    (!view->all && record->fate == KILLED && ++killed > MAX_KILLED))
			continue;
		for (int id = 0; id < MRW_STACKS; id++)
			if (mrw_stack_is_of_note(&record->figures.stacks[id]))
				print_stack(record, id, (int)job_width);
	}
	if (killed > MAX_KILLED)
		printf(INDENT "and %zu more that were killed; --all shows them\n",
		       killed - MAX_KILLED);
}

static void print_totals(const struct sample *sample)
{
	bool any = false;

	for (int id = 0; id < MRW_STACKS; id++) {
		const struct total *total = &sample->totals[id];

		if (!total->counters.watched && !total->counters.registrations &&
		    !mrw_count_failures(&total->counters))
			continue;
		if (!any) {
			printf("\n%-9s %7s", "TOTAL", "RUNNING");
			print_counter_headings();
			putchar('\n');
			any = true;
		}
		printf("%-9s %7" PRIu64, mrw_stack_name(id), total->processes);
		print_counters(&total->counters, total->counters.hits, total->counters.rescues,
			       total->pinned);
		putchar('\n');
		print_failures(&total->counters);
	}
	if (any && sample->records.hidden_files) {
		fflush(stdout);
		fputs("Only root's totals include other users.\n", stderr);
	}
}

void print_sample_text(const struct sample *sample, const struct view *view)
{
	print_contexts(sample, view);
	print_stacks(&sample->records, view);
	if (!view->pid)
		print_totals(sample);
}
