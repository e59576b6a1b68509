/* SPDX-License-Identifier: MIT */
/*
 * liburcu's bp flavour, which guards the nodes of the index.
 *
 * Its fork handlers are not installed: a second user in the process would
 * install them again, and that deadlocks fork(). Without them its state is
 * unusable in a child, so there the index is read under the cache's lock.
 */
#ifndef MRW_RCU_H
#define MRW_RCU_H

#include <stdbool.h>

/* False in every descendant of a process that has called this. */
bool mrw_rcu_usable(void);

/* The rest only if it is usable. A thread's first lock makes system calls, as joining does. */
void mrw_rcu_join(void);
void mrw_rcu_read_lock(void);
void mrw_rcu_read_unlock(void);
bool mrw_rcu_may_synchronize(void);
void mrw_rcu_synchronize(void);

#endif /* MRW_RCU_H */
