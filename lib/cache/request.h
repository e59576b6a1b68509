/* SPDX-License-Identifier: MIT */
/* A request: the arguments and the state of one get, once its fast path has failed. */
#ifndef MRW_CACHE_REQUEST_H
#define MRW_CACHE_REQUEST_H

#include "base/refuse.h"
#include "cache/state.h"

struct mrw_request {
	uintptr_t addr;
	size_t len;
	unsigned int access;
	bool counted; /* it has been counted as a miss */
	uint64_t absent_from; /* a version of the index in which no entry covers it */
	struct mrw_entry *nearest; /* the floor of @addr in that version; see mrw_index_find() */
	struct mrw_cause cause; /* why it last failed; not yet recorded for mrw_last_cause() */
};

/* Refuse an inherited cache or a bad range, and record the cause. */
int mrw_request_check(const struct mrw_request *request, const struct mrw_cache *cache);

/* Count a failure, and record its cause. Returns @err. */
int mrw_request_fail(struct mrw_request *request, struct mrw_cache *cache, int err);

/* Take in a get's arguments. A failure has recorded its cause. */
static inline int mrw_request_start(struct mrw_request *request, struct mrw_cache *cache,
				    void *addr, size_t len, unsigned int access,
				    struct mrw_region **region)
{
	request->addr = (uintptr_t)addr;
	request->len = len;
	request->access = access;
	request->counted = false;
	request->absent_from = MRW_INDEX_EMPTY;
	request->nearest = NULL;
	return cache && region ? mrw_request_check(request, cache) : mrw_fail_null();
}

static inline struct mrw_range mrw_request_range(const struct mrw_request *request)
{
	return (struct mrw_range){ request->addr, request->addr + request->len };
}

#endif /* MRW_CACHE_REQUEST_H */
