// SPDX-License-Identifier: MIT
/*
 * The get functions, and the fast path of a hit.
 *
 * A get tries three steps, from the fastest to the slowest:
 *
 * 1. The address's home hint, which is one load from the table in hints.h.
 * 2. A "detour": all the ways of the address's set, at the scale that last served this thread.
 * 3. The general hit in hit.c, and then the miss.
 *
 * Each step is a function that ends in a tail call to the next, so that a fast step saves no
 * register for the sake of a slow one. All return a struct mrw_hold, which fits in two registers,
 * and whose region is NULL after a failure.
 */
#include "cache/hit.h"
#include "cache/miss.h"

enum outcome {
	HIT,
	ELSEWHERE, /* none of the hints that were tried serves the request */
	SPOILT, /* the slot holds an entry that is not valid, or was just reused */
};

static MRW_ALWAYS_INLINE enum outcome try_home(struct mrw_cache *cache, void *addr, size_t len,
					       unsigned int access, struct mrw_lane *lane,
					       struct mrw_region *slot, struct mrw_entry **entry)
{
	struct mrw_hint_set set = mrw_hint_set(&cache->table.hints, (uintptr_t)addr, 0);
	uint64_t token;

	*entry = load_acquire(mrw_hint(set, 0));
	if (unlikely(!mrw_hit_check(cache, *entry, (uintptr_t)addr, len, access, false, &token)))
		return ELSEWHERE;
	return likely(mrw_hit_in_slot(lane, slot, *entry, token)) ? HIT : SPOILT;
}

/*
 * Returns the way of @set to try first: 0 if that way's entry contains @addr, and else 1.
 * Neighbouring regions often share a hash key, and a CPU cannot predict which of them has a given
 * address. So the result is computed without a branch.
 */
static inline unsigned int first_way(struct mrw_hint_set set, uintptr_t addr)
{
	const struct mrw_entry *entry = load_acquire(mrw_hint(set, 0));
	uintptr_t start;

	if (unlikely(!entry))
		return 1;
	start = load_relaxed(&entry->start);
	return addr - start >= load_relaxed(&entry->end) - start;
}

/* Step 2: tries each way, at the scale that served this thread's last detour. */
static MRW_ALWAYS_INLINE enum outcome try_detour(struct mrw_cache *cache, void *addr, size_t len,
						 unsigned int access, struct mrw_lane *lane,
						 struct mrw_region *slot, struct mrw_entry **entry)
{
	struct mrw_hint_set set = mrw_hint_set(&cache->table.hints, (uintptr_t)addr, lane->scale);

	for (unsigned int way = first_way(set, (uintptr_t)addr); way < MRW_HINT_WAYS; way++) {
		uint64_t token;

		*entry = load_acquire(mrw_hint(set, way));
		if (unlikely(!mrw_hit_check(cache, *entry, (uintptr_t)addr, len, access, false,
					    &token)))
			continue;
		if (mrw_note_detour(lane, (uintptr_t)addr))
			break;
		return likely(mrw_hit_in_slot(lane, slot, *entry, token)) ? HIT : SPOILT;
	}
	return ELSEWHERE;
}

static int hit_or_miss(struct mrw_cache *cache, struct mrw_request *request,
		       struct mrw_region **region)
{
	int err;

	*region = mrw_hit(cache, request);
	if (*region)
		return 0;
	err = mrw_miss(cache, request, region);
	return err ? mrw_request_fail(request, cache, err) : 0;
}

/*
 * Step 3. @spoilt is a slot that an earlier step has filled and that must be put, or NULL. A
 * failure sets errno.
 */
static MRW_NOINLINE struct mrw_hold hold_slowly(struct mrw_cache *cache, void *addr, size_t len,
						unsigned int access, struct mrw_region *spoilt)
{
	struct mrw_request request;
	struct mrw_region *region;
	int err;

	if (unlikely(spoilt))
		mrw_put(spoilt);
	err = mrw_request_start(&request, cache, addr, len, access, &region);
	if (!err)
		err = hit_or_miss(cache, &request, &region);
	if (likely(!err))
		return (struct mrw_hold){ region, mrw_region_handle(region) };
	errno = -err;
	return (struct mrw_hold){ NULL, NULL };
}

