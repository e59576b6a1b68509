/* SPDX-License-Identifier: MIT */
/* Mapping changes, for middleware that keeps its own registration cache. */
#ifndef MRWATCH_MONITOR_H
#define MRWATCH_MONITOR_H

#include <mrwatch/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct mrw_monitor;

/**
 * struct mrw_monitor_opts - options of a monitor; zero means the default
 * @size: sizeof(struct mrw_monitor_opts)
 * @flags: none yet
 * @ring_events: capacity of the event ring, a power of two
 * @max_watches: a cap below the module's
 * @reserved: zero
 */
struct mrw_monitor_opts {
	size_t size;
	uint32_t flags;
	uint32_t ring_events;
	uint32_t max_watches;
	uint32_t reserved;
};

/**
 * mrw_monitor_open() - start monitoring this address space
 * @opts: options, or NULL
 * @monitor: receives the monitor
 *
 * Monitors are independent of each other. In a forked child every call on an
 * inherited monitor fails with -EBADF and touches nothing; the child may open
 * its own. After a failure mrw_last_cause() says why, and what to do.
 *
 * Context: Any thread.
 * Return: 0; -ENODEV without the module; -EACCES without permission; -EPROTO
 * if the device is not one that this library can use; -EUSERS at the module's
 * cap on contexts; -EDQUOT at its cap on a user's memory; -EINVAL, -E2BIG or
 * -EOPNOTSUPP for bad options; -ENOMEM or -EMFILE.
 */
MRW_API int mrw_monitor_open(const struct mrw_monitor_opts *opts, struct mrw_monitor **monitor);

/**
 * mrw_monitor_close() - end a monitor and all its watches
 * @monitor: the monitor, or NULL
 *
 * Context: No other call on @monitor may be running.
 * Return: 0, or -EBADF in a forked child.
 */
MRW_API int mrw_monitor_close(struct mrw_monitor *monitor);

/* Fault the pages in and record them, so that the watch can be revalidated. */
#define MRW_WATCH_PINNED (1U << 0)
/* With MRW_WATCH_PINNED: the registration will write to the pages. */
#define MRW_WATCH_WRITE (1U << 1)
/* The range is already registered. Excludes MRW_WATCH_PINNED. */
#define MRW_WATCH_LATE (1U << 2)

/**
 * mrw_watch_add() - watch the pages under a range
 * @monitor: the monitor
 * @addr: start, of any alignment
 * @len: bytes
 * @flags: MRW_WATCH_PINNED, MRW_WATCH_WRITE, MRW_WATCH_LATE
 * @cookie: returned in events
 * @watch: receives an id, never 0, that lasts until mrw_watch_remove()
 *
 * Watch, then register, then call mrw_watch_confirm(). A caller that cannot
 * act before the registration passes MRW_WATCH_LATE, and is covered only for
 * the pages mapped at this call. Watches may overlap or be identical. Without
 * MRW_WATCH_PINNED a watch dies at the first event that might be a change.
 *
 * After any failure, do not cache the range. Another thread may deliver the
 * watch's event before this call has returned, so make the new entry under the
 * lock that the callback takes, or test mrw_watch_valid() once it is in place.
 *
 * If libibverbs is in fork-safe mode, the range is kept from forked children
 * from this call on, so that registering it does not disturb the watch.
 *
 * Context: Any thread, under any lock of the caller's. Never calls back.
 * Return: 0; -EINVAL for an empty or wrapping range or flags that conflict;
 * -EOPNOTSUPP for unknown flags; -EFAULT if the range is unmapped or cannot be
 * pinned; -EMEDIUMTYPE if it cannot be watched; -EAGAIN if it keeps changing,
 * or with MRW_WATCH_LATE changes at all, in which case do not try again; -EFBIG
 * if RLIMIT_MEMLOCK could never allow it; -ENOSPC, -EMLINK or -EDQUOT at the cap
 * on watches, watches of one page or kernel memory, which mrw_last_cause() then
 * explains; -ENOMEM; -EBADF in a forked child, or if the program has closed the
 * monitor's descriptor.
 */
MRW_API int mrw_watch_add(struct mrw_monitor *monitor, const void *addr, size_t len,
			  unsigned int flags, uint64_t cookie, uint64_t *watch);

/**
 * mrw_watch_confirm() - check a watch once its range is registered
 * @monitor: the monitor
 * @watch: the watch
 *
 * Success proves that the registration holds the watched pages, and allows
 * mrw_watch_revalidate() for as long as that registration lives.
 *
 * Context: Any thread, under any lock of the caller's. Never calls back.
 * Return: 0; -ESTALE if the range may have changed since mrw_watch_add(), in
 * which case the registration must not be cached; -ENOENT; -EBADF.
 */
MRW_API int mrw_watch_confirm(struct mrw_monitor *monitor, uint64_t watch);

/**
 * mrw_watch_valid() - are the watched pages still in place?
 * @monitor: the monitor
 * @watch: the watch
 *
 * Context: Any thread. No lock and no system call.
 * Return: true if they are; false if the watch is suspect, dead or unknown, or
 * in a forked child.
 */
MRW_API bool mrw_watch_valid(const struct mrw_monitor *monitor, uint64_t watch);

/*
 * Fault no page in. Use it when revalidating in the background, for memory that no look-up needs.
 */
#define MRW_REVALIDATE_NOFAULT (1U << 0)

/**
 * mrw_watch_revalidate() - make a suspect watch valid if no page moved
 * @monitor: the monitor
 * @watch: a confirmed watch, whose registration outlives this call
 * @flags: MRW_REVALIDATE_NOFAULT
 *
 * Context: Any thread, under any lock of the caller's. Never calls back.
 * Return: 0 if the pages have not changed; -ESTALE if the registration is stale, or if the
 * watch is neither valid nor confirmed; -EAGAIN if there is no answer now;
 * -ENOMEM; -EOPNOTSUPP for unknown flags; -ENOENT; -EBADF.
 */
