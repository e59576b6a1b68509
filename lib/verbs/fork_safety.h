/* SPDX-License-Identifier: MIT */
/* Detecting the fork-safe mode of libibverbs, and its functions that count registrations. */
#ifndef MRW_FORK_SAFETY_H
#define MRW_FORK_SAFETY_H

#include <stddef.h>

/* libibverbs exports these as IBVERBS_1.1, but declares them only in its header for providers. */
int ibv_dontfork_range(void *base, size_t size);
int ibv_dofork_range(void *base, size_t size);

/*
 * Returns 1 in fork-safe mode, 0 otherwise, or -ENOMEM. As after a registration, ibv_fork_init()
 * can no longer turn the mode on after this call.
 */
int mrw_fork_mode_is_on(void);

#endif /* MRW_FORK_SAFETY_H */
