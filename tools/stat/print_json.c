// SPDX-License-Identifier: MIT
/* Prints a sample for "mrwatch stat --json". docs/stat.md describes the fields. */
#include <sys/utsname.h>
#include <time.h>

#include <mrwatch/cause.h>

#include "json/json.h"
#include "sample.h"

static const char *const counter_keys[CONTEXT_COUNTERS] = {
	[WATCHES] = "watches",
	[WATCHED_BYTES] = "watched_bytes",
	[PINNED_BYTES] = "pinned_bytes",
	[EVENTS] = "events",
	[LOST_EVENTS] = "lost_events",
	[REVALIDATIONS] = "revalidations",
	[FAILED_REVALIDATIONS] = "failed_revalidations",
};

static void print_text_or_null(const char *key, const char *text)
{
	json_string(key, *text ? text : NULL);
}

static void print_number_or_null(const char *key, uint64_t number, bool is_known)
{
	if (is_known)
		json_number(key, number);
	else
		json_string(key, NULL);
}

static void print_counters(const struct mrw_counters *counters, bool with_hits, bool with_rescues)
{
	json_number("registrations", counters->registrations);
	json_open("failures", '{');
	for (unsigned int cause = 0; cause < MRW_FIGURES_CAUSES; cause++)
		if (counters->failures[cause])
			json_number(mrw_cause_name(cause), counters->failures[cause]);
	json_close('}');
	print_number_or_null("hits", counters->hits, with_hits);
	json_number("invalidated", counters->invalidated);
	print_number_or_null("rescues", counters->rescues, with_rescues);
	json_number("lost_while_held", counters->lost_while_held);
	json_number("watched", counters->watched);
	json_number("unwatched", counters->unwatched);
	json_number("unseen", counters->unseen);
}

static void print_stack(const struct record *record, enum mrw_stack_id id)
{
	const struct mrw_stack_figures *stack = &record->figures.stacks[id];

	json_open(NULL, '{');
	json_string("stack", mrw_stack_name(id));
	print_text_or_null("version", stack->state.version);
	json_bool("protected", !mrw_why_unprotected(stack));
	json_string("why_unprotected", mrw_why_unprotected(stack));
	json_string("hooks", hooks_text(record, id));
	print_text_or_null("reason", stack->state.reason);
	print_counters(&stack->counters, stack->state.counts_hits, stack->state.counts_rescues);
	json_number("pinned_bytes", stack->pinned);
	json_number("peak_pinned_bytes", stack->peak_pinned);
	json_close('}');
}

/* @record is NULL for a process that left no figures. */
static void print_job(const struct record *record)
{
	json_string("state", fate_name(record ? record->fate : RUNNING));
	print_text_or_null("job", record ? record->figures.job : "");
	print_text_or_null("rank", record ? record->figures.rank : "");
	json_open("stacks", '[');
	for (int id = 0; record && id < MRW_STACKS; id++)
		if (stack_was_used(&record->figures.stacks[id]))
			print_stack(record, id);
	json_close(']');
}

static void print_row(const struct row *row)
{
	json_open(NULL, '{');
	json_number("pid", row->process.pid);
	json_string("name", row->process.name);
	json_number("uid", row->process.uid);
	json_string("device", row->usage.device);
	json_number("contexts", row->usage.contexts);
	for (size_t i = 0; i < CONTEXT_COUNTERS; i++)
		json_number(counter_keys[i], row->usage.values[i]);
	json_number("vm_pin", row->process.pinned);
	json_number("memlock", row->process.soft);
	print_job(row->record);
	json_close('}');
}

static void print_other(const struct record *record)
{
	json_open(NULL, '{');
	json_number("pid", record->figures.pid);
	json_string("name", record->figures.name);
	json_number("uid", record->uid);
	json_number("started", record->figures.started);
	print_job(record);
	json_close('}');
}

static void print_total(const struct total *total, enum mrw_stack_id id)
{
	json_open(NULL, '{');
	json_string("stack", mrw_stack_name(id));
	json_number("processes", total->processes);
	print_counters(&total->counters, true, true);
	json_number("pinned_bytes", total->pinned);
	json_close('}');
}

void print_sample_json(const struct sample *sample, const struct view *view)
{
	const struct records *records = &sample->records;
	struct utsname node;

	uname(&node);
	json_open(NULL, '{');
	json_string("host", node.nodename);
	json_number("time", time(NULL));
	json_number("hidden_processes", sample->hidden_processes);
	json_open("processes", '[');
	for (size_t i = 0; i < sample->row_count; i++)
		if (view_has(view, sample->rows[i].process.pid, sample->rows[i].record))
			print_row(&sample->rows[i]);
	json_close(']');

	json_open("others", '[');
	for (size_t i = 0; i < records->count; i++)
		if (view_has(view, records->list[i].figures.pid, &records->list[i]) &&
		    !sample_has_row_for(sample, &records->list[i]))
			print_other(&records->list[i]);
	json_close(']');

	json_open("totals", '[');
	for (int id = 0; id < MRW_STACKS; id++)
		print_total(&sample->totals[id], id);
	json_close(']');
	json_number("hidden_files", records->hidden_files);
	json_number("ignored_files", records->ignored_files);
	json_close('}');
}
