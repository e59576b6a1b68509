/* SPDX-License-Identifier: MIT */
/*
 * How a change reaches a stack's cache.
 *
 * The stacks' own hooks stay on, and report what goes through libc. The module reports every
 * change. Before a call that may look a buffer up, catch_up() tells the stacks to drop each
 * registration whose pages have changed, in the way that their own hooks would have. If we miss a
 * call, the stack is no worse off than without us.
 *
 * libfabric is different where it has imported our monitor, since it then asks at each hit.
 */
#ifndef ADAPTERS_TELLING_H
#define ADAPTERS_TELLING_H

#include "common/stack.h"

typedef void tell_fn(void *addr, size_t len);

/* From now on, call this copy's ucm_vm_munmap(). Returns 0, -EEXIST or -ENOSPC. */
int tell_ucx_by(tell_fn *report_unmap);
/* From now on, tell @stack through its hooks in libc; or say why that cannot be done. */
void tell_through_hooks(struct stack *stack, const char *reason);
/* The caller holds the process's lock @telling. @notify is NULL while libfabric has no cache. */
void tell_libfabric_by(tell_fn *notify, bool from_any_thread);

/*
 * Tell the stacks of every change so far. It preserves errno. The caller may hold any lock that a
 * stack holds when it calls free().
 */
void catch_up_now(void);

static inline void catch_up(void)
{
	if (!is_caught_up())
		catch_up_now();
}

void tell_ucx(void *addr, size_t len);
/* Has libfabric drop what our monitor doubts. The caller holds no lock of libfabric's. */
void purge_libfabric(void);

#endif /* ADAPTERS_TELLING_H */
