/* SPDX-License-Identifier: MIT */
/*
 * The index: the cached entries in address order, as one skip list for each access value.
 *
 * Within a list no entry contains another, so the list is sorted by end as well as by start. Of the
 * entries that start at or below an address, the last therefore reaches furthest past it. That
 * entry is called the "floor" of the address.
 *
 * The entries themselves are the lowest level of the skip list. Some also have a "tower", which
 * links them into the levels above.
 *
 * Writers hold the cache's lock, and readers need none. A tower's memory stays a tower of the same
 * height until the cache is destroyed. So if a tower or an entry is removed and reused under a
 * reader, the reader may get a wrong answer but cannot crash. It checks an entry that it finds as
 * it would check a hint. It believes that there is none only if @version has not changed.
 *
 * A miss searches the same place several times: to see if the buffer is cached, if it can be
 * merged, what it replaces, and where it goes. So each list has a "finger", which the miss points
 * at the entry where its first search ended. The later searches try there before they descend the
 * towers.
 *
 * The index also adds up the footprint of its entries. Entries that share a huge page are
 * neighbours in their list, so the sum leaves out what each has in common with the next.
 */
#ifndef MRW_CACHE_INDEX_H
#define MRW_CACHE_INDEX_H

#include "cache/held.h"

/*
 * The most levels in a tower. Each has a quarter of the nodes of the one below, so this serves 4^12
 * entries.
 */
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
	/* Lists of free towers, by height less one. */
	struct mrw_index_tower *spare[MRW_INDEX_HEIGHT];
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
 * Returns an entry that covers the request, preferring a valid one, or NULL. In the second case
 * *@nearest receives the floor of @addr in the list for exactly @access, unless that list is empty.
 * @nearest may be NULL.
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

/* @entry must not contain another entry of its list, or lie within one. Returns 0 or -ENOMEM. */
int mrw_index_insert(struct mrw_index *index, struct mrw_entry *entry);
void mrw_index_remove(struct mrw_index *index, const struct mrw_entry *entry);

/* What inserting @entry would add to the footprint. */
uint64_t mrw_index_growth(struct mrw_index *index, const struct mrw_entry *entry);

#endif /* MRW_CACHE_INDEX_H */
