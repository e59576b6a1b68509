/* SPDX-License-Identifier: MIT */
/*
 * How much memory the process's cached regions may hold.
 *
 * While a buffer is in use, its pins cost nothing. Once it is freed they keep its pages from the
 * system until the cache next runs, and at a fork the child gets a copy of them. Both go for the
 * whole of a huge page, however little of it is pinned. So the regions' footprint is kept within
 * what the job could still allocate. That changes all the time and is dear to read, so it is read
 * again only when the footprint has grown or some time has passed.
 *
 * The fields are atomic, and nothing here takes a lock.
 */
#ifndef MRW_CACHE_HEADROOM_H
#define MRW_CACHE_HEADROOM_H

#include "cache/amount.h"

/* A footprint that is always allowed. */
#define MRW_HEADROOM_FLOOR (4UL << 20)

struct mrw_headroom {
	uint64_t footprint; /* of every cache, with what misses have reserved */
	uint64_t spare; /* this rank's part of the free memory */
	uint64_t next_reading; /* the footprint at which @spare is read again */
	uint64_t read_at_ms;
};

/* Read the free memory again if that is due. @footprint has just grown by @growth. */
void mrw_headroom_update(struct mrw_headroom *headroom, uint64_t growth, unsigned int local_ranks);

/* The limit on @footprint. The rest is for what the job allocates between two readings. */
static inline uint64_t mrw_headroom_limit(const struct mrw_headroom *headroom)
{
	return mrw_max(load_relaxed(&headroom->spare) / 3 * 2, MRW_HEADROOM_FLOOR);
}

/* The limit on the footprint of one cache that nobody attends; see attend.h. */
static inline uint64_t mrw_headroom_unattended_limit(const struct mrw_headroom *headroom)
{
	return mrw_max(load_relaxed(&headroom->spare) / 16, MRW_HEADROOM_FLOOR);
}

#endif /* MRW_CACHE_HEADROOM_H */
