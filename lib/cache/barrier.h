/* SPDX-License-Identifier: MIT */
/* A memory barrier in every thread of the process, for when membarrier(2) has been forbidden. */
#ifndef MRW_CACHE_BARRIER_H
#define MRW_CACHE_BARRIER_H

/* Slow. Returns 0, or -errno if some thread may have been left out. */
int mrw_barrier_by_migration(void);

#endif /* MRW_CACHE_BARRIER_H */
