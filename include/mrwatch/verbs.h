/* SPDX-License-Identifier: MIT */
/* The registration cache on libibverbs. */
#ifndef MRWATCH_VERBS_H
#define MRWATCH_VERBS_H

#include <infiniband/verbs.h>
#include <mrwatch/cache.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * mrw_verbs_cache_create() - make a cache for a protection domain
 * @pd: the protection domain, which must outlive the cache
 * @opts: options, or NULL
 * @cache: receives the cache
 *
 * Gets take IBV_ACCESS_* bits. Zero-based and on-demand requests, and those
 * with bits that this library does not know, are registered uncached.
 *
 * The verbs caches that are given no limit and no budget share the process's
 * default limit on bytes. Any cache may evict their idle regions rather than fail.
 *
 * Once the process's cached regions hold much memory, a miss starts a thread that
 * releases the pins of freed buffers. MRW_CACHE_NO_REAPER refuses that.
 *
 * Context: Any thread.
 * Return: as for mrw_cache_create(); -EINVAL without @pd.
 */
MRW_API int mrw_verbs_cache_create(struct ibv_pd *pd, const struct mrw_cache_opts *opts,
				   struct mrw_cache **cache);

/**
 * mrw_verbs_mr() - the memory region behind a held region
 * @region: a region from a verbs cache
 *
 * Use its keys with the buffer's own addresses, and never deregister it.
 *
 * Context: Any thread. No lock and no system call.
 * Return: the memory region; NULL in a forked child.
 */
MRW_API struct ibv_mr *mrw_verbs_mr(const struct mrw_region *region);

/**
 * mrw_verbs_explain() - find out why an ibv_reg_mr() just failed
 * @pd: as given to ibv_reg_mr()
 * @addr: as given to ibv_reg_mr()
 * @len: as given to ibv_reg_mr()
 * @access: as given to ibv_reg_mr()
 * @error: the errno, of either sign
 * @cause: receives the cause
 *
 * Needs no cache and no module. It may register one page on @pd for a moment,
 * to tell a full device from other shortages.
 *
 * Context: Any thread of the process that failed.
 * Return: 0, or -EINVAL without @pd or for a short struct.
 */
MRW_API int mrw_verbs_explain(struct ibv_pd *pd, const void *addr, size_t len, unsigned int access,
			      int error, struct mrw_cause *cause);

#ifdef __cplusplus
}
#endif

#endif /* MRWATCH_VERBS_H */
