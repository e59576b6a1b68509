/* SPDX-License-Identifier: MIT */
/* A registration cache over any way of registering memory. */
#ifndef MRWATCH_BACKEND_H
#define MRWATCH_BACKEND_H

#include <mrwatch/cache.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * struct mrw_backend - how a cache registers memory
 * @size: sizeof(struct mrw_backend)
 * @reg: pins and registers a range, and stores a handle. Returns 0 or -errno.
 *	After -ENOMEM (memory, or cannot tell), -ENOSPC (device entries) or
 *	-EAGAIN (RDMA cgroup) the cache evicts and calls again.
 * @dereg: undoes @reg. After -EBUSY the cache calls again at the next flush or
 *	progress call; any other error is logged.
 * @explain: optional: fills in the cause of a failed @reg, in place of
 *	mrw_explain(), and returns 0
 * @release: optional: the last call, when the cache is destroyed
 * @max_regions: registrations that the device can hold, or 0 if not known
 * @max_region_bytes: largest registration, or 0 if not known
 * @permission_access: access bits that a region may have in excess of a request
 * @exact_access: access bits in which region and request must agree
 * @write_access: access bits that let the device write to the pages
 * @flags: none yet
 *
 * A request with a bit outside @permission_access and @exact_access is never
 * cached. In kernel mode @reg must keep every page pinned until @dereg.
 *
 * The callbacks run in any thread that uses the cache, several at once, with no
 * library lock held and with cancellation deferred. They may allocate, free and
 * call into the cache.
 */
struct mrw_backend {
	size_t size;
	int (*reg)(void *ctx, void *addr, size_t len, unsigned int access, void **handle);
	int (*dereg)(void *ctx, void *handle);
	int (*explain)(void *ctx, void *addr, size_t len, unsigned int access, int error,
		       struct mrw_cause *cause);
	void (*release)(void *ctx);
	uint64_t max_regions;
	uint64_t max_region_bytes;
	uint32_t permission_access;
	uint32_t exact_access;
	uint32_t write_access;
	uint32_t flags;
};

/**
 * mrw_cache_create() - make a cache over a backend
 * @backend: the backend, which is copied
 * @ctx: passed to its callbacks
 * @opts: options, or NULL
 * @cache: receives the cache
 *
 * Without a usable module the cache works uncached and warns once;
 * mrw_cache_mode() gives the reason. After a failure see mrw_last_cause().
 *
 * Context: Any thread.
 * Return: 0; -EINVAL, -E2BIG or -EOPNOTSUPP for a bad backend or options;
 * -EBADF for a budget inherited over fork(); -ENOMEM; with MRW_CACHE_STRICT,
 * the errors of mrw_monitor_open().
 */
MRW_API int mrw_cache_create(const struct mrw_backend *backend, void *ctx,
			     const struct mrw_cache_opts *opts, struct mrw_cache **cache);

/**
 * mrw_region_handle() - what the backend returned for a region
 * @region: a held region
 *
 * Context: Any thread. No lock and no system call.
 * Return: the handle; NULL in a forked child.
 */
MRW_API void *mrw_region_handle(const struct mrw_region *region);

#ifdef __cplusplus
}
#endif

#endif /* MRWATCH_BACKEND_H */
