/* SPDX-License-Identifier: MIT */
/* What we know of each stack, whether we serve it in this process, and what we say about it. */
#ifndef ADAPTERS_STACK_H
#define ADAPTERS_STACK_H

#include "common/process.h"

struct stack {
	enum mrw_stack_id id;
	const char *library; /* how the file name of its shared library begins */
	const char *registrar; /* the same for its library that calls libibverbs, if any */
	const char *fingerprint; /* a string that every copy of its code contains */
	bool evicts_on_failure; /* it makes room by itself when a registration fails */
	/* The user's variables that turn its cache off or limit it. Each list ends with NULL. */
	const char *const *switches;
	const char *const *limits;

	/* The rest changes under the process's lock, and a forked child inherits it. */
	bool announced; /* we have seen it start */
	bool served; /* it is told of changes */
	bool has_own_limit; /* the user set one of @limits, so make_room() leaves it alone */
	bool uncached; /* its cache is off, and a warning has said why */
	struct mrw_stack_state state;
};

extern struct stack stacks[MRW_STACKS] HIDDEN;

/* VERBS is not a real stack. It stands for every other user of libibverbs. */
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

/*
 * Write the figures to the file that "mrwatch stat" reads. The caller holds the process's lock.
 * Unless @urgent is set, a busy process skips most of these writes.
 */
void publish_figures(bool urgent);

#define STACK_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* The stack is starting. @version may be empty. */
void stack_announce(struct stack *stack, const char *version);

/*
 * Start counting rescues. The caller must pass every range that the stack's own hooks report to
 * note_heard().
 */
void stack_counts_rescues(struct stack *stack);

/*
 * These four record the stack's state for the report. The first two mean that it is protected: our
 * monitor has replaced its hooks, or we tell it of changes in addition to its hooks. The last two
 * also print a warning.
 */
void stack_replaced(struct stack *stack);
void stack_added(struct stack *stack, const char *reason);
/* The stack is not protected. @fmt gives a reason and a fix. Under --strict this exits. */
void stack_left_alone(struct stack *stack, const char *fmt, ...) STACK_PRINTF(2);
void stack_uncached(struct stack *stack, const char *fmt, ...) STACK_PRINTF(2);

/* Whether the process uses the module. If not, this marks @stack as unprotected or uncached. */
bool stack_has_module(struct stack *stack);

/* A warning about this rank. */
void stack_warn(const struct stack *stack, const char *fmt, ...) STACK_PRINTF(2);
/* A warning that every rank would give. Only the first rank on the node prints it. */
void stack_warn_node(const struct stack *stack, const char *fmt, ...) STACK_PRINTF(2);

/* Warn, once for each reason, that a range stays uncached because it cannot be watched. */
void stack_cannot_watch(const struct stack *stack, const void *addr, size_t len, int error);

/* The first of @names that is in the environment, or NULL. */
const char *first_variable_set(const char *const *names);

bool any_stack_is_served(void);

#endif /* ADAPTERS_STACK_H */
