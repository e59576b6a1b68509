/* SPDX-License-Identifier: MIT */
/*
 * A tree of ranges of addresses, which may overlap or be equal. Each operation takes logarithmic
 * time and allocates nothing. An empty tree is NULL. The caller does the locking.
 */
#ifndef ADAPTERS_RANGES_H
#define ADAPTERS_RANGES_H

#include <stdint.h>

struct range {
	uintptr_t start;
	uintptr_t end;
	uintptr_t highest_end; /* of this range and those below it */
	struct range *below[2];
};

void range_insert(struct range **tree, struct range *range, uintptr_t start, uintptr_t end);
void range_remove(struct range **tree, struct range *range);
/* @visit must leave this tree as it is. */
void range_for_each(struct range *tree, void (*visit)(struct range *range));

/* Returns a range with exactly this start and end, or NULL. */
struct range *range_find(struct range *tree, uintptr_t start, uintptr_t end);
/* Returns a range that contains everything from @start to @end, or NULL. */
struct range *range_find_cover(struct range *tree, uintptr_t start, uintptr_t end);

/* Returns a range that overlaps the one from @start to @end, or NULL. */
static inline struct range *range_find_overlap(struct range *tree, uintptr_t start, uintptr_t end)
{
	return range_find_cover(tree, end - 1, start + 1);
}

#endif /* ADAPTERS_RANGES_H */
