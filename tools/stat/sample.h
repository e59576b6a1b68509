/* SPDX-License-Identifier: MIT */
/* A sample is one snapshot of the node: the module's counters and the stacks' figures. */
#ifndef TOOLS_SAMPLE_H
#define TOOLS_SAMPLE_H

#include "base/process.h"
#include "contexts.h"
#include "summary.h"

/* One process's use of one device. If it has no context, the device is "none". */
struct row {
	struct mrw_process process;
	struct usage usage;
	const struct record *record; /* only in a process's first row */
};

/* One stack's totals for the node. Only @counters includes processes that have ended. */
struct total {
	struct mrw_counters counters;
	uint64_t processes;
	uint64_t pinned;
};

struct sample {
	struct row *rows;
	size_t row_count;
	unsigned int hidden_processes;
	struct records records;
	struct total totals[MRW_STACKS];
	bool module_is_loaded;
};

/* Which processes of a sample to print. */
struct view {
	pid_t pid; /* 0 for every process */
	const char *job; /* NULL for every job */
	bool all; /* processes that exited too */
};

/* False if /proc cannot be read. */
bool sample_take(struct sample *sample, const char *state_dir, bool with_exited);
void sample_free(struct sample *sample);
bool sample_has_row_for(const struct sample *sample, const struct record *record);

/* @record is NULL for a process that left no figures. */
static inline bool view_has(const struct view *view, pid_t pid, const struct record *record)
{
	return (!view->pid || view->pid == pid) &&
	       (!view->job || (record && record_is_of_job(record, view->job)));
}

void print_sample_text(const struct sample *sample, const struct view *view);
void print_sample_json(const struct sample *sample, const struct view *view);
void print_sample_metrics(const struct sample *sample);

#endif /* TOOLS_SAMPLE_H */
