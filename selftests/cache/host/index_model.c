// SPDX-License-Identifier: GPL-2.0-only
/* The index against an array that is searched from end to end. */
#include <kselftest_harness.h>

#include "cache/index.h"
#include "support/rng.h"

#define PLACES 2048
#define STEPS 100000
#define SPACING 16
#define LENGTH 40 /* equal, so that entries overlap and none contains another */
#define LISTS 3

static struct mrw_entry entries[LISTS][PLACES];
static bool present[LISTS][PLACES];

static struct mrw_entry *naive_floor(unsigned int list, uintptr_t addr)
{
	for (int i = PLACES; i--;)
		if (present[list][i] && entries[list][i].start <= addr)
			return &entries[list][i];
	return NULL;
}

static struct mrw_entry *naive_above(unsigned int list, uintptr_t addr)
{
	for (int i = 0; i < PLACES; i++)
		if (present[list][i] && entries[list][i].start > addr)
			return &entries[list][i];
	return NULL;
}

static bool covers(const struct mrw_entry *entry, uintptr_t addr, size_t len, unsigned int access)
{
	return entry->start <= addr && addr + len <= entry->end &&
	       !(access & ~mrw_entry_access(entry));
}

static bool naive_finds(uintptr_t addr, size_t len, unsigned int access)
{
	for (unsigned int list = 0; list < LISTS; list++)
		for (int i = 0; i < PLACES; i++)
			if (present[list][i] && covers(&entries[list][i], addr, len, access))
				return true;
	return false;
}

static int toggle(struct mrw_index *index, unsigned int list, unsigned int place)
{
	static const uint64_t word = 2;
	struct mrw_entry *entry = &entries[list][place];

	present[list][place] = !present[list][place];
	if (!present[list][place]) {
		mrw_index_remove(index, entry);
		return 0;
	}
	*entry = (struct mrw_entry){
		.proof = { word, &word },
		.start = place * SPACING,
		.end = place * SPACING + LENGTH,
		.marked_access = list,
	};
	return mrw_index_insert(index, entry);
}

TEST(answers_as_the_array_does)
{
	uint64_t rng = rng_seed();
	struct mrw_index index = { .permission_access = ~0U };
	int found = 0, missed = 0;

	for (int step = 0; step < STEPS; step++) {
		unsigned int list = rng_below(&rng, LISTS), access = rng_below(&rng, 4);
		uintptr_t addr = step % 1000 ? rng_below(&rng, PLACES * SPACING + 100) : 0;
		size_t len = 1 + rng_below(&rng, LENGTH);
		struct mrw_index_list *chain;
		struct mrw_entry *entry, *nearest = NULL;

		ASSERT_EQ(0, toggle(&index, list, rng_below(&rng, PLACES)));
		if (step % 8)
			continue;
		chain = mrw_index_list(&index, list);
		ASSERT_EQ(naive_floor(list, addr), mrw_index_floor(chain, addr));
		ASSERT_EQ(naive_floor(list, UINTPTR_MAX), mrw_index_floor(chain, UINTPTR_MAX));
		ASSERT_EQ(naive_above(list, addr), mrw_index_above(chain, addr));
		entry = mrw_index_find(&index, addr, len, access, NULL);
		ASSERT_EQ(naive_finds(addr, len, access), entry != NULL);
		ASSERT_TRUE(!entry || covers(entry, addr, len, access));
		*(entry ? &found : &missed) += 1;

		/* The finger must give the same answers, here and after the changes that follow. */
		if (mrw_index_find(&index, addr, len, list, &nearest))
			continue;
		ASSERT_EQ(naive_floor(list, addr), nearest);
		mrw_index_point_finger(&index, list, nearest);
		for (int change = 0; change < 2; change++) {
			ASSERT_EQ(naive_floor(list, addr), mrw_index_floor(chain, addr));
			ASSERT_EQ(naive_above(list, addr), mrw_index_above(chain, addr));
			ASSERT_EQ(0, toggle(&index, list, addr / SPACING % PLACES));
		}
	}
	EXPECT_GT(found, STEPS / 100);
	EXPECT_GT(missed, STEPS / 100);

	for (unsigned int list = 0; list < LISTS; list++)
		for (unsigned int place = 0; place < PLACES; place++)
			if (present[list][place])
				toggle(&index, list, place);
	EXPECT_EQ(NULL, mrw_index_find(&index, SPACING, 1, 0, NULL));
	mrw_index_destroy(&index);
}

#define SMALL_SHIFT 12
#define SMALL (1UL << SMALL_SHIFT)
#define HUGE (16 * SMALL)
#define SPAN (3 * SMALL)

/* Entry @place covers SPAN bytes from small page 2 * @place on, all in huge pages. */
static int toggle_in_huge_pages(struct mrw_index *index, unsigned int place, uint64_t *growth)
{
	struct mrw_range range = { 2 * SMALL * place, 2 * SMALL * place + SPAN };
	struct mrw_range pages = mrw_round_out(range, HUGE);
	struct mrw_footprint footprint = { mrw_range_len(pages), range.start - pages.start,
					   pages.end - range.end };
	struct mrw_entry *entry = &entries[0][place];

	present[0][place] = !present[0][place];
	if (!present[0][place]) {
		mrw_index_remove(index, entry);
		return 0;
	}
	*entry = (struct mrw_entry){ .start = range.start, .end = range.end };
	mrw_set_held(entry, &footprint, SMALL_SHIFT);
	*growth = mrw_index_growth(index, entry);
	return mrw_index_insert(index, entry);
}

static uint64_t naive_footprint(unsigned int places)
{
	uint64_t pages = 0;

	for (unsigned int place = 0; place < places; place++)
		if (present[0][place])
			pages |= 1ULL << entries[0][place].start / HUGE |
				 1ULL << (entries[0][place].end - 1) / HUGE;
	return __builtin_popcountll(pages) * HUGE;
}

TEST(footprint_counts_each_huge_page_once)
{
	const unsigned int places = 200;
	uint64_t rng = rng_seed();
	struct mrw_index index = { .page_shift = SMALL_SHIFT };

	for (int step = 0; step < STEPS / 10; step++) {
		unsigned int place = rng_below(&rng, places);
		uint64_t before = index.footprint, growth = 0;

		/* Sparse enough that huge pages come and go. */
		if (!present[0][place] && rng_below(&rng, 6))
			continue;
		ASSERT_EQ(0, toggle_in_huge_pages(&index, place, &growth));
		ASSERT_EQ(naive_footprint(places), index.footprint);
		ASSERT_EQ(growth, mrw_sub_or_zero(index.footprint, before));
	}
	mrw_index_destroy(&index);
}

TEST(a_packed_footprint_is_never_too_small)
{
	uint64_t rng = rng_seed();

	for (int step = 0; step < STEPS; step++) {
		struct mrw_entry entry = { .end = (1 + rng_below(&rng, 1 << 20)) * SMALL };
		uint64_t inside = rng_below(&rng, 1 << rng_below(&rng, 30)) * SMALL;
		struct mrw_footprint footprint = { .before = rng_below(&rng, 1 << 13) * SMALL,
						   .after = rng_below(&rng, 1 << 13) * SMALL };

		footprint.bytes = footprint.before + entry.end + footprint.after + inside;
		mrw_set_held(&entry, &footprint, SMALL_SHIFT);
		ASSERT_LE(footprint.bytes, mrw_held_bytes(&entry, SMALL_SHIFT));
		ASSERT_GE(footprint.bytes + inside, mrw_held_bytes(&entry, SMALL_SHIFT));
	}
}

TEST_HARNESS_MAIN
