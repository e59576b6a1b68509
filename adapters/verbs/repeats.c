// SPDX-License-Identifier: MIT
/* Noticing that the same buffers are registered again and again, and saying why. */
#include <stdlib.h>

#include "verbs/repeats.h"

#define REMEMBERED_RANGES 256
/*
 * How often a range is registered before we warn. The warning comes early if a setting or a limit
 * is to blame, and late if the program may be doing it by design.
 */
#define REPEATS_BY_SETTING 10
#define REPEATS_BY_PROGRAM 200

#define AGAIN "the same buffers are registered again and again, "

/* Threads may lose each other's counts, which only delays the line. */
static struct seen {
	uint32_t key;
	uint32_t repeats;
} seen[REMEMBERED_RANGES];

static bool said[MRW_STACKS];

static uint32_t count_repeat(const struct request *request)
{
	uint64_t hash = ((uintptr_t)request->addr + request->len * 0x9e3779b1 +
			 ((uint64_t)(uintptr_t)request->pd << 16)) *
			0x9e3779b97f4a7c15;
	struct seen *range = &seen[(hash >> 56) % REMEMBERED_RANGES];
	uint32_t key = hash >> 24, repeats = 1;

	if (load_relaxed(&range->key) == key)
		repeats += load_relaxed(&range->repeats);
	store_relaxed(&range->key, key);
	store_relaxed(&range->repeats, repeats);
	return repeats;
}

/* The stack's own hooks may have been quicker than our event. */
static bool has_changed(const struct registration *registration)
{
	return registration->coverage == CHANGED || !mrw_proof_holds(&registration->proof);
}

static bool blame_setting(const struct registration *registration)
{
	const struct stack *stack = &stacks[registration->cache->stack];
	const char *limit = load_relaxed(&the_process->room.tightest), *variable;

	if (registration->dropped && limit && !has_changed(registration)) {
		stack_warn_node(stack, AGAIN "because they do not all fit under %s", limit);
		return true;
	}
	variable = first_variable_set(stack->switches) ?: first_variable_set(stack->limits);
	if (!variable || has_changed(registration))
		return false;
	stack_warn_node(stack, AGAIN "probably because %s is '%.40s'; unset it", variable,
			secure_getenv(variable));
	return true;
}

static void blame_program(const struct registration *registration)
{
	const struct stack *stack = &stacks[registration->cache->stack];

	if (has_changed(registration))
		stack_warn_node(stack, AGAIN "because the program frees them in between; reuse "
					     "them, or raise MALLOC_MMAP_THRESHOLD_ and "
					     "MALLOC_TRIM_THRESHOLD_");
	else if (stack == VERBS)
		stack_warn_node(stack, AGAIN "because the program deregisters them in between");
	else
		stack_warn_node(stack, AGAIN "because its cache is off or too small");
}

void note_repeat(const struct registration *registration)
{
	const struct stack *stack = &stacks[registration->cache->stack];
	uint32_t repeats = count_repeat(&registration->request);

	/* Unwatched memory and a cache that is off have had warnings of their own. */
	if ((repeats != REPEATS_BY_SETTING && repeats != REPEATS_BY_PROGRAM) ||
	    load_relaxed(&said[stack->id]) || load_relaxed(&stack->uncached) ||
	    the_process->settings.uncached ||
	    registration->request.addr == load_relaxed(&the_process->room.bait) ||
	    (registration->coverage == UNWATCHED && load_relaxed(&stack->served)))
		return;
	if (!blame_setting(registration)) {
		if (repeats != REPEATS_BY_PROGRAM)
			return;
		blame_program(registration);
	}
	store_relaxed(&said[stack->id], true);
}
