// SPDX-License-Identifier: MIT
/* Summing up a job, for "mrwatch stat --job" and for "mrwatch run --report" around a launcher. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/utsname.h>

#include <mrwatch/cause.h>

#include "base/proc.h"
#include "base/text.h"
#include "summary.h"

/* Expands to a number and its plural ending, for a format such as "%" PRIu64 " rank%s". */
#define COUNTED(number) (uint64_t)(number), (number) == 1 ? "" : "s"

/* One stack, over the ranks that used it. */
struct sum {
	const struct mrw_stack_figures *example; /* an unprotected one, if there is any */
	struct mrw_counters counters;
	uint64_t ranks, unprotected, peak_pinned;
	bool counts_rescues;
};

bool record_is_of_job(const struct record *record, const char *job)
{
	const char *rest = mrw_after_key(record->figures.job, job);

	return (rest && (!*rest || *rest == '.')) || record->figures.launch == mrw_hash_text(job);
}

static void add_rank(struct sum *sum, const struct mrw_stack_figures *stack)
{
	if (!mrw_stack_is_of_note(stack))
		return;
	if (!sum->ranks++ || mrw_why_unprotected(stack))
		sum->example = stack;
	sum->unprotected += !!mrw_why_unprotected(stack);
	sum->counts_rescues |= !!stack->state.counts_rescues;
	sum->peak_pinned = MAX(sum->peak_pinned, stack->peak_pinned);
	add_counters(&sum->counters, &stack->counters);
}

static void print_verdict(FILE *to, enum mrw_stack_id id, const struct sum *sum)
{
	const char *version = sum->example->state.version;

	fprintf(to, "%s%s%s: ", mrw_stack_name(id), *version ? " " : "", version);
	if (sum->unprotected)
		fprintf(to, "not protected in %" PRIu64 " of %" PRIu64 " rank%s: %s\n",
			sum->unprotected, COUNTED(sum->ranks), mrw_why_unprotected(sum->example));
	else
		fprintf(to, "protected in %" PRIu64 " rank%s\n", COUNTED(sum->ranks));
}

static void print_figures(FILE *to, const struct sum *sum)
{
	const struct mrw_counters *counters = &sum->counters;

	fprintf(to, "%" PRIu64 " registration%s", COUNTED(counters->registrations));
	if (sum->counts_rescues)
		fprintf(to, ", %" PRIu64 " rescue%s", COUNTED(counters->rescues));
	if (counters->lost_while_held)
		fprintf(to, ", %" PRIu64 " lost %s pages while held", counters->lost_while_held,
			counters->lost_while_held == 1 ? "its" : "their");
	fprintf(to, ", %" PRIu64 " failure%s", COUNTED(mrw_count_failures(counters)));
	for (unsigned int cause = 0; cause < MRW_FIGURES_CAUSES; cause++)
		if (counters->failures[cause])
			fprintf(to, " (%" PRIu64 " %s)", counters->failures[cause],
				mrw_cause_name(cause));
	fprintf(to, "; a rank pinned at most %s\n", mrw_size_text(sum->peak_pinned));
}

bool print_summary(FILE *to, const char *prefix, const struct records *records, const char *job)
{
	uint64_t ranks = 0, fates[EXITED + 1] = { 0 };
	struct sum sums[MRW_STACKS] = { 0 };
	bool any_stack = false;
	struct utsname node;

	for (const struct record *at = records->list; at < records->list + records->count; at++) {
		if (!record_is_of_job(at, job))
			continue;
		ranks++;
		fates[at->fate]++;
		for (int id = 0; id < MRW_STACKS; id++)
			add_rank(&sums[id], &at->figures.stacks[id]);
	}
	if (!ranks)
		return false;

	uname(&node);
	fprintf(to, "%s%" PRIu64 " rank%s on %s", prefix, COUNTED(ranks), node.nodename);
	for (enum fate fate = RUNNING; fate < EXITED; fate++)
		if (fates[fate])
			fprintf(to, ", %" PRIu64 " %s", fates[fate], fate_name(fate));
	fputc('\n', to);
	for (int id = 0; id < MRW_STACKS; id++) {
		if (!sums[id].ranks)
			continue;
		any_stack = true;
		fputs(prefix, to);
		print_verdict(to, id, &sums[id]);
		fprintf(to, "%s  ", prefix);
		print_figures(to, &sums[id]);
	}
	if (!any_stack)
		fprintf(to, "%sno memory was registered\n", prefix);
	return true;
}
