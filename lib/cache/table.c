// SPDX-License-Identifier: MIT
/* Inserting an entry into all of the table's structures, and removing it from them. */
#include "cache/table.h"

int mrw_table_init(struct mrw_table *table, size_t page_size, unsigned int permission_access)
{
	table->index.page_shift = __builtin_ctzl(page_size);
	table->index.permission_access = permission_access;
	mrw_policy_init(&table->policy);
	CDS_INIT_LIST_HEAD(&table->pending);
	return mrw_hints_init(&table->hints);
}

void mrw_table_destroy(struct mrw_table *table)
{
	mrw_index_destroy(&table->index);
	mrw_hints_destroy(&table->hints);
}

static void fit_hints(struct mrw_table *table)
{
	struct mrw_entry *entry, *next;

	if (likely(table->amount.regions <= table->hints.room) || !mrw_hints_grow(&table->hints))
		return;
	mrw_table_for_each(entry, next, table)
		mrw_hints_set(&table->hints, entry->start, entry, false);
}

int mrw_table_insert(struct mrw_table *table, struct mrw_entry *entry, struct mrw_proof proof,
		     uintptr_t addr)
{
	int err = mrw_index_insert(&table->index, entry);

	if (err)
		return err;
	entry->state = MRW_ENTRY_CACHED;
	store_release(&entry->refs, 1);
	mrw_proof_publish(&entry->proof, proof);

	mrw_policy_add(&table->policy, entry);
	/* Only the lock's holder writes these, so they need no locked instruction. */
	store_relaxed(&table->amount.bytes, table->amount.bytes + mrw_entry_len(entry));
	store_relaxed(&table->amount.regions, table->amount.regions + 1);
	fit_hints(table);
	mrw_hints_set(&table->hints, addr, entry, true);
	return 0;
}

bool mrw_table_remove(struct mrw_table *table, struct mrw_entry *entry)
{
	uint64_t marks;

	mrw_proof_withdraw(&entry->proof);
	__atomic_fetch_or(&entry->refs, MRW_REFS_CLOSED, __ATOMIC_ACQ_REL);
	/* A hit that removes MRW_IN_NO_SLOT after this sees the proof withdrawn. */
	marks = mrw_entry_mark(entry, MRW_UNREFERENCED);

	mrw_index_remove(&table->index, entry);
	mrw_suspects_remove(entry);
	mrw_policy_remove(&table->policy, entry);
	store_relaxed(&table->amount.bytes, table->amount.bytes - mrw_entry_len(entry));
	store_relaxed(&table->amount.regions, table->amount.regions - 1);
	return !(marks & MRW_IN_NO_SLOT);
}

void mrw_table_cancel(struct mrw_table *table, uintptr_t first, uintptr_t last)
{
	struct mrw_pending *pending;

	cds_list_for_each_entry(pending, &table->pending, link)
		if (pending->range.start <= last && pending->range.end > first)
			pending->cancelled = true;
}
