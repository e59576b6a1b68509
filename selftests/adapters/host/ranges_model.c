// SPDX-License-Identifier: GPL-2.0-only
/* The adapters' tree of ranges gives the answers of a plain array, and stays shallow. */
#include "kselftest_harness.h"

#include "common/ranges.h"
#include "support/rng.h"

#define RANGES 256
#define ADDRESSES 2000
#define STEPS 100000
#define MANY 65536

static struct range ranges[MANY];
static bool present[RANGES];

static bool any_present(uintptr_t starts_by, uintptr_t ends_from, bool exactly)
{
	for (int i = 0; i < RANGES; i++)
		if (present[i] &&
		    (exactly ? ranges[i].start == starts_by && ranges[i].end == ends_from :
			       ranges[i].start <= starts_by && ranges[i].end >= ends_from))
			return true;
	return false;
}

static int depth(const struct range *tree)
{
	int left = tree ? depth(tree->below[0]) : -1, right = tree ? depth(tree->below[1]) : -1;

	return 1 + (left > right ? left : right);
}

TEST(agrees_with_an_array)
{
	uint64_t rng = rng_seed();
	struct range *tree = NULL, *found;

	for (int step = 0; step < STEPS; step++) {
		uintptr_t start = rng_below(&rng, ADDRESSES), end = start + 1 + rng_below(&rng, 16);
		size_t i = rng_below(&rng, RANGES);

		found = range_find(tree, start, end);
		ASSERT_EQ(any_present(start, end, true),
			  found && found->start == start && found->end == end);
		found = range_find_cover(tree, start, end);
		ASSERT_EQ(any_present(start, end, false), !!found);
		ASSERT_TRUE(!found || (present[found - ranges] && found->start <= start &&
				       found->end >= end));
		found = range_find_overlap(tree, start, end);
		ASSERT_EQ(any_present(end - 1, start + 1, false), !!found);
		ASSERT_TRUE(!found ||
			    (present[found - ranges] && found->start < end && found->end > start));

		if (present[i])
			range_remove(&tree, &ranges[i]);
		else
			range_insert(&tree, &ranges[i], start, end);
		present[i] = !present[i];
	}
}

/* Both orders would make a plain binary tree a list. */
TEST(stays_shallow)
{
	struct range *ascending = NULL, *equal = NULL;

	for (uintptr_t i = 0; i < MANY / 2; i++) {
		range_insert(&ascending, &ranges[i], i, i + 1);
		range_insert(&equal, &ranges[MANY / 2 + i], 0, 1);
	}
	EXPECT_LE(depth(ascending), 60);
	EXPECT_LE(depth(equal), 60);
}

TEST_HARNESS_MAIN
