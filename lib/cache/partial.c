// SPDX-License-Identifier: MIT
/* mrw_get_partial(): cutting a request down to what the budget and the system have room for. */
#include "base/limits.h"
#include "base/refuse.h"
#include "base/text.h"
#include "cache/evict.h"
#include "cache/hit.h"
#include "cache/miss.h"

static size_t pinned_bytes(const struct mrw_cache *cache, const struct mrw_request *request)
{
	return mrw_pinned_bytes(cache, mrw_request_range(request));
}

/*
 * Shortens the request so that it pins at most @room bytes. Returns false if it was not shortened.
 */
static bool shorten(const struct mrw_cache *cache, struct mrw_request *request, uint64_t room)
{
	if (room < cache->page_size || room >= pinned_bytes(cache, request))
		return false;
	request->len = (room & ~(uint64_t)(cache->page_size - 1)) -
		       (request->addr & (cache->page_size - 1));
	request->absent_from = MRW_INDEX_EMPTY;
	request->nearest = NULL;
	return true;
}

static int explain_full_budget(struct mrw_budget *budget, struct mrw_request *request)
{
	struct mrw_cause *cause = &request->cause;
	uint64_t held = load_relaxed(&budget->registered.bytes);
	uint64_t limit = load_relaxed(&budget->limit.bytes);

	mrw_cause_set(cause, MRW_CAUSE_BUDGET, EAGAIN, "not one page is left of the budget of %s",
		      mrw_size_text(limit));
	cause->addr = request->addr;
	cause->len = request->len;
	cause->limit = limit;
	cause->used = held;
	mrw_cause_add_held(cause, load_relaxed(&budget->registered.regions), held);
	return -EAGAIN;
}

/* Evict until the request fits the budget, or cut it to what is left. */
static int fit_budget(struct mrw_cache *cache, struct mrw_request *request)
{
	struct mrw_budget *budget = cache->budget;
	struct mrw_amount over = { 0, 0 };
	uint64_t used, room;

	do {
		used = load_relaxed(&budget->registered.bytes);
		room = mrw_sub_or_zero(load_relaxed(&budget->limit.bytes), used);
		over.bytes = mrw_sub_or_zero(pinned_bytes(cache, request), room);
	} while (over.bytes && mrw_evict(&budget->group, over, MRW_EVICT_FOR_BYTES));

	/* -EAGAIN tells the caller to put a region, so return it only if some region is held. */
	if (room < cache->page_size && used)
		return explain_full_budget(budget, request);
	shorten(cache, request, room);
	return 0;
}

static bool shorten_after_failure(const struct mrw_cache *cache, struct mrw_request *request)
{
	struct mrw_memlock memlock;

	switch (request->cause.code) {
	case MRW_CAUSE_MEMLOCK_SOFT:
	case MRW_CAUSE_MEMLOCK_HARD:
		mrw_read_memlock(&memlock);
		/*
		 * Try a request of the whole limit first, because nothing is evicted for one that
		 * exceeds it. Next try what is left of the limit. If nothing is left, try one page,
		 * whose error tells the caller whether a put would help.
		 */
		return shorten(cache, request, memlock.soft) ||
		       shorten(cache, request, mrw_sub_or_zero(memlock.soft, memlock.pinned)) ||
		       shorten(cache, request, cache->page_size);
	case MRW_CAUSE_MEMLOCK_USER:
	case MRW_CAUSE_NO_MEMORY:
		return shorten(cache, request, pinned_bytes(cache, request) / 2);
	default:
		return false;
	}
}

static bool is_cached(struct mrw_cache *cache, const struct mrw_request *request)
{
	bool cached;

	mrw_lock(&cache->lock);
	cached = mrw_index_find(&cache->table.index, request->addr, request->len, request->access,
				NULL);
	mrw_unlock(&cache->lock);
	return cached;
}

static bool try_hit(struct mrw_cache *cache, struct mrw_request *request,
		    struct mrw_region **region)
{
	struct mrw_region *hit = mrw_hit(cache, request);

	if (hit)
		*region = hit;
	return hit;
}

static int get_prefix(struct mrw_cache *cache, struct mrw_request *request,
		      struct mrw_region **region)
{
	int err;

	if (try_hit(cache, request, region))
		return 0;
	shorten(cache, request, cache->backend.max_region_bytes);
	shorten(cache, request, load_relaxed(&cache->budget->limit.bytes));
	if (try_hit(cache, request, region))
		return 0;

	/*
	 * Make room only if no region covers the request, since evicting could take that very
	 * region.
	 */
	if (!is_cached(cache, request)) {
		err = fit_budget(cache, request);
		if (err)
			return err;
	}
	do {
		err = mrw_miss(cache, request, region);
	} while (err && shorten_after_failure(cache, request));
	return err;
}

int mrw_get_partial(struct mrw_cache *cache, void *addr, size_t len, unsigned int access,
		    struct mrw_region **region, size_t *got)
{
	struct mrw_request request;
	int err;

	if (!got)
		return mrw_fail_null();
	err = mrw_request_start(&request, cache, addr, len, access, region);
	if (err)
		return err;
	err = get_prefix(cache, &request, region);
	if (err)
		return mrw_request_fail(&request, cache, err);
	*got = request.len;
	return 0;
}
