/* SPDX-License-Identifier: MIT */
/*
 * The figures that processes under "mrwatch run" leave in the state folder. Any user can write
 * anything there, and root reads it. What comes out of here is safe to use: text is plain and
 * terminated, numbers are at most MAX_FIGURE, and each failure has a cause with a name of its own.
 */
#ifndef TOOLS_RECORDS_H
#define TOOLS_RECORDS_H

#include <sys/types.h>

#include "base/figures.h"

/* The largest whole number that readers of JSON and Prometheus hold exactly. */
#define MAX_FIGURE ((1ULL << 53) - 1)

enum fate {
	RUNNING,
	KILLED, /* it ended without calling exit() */
	EXITED,
};

/* One process. */
struct record {
	struct mrw_process_figures figures;
	uid_t uid; /* the file's owner, which the writer cannot choose */
	enum fate fate;
};

struct records {
	struct record *list; /* the caller frees it */
	size_t count;
	struct mrw_counters totals[MRW_STACKS]; /* of every process, with a record or not */
	unsigned int hidden_files;
	unsigned int ignored_files;
};

/* Says on standard error what it ignores. Running processes come first, then the newest. */
void read_records(struct records *records, const char *folder, bool with_exited);

const char *fate_name(enum fate fate);
/* Whether JSON lists it. Text lists fewer: see mrw_stack_is_of_note(). */
bool stack_was_used(const struct mrw_stack_figures *stack);
/* Like mrw_hooks_name(), but "none" for plain verbs, which has no hooks. */
const char *hooks_text(const struct record *record, enum mrw_stack_id stack);
/* Whether @cause has a counter of its own. All others are counted as MRW_CAUSE_UNKNOWN. */
bool cause_is_counted(unsigned int cause);
/* At most MAX_FIGURE. */
uint64_t add_figures(uint64_t a, uint64_t b);
void add_counters(struct mrw_counters *sum, const struct mrw_counters *more);

#endif /* TOOLS_RECORDS_H */
