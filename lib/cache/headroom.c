// SPDX-License-Identifier: MIT
/* Reading how much memory the job has free, and deciding when to read it again. */
#include <time.h>

#include "base/cgroup.h"
#include "base/proc.h"
#include "cache/headroom.h"

#define NEXT_READING(footprint) ((footprint) + (footprint) / 8 + MRW_HEADROOM_FLOOR)
#define READING_LASTS_MS 100

static uint64_t now_ms(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static uint64_t read_headroom(void)
{
	uint64_t node;

	if (!mrw_read_number("/proc/meminfo", "MemAvailable:", &node))
		node = MRW_UNLIMITED;
	return mrw_min(node, mrw_cgroup_memory_headroom(0));
}

void mrw_headroom_update(struct mrw_headroom *headroom, uint64_t growth, unsigned int local_ranks)
{
	uint64_t footprint = load_relaxed(&headroom->footprint);
	uint64_t before = mrw_sub_or_zero(footprint, growth);
	uint64_t next = mrw_min(load_relaxed(&headroom->next_reading), NEXT_READING(before));
	uint64_t now = now_ms();

	if (footprint > next || now - load_relaxed(&headroom->read_at_ms) >= READING_LASTS_MS) {
		store_relaxed(&headroom->spare, read_headroom() / local_ranks);
		store_relaxed(&headroom->read_at_ms, now);
		next = NEXT_READING(footprint);
	}
	store_relaxed(&headroom->next_reading, next);
}
