// SPDX-License-Identifier: MIT
/* Checking the arguments of a get, and recording its failure. */
#include "cache/request.h"

int mrw_request_check(const struct mrw_request *request, const struct mrw_cache *cache)
{
	void *addr = (void *)request->addr;
	size_t len = request->len;

	if (mrw_check_cache(cache))
		return mrw_fail_inherited();
	if (!len || len - 1 > UINTPTR_MAX - request->addr)
		return mrw_fail(MRW_CAUSE_BAD_ARGUMENT, EINVAL, "the range of %zu bytes at %p %s",
				len, addr, len ? "wraps around the address space" : "is empty");
	if (!mrw_round_out(mrw_request_range(request), cache->page_size).end)
		return mrw_fail(
			MRW_CAUSE_HOLE, EFAULT,
			"the range of %zu bytes at %p reaches the last page of the address space, which is never mapped",
			len, addr);
	return 0;
}

int mrw_request_fail(struct mrw_request *request, struct mrw_cache *cache, int err)
{
	mrw_lock(&cache->lock);
	cache->stats.misses += !request->counted;
	cache->stats.failures++;
	mrw_unlock(&cache->lock);
	mrw_cause_record(&request->cause);
	return err;
}
