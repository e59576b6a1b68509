// SPDX-License-Identifier: MIT
/* Adding and moving hints, and growing their table. */
#include <errno.h>
#include <sys/mman.h>

#include "cache/hints.h"
#include "base/wiped.h"

#define FIRST_TABLE_BITS 12
/*
 * Tables of up to this many hints are kept a quarter full, and larger ones half full. A larger
 * table does not fit the CPU's caches, and those misses cost more than the collisions that it
 * avoids.
 */
#define ROOMY_HINTS (1UL << 18)

static size_t table_hints(unsigned int number)
{
	return (size_t)1 << (FIRST_TABLE_BITS + number);
}

static size_t table_bytes(unsigned int number)
{
	return sizeof(struct mrw_hint_table) + table_hints(number) * sizeof(struct mrw_entry *);
}

static int grow(struct mrw_hints *hints)
{
	unsigned int number = hints->nr_tables;
	struct mrw_hint_table *table = mrw_wiped_alloc(table_bytes(number));

	if (!table)
		return -ENOMEM;
	table->size = table_hints(number);
	hints->room = table->size / (table->size <= ROOMY_HINTS ? 4 : 2);
	hints->tables[hints->nr_tables++] = table;
	store_release(&hints->table, table);
	/*
	 * Free the old table's pages but keep it mapped. A hit that still reads it finds it empty.
	 */
	if (number)
		madvise(hints->tables[number - 1], table_bytes(number - 1), MADV_DONTNEED);
	return 0;
}

int mrw_hints_init(struct mrw_hints *hints)
{
	return grow(hints);
}

void mrw_hints_destroy(struct mrw_hints *hints)
{
	for (unsigned int i = 0; i < hints->nr_tables; i++)
		mrw_wiped_free(hints->tables[i], table_bytes(i));
}

/*
 * Returns the way that points at @entry; or else one that points at no cached entry; or else
 * MRW_HINT_WAYS.
 */
static unsigned int way_for(struct mrw_hint_set set, const struct mrw_entry *entry)
{
	unsigned int spare = MRW_HINT_WAYS;

	for (unsigned int way = 0; way < MRW_HINT_WAYS; way++) {
		const struct mrw_entry *old = load_acquire(mrw_hint(set, way));

		if (old == entry)
			return way;
		if (spare == MRW_HINT_WAYS &&
		    (!old || load_relaxed(&old->proof.token) == MRW_NO_TOKEN))
			spare = way;
	}
	return spare;
}

/* Put @entry in way 0, and move what was there to @way, which is some other key's home. */
static void take_home(struct mrw_hint_set set, unsigned int way, struct mrw_entry *entry)
{
	/*
	 * The set is full, so hash the entry to choose the way that is overwritten. If it were
	 * always the same way, that way's hint would be lost at every insertion.
	 */
	if (way == MRW_HINT_WAYS)
		way = ((uintptr_t)entry / sizeof(*entry) * 0x9e3779b9U >> 16) % MRW_HINT_WAYS;
	store_release(mrw_hint(set, way), load_acquire(mrw_hint(set, 0)));
	store_release(mrw_hint(set, 0), entry);
}

static void add(struct mrw_hint_set set, struct mrw_entry *entry, bool displace)
{
	/* A table is at most half full, so a new key's home is usually empty. */
	unsigned int way = load_relaxed(mrw_hint(set, 0)) ? way_for(set, entry) : 0;

	if (way == MRW_HINT_WAYS) {
		if (displace)
			take_home(set, way, entry);
	} else if (load_relaxed(mrw_hint(set, way)) != entry) {
		store_release(mrw_hint(set, way), entry);
	}
}

void mrw_hints_set(struct mrw_hints *hints, uintptr_t addr, struct mrw_entry *entry, bool displace)
{
	add(mrw_hint_set(hints, addr, 0), entry, displace);
}

/* The scale at which a key spans more than half of @len, and at most twice it. */
static unsigned int scale_for(size_t len)
{
	unsigned int scale = 0;

	while (mrw_hint_key(len, scale) > 1)
		scale++;
	return scale;
}

void mrw_hints_cover(struct mrw_hints *hints, uintptr_t addr, struct mrw_entry *entry)
{
	unsigned int scale = scale_for(mrw_entry_len(entry));

	if (scale && !(load_relaxed(&hints->scales) & 1U << scale))
		__atomic_fetch_or(&hints->scales, 1U << scale, __ATOMIC_RELAXED);
	add(mrw_hint_set(hints, addr, scale), entry, true);
}

void mrw_hints_promote(struct mrw_hints *hints, uintptr_t addr, struct mrw_entry *entry)
{
	struct mrw_hint_set set = mrw_hint_set(hints, addr, 0);

	if (load_relaxed(mrw_hint(set, 0)) != entry)
		take_home(set, way_for(set, entry), entry);
}

bool mrw_hints_grow(struct mrw_hints *hints)
{
	return hints->nr_tables < MRW_HINT_TABLES && !grow(hints);
}
