// SPDX-License-Identifier: MIT
/* Recognising the stack behind a call of libibverbs, also one that is linked statically. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"
#include "registrations/telling.h"
#include "verbs/callers.h"

/* rdma-core gives its private functions a new version whenever their parameters change. */
#define PRIVATE_VERSION "IBVERBS_PRIVATE_"
#define KNOWN_PRIVATE_VERSIONS "25 34 57 59 64 65"

static bool is_library(const char *file, const char *prefix)
{
	return prefix && !strncmp(file, prefix, strlen(prefix)) && strstr(file, ".so");
}

static bool is_program(const struct object *object, void *found)
{
	*(struct object *)found = *object;
	return true;
}

static void identify(struct caller *caller, const struct object *object)
{
	const char *file = file_holding(object->dynamic);

	/* libfabric loads providers by this ending. */
	caller->stack = strstr(file, "-fi.so") ? LIBFABRIC : VERBS;
	for_each_stack(stack)
		if (is_library(file, stack->registrar))
			caller->stack = stack;
	for_each_stack(stack) {
		if (caller->stack == VERBS && stack->fingerprint && !object_is_ours(object) &&
		    !is_library(file, stack->library) &&
		    object_contains(object, stack->fingerprint)) {
			caller->stack = stack;
			caller->embedded_in = file;
		}
	}
}

static struct caller *meet_caller(const struct entry *entry)
{
	/*
	 * If another tool wraps libibverbs, @real is in that tool, so take the first loaded copy.
	 */
	void *dontfork = find_beside(entry->real, "ibv_dontfork_range") ?:
				 find_loaded("ibv_dontfork_range");
	const char *number = mrw_after_key(entry->version, PRIVATE_VERSION);
	struct caller *caller = dontfork ? calloc(1, sizeof(*caller)) : NULL;
	struct object object;

	if (!caller)
		return NULL;
	caller->dontfork = dontfork;
	caller->dofork = BESIDE(dontfork, ibv_dofork_range);
	caller->is_known_interface = number && mrw_is_one_of(number, KNOWN_PRIVATE_VERSIONS);
	/* Only providers call the private functions, on behalf of a caller that we did not see. */
	if (number)
		find_object(is_program, &object);
	else
		find_object_holding(entry->caller, &object);
	/* The audit serves no stack. */
	caller->stack = VERBS;
	if (library_role != ROLE_AUDIT)
		identify(caller, &object);
	return caller;
}

struct caller *find_caller(struct entry *entry)
{
	void *caller = load_acquire(&entry->memo), *fresh;
	int saved;

	if (unlikely(!caller)) {
		saved = errno;
		fresh = meet_caller(entry);
		if (compare_swap(&entry->memo, &caller, fresh))
			caller = fresh;
		else
			free(fresh);
		errno = saved;
	}
	if (caller)
		this_thread.libibverbs = ((struct caller *)caller)->dontfork;
	return caller;
}

struct cache *cache_of_caller(const struct caller *caller)
{
	struct cache *cache = this_thread.cache;

	/* UCX registers just after its look-up, and the other stacks during theirs. */
	if (cache && (this_thread.in_look_up || (caller->stack == UCX && cache->stack == UCX->id)))
		return cache;
	return &this_process()->records.other_caches[caller->stack->id];
}

void judge_caller(struct caller *caller, const struct cache *cache, size_t len)
{
	struct stack *stack = caller->stack;
	const char *fix = "link the program with it as a shared library";
	char reason[128];

	/* A stack tries a page or less just to find out what the device can do. */
	if (load_relaxed(&caller->judged) || cache->stack != stack->id ||
	    len <= (size_t)getpagesize())
		return;
	store_relaxed(&caller->judged, true);
	if (caller->embedded_in)
		snprintf(reason, sizeof(reason), "it is statically linked into %s",
			 caller->embedded_in);
	else if (stack == LIBFABRIC && !load_relaxed(&stack->announced))
		snprintf(reason, sizeof(reason), "it is called through dlsym");
	else if (stack == UCX && !load_relaxed(&stack->announced) && load_relaxed(&calls_mpi))
		snprintf(reason, sizeof(reason), "mrwatch did not see it start");
	else
		return;
	/*
	 * We cannot intercept this stack's calls, but catching up at MPI's calls is early enough.
	 */
	if (load_relaxed(&calls_mpi))
		tell_through_hooks(stack, reason);
	else
		stack_left_alone(stack, "%s; %s", reason, fix);
}
