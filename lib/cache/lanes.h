/* SPDX-License-Identifier: MIT */
/*
 * Lanes let a hit hold an entry without writing to memory that other threads use.
 *
 * Each thread has a lane in each cache: an array of slots, on cache lines of its own. A hit stores
 * its entry in a free slot, as a hazard pointer, and that slot is the caller's handle. A put
 * empties the slot. Neither uses a memory barrier.
 *
 * The thread that wants to release an entry does the ordering for both sides. It withdraws the
 * entry's proof, has membarrier(2) run a barrier in every thread, and scans the lanes. By then each
 * hit has either made its slot visible, or will see that the proof is withdrawn. An entry that no
 * slot has ever held needs neither the barrier nor the scan.
 *
 * Only the lane's own thread fills a slot, but any thread may empty it. So a lane may still hold
 * entries when its thread exits, and the next thread to get that lane number takes it over as it
 * is. A scan closes an abandoned lane once it is empty.
 *
 * A thread without a lane or a free slot counts its hold in the entry's @refs instead.
 */
#ifndef MRW_CACHE_LANES_H
#define MRW_CACHE_LANES_H

#include "cache/entry.h"

#define MRW_NOINLINE __attribute__((noinline))
#define MRW_ALWAYS_INLINE inline __attribute__((always_inline))
/* Aligns a function to a cache line. Without this, a hit takes a tenth longer in some builds. */
#define MRW_HOT_PATH __attribute__((aligned(MRW_CACHE_LINE)))

#define MRW_MAX_LANES 1024
#define MRW_LANE_SLOTS 123
#define MRW_LANE_SIZE 1024

/*
 * A put adds this to the pointer in its slot once it no longer holds the entry, but still has to
 * read it. mrw_cache_destroy() waits for such slots.
 */
#define MRW_SLOT_LEAVING ((uintptr_t)1)

struct mrw_lane {
	struct mrw_region slots[MRW_LANE_SLOTS + 1]; /* NULL from @nr_slots on */
	uint64_t hits; /* written without atomics, which would cost a hit two instructions */
	uintptr_t candidate; /* the hash key whose hint moves home if it comes again */
	uint32_t detours; /* hits that their home hint did not serve */
	uint32_t scale; /* the scale of the hint that served the last detour */
	uint32_t nr_slots; /* slots that have ever been used; 0 until the lane is joined */
	uint32_t last; /* where the search for a free slot ended */
} __attribute__((aligned(MRW_LANE_SIZE)));

_Static_assert(sizeof(struct mrw_lane) == MRW_LANE_SIZE, "a slot's address gives its lane");

static inline struct mrw_lane *mrw_lane_of(const struct mrw_region *slot)
{
	return (struct mrw_lane *)((uintptr_t)slot & -(uintptr_t)MRW_LANE_SIZE);
}

struct mrw_lanes {
	bool usable; /* if not, every holder is counted in its entry */
	int barrier_error; /* set for good once neither kind of barrier works */
	uint64_t scan; /* the number of scans so far */
	unsigned int nr_joined;
	uint16_t joined[MRW_MAX_LANES];
	uint64_t other_hits; /* atomic: hits of threads without a lane, and of closed lanes */
	/*
	 * Lane 0 has no slots, and stands for "no lane". The pages of the others are touched on
	 * demand.
	 */
	struct mrw_lane lane[MRW_MAX_LANES];
};

/* Bytes from lane 0 to this thread's, in every cache; 0 until it has one. */
extern __thread size_t mrw_lane_offset __attribute__((visibility("hidden")));

/*
 * The thread pointer of the thread that has lane 1. Reading a thread-local variable costs a
 * function call in a library that may be dlopened. Most processes get from only one thread, and
 * comparing with this lets that thread find its lane without the call.
 */
extern uintptr_t mrw_first_lane_thread __attribute__((visibility("hidden")));

static inline uintptr_t mrw_thread_pointer(void)
{
	uintptr_t pointer;

#if defined(__x86_64__) && defined(__LP64__)
	__asm__("mov %%fs:0, %0" : "=r"(pointer));
#else
	pointer = (uintptr_t)&mrw_lane_offset;
#endif
	return pointer;
}

