/* SPDX-License-Identifier: MIT */
/*
 * The cache's lock. It is a mutex that also counts the threads which have "paused": they have
 * unlocked it for a slow call, and will lock it again. The cache must not be destroyed while there
 * are any.
 */
#ifndef MRW_CACHE_LOCK_H
#define MRW_CACHE_LOCK_H

#include "base/mutex.h"

struct mrw_lock {
	struct mrw_mutex mutex;
	unsigned int paused; /* threads that will lock it again */
};

static inline void mrw_lock(struct mrw_lock *lock)
{
	mrw_mutex_lock(&lock->mutex);
}

static inline void mrw_unlock(struct mrw_lock *lock)
{
	mrw_mutex_unlock(&lock->mutex);
}

static inline void mrw_lock_pause(struct mrw_lock *lock)
{
	lock->paused++;
	mrw_unlock(lock);
}

static inline void mrw_lock_resume(struct mrw_lock *lock)
{
	mrw_lock(lock);
	lock->paused--;
}

#endif /* MRW_CACHE_LOCK_H */
