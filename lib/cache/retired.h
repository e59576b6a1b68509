/* SPDX-License-Identifier: MIT */
/*
 * The lists of registrations that are not cached, and are waiting to be deregistered.
 *
 * An entry that leaves the table starts on @unsorted. Sorting finds out whether anybody holds it,
 * and moves it to @held or @unheld. Each put moves it from @held back to @unsorted, to be checked
 * again. An entry that was never cached starts on @held. All of this is under the cache's lock.
 */
#ifndef MRW_CACHE_RETIRED_H
#define MRW_CACHE_RETIRED_H

#include "cache/lanes.h"

struct mrw_retired {
	struct cds_list_head unsorted;
	struct cds_list_head held;
	struct cds_list_head unheld;
	struct cds_list_head refused; /* dereg gave -EBUSY, and will be tried again */
	/* A slot may hold an entry of @unsorted, so a barrier must precede the scan. */
	bool barrier_due;
};

void mrw_retired_init(struct mrw_retired *retired);

/* A registration that could not be cached, and is held by its one get. */
void mrw_retired_add_uncached(struct mrw_retired *retired, struct mrw_entry *entry);

/* A hold has ended. Does nothing if the entry has since been released, or even reused. */
void mrw_retired_note_put(struct mrw_retired *retired, struct mrw_entry *entry);

/* Empties @unsorted. Returns the error of mrw_lanes_barrier(). */
int mrw_retired_sort(struct mrw_retired *retired, struct mrw_lanes *lanes);

static inline void mrw_retired_add(struct mrw_retired *retired, struct mrw_entry *entry,
				   bool in_slots)
{
	entry->state = MRW_ENTRY_RETIRED;
	cds_list_add(&entry->link, &retired->unsorted);
	retired->barrier_due |= in_slots;
}

static inline bool mrw_retired_has_work(struct mrw_retired *retired)
{
	return !cds_list_empty(&retired->unsorted) || !cds_list_empty(&retired->unheld);
}

static inline void mrw_list_move_all(struct cds_list_head *from, struct cds_list_head *to)
{
	cds_list_splice(from, to);
	CDS_INIT_LIST_HEAD(from);
}

#endif /* MRW_CACHE_RETIRED_H */
