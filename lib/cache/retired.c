// SPDX-License-Identifier: MIT
/* Sorting retired entries into those that are still held and those that can be deregistered. */
#include "cache/retired.h"

void mrw_retired_init(struct mrw_retired *retired)
{
	CDS_INIT_LIST_HEAD(&retired->unsorted);
	CDS_INIT_LIST_HEAD(&retired->held);
	CDS_INIT_LIST_HEAD(&retired->unheld);
	CDS_INIT_LIST_HEAD(&retired->refused);
}

void mrw_retired_add_uncached(struct mrw_retired *retired, struct mrw_entry *entry)
{
	entry->state = MRW_ENTRY_UNCACHED;
	store_relaxed(&entry->refs, MRW_REFS_CLOSED + 1);
	cds_list_add(&entry->link, &retired->held);
}

static void move_to_unheld(struct mrw_retired *retired, struct mrw_entry *entry)
{
	entry->state = MRW_ENTRY_PRIVATE;
	cds_list_move(&entry->link, &retired->unheld);
}

void mrw_retired_note_put(struct mrw_retired *retired, struct mrw_entry *entry)
{
	if (entry->state == MRW_ENTRY_RETIRED)
		cds_list_move(&entry->link, &retired->unsorted);
	else if (entry->state == MRW_ENTRY_UNCACHED &&
		 load_relaxed(&entry->refs) == MRW_REFS_CLOSED)
		move_to_unheld(retired, entry);
}

int mrw_retired_sort(struct mrw_retired *retired, struct mrw_lanes *lanes)
{
	struct mrw_holds holds = { .lanes = lanes };
	struct mrw_entry *entry, *next;
	int err = retired->barrier_due ? mrw_lanes_barrier(lanes) : 0;

	/* If the barrier failed, it stays due. The entries that needed it wait on @held. */
	retired->barrier_due = err;
	cds_list_for_each_entry_safe(entry, next, &retired->unsorted, link) {
		if ((err && !mrw_entry_has_mark(entry, MRW_IN_NO_SLOT)) ||
		    mrw_is_held(&holds, entry))
			cds_list_move(&entry->link, &retired->held);
		else
			move_to_unheld(retired, entry);
	}
	return err;
}
