/* SPDX-License-Identifier: MIT */
/* Counting failures by their cause, and saying each cause once. */
#ifndef ADAPTERS_VERBS_FAILURES_H
#define ADAPTERS_VERBS_FAILURES_H

#include "common/stack.h"

/* During a look-up this only notes the failure, since the stack may try again and succeed. */
void explain_registration(const struct stack *stack, const struct request *request, int error);

/* Did the failure that waits for the end of this look-up come from a shortage of room? */
bool failure_was_shortage(void);
/* End a look-up in which a registration failed. It is reported only if the look-up @failed too. */
void settle_failure(bool failed);

/*
 * Report a queue that could not be created, if a limit is to blame. @action completes "cannot ...",
 * as in "create a queue pair".
 */
void explain_queue(const struct stack *stack, const char *action, int error);
/* Returns whether the cause is that the device allows no completion queue of so many @entries. */
bool explain_queue_size(const struct stack *stack, struct ibv_context *device, int entries);

#endif /* ADAPTERS_VERBS_FAILURES_H */
