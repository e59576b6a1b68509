/* SPDX-License-Identifier: MIT */
/* What we know of each stack, whether we serve it in this process, and what we say about it. */
#ifndef ADAPTERS_STACK_H
#define ADAPTERS_STACK_H

#include "common/process.h"

struct stack {
	enum mrw_stack_id id;
	const char *library; /* how the file name of its shared library begins */
	const char *registrar; /* likewise for the one that calls libibverbs, if any */
	const char *fingerprint; /* a string that every copy of its code contains */
	bool evicts_on_failure; /* it makes room by itself when a registration fails */
	/* The user's variables that turn its cache off or limit it. Each list ends with NULL. */
	const char *const *switches;
	const char *const *limits;

	/* The rest changes under the process's lock, and a forked child inherits it. */
	bool announced; /* we have seen it start */
	bool served; /* it is told of changes */
	bool has_own_limit; /* from the user, so we do not make it drop anything for room */
	bool uncached; /* and a line has said why */
	struct mrw_stack_state state;
};

extern struct stack stacks[MRW_STACKS] HIDDEN;

/* The first stands for every other user of libibverbs. */
#define VERBS (&stacks[MRW_STACK_VERBS])
#define LIBFABRIC (&stacks[MRW_STACK_LIBFABRIC])
#define UCX (&stacks[MRW_STACK_UCX])
#define OPEN_MPI (&stacks[MRW_STACK_OPENMPI])

#define for_each_stack(stack) \
	for (struct stack * (stack) = stacks; (stack) < stacks + MRW_STACKS; (stack)++)

/* Has any part of the program been found to call MPI or OpenSHMEM? */
extern bool calls_mpi HIDDEN;

static inline struct mrw_stack_figures *figures_of(enum mrw_stack_id id)
{
	return &the_process->figures.stacks[id];
}

/* With the lock held. Unless it is @urgent, a busy process skips most of these calls. */
void publish_figures(bool urgent);

#define STACK_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* The stack is starting. @version may be empty. */
void stack_announce(struct stack *stack, const char *version);

/* From now on note_heard() is called for all that the stack's own hooks report. */
void stack_counts_rescues(struct stack *stack);

/* Each of these four records the state for the report. The last two also warn. */
void stack_replaced(struct stack *stack);
void stack_added(struct stack *stack, const char *reason);
/* It is not protected. The text gives a reason and a fix. With --strict this ends the process. */
void stack_left_alone(struct stack *stack, const char *fmt, ...) STACK_PRINTF(2);
void stack_uncached(struct stack *stack, const char *fmt, ...) STACK_PRINTF(2);

/* False, with the stack left alone or uncached, if the process does not use the module. */
bool stack_has_module(struct stack *stack);

/* A warning about this rank. */
void stack_warn(const struct stack *stack, const char *fmt, ...) STACK_PRINTF(2);
/* One that every rank would give, and so only the first on the node does. */
void stack_warn_node(const struct stack *stack, const char *fmt, ...) STACK_PRINTF(2);

/* Says why a range is not cached, the first time. */
void stack_cannot_watch(const struct stack *stack, const void *addr, size_t len, int error);

/* The first of @names that is in the environment, or NULL. */
const char *first_variable_set(const char *const *names);

bool any_stack_is_served(void);

#endif /* ADAPTERS_STACK_H */
