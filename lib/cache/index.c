// SPDX-License-Identifier: MIT
/*
 * Searching the index's skip lists, and inserting and removing entries. index.h describes the
 * structure.
 */
#include <errno.h>

#include "cache/index.h"

/* An entry's place in the upper levels. next[0] belongs to the level above the entries'. */
struct mrw_index_tower {
	union {
		uintptr_t start;
		struct mrw_index_tower *next_spare;
	};
	struct mrw_entry *entry;
	struct mrw_index_tower *next[];
};

static struct mrw_index_tower *alloc_tower(struct mrw_index *index, unsigned int height)
{
	struct mrw_index_tower *tower = index->spare[height - 1];

	if (!tower)
		return mrw_arena_alloc(&index->arena, sizeof(*tower) + height * sizeof(tower));
	index->spare[height - 1] = tower->next_spare;
	return tower;
}

static void free_tower(struct mrw_index *index, struct mrw_index_tower *tower, unsigned int height)
{
	store_relaxed(&tower->next_spare, index->spare[height - 1]);
	index->spare[height - 1] = tower;
}

/* 0 for an entry without a tower. */
static unsigned int random_height(struct mrw_index *index)
{
	/* The top bits of a linear congruential generator are its best. */
	index->random = index->random * 1664525 + 1013904223;
	return __builtin_clz(index->random | 1U << (31 - 2 * MRW_INDEX_HEIGHT)) / 2;
}

/* The entry after @low, or the first if that is NULL. */
static struct mrw_entry *next_entry(const struct mrw_index_list *list, const struct mrw_entry *low)
{
	/* Pairs with the stores that link and unlink an entry. */
	return load_acquire(low ? &low->next : &list->first);
}

/* The last entry that starts below @limit. @path, if given, receives each level's last tower. */
static inline struct mrw_entry *descend(const struct mrw_index_list *list, uintptr_t limit,
					struct mrw_index_tower **path)
{
	struct mrw_index_tower *tower = list->head;
	struct mrw_entry *low, *high;

	for (unsigned int level = load_relaxed(&list->height); level--;) {
		struct mrw_index_tower *next;

		/* Pairs with the stores that link and unlink a tower. */
		while ((next = load_acquire(&tower->next[level])) &&
		       load_relaxed(&next->start) < limit)
			tower = next;
		if (path)
			path[level] = tower;
	}
	low = load_acquire(&tower->entry);
	for (high = next_entry(list, low); high && load_relaxed(&high->start) < limit;
	     high = load_acquire(&high->next))
		low = high;
	return low;
}

static struct mrw_entry *floor_from_top(const struct mrw_index_list *list, uintptr_t addr)
{
	/*
	 * Adding 1 to UINTPTR_MAX would wrap. No entry starts at that address, so it can be left as
	 * it is.
	 */
	return descend(list, addr + (addr != UINTPTR_MAX), NULL);
}

struct mrw_entry *mrw_index_floor(const struct mrw_index_list *list, uintptr_t addr)
{
	struct mrw_entry *low = list->finger, *high = next_entry(list, low);

	if ((!low || low->start <= addr) && (!high || high->start > addr))
		return low;
	return floor_from_top(list, addr);
}

struct mrw_entry *mrw_index_above(const struct mrw_index_list *list, uintptr_t addr)
{
	return next_entry(list, mrw_index_floor(list, addr));
}

struct mrw_entry *mrw_index_find(const struct mrw_index *index, uintptr_t addr, size_t len,
				 unsigned int access, struct mrw_entry **nearest)
{
	const struct mrw_index_list *list;
	struct mrw_entry *found = NULL;

	mrw_index_for_each_list(list, index) {
		struct mrw_entry *entry;

		if (!load_relaxed(&list->first) || (access | list->permissions) != list->access)
			continue;
		entry = floor_from_top(list, addr);
		if (nearest && list->access == access)
			*nearest = entry;
		if (!entry || !mrw_entry_covers(entry, addr, len) ||
		    mrw_entry_access(entry) != list->access)
			continue;
		if (mrw_entry_valid(entry))
			return entry;
		found = entry;
	}
	return found;
}

static struct mrw_index_list *add_list(struct mrw_index *index, unsigned int access)
{
	struct mrw_index_list *list = mrw_arena_alloc(&index->arena, sizeof(*list));
	struct mrw_index_tower *head = list ? alloc_tower(index, MRW_INDEX_HEIGHT) : NULL;

