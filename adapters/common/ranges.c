// SPDX-License-Identifier: MIT
/*
 * The tree of ranges is a treap: a search tree in which each member also has a random priority,
 * and lies above those with a lower one. That keeps it balanced, whatever the order of insertion.
 */
#include <stdbool.h>
#include <stddef.h>

#include "common/ranges.h"

static uint64_t priority(const struct range *range)
{
	uint64_t hash = (uintptr_t)range * 0x9e3779b97f4a7c15;

	return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
}

/* The side of @top on which @range belongs. */
static int side_of(const struct range *top, const struct range *range)
{
	if (range->start != top->start)
		return range->start > top->start;
	return range->end != top->end ? range->end > top->end : range > top;
}

static struct range *updated(struct range *top)
{
	top->highest_end = top->end;
	for (int side = 0; side < 2; side++)
		if (top->below[side] && top->below[side]->highest_end > top->highest_end)
			top->highest_end = top->below[side]->highest_end;
	return top;
}

/* with(), joined() and without() each return the new top of the subtree. */
static struct range *with(struct range *top, struct range *range)
{
	struct range *child;
	int side;

	if (!top)
		return range;
	side = side_of(top, range);
	child = top->below[side] = with(top->below[side], range);
	if (child != range || priority(child) < priority(top))
		return updated(top);
	top->below[side] = child->below[!side];
	child->below[!side] = updated(top);
	return updated(child);
}

static struct range *joined(struct range *low, struct range *high)
{
	if (!low || !high)
		return low ?: high;
	if (priority(low) > priority(high)) {
		low->below[1] = joined(low->below[1], high);
		return updated(low);
	}
	high->below[0] = joined(low, high->below[0]);
	return updated(high);
}

static struct range *without(struct range *top, const struct range *range)
{
	int side;

	if (top == range)
		return joined(top->below[0], top->below[1]);
	side = side_of(top, range);
	top->below[side] = without(top->below[side], range);
	return updated(top);
}

void range_insert(struct range **tree, struct range *range, uintptr_t start, uintptr_t end)
{
	*range = (struct range){ .start = start, .end = end, .highest_end = end };
	*tree = with(*tree, range);
}

void range_remove(struct range **tree, struct range *range)
{
	*tree = without(*tree, range);
}

void range_for_each(struct range *top, void (*visit)(struct range *range))
{
	for (; top; top = top->below[1]) {
		range_for_each(top->below[0], visit);
		visit(top);
	}
}

struct range *range_find(struct range *top, uintptr_t start, uintptr_t end)
{
	while (top && (top->start != start || top->end != end))
		top = top->below[start != top->start ? start > top->start : end > top->end];
	return top;
}

struct range *range_find_cover(struct range *top, uintptr_t start, uintptr_t end)
{
	while (top && (top->start > start || top->end < end)) {
		/* If the top starts early enough, so do all on its low side. */
		bool low = top->start > start ||
			   (top->below[0] && top->below[0]->highest_end >= end);

		top = top->below[!low];
	}
	return top;
}
