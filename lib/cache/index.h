/* SPDX-License-Identifier: MIT */
/*
 * The cached entries in address order: one skip list for each access value.
 *
 * Within a list no entry contains another, so it is sorted by end as well, and
 * the last entry that starts at or below an address reaches furthest past it.
 *
 * The entries themselves are the lowest level, and some have a tower in the levels above.
 *
 * Writers hold the cache's lock, and readers need none. A tower's memory stays a tower of the
 * same height until the cache is destroyed, so a reader whose tower or entry is removed and
 * reused under it can only get a wrong answer. It checks an entry as it would check a hint, and
 * believes that there is none only if @version has not changed.
 *
 * A miss asks about one place several times: is the buffer cached, can it be merged, what does it
 * replace, and where does it go? So each list has a finger, which the miss points at the entry
 * that its first search ended on. The later questions try there before they descend the towers.
 *
 * The index also adds up the memory that its entries hold. Entries that share a huge page are
 * neighbours in their list, so the sum leaves out what each has in common with the next.
 */
#ifndef MRW_CACHE_INDEX_H
#define MRW_CACHE_INDEX_H

#include "cache/held.h"

/* Of the towers. Each level has a quarter of the one below, so this serves 4^12 entries. */
#define MRW_INDEX_HEIGHT 11

/* The version of an index that never had an entry. */
#define MRW_INDEX_EMPTY 0

struct mrw_index_tower;

struct mrw_index_list {
	struct mrw_index_list *next;
	unsigned int access;
	unsigned int permissions;
	unsigned int height;
	struct mrw_index_tower *head;
	struct mrw_entry *first;
	struct mrw_entry *finger; /* an entry of this list, or NULL for its start; under the lock */
};

struct mrw_index {
	struct mrw_index_list *lists;
	uint64_t version; /* grows after each change */
	uint64_t footprint; /* also read without the lock */
	uint32_t random;
	unsigned int page_shift;
	unsigned int permission_access; /* the backend's */
	struct mrw_index_tower *spare[MRW_INDEX_HEIGHT]; /* by height, from 1 */
	struct mrw_arena arena;
};

#define mrw_index_for_each_list(list, index) \
	for ((list) = load_acquire(&(index)->lists); (list); (list) = (list)->next)

void mrw_index_destroy(struct mrw_index *index);

/* The list for @access, or NULL if no entry ever had it. */
static inline struct mrw_index_list *mrw_index_list(struct mrw_index *index, unsigned int access)
{
	struct mrw_index_list *list = index->lists;

	while (list && list->access != access)
		list = list->next;
	return list;
}

/* Under the lock: the last entry that starts at or below @addr, and the first above it. */
struct mrw_entry *mrw_index_floor(const struct mrw_index_list *list, uintptr_t addr);
struct mrw_entry *mrw_index_above(const struct mrw_index_list *list, uintptr_t addr);

/* Under the lock. */
static inline bool mrw_index_overlaps(const struct mrw_index_list *list, struct mrw_range range)
{
	const struct mrw_entry *entry = mrw_index_floor(list, range.end - 1);

	return entry && entry->end > range.start;
}

/*
 * An entry that covers the request: a valid one, if there is any. If there is none, @nearest may
 * be given to receive the floor of @addr in the list for exactly @access. It is left alone if that
 * list is empty.
 */
struct mrw_entry *mrw_index_find(const struct mrw_index *index, uintptr_t addr, size_t len,
				 unsigned int access, struct mrw_entry **nearest);

/* Under the lock. @nearest is from mrw_index_find(), and the index has not changed since. */
static inline void mrw_index_point_finger(struct mrw_index *index, unsigned int access,
					  struct mrw_entry *nearest)
{
	if (nearest)
		mrw_index_list(index, access)->finger = nearest;
}

/* The entry must neither contain nor lie in one of its list. 0 or -ENOMEM. */
int mrw_index_insert(struct mrw_index *index, struct mrw_entry *entry);
void mrw_index_remove(struct mrw_index *index, const struct mrw_entry *entry);

/* What inserting @entry would add to the footprint. */
uint64_t mrw_index_growth(struct mrw_index *index, const struct mrw_entry *entry);

#endif /* MRW_CACHE_INDEX_H */
