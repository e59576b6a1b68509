/* SPDX-License-Identifier: MIT */
/*
 * The file of statistics ("figures") that programs under "mrwatch run" write and "mrwatch stat"
 * reads. There is one for each user and node, in MRWATCH_STATE_DIR.
 *
 * Each process copies its figures into a slot of the file as they change, so they can be read while
 * it runs and after it is killed. It holds a lock on its slot's first byte for as long as it runs.
 * Slots are reused in turn, and their old counts are added to the totals.
 *
 * The user can write anything to the file, so a reader must trust nothing in it. A change of layout
 * needs a new MRW_FIGURES_PREFIX.
 */
#ifndef MRW_FIGURES_H
#define MRW_FIGURES_H

#include <sys/types.h>

#include <mrwatch/base.h>

#define MRW_FIGURES_PREFIX "mrwatch-2-"
#define MRW_FIGURES_SLOTS 1024
#define MRW_FIGURES_CAUSES 32
#define MRW_FIGURES_LINES 512

enum mrw_stack_id {
	MRW_STACK_VERBS, /* registrations that belong to no stack */
	MRW_STACK_LIBFABRIC,
	MRW_STACK_UCX,
	MRW_STACK_OPENMPI,
	MRW_STACKS
};

/* What became of a stack's memory hooks. Within a process, the value only ever increases. */
enum mrw_hooks {
	MRW_HOOKS_UNUSED,
	MRW_HOOKS_REPLACED,
	MRW_HOOKS_ADDED,
	MRW_HOOKS_STOCK,
};

/*
 * Whether a stack is protected. This value too only ever increases. A stack without a verdict is
 * not protected, because mrwatch does not know of its cache.
 */
enum mrw_verdict {
	MRW_NO_VERDICT,
	MRW_PROTECTED,
	MRW_NOT_PROTECTED,
};

/* What can be summed over processes. */
struct mrw_counters {
	uint64_t registrations;
	uint64_t watched;
	uint64_t unwatched;
	uint64_t unseen;
	uint64_t invalidated;
	uint64_t rescues; /* those invalidated that the stack's own hooks did not report */
	/* Those invalidated that the stack had not released by its next miss. */
	uint64_t lost_while_held;
	uint64_t hits;
	uint64_t failures[MRW_FIGURES_CAUSES]; /* by enum mrw_cause_code */
};

struct mrw_stack_state {
	uint8_t hooks;
	uint8_t verdict;
	uint8_t counts_hits;
	uint8_t counts_rescues;
	char version[20];
	char reason[232];
};

struct mrw_stack_figures {
	struct mrw_counters counters;
	uint64_t pinned;
	uint64_t peak_pinned;
	struct mrw_stack_state state;
};

struct mrw_process_figures {
	int32_t pid; /* 0 in a slot that was never used */
	uint32_t exited; /* by exit(), and not by a signal */
	int64_t started; /* Unix time */
	uint64_t launch; /* mrw_launch_hash() */
	char name[16];
	char rank[16];
	char job[80];
	struct mrw_stack_figures stacks[MRW_STACKS];
} __attribute__((aligned(64))); /* no two processes write to one cache line */

struct mrw_figures_head {
	uint64_t slots_taken;
	struct mrw_counters totals[MRW_STACKS]; /* of processes whose slots have been reused */
};

/*
 * The whole file. A writer locks its first byte while it changes @head or @lines. @lines remembers
 * the warnings that have been printed; see mrw_first_on_node().
 */
struct mrw_figures_file {
	struct mrw_figures_head head;
	uint64_t lines[MRW_FIGURES_LINES];
	struct mrw_process_figures slots[MRW_FIGURES_SLOTS];
};

const char *mrw_stack_name(enum mrw_stack_id stack);
/* Returns "unknown" for a value out of range, which the file may well hold. */
const char *mrw_hooks_name(unsigned int hooks);

/*
 * Has the stack registered, failed to register, or had a warning? If not, text reports leave it
 * out.
 */
bool mrw_stack_is_of_note(const struct mrw_stack_figures *stack);
/* Why the stack is not protected, and the fix. NULL if it is protected. */
const char *mrw_why_unprotected(const struct mrw_stack_figures *stack);

void mrw_counters_add(struct mrw_counters *sum, const struct mrw_counters *more);
uint64_t mrw_count_failures(const struct mrw_counters *counters);

/* A process's claim on a slot. It lasts until the process ends, and children do not inherit it. */
struct mrw_figures_writer {
	/* NULL if it has none. Never dereference it: the file may have been truncated. */
	void *slot;
	pid_t pid;
	unsigned int writes;
	long last_tick;
	bool is_awaited; /* another process will print a summary of this launch from the file */
};

/* Takes a slot, if the file allows, and writes @figures there. */
void mrw_figures_claim(struct mrw_figures_writer *writer,
		       const struct mrw_process_figures *figures);
void mrw_figures_write(const struct mrw_figures_writer *writer,
		       const struct mrw_process_figures *figures);
/*
 * Should the caller write its figures now? Each write is a system call, so after the first few,
 * this says yes only once in each tick of the coarse clock.
 */
bool mrw_figures_are_due(struct mrw_figures_writer *writer);

/*
 * Tells the processes of @launch that the caller will print their summary. That holds for as long
 * as the caller runs.
 */
void mrw_figures_await(uint64_t launch);

bool mrw_figures_slot_is_held(int fd, unsigned int slot);

/*
 * Lets one rank on a node print a line that all would print. Returns false if a process of this
 * launch has lately asked about the same @line_hash on this node.
 */
bool mrw_first_on_node(uint64_t line_hash);

#endif /* MRW_FIGURES_H */
