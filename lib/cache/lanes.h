/* SPDX-License-Identifier: MIT */
/*
 * Lanes let a hit hold an entry without writing to memory that other threads use.
 *
 * Each thread has a lane in each cache: an array of slots, on cache lines of its own. A hit
 * stores its entry in a free slot, as a hazard pointer, and that slot is the caller's handle. A
 * put empties it. Neither uses a memory barrier. Whoever wants to release an entry pays for both
 * sides: it withdraws the entry's proof, has membarrier(2) run a barrier in every thread, and
 * scans the lanes. By then each hit has either made its slot visible, or will see the proof
 * withdrawn. An entry that no slot has ever held needs neither the barrier nor the scan.
 *
 * Only the lane's thread fills a slot, but any thread may empty it, so a lane outlives its thread
 * and passes to the next one as it is, unless a scan finds it empty first. A thread without a lane
 * or a free slot counts its hold in the entry instead.
 */
#ifndef MRW_CACHE_LANES_H
#define MRW_CACHE_LANES_H

#include "cache/entry.h"

#define MRW_NOINLINE __attribute__((noinline))
#define MRW_ALWAYS_INLINE inline __attribute__((always_inline))
/* Starts on a cache line. Left to the linker, a hit takes a tenth longer in some builds. */
#define MRW_HOT_PATH __attribute__((aligned(MRW_CACHE_LINE)))

#define MRW_MAX_LANES 1024
#define MRW_LANE_SLOTS 123
#define MRW_LANE_SIZE 1024

/* Added to a slot by a put that has let go, but still reads the entry. */
#define MRW_SLOT_LEAVING ((uintptr_t)1)

struct mrw_lane {
	struct mrw_region slots[MRW_LANE_SLOTS + 1]; /* NULL from @nr_slots on */
	uint64_t hits; /* written without atomics, which would cost a hit two instructions */
	uintptr_t candidate; /* the key that is promoted if it comes again */
	uint32_t detours; /* hits that their home hint did not serve */
	uint32_t scale; /* of the hint that served the last of them */
	uint32_t nr_slots; /* those ever used; 0 until joined */
	uint32_t last; /* where the search for a free slot ended */
} __attribute__((aligned(MRW_LANE_SIZE)));

_Static_assert(sizeof(struct mrw_lane) == MRW_LANE_SIZE, "a slot's address gives its lane");

static inline struct mrw_lane *mrw_lane_of(const struct mrw_region *slot)
{
	return (struct mrw_lane *)((uintptr_t)slot & -(uintptr_t)MRW_LANE_SIZE);
}

struct mrw_lanes {
	bool usable; /* if not, every holder is counted in its entry */
	int barrier_error; /* lasts, once neither kind of barrier works */
	uint64_t scan; /* how many there have been */
	unsigned int nr_joined;
	uint16_t joined[MRW_MAX_LANES];
	uint64_t other_hits; /* atomic: those of threads without a lane, and of closed lanes */
	/* Lane 0 is never joined. Pages of the rest are touched on demand. */
	struct mrw_lane lane[MRW_MAX_LANES];
};

/* Bytes from lane 0 to this thread's, in every cache; 0 until it has one. */
extern __thread size_t mrw_lane_offset __attribute__((visibility("hidden")));

/*
 * Thread-local data costs a call in a library that may be dlopened. Most processes get from one
 * thread, so the thread with lane 1 is also known by its thread pointer, which is kept here.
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

/* In a forked child, a new thread can inherit lane 1 with the thread pointer of a lost one. */
static inline struct mrw_lane *mrw_own_lane(struct mrw_lanes *lanes)
{
	return likely(mrw_has_first_lane()) ? &lanes->lane[1] : mrw_numbered_lane(lanes);
}

static inline bool mrw_slot_is_free(const struct mrw_region *slot)
{
	/* Pairs with the last store of a put. */
	return is_equal_acquire(&slot->entry, MRW_REGION_FREE);
}

/* Going round finds a free slot at once when puts come in order. May be NULL. */
static inline struct mrw_region *mrw_lane_next_slot(struct mrw_lane *lane)
{
	struct mrw_region *slot = &lane->slots[lane->last];

	if (likely(mrw_slot_is_free(slot)))
		return slot;
	if (likely(mrw_slot_is_free(++slot))) {
		lane->last++;
		return slot;
	}
	/* Start the round again, past slot 0 if a region is held there for long. */
	for (slot = lane->slots; slot <= lane->slots + 1; slot++) {
		if (mrw_slot_is_free(slot)) {
			lane->last = (uint32_t)(slot - lane->slots);
			return slot;
		}
	}
	return NULL;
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
 * that holds it, and every later get or put sees that it is retired. If
 * membarrier(2) has been forbidden, this is slow and makes the lanes unusable.
 */
int mrw_lanes_barrier(struct mrw_lanes *lanes);

struct mrw_lanes_census {
	size_t holding;
	size_t leaving;
};

/* Also notes each entry that is in a slot, in its block. */
struct mrw_lanes_census mrw_lanes_scan(struct mrw_lanes *lanes);

static inline bool mrw_has_counted_hold(const struct mrw_entry *entry)
{
	/* Pairs with the decrement in a put. */
	return load_acquire(&entry->refs) & ~MRW_REFS_CLOSED;
}

/* For asking about several entries under one lock, with at most one scan. */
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
