/* SPDX-License-Identifier: MIT */
/*
 * Each thread has a lane in each cache, and holds an entry by storing it in a
 * slot there: a hazard pointer. Holders use no barrier. Whoever wants to release
 * an entry pays for both sides, with membarrier(2), and then scans the lanes.
 *
 * Only the lane's thread fills a slot, but any thread may empty it, so a lane
 * outlives its thread and passes to the next one as it is.
 */
#ifndef MRW_LANES_H
#define MRW_LANES_H

#include "cache/entry.h"

#define MRW_MAX_LANES 1024
#define MRW_LANE_SLOTS 123

/* Added to a slot by a put that has let go, but still reads the entry. */
#define MRW_SLOT_LEAVING ((uintptr_t)1)

struct mrw_lane {
	struct mrw_region slots[MRW_LANE_SLOTS + 1]; /* NULL from @nr_slots on */
	uint64_t hits;
	uintptr_t candidate; /* the key that is promoted if it comes again */
	uint32_t detours; /* hits that their home hint did not serve */
	uint32_t scale; /* of the hint that served the last of them */
	uint32_t nr_slots; /* those ever used; 0 until joined */
	uint32_t last; /* where the search for a free slot ended */
} __attribute__((aligned(2 * MRW_CACHE_LINE)));

struct mrw_lanes {
	bool usable; /* if not, every holder is counted in its entry */
	uint32_t scan;
	unsigned int nr_joined;
	uint16_t joined[MRW_MAX_LANES];
	/* Lane 0 is never joined. Pages of the rest are touched on demand. */
	struct mrw_lane lane[MRW_MAX_LANES];
};

/* Bytes from lane 0 to this thread's, in every cache; 0 until it has one. */
extern __thread size_t mrw_lane_offset __attribute__((visibility("hidden")));

static inline struct mrw_lane *mrw_own_lane(struct mrw_lanes *lanes)
{
	return (struct mrw_lane *)((char *)lanes->lane + mrw_lane_offset);
}

static inline bool mrw_slot_is_free(const struct mrw_region *slot)
{
	/* Pairs with the last store of a put. */
	return load_acquire(&slot->entry) == MRW_REGION_FREE;
}

/* Going round finds a free slot at once when puts come in order. May be NULL. */
static inline struct mrw_region *mrw_lane_next_slot(struct mrw_lane *lane)
{
	struct mrw_region *slot = &lane->slots[lane->last];

	if (mrw_slot_is_free(slot))
		return slot;
	if (unlikely(!mrw_slot_is_free(++slot)))
		return NULL;
	lane->last++;
	return slot;
}

/* A free slot of this thread's joined lane, or NULL if it is as good as full. */
struct mrw_region *mrw_lane_find_slot(struct mrw_lane *lane);

void mrw_lanes_init(struct mrw_lanes *lanes, bool wanted);

/* Give this thread a lane number, if it has none. False if none is left. */
bool mrw_claim_lane_number(void);

/* The rest under the cache's lock. */
void mrw_lanes_join(struct mrw_lanes *lanes);
uint64_t mrw_lanes_hits(const struct mrw_lanes *lanes);

/*
 * Afterwards, for each entry retired before the call: a scan sees every slot
 * that holds it, and every later get or put sees that it is retired.
 */
int mrw_lanes_barrier(struct mrw_lanes *lanes);

struct mrw_lanes_census {
	size_t holding;
	size_t leaving;
};

/* Mark the entries in slots, for mrw_entry_held(). */
struct mrw_lanes_census mrw_lanes_scan(struct mrw_lanes *lanes);

static inline bool mrw_entry_held(const struct mrw_lanes *lanes, const struct mrw_entry *entry)
{
	/* Pairs with the decrement in a put. */
	return entry->held_in_scan == lanes->scan ||
	       (load_acquire(&entry->refs) & ~MRW_REFS_CLOSED);
}

#endif /* MRW_LANES_H */
