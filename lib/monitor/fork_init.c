// SPDX-License-Identifier: MIT
/*
 * Finds a libibverbs that was opened after libmrwatch, as UCX opens it. This is a file of its own
 * so that a static program links the dynamic loader only if it makes the call.
 */
#include <dlfcn.h>
#include <errno.h>
#include <mrwatch/monitor.h>

#include "monitor/fork_count.h"

/* Before glibc 2.34 these are in libdl, which any process that has libibverbs has too. */
#pragma weak dlopen
#pragma weak dlsym

int mrw_monitor_note_fork_init(void)
{
	/* The handle is never closed, so that the functions stay loaded. */
	void *verbs = dlopen ? dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
	mrw_fork_range_fn *dontfork, *dofork;

	if (!verbs)
		return -ENOENT;
	dontfork = dlsym(verbs, "ibv_dontfork_range");
	dofork = dlsym(verbs, "ibv_dofork_range");
	if (!dontfork || !dofork)
		return -ENOENT;
	mrw_fork_count_use(dontfork, dofork);
	return 0;
}
