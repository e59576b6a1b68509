// SPDX-License-Identifier: MIT
/*
 * Releasing a cache's idle regions before fork().
 *
 * On kernels where libibverbs needs its fork-safe mode, a child lacks the pages of every
 * registration. Without a cache those are only the buffers in use. With one they include ordinary
 * memory that was sent long ago, and the child would crash when it touched that.
 */
#include "cache/state.h"

static void release_idle_regions(void)
{
	struct mrw_group *group = &mrw_commons()->trimmed_at_fork;
	struct mrw_membership *member;

	mrw_group_lock(group);
	cds_list_for_each_entry(member, &group->members, link) {
		struct mrw_cache *cache = member->cache;

		/*
		 * Skip the cache rather than wait, since the lock's holder may be waiting for this
		 * fork.
		 */
		if (pthread_mutex_trylock(&cache->attend_lock))
			continue;
		/* A program's hook does not expect to run inside fork(). */
		if (!cache->hook.fn)
			mrw_cache_trim(cache, SIZE_MAX, NULL);
		pthread_mutex_unlock(&cache->attend_lock);
	}
	mrw_group_unlock(group);
}

static void add_fork_handler(void)
{
	pthread_atfork(release_idle_regions, NULL, NULL);
}

void mrw_cache_trim_at_fork(struct mrw_cache *cache)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct mrw_cache *none = NULL;

	if (load_relaxed(&cache->at_fork.cache) ||
	    !compare_swap(&cache->at_fork.cache, &none, cache))
		return;
	pthread_once(&once, add_fork_handler);
	mrw_group_join(&cache->commons->trimmed_at_fork, &cache->at_fork);
}
