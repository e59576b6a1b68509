/* SPDX-License-Identifier: MIT */
/* Who is calling libibverbs, and which copy of it. */
#ifndef ADAPTERS_VERBS_CALLERS_H
#define ADAPTERS_VERBS_CALLERS_H

#include "common/stack.h"
#include "entries/entries.h"
#include "verbs/fork_safety.h"

/* What we know of the object that calls through one entry. */
struct caller {
	struct stack *stack;
	const char *embedded_in; /* the file that has the stack linked into it, or NULL */
	bool judged; /* the stack's state has been set */
	bool is_known_interface; /* the function takes what entry_points.c expects */
	typeof(ibv_dontfork_range) *dontfork;
	typeof(ibv_dofork_range) *dofork;
};

/* Identify the caller behind @entry. On NULL, the wrapper must only call the real function. */
struct caller *find_caller(struct entry *entry);

/* The cache that a registration by @caller is for. */
struct cache *cache_of_caller(const struct caller *caller);

/*
 * @caller has registered @len bytes. If that reveals a stack that we did not see start, as when it
 * is linked statically, decide whether the stack is protected.
 */
void judge_caller(struct caller *caller, const struct cache *cache, size_t len);

#endif /* ADAPTERS_VERBS_CALLERS_H */
