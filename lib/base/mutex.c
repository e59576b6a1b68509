// SPDX-License-Identifier: MIT
/* The slow paths of struct mrw_mutex: sleeping on it, and waking a sleeper. */
#include <errno.h>
#include <linux/futex.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/mutex.h"

static void futex(struct mrw_mutex *mutex, int operation, uint32_t value)
{
	int saved = errno;

	syscall(SYS_futex, &mutex->state, operation, value, NULL);
	errno = saved;
}

/*
 * A woken thread cannot know whether others still sleep. So it takes the mutex as AWAITED, which
 * makes its own unlock wake the next.
 */
void mrw_mutex_wait(struct mrw_mutex *mutex)
{
	while (__atomic_exchange_n(&mutex->state, MRW_MUTEX_AWAITED, __ATOMIC_ACQUIRE) !=
	       MRW_MUTEX_FREE)
		futex(mutex, FUTEX_WAIT_PRIVATE, MRW_MUTEX_AWAITED);
}

/*
 * The mutex may have been freed and its memory reused by now. At worst that wakes a thread which
 * waits on another futex, and every futex waiter must allow for a spurious wake-up.
 */
void mrw_mutex_wake(struct mrw_mutex *mutex)
{
	futex(mutex, FUTEX_WAKE_PRIVATE, 1);
}
