/* SPDX-License-Identifier: MIT */
/*
 * The registration cache. Make one with mrw_verbs_cache_create() or
 * mrw_cache_create().
 *
 * In a forked child every call on an inherited cache or budget fails with
 * -EBADF and touches nothing. No function here is async-signal-safe.
 */
#ifndef MRWATCH_CACHE_H
#define MRWATCH_CACHE_H

#include <mrwatch/base.h>
#include <mrwatch/cause.h>

#ifdef __cplusplus
extern "C" {
#endif

struct mrw_budget;
struct mrw_cache;
struct mrw_region;

/**
 * enum mrw_mode - how a cache learns of mapping changes
 * @MRW_MODE_KERNEL: from the module; the default
 * @MRW_MODE_UNCACHED: it does not, so every get registers afresh
 * @MRW_MODE_MANUAL: from mrw_cache_invalidate() alone, for an allocator that
 *	owns its memory
 */
enum mrw_mode {
	MRW_MODE_KERNEL,
	MRW_MODE_UNCACHED,
	MRW_MODE_MANUAL,
};

/* Fail, instead of running uncached, when the module cannot be used. */
#define MRW_CACHE_STRICT (1U << 0)
/*
 * Start the reaper now. It is a thread that deregisters stale regions, so that unmapped memory is
 * unpinned. It may call the backend and the dereg hook.
 */
#define MRW_CACHE_REAPER (1U << 1)
/* Never register more than the pages of the request that missed. */
#define MRW_CACHE_NO_MERGE (1U << 2)
/*
 * Never start the reaper, which a verbs cache otherwise does once its regions hold much memory.
 * Without a reaper, the cache keeps less memory registered.
 */
#define MRW_CACHE_NO_REAPER (1U << 3)

/**
 * struct mrw_cache_opts - options of a cache; zero means the default
 * @size: sizeof(struct mrw_cache_opts)
 * @mode: an &enum mrw_mode
 * @flags: MRW_CACHE_STRICT, MRW_CACHE_REAPER, MRW_CACHE_NO_MERGE, MRW_CACHE_NO_REAPER
 * @max_bytes: most bytes to keep cached, or MRW_UNLIMITED
 * @max_regions: most regions to keep cached, or MRW_UNLIMITED
 * @budget: a budget to share, in place of @max_bytes and @max_regions
 */
struct mrw_cache_opts {
	size_t size;
	uint32_t mode;
	uint32_t flags;
	uint64_t max_bytes;
	uint64_t max_regions;
	struct mrw_budget *budget;
};

/**
 * mrw_get() - hold a registration of the pages now under a range
 * @cache: the cache
 * @addr: start, of any alignment
 * @len: bytes
 * @access: the backend's access bits; IBV_ACCESS_* on a verbs cache
 * @region: receives a handle for one mrw_put()
 *
 * The registration may be wider than the range, and may allow more than
 * @access. Two gets of one registration may return different handles. What
 * cannot be watched, or does not fit the budget or the job's free memory, is
 * registered uncached. After a failure mrw_last_cause() says why, and what to do.
 *
 * Context: Any thread. After a thread's first get on @cache, a hit takes no
 * lock, makes no system call and allocates nothing. If the region's watch is suspect, revalidating
 * it takes the lock and one ioctl.
 * Return: 0; -EAGAIN if only held regions stand in the way, so put some and
 * retry; -ENOMEM if putting would not help; -EPERM if RLIMIT_MEMLOCK is 0;
 * -EINVAL for an empty or wrapping range; -EFAULT if the range is unmapped or
 * cannot be pinned; -EBADF in a forked child; another error of the backend's.
 */
MRW_API int mrw_get(struct mrw_cache *cache, void *addr, size_t len, unsigned int access,
		    struct mrw_region **region);

/**
 * struct mrw_hold - what mrw_get_handle() returns
 * @region: for one mrw_put(), or NULL after a failure
 * @handle: as from mrw_region_handle(): on a verbs cache, the struct ibv_mr with the keys
 */
struct mrw_hold {
	struct mrw_region *region;
	void *handle;
};

/**
 * mrw_get_handle() - hold a registration, and learn its keys in the same call
 * @cache: the cache
 * @addr: start, of any alignment
 * @len: bytes
 * @access: as for mrw_get()
 *
 * This is mrw_get() and mrw_region_handle() in one, and the fastest way to a key.
 *
 * Context: As for mrw_get().
 * Return: the region and its handle. After a failure both are NULL, and errno
 * holds the error of mrw_get(), made positive.
 */
MRW_API struct mrw_hold mrw_get_handle(struct mrw_cache *cache, void *addr, size_t len,
				       unsigned int access);

/**
 * mrw_get_partial() - hold the longest prefix of a range that fits
 * @cache: the cache
 * @addr: start, of any alignment
 * @len: bytes
 * @access: as for mrw_get()
 * @region: receives a handle for one mrw_put()
 * @got: receives the length of the prefix, from 1 to @len
 *
 * The prefix fits both the system's limits and what held regions have left of
 * the budget. To keep several transfers in flight, ask for less at a time.
 *
 * Context: As for mrw_get().
 * Return: as for mrw_get(); -EAGAIN or -ENOMEM only if not one page fits.
 */
MRW_API int mrw_get_partial(struct mrw_cache *cache, void *addr, size_t len, unsigned int access,
			    struct mrw_region **region, size_t *got);

/**
 * mrw_get_cached() - hold a registration only if one is cached
 * @cache: the cache
 * @addr: start, of any alignment
 * @len: bytes
 * @access: as for mrw_get()
 * @region: receives a handle for one mrw_put()
 *
 * It never registers or evicts. Use it to send straight from a buffer that is already registered,
 * and through a bounce buffer otherwise. Finding nothing is not a failure: it is not counted, and
 * leaves mrw_last_cause() as it was.
 *
 * Context: As for mrw_get().
 * Return: 0; -ENOENT if no cached region serves the request; -EINVAL for an
 * empty or wrapping range; -EFAULT for one in the last page of the address
 * space; -EBADF in a forked child.
 */
MRW_API int mrw_get_cached(struct mrw_cache *cache, void *addr, size_t len, unsigned int access,
			   struct mrw_region **region);

/**
 * mrw_get_uncached() - hold a registration that is deregistered at its put
 * @cache: the cache
 * @addr: start, of any alignment
 * @len: bytes
 * @access: as for mrw_get()
 * @region: receives a handle for one mrw_put()
 *
 * The registration is new, covers exactly this range and access, and is shared
 * with nobody. Use it for a key that a peer must lose afterwards.
 *
 * Context: Any thread.
 * Return: as for mrw_get().
 */
MRW_API int mrw_get_uncached(struct mrw_cache *cache, void *addr, size_t len, unsigned int access,
			     struct mrw_region **region);

/**
 * mrw_put() - let go of a region
 * @region: a handle from a get, or NULL
 *
 * A cached registration stays, and a peer that has its key can still use it.
 * One that is uncached or stale is deregistered at its last put.
 *
 * Context: Any thread. Does nothing in a forked child.
 */
MRW_API void mrw_put(struct mrw_region *region);

/**
 * mrw_region_addr() - start of the registration behind a region
 * @region: a held region
 *
 * Context: Any thread.
 * Return: the address; NULL in a forked child.
 */
MRW_API void *mrw_region_addr(const struct mrw_region *region);

/**
 * mrw_region_len() - length of the registration behind a region
 * @region: a held region
 *
 * Context: Any thread.
 * Return: its bytes; 0 in a forked child.
 */
MRW_API size_t mrw_region_len(const struct mrw_region *region);

/**
 * mrw_cache_invalidate() - forget every region that overlaps a range
 * @cache: the cache
 * @addr: start, of any alignment
 * @len: bytes
 *
 * Idle regions are deregistered now, and held ones at their last put. In manual
 * mode, call this for every range whose pages change, before it is used again.
 *
 * Context: Any thread.
 * Return: 0; -EINVAL for an empty or wrapping range; -EBADF.
 */
MRW_API int mrw_cache_invalidate(struct mrw_cache *cache, const void *addr, size_t len);

/**
 * mrw_cache_flush() - forget every region
 * @cache: the cache
 *
 * Idle regions are deregistered now, and held ones at their last put.
 *
 * Context: Any thread.
 * Return: 0, or -EBADF in a forked child.
 */
MRW_API int mrw_cache_flush(struct mrw_cache *cache);

/**
 * mrw_cache_trim() - deregister some idle regions
 * @cache: the cache
 * @bytes: how much to release
 * @released: receives how much was; may be NULL
 *
 * For a caller that must register something itself, and finds no room. Stale regions are released
 * first, and then others in the order of eviction. Only whole regions are released, so @released
 * may exceed @bytes. It is less than @bytes if all the remaining regions are held.
 *
 * Context: Any thread.
 * Return: 0, or -EBADF in a forked child.
 */
MRW_API int mrw_cache_trim(struct mrw_cache *cache, size_t bytes, size_t *released);

typedef void (*mrw_dereg_fn)(void *handle, void *addr, size_t len, void *arg);

/**
 * mrw_cache_set_dereg_hook() - be called before each deregistration
 * @cache: the cache
 * @fn: receives the backend's handle and the registered range; NULL for no hook
 * @arg: passed to @fn
 *
 * @fn runs once for each registration, cached or not, when nobody holds it and
 * no get can return it. Its key works until @fn returns, so this is the time to
 * withdraw the copies that peers have. On a verbs cache the handle is a struct
 * ibv_mr. @fn may also see a registration that no get has returned, because a miss can register
 * more than once.
 *
 * @fn runs in whichever thread releases the region, several at once, with no
 * library lock held and with cancellation deferred. That may be a user of another
 * cache that is making room, or a reaper that the program asked for. It may call
 * into the cache, but a get makes mrw_cache_destroy() fail with -EBUSY.
 *
 * A cache with a hook starts no reaper of its own accord, and this call stops one
 * that it has started. From its next miss on, it caches as little as with
 * MRW_CACHE_NO_REAPER.
 *
 * Context: Any thread. A release that has begun may still call the old hook.
 * Return: 0, or -EBADF in a forked child.
 */
MRW_API int mrw_cache_set_dereg_hook(struct mrw_cache *cache, mrw_dereg_fn fn, void *arg);

/**
 * mrw_cache_progress() - deregister stale regions, so that freed memory is unpinned
 * @cache: the cache
 *
 * It also retries deregistrations that the backend refused. Every miss releases
 * the pins of unmapped memory too, and no get depends on this call for a right
 * answer.
 *
 * Context: Any thread. With nothing to do, it makes no system call.
 * Return: 0, or -EBADF in a forked child.
 */
MRW_API int mrw_cache_progress(struct mrw_cache *cache);

/**
 * mrw_cache_fd() - a descriptor that polls readable when progress has work
 * @cache: the cache
 *
 * Only poll it: the cache owns it. From this call on, a miss revalidates every suspect watch, so
 * that no work is left undone while the descriptor is not readable. The cache also relies on the
 * caller to poll: it starts no reaper, and caches as if it had one.
 *
 * Context: Any thread.
 * Return: the descriptor; -ENODEV unless in kernel mode; -EBADF in a forked
 * child, or if the program has closed it.
 */
MRW_API int mrw_cache_fd(struct mrw_cache *cache);

/**
 * mrw_cache_mode() - the mode in force, and why
 * @cache: the cache
 * @reason: receives why the cache is uncached, or MRW_CAUSE_NONE; may be NULL
 *
 * Context: Any thread.
 * Return: an &enum mrw_mode; -EINVAL for a short struct; -EBADF.
 */
MRW_API int mrw_cache_mode(const struct mrw_cache *cache, struct mrw_cause *reason);

/**
 * struct mrw_cache_stats - counts since the cache was made, and its state now
 * @size: sizeof(struct mrw_cache_stats)
 * @hits: gets served by a cached region
 * @misses: all other valid gets, but for those of mrw_get_cached()
 * @failures: misses that returned an error; bad arguments are not counted
 * @uncached: misses whose registration was not kept
 * @registrations: successful calls of the backend's reg
 * @registered_bytes: their bytes
 * @deregistrations: registrations undone
 * @invalidations: regions dropped as stale, or by mrw_cache_invalidate()
 * @revalidations: regions that were kept after their watch turned suspect
 * @merges: regions replaced by a wider one
 * @evictions_bytes: regions evicted for the limit on bytes, or the job's free memory
 * @evictions_regions: regions evicted for the limit on regions
 * @evictions_exhausted: regions evicted because a backend ran out, or by mrw_cache_trim()
 * @overflows: times that the event ring overflowed
 * @regions: regions cached now
 * @bytes: their bytes
 * @max_regions: the budget's limit now
 * @max_bytes: the budget's limit now
 */
struct mrw_cache_stats {
	size_t size;
	uint64_t hits;
	uint64_t misses;
	uint64_t failures;
	uint64_t uncached;
	uint64_t registrations;
	uint64_t registered_bytes;
	uint64_t deregistrations;
	uint64_t invalidations;
	uint64_t revalidations;
	uint64_t merges;
	uint64_t evictions_bytes;
	uint64_t evictions_regions;
	uint64_t evictions_exhausted;
	uint64_t overflows;
	uint64_t regions;
	uint64_t bytes;
	uint64_t max_regions;
	uint64_t max_bytes;
};

/**
 * mrw_cache_get_stats() - read a cache's statistics
 * @cache: the cache
 * @stats: receives them
 *
 * Context: Any thread.
 * Return: 0; -EINVAL for a short struct; -EBADF.
 */
MRW_API int mrw_cache_get_stats(struct mrw_cache *cache, struct mrw_cache_stats *stats);

/**
 * mrw_cache_destroy() - deregister everything and free a cache
 * @cache: the cache, or NULL
 *
 * Context: No call on @cache but mrw_put() may be running.
 * Return: 0; -EBUSY, with nothing destroyed, while a region is held; -EBUSY,
 * with the cache flushed and usable, while the backend refuses to deregister;
 * -EBADF in a forked child.
 */
MRW_API int mrw_cache_destroy(struct mrw_cache *cache);

/**
 * struct mrw_budget_opts - limits of a shared budget; zero means the default
 * @size: sizeof(struct mrw_budget_opts)
 * @max_bytes: most bytes to keep cached, or MRW_UNLIMITED
 * @max_regions: most regions to keep cached, or MRW_UNLIMITED
 */
struct mrw_budget_opts {
	size_t size;
	uint64_t max_bytes;
	uint64_t max_regions;
};

/**
 * mrw_budget_create() - make a budget for several caches
 * @opts: limits, or NULL
 * @budget: receives the budget, for &mrw_cache_opts.budget
 *
 * A cache that needs room evicts idle regions from any cache of its budget.
 *
 * Context: Any thread.
 * Return: 0; -EINVAL or -E2BIG for bad options; -ENOMEM.
 */
MRW_API int mrw_budget_create(const struct mrw_budget_opts *opts, struct mrw_budget **budget);

/**
 * mrw_budget_destroy() - free a budget
 * @budget: the budget, or NULL
 *
 * Context: Any thread.
 * Return: 0; -EBUSY while a cache uses it; -EBADF in a forked child.
 */
MRW_API int mrw_budget_destroy(struct mrw_budget *budget);

#ifdef __cplusplus
}
#endif

#endif /* MRWATCH_CACHE_H */
