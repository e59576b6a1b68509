// SPDX-License-Identifier: MIT
/* What a hugetlb pool has to spare, and how much of a mapping a cache has pinned. */
#include <stdio.h>

#include "base/log.h"
#include "base/proc.h"
#include "base/text.h"
#include "cache/hugetlb.h"

static bool read_pool(size_t page, const char *file, uint64_t *count)
{
	char path[96];

	snprintf(path, sizeof(path), "/sys/kernel/mm/hugepages/hugepages-%zukB/%s_hugepages",
		 page / 1024, file);
	return mrw_read_number(path, "", count);
}

/* The bytes that a new mapping could reserve. A pool that cannot be read sets no limit. */
static uint64_t spare_bytes(size_t page)
{
	uint64_t unused, reserved, overcommit, surplus, pages;

	if (!read_pool(page, "free", &unused) || !read_pool(page, "resv", &reserved) ||
	    !read_pool(page, "nr_overcommit", &overcommit) || !read_pool(page, "surplus", &surplus))
		return MRW_UNLIMITED;
	pages = mrw_sub_or_zero(unused, reserved) +
		mrw_min(mrw_sub_or_zero(overcommit, surplus), UINT32_MAX);
	return pages * page;
}

/* Returns the lowest range that ends after @at, among @added and the cached regions. */
static struct mrw_range next_pinned(struct mrw_cache *cache, struct mrw_range added, uintptr_t at)
{
	struct mrw_range first = { UINTPTR_MAX, UINTPTR_MAX };
	const struct mrw_index_list *list;

	if (added.end > at)
		first = added;
	mrw_index_for_each_list(list, &cache->table.index) {
		const struct mrw_entry *entry = mrw_index_floor(list, at);

		if (!entry || entry->end <= at)
			entry = mrw_index_above(list, at);
		if (entry && entry->start < first.start)
			first = mrw_entry_range(entry);
	}
	return first;
}

/* Would the cache, with @added, pin at most @limit bytes of whole pages in @mapping? */
static bool pins_at_most(struct mrw_cache *cache, struct mrw_range added, struct mrw_range mapping,
			 size_t page, uint64_t limit)
{
	uintptr_t at = mapping.start;
	uint64_t bytes = 0;

	if (mrw_range_len(mapping) <= limit)
		return true;
	mrw_lock(&cache->lock);
	while (at < mapping.end && bytes <= limit) {
		struct mrw_range pinned = next_pinned(cache, added, at);

		if (pinned.start >= mapping.end)
			break;
		pinned = mrw_round_out(pinned, page);
		bytes += mrw_min(pinned.end, mapping.end) - mrw_max(pinned.start, at);
		at = pinned.end;
	}
	mrw_unlock(&cache->lock);
	return bytes <= limit;
}

bool mrw_hugetlb_has_room(struct mrw_cache *cache, struct mrw_range range)
{
	struct mrwatch_mapping found;

	for (uintptr_t at = range.start; at < range.end; at = found.end) {
		struct mrw_range mapping;
		size_t page;

		/*
		 * Ask about one byte. The module widens that to one page of the mapping, which
		 * tells us the page size.
		 */
		found = (struct mrwatch_mapping){ .size = sizeof(found), .addr = at, .length = 1 };
		/* A tagged pointer comes back without its tag, and so below @at. */
		if (mrw_device_call(&cache->watches.device, MRWATCH_IOC_MAPPING, &found) ||
		    found.end <= at)
			break;
		page = found.length;
		mapping = (struct mrw_range){ found.start, found.end };
		if (page == cache->page_size ||
		    pins_at_most(cache, range, mapping, page,
				 spare_bytes(page) / cache->budget->local_ranks))
			continue;
		mrw_log(MRW_LOG_WARN,
			"not caching some hugetlb memory: the pool of %s pages has too few to spare, "
			"so a freed buffer could not be mapped again while it is cached; enlarge the "
			"pool, or set MRWATCH_MAX_BYTES to cache it regardless",
			mrw_size_text(page));
		return false;
	}
	return true;
}
