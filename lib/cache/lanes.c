// SPDX-License-Identifier: MIT
/*
 * Giving threads their lanes, running the barrier, and scanning the slots. lanes.h describes the
 * scheme.
 */
#include <errno.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cache/barrier.h"
#include "cache/lanes.h"

/* How many busy slots a search passes before it adds a slot or gives up. */
#define SLOT_PROBES 8

__thread size_t mrw_lane_offset;
uintptr_t mrw_first_lane_thread;

/*
 * The lane numbers that threads have. No lock guards this, so a forked child cannot inherit one
 * locked.
 */
static bool number_taken[MRW_MAX_LANES];
static pthread_key_t exit_key;
static bool have_exit_key;

static void return_lane_number(void *taken)
{
	mrw_lane_offset = 0;
	if (taken == &number_taken[1])
		store_relaxed(&mrw_first_lane_thread, 0);
	/* Pairs with the next claim, which inherits the lanes. */
	store_release((bool *)taken, false);
}

static void create_exit_key(void)
{
	have_exit_key = !pthread_key_create(&exit_key, return_lane_number);
}

bool mrw_claim_lane_number(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (mrw_lane_offset)
		return true;
	pthread_once(&once, create_exit_key);
	for (size_t i = 1; have_exit_key && i < MRW_MAX_LANES; i++) {
		bool taken = load_relaxed(&number_taken[i]);

		if (taken || !compare_swap(&number_taken[i], &taken, true))
			continue;
		if (pthread_setspecific(exit_key, &number_taken[i])) {
			return_lane_number(&number_taken[i]);
			return false;
		}
		mrw_lane_offset = i * sizeof(struct mrw_lane);
		if (i == 1)
			store_relaxed(&mrw_first_lane_thread, mrw_thread_pointer());
		return true;
	}
	return false;
}

static int membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) ? -errno : 0;
}

void mrw_lanes_init(struct mrw_lanes *lanes, bool wanted)
{
	lanes->usable = wanted && !membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void mrw_lanes_join(struct mrw_lanes *lanes)
{
	struct mrw_lane *lane = mrw_own_lane(lanes);

	if (lane->nr_slots)
		return;
	lane->slots[0].entry = MRW_REGION_FREE;
	lane->nr_slots = 1;
	lanes->joined[lanes->nr_joined++] = (uint16_t)(lane - lanes->lane);
}

struct mrw_region *mrw_lane_find_slot(struct mrw_lane *lane)
{
	uint32_t count = lane->nr_slots, i = lane->last;

	for (int probes = 0; probes < SLOT_PROBES; probes++) {
		lane->last = i;
		if (mrw_slot_is_free(&lane->slots[i]))
			return &lane->slots[i];
		i = i + 1 < count ? i + 1 : 0;
	}
	if (count == MRW_LANE_SLOTS)
		return NULL;
	store_relaxed(&lane->slots[count].entry, MRW_REGION_FREE);
	store_relaxed(&lane->nr_slots, count + 1);
	lane->last = count;
	return &lane->slots[count];
}

/*
 * This races with the threads that count their hits. It is only for statistics, so that is allowed.
 */
__attribute__((no_sanitize("thread"))) uint64_t mrw_lanes_hits(const struct mrw_lanes *lanes)
{
	uint64_t hits = load_relaxed(&lanes->other_hits);

	for (unsigned int i = 0; i < lanes->nr_joined; i++)
		hits += *(const volatile uint64_t *)&lanes->lane[lanes->joined[i]].hits;
	return hits;
}

/* The loads are atomic, because another thread may be putting a region that this lane holds. */
static bool is_empty(const struct mrw_lane *lane)
{
	for (size_t i = 0; i < lane->nr_slots; i++)
		if (!mrw_slot_is_free(&lane->slots[i]))
			return false;
	return true;
}

static bool only_own_empty_lane(struct mrw_lanes *lanes)
{
	const struct mrw_lane *lane = mrw_own_lane(lanes);

	return lanes->nr_joined == 1 && lane->nr_slots && is_empty(lane);
}

int mrw_lanes_barrier(struct mrw_lanes *lanes)
{
	if (lanes->barrier_error || !lanes->nr_joined || only_own_empty_lane(lanes))
		return lanes->barrier_error;
	/* Pairs with the compiler barriers in mrw_hit_in_slot() and mrw_put(). */
	if (lanes->usable && !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		return 0;
	/* From now on no slot takes a new entry, so new entries will need no barrier. */
	store_relaxed(&lanes->usable, false);
	lanes->barrier_error = mrw_barrier_by_migration();
	return lanes->barrier_error;
}

static void note_in_slot(const struct mrw_entry *entry, uint64_t scan)
{
	struct mrw_block *block = mrw_block_of(entry);

	if (block->scan != scan)
		block->in_slots = 0;
	block->scan = scan;
	block->in_slots |= mrw_entry_bit(entry);
}

static void scan_lane(const struct mrw_lane *lane, uint64_t scan, struct mrw_lanes_census *census)
{
	size_t nr_slots = load_relaxed(&lane->nr_slots);

	for (size_t i = 0; i < nr_slots; i++) {
		/* Pairs with the stores of a put. */
		struct mrw_entry *entry = load_acquire(&lane->slots[i].entry);

		if ((uintptr_t)entry & MRW_SLOT_LEAVING) {
			census->leaving++;
		} else if (mrw_is_entry(entry)) {
			note_in_slot(entry, scan);
			census->holding++;
		}
	}
}

/*
 * Closes a lane if its thread has exited and it is empty, so that later scans can skip it. Taking
 * the lane's number for a moment keeps a new thread from using the lane meanwhile. The next thread
 * with that number joins it afresh.
 */
static bool close_if_abandoned(struct mrw_lanes *lanes, unsigned int number)
{
	struct mrw_lane *lane = &lanes->lane[number];
	bool taken = load_relaxed(&number_taken[number]), empty;

	if (taken || !compare_swap(&number_taken[number], &taken, true))
		return false;
	empty = is_empty(lane);
	if (empty) {
		add_relaxed(&lanes->other_hits, lane->hits);
		memset(lane, 0, sizeof(*lane));
	}
	/* Pairs with the next claim. */
	store_release(&number_taken[number], false);
	return empty;
}

struct mrw_lanes_census mrw_lanes_scan(struct mrw_lanes *lanes)
{
	struct mrw_lanes_census census = { 0, 0 };

	lanes->scan++;
	for (unsigned int i = lanes->nr_joined; i--;) {
		unsigned int number = lanes->joined[i];

		if (close_if_abandoned(lanes, number))
			lanes->joined[i] = lanes->joined[--lanes->nr_joined];
		else
			scan_lane(&lanes->lane[number], lanes->scan, &census);
	}
	return census;
}
