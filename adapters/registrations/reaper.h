/* SPDX-License-Identifier: MIT */
/* The one thread of the adapters. It releases freed buffers while the program makes no calls. */
#ifndef ADAPTERS_REAPER_H
#define ADAPTERS_REAPER_H

#include "common/stack.h"

/*
 * Take a reference to the thread, which runs while it has any. Warns and returns false if the
 * thread cannot start.
 */
bool reaper_hold(void);
void reaper_release(void);

/* Acts on MRWATCH_REAPER for a new cache: starts the thread, or says why it would not help. */
void reaper_serve(const struct stack *stack, bool can_be_reaped);

/* Stop the reaper for good, because some stack cannot be told of changes from another thread. */
void reaper_forbid(void);

#endif /* ADAPTERS_REAPER_H */
