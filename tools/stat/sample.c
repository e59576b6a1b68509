// SPDX-License-Identifier: MIT
/* Takes a sample: reads the contexts and the files of figures, and matches them up by process. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"
#include "common/util.h"
#include "sample.h"

static bool maps_figures(const struct mrw_process *process)
{
	struct mrw_lines lines;
	const char *line;
	bool found = false;

	if (!mrw_lines_open(&lines, mrw_proc_path(process->thread, "maps")))
		return false;
	while (!found && (line = mrw_lines_next(&lines)))
		found = strstr(line, "/" MRW_FIGURES_PREFIX);
	mrw_lines_close(&lines);
	return found;
}

/*
 * Find the running process that wrote @record. The record's pid may be forged, or belong to another
 * PID namespace, so the process must also have the same user, and either the same name or a file of
 * figures mapped. The name is tried first, because reading a process's mappings takes its mmap
 * lock.
 */
static bool find_writer(const struct record *record, struct mrw_process *process)
{
	return record->fate == RUNNING && mrw_read_process(record->figures.pid, process) &&
	       process->uid == record->uid && !process->nested &&
	       (!strcmp(process->name, record->figures.name) || maps_figures(process));
}

static void attach(struct sample *sample, const struct record *record)
{
	struct mrw_process process;
	struct row *row;

	if (!find_writer(record, &process))
		return;
	for (size_t i = 0; i < sample->row_count; i++) {
		row = &sample->rows[i];
		if (row->process.pid == process.pid) {
			row->record = row->record ?: record;
			return;
		}
	}
	row = append(sample->rows, sample->row_count);
	*row = (struct row){ process, { .pid = process.pid, .device = "none" }, record };
}

static void add_to_totals(struct sample *sample, const struct record *record)
{
	for (int id = 0; record->fate == RUNNING && id < MRW_STACKS; id++) {
		const struct mrw_stack_figures *stack = &record->figures.stacks[id];
		struct total *total = &sample->totals[id];

		total->processes += stack_was_used(stack);
		total->pinned = add_figures(total->pinned, stack->pinned);
	}
}

static int by_process(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return ORDER(a->process.pid, b->process.pid) ?: strcmp(b->usage.device, a->usage.device);
}

bool sample_take(struct sample *sample, const char *state_dir, bool with_exited)
{
	struct usages usages = { 0 };
	struct mrw_process process;

	*sample = (struct sample){ .module_is_loaded = !access("/sys/module/mrwatch", F_OK) };
	if (!read_usages(&usages))
		return false;
	sample->hidden_processes = usages.hidden;
	for (size_t i = 0; i < usages.count; i++)
		if (mrw_read_process(usages.list[i].pid, &process))
			*append(sample->rows, sample->row_count) =
				(struct row){ process, usages.list[i], NULL };
	free(usages.list);

	read_records(&sample->records, state_dir, with_exited);
	for (int id = 0; id < MRW_STACKS; id++)
		sample->totals[id].counters = sample->records.totals[id];
	for (size_t i = 0; i < sample->records.count; i++) {
		attach(sample, &sample->records.list[i]);
		add_to_totals(sample, &sample->records.list[i]);
	}
	if (sample->row_count)
		qsort(sample->rows, sample->row_count, sizeof(*sample->rows), by_process);
	return true;
}

void sample_free(struct sample *sample)
{
	free(sample->rows);
	free(sample->records.list);
}

bool sample_has_row_for(const struct sample *sample, const struct record *record)
{
	for (size_t i = 0; record->fate == RUNNING && i < sample->row_count; i++)
		if (sample->rows[i].record == record)
			return true;
	return false;
}
