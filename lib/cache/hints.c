// SPDX-License-Identifier: MIT
#include <errno.h>
#include <sys/mman.h>

#include "cache/hints.h"
#include "wiped.h"

#define FIRST_TABLE_BITS 12
#define HINTS_PER_ENTRY 4

static size_t table_hints(unsigned int number)
{
	return (size_t)1 << (FIRST_TABLE_BITS + number);
}

static size_t table_bytes(unsigned int number)
{
	return table_hints(number) * sizeof(struct mrw_entry *);
}

static int grow(struct mrw_hints *hints)
{
	unsigned int number = hints->nr_tables;
	struct mrw_entry **table = mrw_wiped_alloc(table_bytes(number));

	if (!table)
		return -ENOMEM;
	hints->tables[hints->nr_tables++] = table;
	store_release(&hints->table, table);
	store_release(&hints->shift, 64 - FIRST_TABLE_BITS - number);
	/* A reader still on the old table finds it empty. */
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

void mrw_hints_set(struct mrw_hints *hints, uintptr_t addr, struct mrw_entry *entry, bool displace)
{
	for (unsigned int way = 0; way < MRW_HINT_WAYS; way++) {
		struct mrw_entry **hint = mrw_hint(hints, addr, way);
		const struct mrw_entry *old = load_acquire(hint);

		if (old == entry)
			return;
		if (!old || load_relaxed(&old->token) == MRW_NO_TOKEN) {
			store_release(hint, entry);
			return;
		}
	}
	if (!displace)
		return;
	/* Move the others along, so that the way that loses is the oldest. */
	for (unsigned int way = MRW_HINT_WAYS - 1; way; way--)
		store_release(mrw_hint(hints, addr, way),
			      load_acquire(mrw_hint(hints, addr, way - 1)));
	store_release(mrw_hint(hints, addr, 0), entry);
}

void mrw_hints_fit(struct mrw_hints *hints, struct cds_list_head *cached, uint64_t nr_cached)
{
	struct mrw_entry *entry;

	if (nr_cached * HINTS_PER_ENTRY <= table_hints(hints->nr_tables - 1) ||
	    hints->nr_tables == MRW_HINT_TABLES || grow(hints))
		return;
	cds_list_for_each_entry(entry, cached, link)
		mrw_hints_set(hints, entry->start, entry, false);
}
