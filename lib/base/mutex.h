/* SPDX-License-Identifier: MIT */
/*
 * A small futex mutex, for the locks that every miss takes. A miss locks a dozen times. glibc's
 * mutex costs some 70 instructions each time, most of them to find out what kind of mutex it is.
 * This one costs about 12.
 */
#ifndef MRW_MUTEX_H
#define MRW_MUTEX_H

#include <stdbool.h>

#include "base/compiler.h"

enum {
	MRW_MUTEX_FREE,
	MRW_MUTEX_HELD,
	MRW_MUTEX_AWAITED, /* held, and a thread may be asleep on it */
};

/* All zero is free. */
struct mrw_mutex {
	uint32_t state;
};

/* Both keep errno, and neither is a cancellation point. */
void mrw_mutex_wait(struct mrw_mutex *mutex) __attribute__((cold));
void mrw_mutex_wake(struct mrw_mutex *mutex) __attribute__((cold));

static inline void mrw_mutex_lock(struct mrw_mutex *mutex)
{
	uint32_t expected = MRW_MUTEX_FREE;

	if (unlikely(!compare_swap(&mutex->state, &expected, MRW_MUTEX_HELD)))
		mrw_mutex_wait(mutex);
	if (mrw_tsan_sees_only_locks())
		mrw_tsan_acquire(mutex);
}

static inline void mrw_mutex_unlock(struct mrw_mutex *mutex)
{
	if (mrw_tsan_sees_only_locks())
		mrw_tsan_release(mutex);
	if (unlikely(__atomic_exchange_n(&mutex->state, MRW_MUTEX_FREE, __ATOMIC_RELEASE) ==
		     MRW_MUTEX_AWAITED))
		mrw_mutex_wake(mutex);
}

#endif /* MRW_MUTEX_H */