static inline bool mrw_has_first_lane(void)
{
	return is_equal_acquire(&mrw_first_lane_thread, mrw_thread_pointer());
}

static inline struct mrw_lane *mrw_numbered_lane(struct mrw_lanes *lanes)
{
	return (struct mrw_lane *)((char *)lanes->lane + mrw_lane_offset);
}

/*
 * Returns this thread's lane. In a forked child, a new thread can get the thread pointer of the
 * parent's thread that had lane 1, and then uses that lane whatever its mrw_lane_offset says.
 */
static inline struct mrw_lane *mrw_own_lane(struct mrw_lanes *lanes)
{
	return likely(mrw_has_first_lane()) ? &lanes->lane[1] : mrw_numbered_lane(lanes);
}

static inline bool mrw_slot_is_free(const struct mrw_region *slot)
{
	/* Pairs with the last store of a put. */
	return is_equal_acquire(&slot->entry, MRW_REGION_FREE);
}

/*
 * The fast search for a free slot, which may return NULL although there is one. It goes round the
 * lane in order, and so succeeds at once when puts come in the order of their gets.
 */
static inline struct mrw_region *mrw_lane_next_slot(struct mrw_lane *lane)
{
	struct mrw_region *slot = &lane->slots[lane->last];

	if (likely(mrw_slot_is_free(slot)))
		return slot;
	if (likely(mrw_slot_is_free(++slot))) {
		lane->last++;
		return slot;
	}
	/* Wrap around. Try slot 1 too, in case slot 0 holds a region for a long time. */
	for (slot = lane->slots; slot <= lane->slots + 1; slot++) {
		if (mrw_slot_is_free(slot)) {
			lane->last = (uint32_t)(slot - lane->slots);
			return slot;
		}
	}
	return NULL;
}

/*
 * The slower search, which adds a slot to this thread's joined lane if need be. Returns NULL if the
 * lane cannot grow and the slots that it tried are all in use.
 */
struct mrw_region *mrw_lane_find_slot(struct mrw_lane *lane);

void mrw_lanes_init(struct mrw_lanes *lanes, bool wanted);

/* Give this thread a lane number, if it has none. False if none is left. */
bool mrw_claim_lane_number(void);

/* Call the remaining functions with the cache locked. */
void mrw_lanes_join(struct mrw_lanes *lanes);
uint64_t mrw_lanes_hits(const struct mrw_lanes *lanes);

/*
 * Runs a memory barrier in every thread. Afterwards, for each entry that was retired before the
 * call, a scan sees every slot that holds it, and every later get or put sees that it is retired.
 * If membarrier(2) has been forbidden, this uses a slow substitute and stops further use of the
 * lanes.
 */
int mrw_lanes_barrier(struct mrw_lanes *lanes);

struct mrw_lanes_census {
	size_t holding;
	size_t leaving;
};

/*
 * Counts the slots that are in use, and marks each entry that they hold in its block's @in_slots.
 */
struct mrw_lanes_census mrw_lanes_scan(struct mrw_lanes *lanes);

static inline bool mrw_has_counted_hold(const struct mrw_entry *entry)
{
	/* Pairs with the decrement in a put. */
	return load_acquire(&entry->refs) & ~MRW_REFS_CLOSED;
}

/*
 * Lets mrw_is_held() answer for several entries with at most one scan, while the lock stays held.
 */
struct mrw_holds {
	struct mrw_lanes *lanes;
	bool scanned;
};

static inline bool mrw_is_held(struct mrw_holds *holds, const struct mrw_entry *entry)
{
	const struct mrw_block *block = mrw_block_of(entry);

	if (mrw_has_counted_hold(entry))
		return true;
	if (mrw_entry_has_mark(entry, MRW_IN_NO_SLOT))
		return false;
	if (!holds->scanned)
		mrw_lanes_scan(holds->lanes);
	holds->scanned = true;
	return block->scan == holds->lanes->scan && (block->in_slots & mrw_entry_bit(entry));
}

#endif /* MRW_CACHE_LANES_H */