static MRW_NOINLINE struct mrw_hold hold_by_detour(struct mrw_cache *cache, void *addr, size_t len,
						   unsigned int access, struct mrw_region *slot)
{
	struct mrw_entry *entry;
	enum outcome outcome =
		try_detour(cache, addr, len, access, mrw_lane_of(slot), slot, &entry);

	if (unlikely(outcome != HIT))
		return hold_slowly(cache, addr, len, access, outcome == SPOILT ? slot : NULL);
	return (struct mrw_hold){ slot, entry->handle };
}

/*
 * Step 1, in the lane @own_lane. It finds no slot if the lane is full, if the thread has no lane
 * yet, or in a forked child.
 *
 * This is a macro because gcc does not make a tail call when the returned struct passes through an
 * inline function. That would cost a hit five instructions.
 */
#define return_hold_in_lane(own_lane)                                             \
	do {                                                                      \
		struct mrw_lane *lane = own_lane;                                 \
		struct mrw_region *slot = mrw_lane_next_slot(lane);               \
		struct mrw_entry *entry;                                          \
		enum outcome outcome;                                             \
                                                                                  \
		if (unlikely(!slot))                                              \
			return hold_slowly(cache, addr, len, access, NULL);       \
		outcome = try_home(cache, addr, len, access, lane, slot, &entry); \
		if (outcome == ELSEWHERE)                                         \
			return hold_by_detour(cache, addr, len, access, slot);    \
		if (outcome == SPOILT)                                            \
			return hold_slowly(cache, addr, len, access, slot);       \
		return (struct mrw_hold){ slot, entry->handle };                  \
	} while (0)

static MRW_NOINLINE MRW_HOT_PATH struct mrw_hold
hold_in_own_lane(struct mrw_cache *cache, void *addr, size_t len, unsigned int access)
{
	return_hold_in_lane(mrw_numbered_lane(&cache->lanes));
}

/* A whole get. It is a macro for the same reason. */
#define return_hold()                                                       \
	do {                                                                \
		if (unlikely(!cache))                                       \
			return hold_slowly(cache, addr, len, access, NULL); \
		if (unlikely(!mrw_has_first_lane()))                        \
			return hold_in_own_lane(cache, addr, len, access);  \
		return_hold_in_lane(&cache->lanes.lane[1]);                 \
	} while (0)

MRW_HOT_PATH struct mrw_hold mrw_get_handle(struct mrw_cache *cache, void *addr, size_t len,
					    unsigned int access)
{
	return_hold();
}

/* For mrw_get(), since the compiler may not inline a function that the library exports. */
static MRW_ALWAYS_INLINE struct mrw_hold get_hold(struct mrw_cache *cache, void *addr, size_t len,
						  unsigned int access)
{
	return_hold();
}

MRW_HOT_PATH int mrw_get(struct mrw_cache *cache, void *addr, size_t len, unsigned int access,
			 struct mrw_region **region)
{
	struct mrw_hold hold;

	if (unlikely(!region))
		return mrw_fail_null();
	hold = get_hold(cache, addr, len, access);
	if (unlikely(!hold.region))
		return -errno;
	*region = hold.region;
	return 0;
}

int mrw_get_cached(struct mrw_cache *cache, void *addr, size_t len, unsigned int access,
		   struct mrw_region **region)
{
	struct mrw_request request;
	struct mrw_region *found;
	int err = mrw_request_start(&request, cache, addr, len, access, region);

	if (err)
		return err;
	found = mrw_hit(cache, &request);
	if (!found && request.absent_from != load_acquire(&cache->table.index.version))
		found = mrw_look_up(cache, &request);
	if (!found)
		return -ENOENT;
	*region = found;
	return 0;
}

int mrw_get_uncached(struct mrw_cache *cache, void *addr, size_t len, unsigned int access,
		     struct mrw_region **region)
{
	struct mrw_request request;
	int err = mrw_request_start(&request, cache, addr, len, access, region);

	if (err)
		return err;
	err = mrw_miss_uncached(cache, &request, region);
	return err ? mrw_request_fail(&request, cache, err) : 0;
}
