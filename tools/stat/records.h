/* SPDX-License-Identifier: MIT */
/*
 * Reading the figures that processes under "mrwatch run" leave in MRWATCH_STATE_DIR.
 *
 * Any user can write anything there, and root reads it. So read_records() sanitises all that it
 * returns: strings are terminated and free of control characters, numbers are at most MAX_FIGURE,
 * and failures with an unrecognised cause are counted as MRW_CAUSE_UNKNOWN.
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
	struct mrw_counters totals[MRW_STACKS]; /* including processes that are not in @list */
	unsigned int hidden_files;
	unsigned int ignored_files;
};

/*
 * Read every user's file in @folder, naming on standard error those that are ignored. The list has
 * running processes first, then killed and then exited ones, each of those two newest first.
 */
void read_records(struct records *records, const char *folder, bool with_exited);

const char *fate_name(enum fate fate);
/* Whether --json lists @stack. The text output lists fewer: see mrw_stack_is_of_note(). */
bool stack_was_used(const struct mrw_stack_figures *stack);
/* Like mrw_hooks_name(), but "none" for plain verbs, which has no hooks. */
const char *hooks_text(const struct record *record, enum mrw_stack_id stack);
/* Whether @cause has a counter of its own. All others are counted as MRW_CAUSE_UNKNOWN. */
bool cause_is_counted(unsigned int cause);
/* These additions saturate at MAX_FIGURE. */
uint64_t add_figures(uint64_t a, uint64_t b);
void add_counters(struct mrw_counters *sum, const struct mrw_counters *more);

#endif /* TOOLS_RECORDS_H */
