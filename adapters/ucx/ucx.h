/* SPDX-License-Identifier: MIT */
#ifndef ADAPTERS_UCX_H
#define ADAPTERS_UCX_H

#include "../common/adapter.h"
#include "../common/loader.h"

/* Set while this thread maps memory whose pages are to be fetched on demand. */
extern _Thread_local bool mapping_on_demand;

void deliver_changes(void);

/* UCX checks nothing on a hit, so this must come before every look-up. */
static inline void catch_up(void)
{
	struct mrw_monitor *opened = atomic_load_explicit(&monitor, memory_order_acquire);

	if (opened && __builtin_expect(mrw_monitor_pending(opened), 0))
		deliver_changes();
}

/* Does libucp export a call by this name that moves data and that we do not wrap? */
bool is_uncovered_entry_point(const char *name);

#endif /* ADAPTERS_UCX_H */
