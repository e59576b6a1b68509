/* SPDX-License-Identifier: MIT */
/*
 * The footprint of an entry: the memory that its pin keeps from being freed. A transparent huge
 * page counts whole, however little of it the entry covers.
 */
#ifndef MRW_CACHE_HELD_H
#define MRW_CACHE_HELD_H

#include "cache/entry.h"

/* Stores @footprint in the entry. The compact form may round it up, but never down. */
void mrw_set_held(struct mrw_entry *entry, const struct mrw_footprint *footprint,
		  unsigned int page_shift);

/* The bytes that are in the footprints of both of two neighbouring entries. */
uint64_t mrw_held_by_both(const struct mrw_entry *low, const struct mrw_entry *high,
			  unsigned int page_shift);

/* The entry's addresses, widened to the huge pages at its ends. */
static inline struct mrw_range mrw_held_range(const struct mrw_entry *entry,
					      unsigned int page_shift)
{
	return (struct mrw_range){
		mrw_sub_or_zero(entry->start, (uint64_t)entry->held.before << page_shift),
		entry->end + ((uint64_t)entry->held.after << page_shift),
	};
}

static inline uint64_t mrw_held_bytes(const struct mrw_entry *entry, unsigned int page_shift)
{
	struct mrw_held held = entry->held;
	uint64_t pages = held.before + held.after;

	if (!held.rest)
		return 0;
	pages += 1ULL << held.rest >> 2;
	return mrw_entry_len(entry) + (pages << page_shift);
}

/*
 * How much the total footprint grows if @entry is inserted between @low and @high, either of which
 * may be NULL. The result can be negative, because only adjacent entries are checked for shared
 * memory.
 */
static inline int64_t mrw_held_between(const struct mrw_entry *low, const struct mrw_entry *entry,
				       const struct mrw_entry *high, unsigned int page_shift)
{
	struct mrw_range range = mrw_held_range(entry, page_shift);
	uint64_t bytes = mrw_held_bytes(entry, page_shift);

	/*
	 * The usual case: @entry shares nothing with its neighbours, and so they share nothing
	 * either.
	 */
	if ((!low || mrw_held_range(low, page_shift).end <= range.start) &&
	    (!high || mrw_held_range(high, page_shift).start >= range.end))
		return (int64_t)bytes;
	if (low && high)
		bytes += mrw_held_by_both(low, high, page_shift);
	if (low)
		bytes -= mrw_held_by_both(low, entry, page_shift);
	if (high)
		bytes -= mrw_held_by_both(entry, high, page_shift);
	return (int64_t)bytes;
}

#endif /* MRW_CACHE_HELD_H */
