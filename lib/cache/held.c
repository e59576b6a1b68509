// SPDX-License-Identifier: MIT
/* Packing a footprint into an entry, and finding the memory that two entries share. */
#include "cache/held.h"

#define MAX_MARGIN ((1U << MRW_MARGIN_BITS) - 1)

void mrw_set_held(struct mrw_entry *entry, const struct mrw_footprint *footprint,
		  unsigned int page_shift)
{
	struct mrw_held held = { .rest = footprint->bytes != 0 };
	uint64_t pages = mrw_sub_or_zero(footprint->bytes, mrw_entry_len(entry)) >> page_shift;

	if (footprint->before | footprint->after | pages) {
		held.before = mrw_min(footprint->before >> page_shift, MAX_MARGIN);
		held.after = mrw_min(footprint->after >> page_shift, MAX_MARGIN);
		pages = mrw_sub_or_zero(pages, held.before + held.after);
		while (1ULL << held.rest >> 2 < pages)
			held.rest++;
	}
	entry->held = held;
}

uint64_t mrw_held_by_both(const struct mrw_entry *low, const struct mrw_entry *high,
			  unsigned int page_shift)
{
	struct mrw_range a = mrw_held_range(low, page_shift), b = mrw_held_range(high, page_shift);

	if (a.end <= b.start)
		return 0;
	return mrw_min(mrw_sub_or_zero(mrw_min(a.end, b.end), mrw_max(a.start, b.start)),
		       mrw_min(mrw_held_bytes(low, page_shift), mrw_held_bytes(high, page_shift)));
}