MRW_API int mrw_watch_revalidate(struct mrw_monitor *monitor, uint64_t watch, unsigned int flags);

/**
 * mrw_watch_remove() - end a watch, whatever its state
 * @monitor: the monitor
 * @watch: the watch
 *
 * This does not wait for mrw_monitor_drain(), so an event that another thread
 * is already delivering may still name the watch.
 *
 * Context: Any thread, under any lock of the caller's. Never calls back.
 * Return: 0; -ENOENT for a watch that is removed or another monitor's; -EBADF.
 */
MRW_API int mrw_watch_remove(struct mrw_monitor *monitor, uint64_t watch);

/* The watch is suspect and not dead, so mrw_watch_revalidate() may make it valid again. */
#define MRW_EVENT_SUSPECT (1U << 0)

/**
 * struct mrw_event - a watch is no longer valid
 * @size: bytes that the library filled in
 * @watch: the watch
 * @cookie: as given to mrw_watch_add()
 * @addr: as given to mrw_watch_add()
 * @len: as given to mrw_watch_add()
 * @flags: MRW_EVENT_SUSPECT, or 0 if the watch is dead
 * @reserved: zero
 */
struct mrw_event {
	size_t size;
	uint64_t watch;
	uint64_t cookie;
	void *addr;
	size_t len;
	uint32_t flags;
	uint32_t reserved;
};

typedef void (*mrw_event_fn)(const struct mrw_event *event, void *arg);

/**
 * mrw_monitor_pending() - is any change not yet delivered?
 * @monitor: the monitor
 *
 * A change counts from before it takes effect until its callback has returned,
 * whichever thread delivers it.
 *
 * Context: Any thread. No lock and no system call.
 * Return: true if mrw_monitor_drain() has work, and always in a forked child.
 */
MRW_API bool mrw_monitor_pending(const struct mrw_monitor *monitor);

/**
 * struct mrw_counts - what mrw_counts_pending() reads
 * @offset: bytes from this struct to the module's count of changes
 * @next: the count at which a change is pending: those delivered, plus one
 *
 * In a forked child both fields read as 0. mrw_counts_pending() then reads @offset itself as the
 * count, and finds that 0 has reached @next. So it returns true in a child, without a separate test
 * for that case.
 */
struct mrw_counts {
	uint64_t offset;
	uint64_t next;
};

/**
 * mrw_monitor_counts() - get the argument for mrw_counts_pending()
 * @monitor: the monitor
 *
 * Context: Any thread.
 * Return: counts that last until mrw_monitor_close(), and in a forked child for
 * ever; NULL if @monitor is.
 */
MRW_API const struct mrw_counts *mrw_monitor_counts(const struct mrw_monitor *monitor);

/**
 * mrw_counts_pending() - mrw_monitor_pending(), inline
 * @counts: from mrw_monitor_counts()
 *
 * This is for a hit path that is so short that the cost of a function call matters. It may stay
 * true for a moment after mrw_monitor_drain() has returned, so do not loop on it.
 *
 * A caller without a monitor can pass counts of its own, with an offset of 0 and
 * a next of 1, for which nothing is ever pending.
 *
 * Context: Any thread. No lock and no system call.
 * Return: true if a change is not yet delivered, and always in a forked child.
 */
static inline bool mrw_counts_pending(const struct mrw_counts *counts)
{
	uintptr_t address = (uintptr_t)counts + (uintptr_t)counts->offset;
	uint64_t changes = __atomic_load_n((const uint64_t *)address, __ATOMIC_ACQUIRE);

	return changes >= __atomic_load_n(&counts->next, __ATOMIC_ACQUIRE);
}

/**
 * mrw_monitor_drain() - deliver the changes made so far
 * @monitor: the monitor
 * @fn: called for each watch that is no longer valid
 * @arg: passed to @fn
 *
 * On return every change made before the call has been delivered, by this
 * thread or by one that it waited for. A ring overflow loses nothing. A watch
 * is reported once when it turns suspect and once when it dies. @fn may add,
 * remove and revalidate watches. Hold no lock that @fn takes.
 *
 * Context: Any thread. Deliveries are serialised.
 * Return: 0; -EDEADLK when called from @fn; -EINVAL without @fn; -EBADF.
 */
MRW_API int mrw_monitor_drain(struct mrw_monitor *monitor, mrw_event_fn fn, void *arg);

/**
 * mrw_monitor_fd() - a descriptor that polls readable while changes are pending
 * @monitor: the monitor
 *
 * Only poll it: the monitor owns it.
 *
 * Context: Any thread.
 * Return: the descriptor, or -EBADF in a forked child.
 */
MRW_API int mrw_monitor_fd(const struct mrw_monitor *monitor);

/**
 * mrw_monitor_note_fork_init() - say that ibv_fork_init() has succeeded
 *
 * In its fork-safe mode libibverbs splits a mapping when it registers a part of
 * it, which would turn the watch suspect and fail every mrw_watch_confirm(). mrw_watch_add()
 * prevents that by having libibverbs split the mapping first. By itself, though, it finds only a
 * libibverbs that was loaded with libmrwatch, and may learn of the mode only from a first failure.
 * This call removes both limits. The call applies to every monitor of the process.
 *
 * Context: Any thread. It takes the dynamic loader's lock.
 * Return: 0, or -ENOENT if the process has no libibverbs.
 */
MRW_API int mrw_monitor_note_fork_init(void);

#ifdef __cplusplus
}
#endif

#endif /* MRWATCH_MONITOR_H */
