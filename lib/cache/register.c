// SPDX-License-Identifier: MIT
/*
 * Registering through the backend, evicting when it runs out of room, and explaining its failures.
 */
#include <sys/mman.h>
#include <time.h>

#include "base/cause.h"
#include "base/log.h"
#include "cache/evict.h"
#include "cache/register.h"
#include "diagnosis/mappings.h"

/* Each round evicts twice as much as the last, so this many rounds empty any cache. */
#define MAX_ROUNDS 40
/*
 * Rounds to try for a failure whose cause is unknown. It may be a shortage that has just passed, or
 * one that only a request of this size meets.
 */
#define UNEXPLAINED_ROUNDS 3
/*
 * The wait for another thread's dereg is bounded, because that thread may need a lock which our
 * caller holds.
 */
#define MAX_NAPS 100
#define NAP_NS 1000000

static bool is_exhaustion(int err)
{
	return err == -ENOMEM || err == -ENOSPC || err == -EAGAIN;
}

/*
 * Is part of the entry's range unmapped? ENOMEM does not rule that out: the kernel checks
 * RLIMIT_MEMLOCK first, and fork-safe mode gives ENOMEM for a hole.
 */
static bool has_hole(const struct mrw_cache *cache, const struct mrw_entry *entry)
{
	struct mrw_range pages = mrw_round_out(mrw_entry_range(entry), cache->page_size);

	return msync((void *)pages.start, mrw_range_len(pages), MS_ASYNC) && errno == ENOMEM;
}

int mrw_try_register(struct mrw_cache *cache, struct mrw_entry *entry)
{
	struct mrw_amount *registered = &cache->budget->registered;
	size_t pinned = mrw_pinned_bytes(cache, mrw_entry_range(entry));
	int err;

	/* Counted before the call, so that another thread that finds no room can say why. */
	mrw_amount_add(registered, pinned);
	err = cache->backend.reg(cache->backend_ctx, (void *)entry->start, mrw_entry_len(entry),
				 mrw_entry_access(entry), &entry->handle);
	if (err)
		mrw_amount_sub(registered, pinned);
	if (mrw_log_enabled(MRW_LOG_DEBUG))
		mrw_log(MRW_LOG_DEBUG, "register %zu bytes at %p, access %#x: %d",
			mrw_entry_len(entry), (void *)entry->start, mrw_entry_access(entry), err);
	return err > 0 ? -err : err;
}

static void find_cause(struct mrw_cache *cache, struct mrw_request *request, int err)
{
	const struct mrw_backend *backend = &cache->backend;
	struct mrw_cause *cause = &request->cause;
	void *addr = (void *)request->addr;
	bool write = request->access & backend->write_access;

	/*
	 * Ask the module about the mappings, which is faster than reading /proc. A program may try
	 * its buffers to see which can be pinned, so this failure should be cheap.
	 */
	if (err == -EFAULT && cache->mode == MRW_MODE_KERNEL &&
	    (cache->builtin.prepare || !backend->explain) &&
	    mrw_explain_mappings(cause, &cache->watches.device, request->addr, request->len, write,
				 EFAULT))
		return;
	*cause = (struct mrw_cause){ .size = sizeof(*cause) };
	if (!backend->explain ||
	    backend->explain(cache->backend_ctx, addr, request->len, request->access, -err, cause))
		mrw_explain(addr, request->len, write ? MRW_EXPLAIN_WRITE : 0, err, cause);
}

/*
 * Finds out whether a verbs failure was a shortage. A custom backend promises one of three errnos
 * for a shortage, but RDMA drivers may give any, so here the cause decides. Returns the errno that
 * a custom backend would have given, or 0.
 */
static int shortage_behind(const struct mrw_cache *cache, const struct mrw_cause *cause, int round)
{
	if (!cache->builtin.prepare)
		return 0;
	switch (cause->code) {
	case MRW_CAUSE_MEMLOCK_SOFT:
	case MRW_CAUSE_MEMLOCK_HARD:
		return -ENOMEM;
	case MRW_CAUSE_DEVICE_ENTRIES:
		return -ENOSPC;
	case MRW_CAUSE_UNKNOWN:
		return round < UNEXPLAINED_ROUNDS ? -ENOMEM : 0;
	default:
		return 0;
	}
}

/* Fill in the request's cause, and turn the backend's error into the API's. */
static int explain(struct mrw_cache *cache, struct mrw_request *request, int err)
{
	struct mrw_amount *held = &cache->budget->registered;
	struct mrw_cause *cause = &request->cause;

	find_cause(cache, request, err);
	if (!is_exhaustion(err) && !shortage_behind(cache, cause, UNEXPLAINED_ROUNDS))
		return err;
	mrw_cause_add_held(cause, load_relaxed(&held->regions), load_relaxed(&held->bytes));
	return cause->flags & MRW_CAUSE_RETRY ? -EAGAIN : -ENOMEM;
}

/*
 * Evicts from the cache's own budget, or else from the commoners. The amount doubles with each
 * @round.
 */
static bool evict_for(struct mrw_cache *cache, uint64_t bytes, int err, int round)
{
	struct mrw_amount amount = { 0, 1ULL << round };

	if (err == -ENOMEM)
		amount.bytes = mrw_min(bytes, UINT64_MAX >> round) << round;
	return mrw_evict(&cache->budget->group, amount, MRW_EVICT_FOR_EXHAUSTION) ||
	       mrw_evict(&cache->commons->commoners, amount, MRW_EVICT_FOR_EXHAUSTION);
}

/* Has another thread deregistered anything since @releases, or will it soon? */
static bool others_made_room(struct mrw_group *group, uint64_t releases)
{
	static const struct timespec nap = { .tv_nsec = NAP_NS };

	/* Pairs with deregister(), which counts a release before it ends. */
	for (int i = 0; i < MAX_NAPS && load_acquire(&group->releasing) &&
			load_acquire(&group->releases) == releases;
	     i++)
		nanosleep(&nap, NULL);
	return load_acquire(&group->releases) != releases;
}

int mrw_register(struct mrw_cache *cache, struct mrw_entry *entry, struct mrw_request *request)
{
	struct mrw_budget *budget = cache->budget;
	uint64_t bytes = mrw_pinned_bytes(cache, mrw_entry_range(entry));

	for (int round = 0;; round++) {
		uint64_t releases = load_acquire(&cache->group->releases);
		int shortage, err = mrw_try_register(cache, entry);

		if (!err)
			return err;
		if (!round && err == -ENOMEM && has_hole(cache, entry))
			err = -EFAULT;
		shortage = err;
		if (!is_exhaustion(err)) {
			find_cause(cache, request, err);
			shortage = shortage_behind(cache, &request->cause, round);
		}
		if (!shortage)
			return err;
		if (round == MAX_ROUNDS ||
		    (!round && !mrw_budget_note_exhaustion(budget, bytes, shortage)))
			return explain(cache, request, err);
		if (evict_for(cache, bytes, shortage, round))
			continue;
		/*
		 * Explain before looking at other threads. If one deregisters something during the
		 * explanation, the cause may be wrong, and the check below then makes us try again.
		 */
		err = explain(cache, request, err);
		if (!others_made_room(cache->group, releases))
			return err;
	}
}
