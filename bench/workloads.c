// SPDX-License-Identifier: MIT
/*
 * What is measured. Compiled once for each contender, so that its calls are as
 * direct as in a program of its users. Every round checks, by the count of
 * registrations, that its hits were hits and its misses were misses.
 */
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"

#include CONTENDER

#include "workloads/common.h"

#include "workloads/capacity.h"
#include "workloads/churn.h"
#include "workloads/hits.h"
#include "workloads/pools.h"
#include "workloads/resident.h"

const char *worker_version(void)
{
	return contender_version();
}

/* Without reading the key, and as "key-NAME" with it. */
#define HITS(name, round, ...)                                                \
	{ name, cache_regions, round, __VA_ARGS__ },                          \
	{                                                                     \
		"key-" name, cache_regions, round, __VA_ARGS__, .keyed = true \
	}
#define BUDGET(count, order) REGIONS(count, 4 * KIB), .budget = 100, .sequence = order
#define FULL(count) REGIONS(count, 4 * KIB), .budget = (count)
#define RESIDENT(bytes, how) open_only, resident_gets, REGIONS(0, bytes), .layout = (how)
#define REGIONS(count, bytes) .regions = (count), .region_bytes = (bytes)

const struct workload workloads[] = {
	HITS("hot", hits, REGIONS(1, 4 * KIB)),
	HITS("random-512", hits, REGIONS(512, 4 * KIB)),
	HITS("random-65536", hits, REGIONS(65536, 4 * KIB)),
	HITS("one-thread", hits_in_threads, REGIONS(1, 4 * KIB), .threads = 1),
	HITS("two-threads", hits_in_threads, REGIONS(1, 4 * KIB), .threads = 2),
	HITS("window-512", hits_in_window, REGIONS(512, 4 * KIB)),
	HITS("scattered-512", hits, REGIONS(512, 4 * KIB), .scattered = true),
	HITS("scattered-65536", hits, REGIONS(65536, 4 * KIB), .scattered = true),
	HITS("subranges", hits, REGIONS(64, 4 * MIB), .subranges = true),
	{ "key-thousand", cache_and_hit_regions, hits, REGIONS(1000, 4 * KIB), .keyed = true },
	{ "key-million", cache_and_hit_regions, hits, REGIONS(1000000, 4 * KIB), .keyed = true },
	{ "miss-thousand", cache_regions, misses_among_many, FULL(1000) },
	{ "miss-million", cache_regions, misses_among_many, FULL(1000000) },
	{ "unwatched", open_with_holes, unwatched, REGIONS(512, 4 * KIB) },
	{ "unwatched-between", cache_around_holes, unwatched, REGIONS(512, 4 * KIB) },
	{ "miss-4k", open_with_holes, misses, REGIONS(0, 4 * KIB) },
	{ "miss-1m", open_with_holes, misses, REGIONS(0, MIB) },
	{ "written-4k", open_with_holes, misses, REGIONS(0, 4 * KIB), .touched = true },
	{ "written-1m", open_with_holes, misses, REGIONS(0, MIB), .touched = true },
	{ "resident-4k", RESIDENT(4 * KIB, SCATTERED_PAGES) },
	{ "resident-contiguous", RESIDENT(MIB, CONTIGUOUS_PAGES) },
	{ "resident-scattered", RESIDENT(MIB, SCATTERED_PAGES) },
	{ "resident-huge", RESIDENT(MIB, HUGE_PAGES) },
	{ "no-threads-gone", open_with_holes, misses, REGIONS(1, 4 * KIB), .hit_once = true },
	{ "threads-gone", open_and_outlive_threads, misses, REGIONS(1, 4 * KIB), .hit_once = true,
	  .threads = 256 },
	{ "stream", open_only, stream, REGIONS(0, MIB), .budget = 8 },
	{ "one-streamer", map_a_pool_for_each_thread, misses_in_threads, REGIONS(0, 2 * MIB),
	  .budget = 4, .threads = 1 },
	{ "two-streamers", map_a_pool_for_each_thread, misses_in_threads, REGIONS(0, 2 * MIB),
	  .budget = 4, .threads = 2 },
	{ "pool-1g", open_without_limit, first_gets, REGIONS(1, GIB) },
	{ "pool-2g", open_without_limit, first_gets, REGIONS(2, GIB) },
	{ "forked-1g", open_without_limit_or_reaper, get_after_fork, REGIONS(0, GIB) },
	{ "failing-6000", map_many, failing_gets, .regions = 6000 },
	{ "failing-60000", map_many, failing_gets, .regions = 60000 },
	{ "suspect", cache_without_reaper, get_suspect, REGIONS(1, 64 * MIB) },
	{ "loop-101", open_with_budget, hit_rate, BUDGET(101, sequence_loop) },
	{ "loop-125", open_with_budget, hit_rate, BUDGET(125, sequence_loop) },
	{ "loop-200", open_with_budget, hit_rate, BUDGET(200, sequence_loop) },
	{ "skewed", open_with_budget, hit_rate, BUDGET(1000, sequence_skewed) },
	{ "jumping", open_with_budget, hit_rate, BUDGET(1000, sequence_jumping) },
	{ "sliding", open_with_budget, hit_rate, BUDGET(1000, sequence_sliding) },
	{ "scans", open_with_budget, hit_rate, BUDGET(4000, sequence_scans) },
	{ "memory", place_regions, memory, REGIONS(500000, 4 * KIB), .threads = 1 },
	{ "memory-threads", place_regions, memory, REGIONS(500000, 4 * KIB),
	  .threads = MAX_THREADS },
	{ NULL },
};
