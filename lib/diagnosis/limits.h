/* SPDX-License-Identifier: MIT */
/* What this process may pin. */
#ifndef MRW_LIMITS_H
#define MRW_LIMITS_H

#include <mrwatch/base.h>

struct mrw_memlock {
	uint64_t soft; /* bytes, or MRW_UNLIMITED */
	uint64_t hard;
	uint64_t pinned; /* VmPin in bytes; 0 if it cannot be read */
	bool exempt; /* CAP_IPC_LOCK, in the initial user namespace */
};

/* Cheap enough to call every few hundred registrations. Allocates nothing. */
void mrw_read_memlock(struct mrw_memlock *memlock);

/* Bytes of memory that the node and the memory cgroup allow. */
uint64_t mrw_usable_memory(void);

/* Ranks of this job on this node, as its launcher says; at least 1. */
unsigned int mrw_local_ranks(void);

#endif /* MRW_LIMITS_H */
