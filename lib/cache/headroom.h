/* SPDX-License-Identifier: MIT */
/*
 * The limits on how much memory the process's cached regions may hold, which is their "footprint".
 *
 * While a buffer is in use, pinning it takes no extra memory. But once it is freed, the pin keeps
 * its pages from the system until the cache deregisters it. And at a fork, the child gets a copy of
 * every pinned page. Both apply to the whole of a huge page, however little of it is pinned.
 *
 * So the footprint is kept within the "headroom": the memory that the job could still allocate.
 * That changes all the time and is slow to read, so it is read again only when the footprint has
 * grown or some time has passed.
 *
 * The fields are atomic, and nothing here takes a lock.
 */
#ifndef MRW_CACHE_HEADROOM_H
#define MRW_CACHE_HEADROOM_H

#include "cache/amount.h"

/* A footprint that is always allowed. */
#define MRW_HEADROOM_FLOOR (4UL << 20)

struct mrw_headroom {
	uint64_t footprint; /* of all the caches, plus what misses have reserved */
	uint64_t spare; /* this rank's part of the free memory */
	uint64_t next_reading; /* the footprint at which @spare is read again */
	uint64_t read_at_ms;
};

/* Read the free memory again if that is due. @footprint has just grown by @growth. */
void mrw_headroom_update(struct mrw_headroom *headroom, uint64_t growth, unsigned int local_ranks);

/*
 * The limit on @footprint. The last third is left for what the job allocates between two readings.
 */
static inline uint64_t mrw_headroom_limit(const struct mrw_headroom *headroom)
{
	return mrw_max(load_relaxed(&headroom->spare) / 3 * 2, MRW_HEADROOM_FLOOR);
}

/* The limit on the footprint of one unattended cache; see attend.h. */
static inline uint64_t mrw_headroom_unattended_limit(const struct mrw_headroom *headroom)
{
	return mrw_max(load_relaxed(&headroom->spare) / 16, MRW_HEADROOM_FLOOR);
}

#endif /* MRW_CACHE_HEADROOM_H */
