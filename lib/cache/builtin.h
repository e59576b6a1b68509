/* SPDX-License-Identifier: MIT */
/* The private interface through which libmrwatch-verbs does more than a custom backend can. */
#ifndef MRW_CACHE_BUILTIN_H
#define MRW_CACHE_BUILTIN_H

#include <linux/mrwatch.h>
#include <mrwatch/backend.h>

/*
 * @prepare runs before a range is watched and registered, and may change its mapping. If it
 * returns true, @finish runs once the watch is confirmed or given up. No lock is held for either.
 */
struct mrw_builtin {
	bool (*prepare)(struct mrw_cache *cache, void *addr, size_t len, unsigned int access);
	void (*finish)(struct mrw_cache *cache, void *addr, size_t len);
};

/* As mrw_cache_create(), for a backend that any thread of the process may call. */
MRW_API int mrw_cache_create_builtin(const struct mrw_backend *backend,
				     const struct mrw_builtin *builtin, void *ctx,
				     const struct mrw_cache_opts *opts, struct mrw_cache **cache);

/*
 * From now on, release the cache's idle regions before each fork(). Call this after a registration.
 * Prepare handlers run in the reverse order of their installation, so ours then runs before any
 * that registering has installed.
 */
MRW_API void mrw_cache_trim_at_fork(struct mrw_cache *cache);

/*
 * Runs MRWATCH_IOC_MAPPING on the cache's context. Returns -EOPNOTSUPP if the cache has no context,
 * or if the module lacks that request.
 */
MRW_API int mrw_cache_find_mapping(struct mrw_cache *cache, struct mrwatch_mapping *mapping);

#endif /* MRW_CACHE_BUILTIN_H */