	if (!head)
		return NULL;
	store_relaxed(&head->entry, NULL);
	for (unsigned int level = 0; level < MRW_INDEX_HEIGHT; level++)
		store_relaxed(&head->next[level], NULL);
	*list = (struct mrw_index_list){
		.next = index->lists,
		.access = access,
		.permissions = access & index->permission_access,
		.head = head,
	};
	store_release(&index->lists, list);
	return list;
}

static void raise_tower(struct mrw_index_list *list, struct mrw_index_tower **path,
			struct mrw_index_tower *tower, unsigned int height)
{
	for (unsigned int level = list->height; level < height; level++)
		path[level] = list->head;
	/*
	 * Link the lowest level first, so that a reader who reaches the tower can always step down.
	 */
	for (unsigned int level = 0; level < height; level++) {
		store_release(&tower->next[level], path[level]->next[level]);
		store_release(&path[level]->next[level], tower);
	}
	if (height > list->height)
		store_relaxed(&list->height, height);
}

static void remove_tower(struct mrw_index *index, struct mrw_index_list *list,
			 struct mrw_index_tower **path, struct mrw_index_tower *tower)
{
	unsigned int height = 1;

	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): descend() filled every level */
	while (height < list->height && path[height]->next[height] == tower)
		height++;
	for (unsigned int level = height; level--;)
		store_release(&path[level]->next[level], tower->next[level]);
	free_tower(index, tower, height);

	for (height = list->height; height && !list->head->next[height - 1];)
		height--;
	store_relaxed(&list->height, height);
}

uint64_t mrw_index_growth(struct mrw_index *index, const struct mrw_entry *entry)
{
	const struct mrw_index_list *list = mrw_index_list(index, mrw_entry_access(entry));
	uint64_t alone = mrw_held_bytes(entry, index->page_shift);
	const struct mrw_entry *low;
	int64_t growth;

	if (!list)
		return alone;
	low = descend(list, entry->start, NULL);
	growth = mrw_held_between(low, entry, next_entry(list, low), index->page_shift);
	return growth > 0 ? mrw_min(growth, alone) : 0;
}

int mrw_index_insert(struct mrw_index *index, struct mrw_entry *entry)
{
	unsigned int access = mrw_entry_access(entry), height = random_height(index);
	struct mrw_index_list *list = mrw_index_list(index, access) ?: add_list(index, access);
	struct mrw_index_tower *path[MRW_INDEX_HEIGHT], *tower;
	struct mrw_entry *low, *high;

	if (!list)
		return -ENOMEM;
	/* Only an entry with a tower needs the path. The other three in four can use the finger. */
	low = height ? descend(list, entry->start, path) : mrw_index_floor(list, entry->start);
	high = next_entry(list, low);
	store_relaxed(&index->footprint,
		      index->footprint + mrw_held_between(low, entry, high, index->page_shift));
	store_release(&entry->next, high);
	store_release(low ? &low->next : &list->first, entry);

	/* Without memory for a tower, searches only take longer. */
	tower = height ? alloc_tower(index, height) : NULL;
	if (tower) {
		store_release(&tower->entry, entry);
		store_relaxed(&tower->start, entry->start);
		raise_tower(list, path, tower, height);
	}
	store_release(&index->version, index->version + 1);
	return 0;
}

void mrw_index_remove(struct mrw_index *index, const struct mrw_entry *entry)
{
	struct mrw_index_list *list = mrw_index_list(index, mrw_entry_access(entry));
	struct mrw_index_tower *path[MRW_INDEX_HEIGHT], *tower;
	struct mrw_entry *low;

	path[0] = list->head;
	low = descend(list, entry->start, path);
	store_relaxed(&index->footprint,
		      index->footprint -
			      mrw_held_between(low, entry, entry->next, index->page_shift));
	if (list->finger == entry)
		list->finger = low;
	tower = path[0]->next[0];
	if (tower && tower->entry == entry)
		remove_tower(index, list, path, tower);
	store_release(low ? &low->next : &list->first, entry->next);
	store_release(&index->version, index->version + 1);
}

/* No reader may be left. */
void mrw_index_destroy(struct mrw_index *index)
{
	mrw_arena_destroy(&index->arena);
}
