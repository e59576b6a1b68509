/* SPDX-License-Identifier: MIT */
/*
 * Making the cache work with the fork-safe mode of libibverbs.
 *
 * In that mode libibverbs counts the registrations of each page. It gives the advice MADV_DONTFORK
 * at the first, and MADV_DOFORK after the last. The advice splits the mapping, which raises an
 * event. So a miss adds one to libibverbs' count before it arms the watch, and the registration
 * then splits nothing.
 *
 * Older libibverbs does all this even on a kernel that copies pinned pages at a fork, and so does
 * not need it. There it only does harm, because a cached region outlasts its buffer. A child would
 * lack ordinary memory, and the late MADV_DOFORK would reach whatever the program has mapped there
 * since. So on such a kernel our regions keep no count, and the advice stays as the program gave
 * it.
 */
#ifndef MRW_FORK_ADVICE_H
#define MRW_FORK_ADVICE_H

#include <infiniband/verbs.h>
#include <mrwatch/cache.h>

/* For struct mrw_builtin. */
bool mrw_fork_prepare(struct mrw_cache *cache, void *addr, size_t len, unsigned int access);
void mrw_fork_finish(struct mrw_cache *cache, void *addr, size_t len);

/* Call the first after ibv_reg_mr(), and the second in place of ibv_dereg_mr(). */
void mrw_fork_registered(struct ibv_mr *mr, unsigned int access);
int mrw_fork_deregister(struct ibv_mr *mr);

#endif /* MRW_FORK_ADVICE_H */
