/* SPDX-License-Identifier: MIT */
/* What every adapter has: a monitor, counts, and a way to say that it has stepped aside. */
#ifndef ADAPTERS_ADAPTER_H
#define ADAPTERS_ADAPTER_H

#include <stdatomic.h>

#include <mrwatch/monitor.h>

#include "hooks.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

struct stack {
	const char *name;
	const char *library; /* how the file name of its shared library begins */
	const char *fingerprint; /* a string that every copy of its code contains */
	struct hooks_off hooks_off;
};

/* Each adapter is a library of its own, and defines this. */
extern const struct stack stack;

struct counts {
	atomic_ulong watched; /* registrations that may be cached */
	atomic_ulong invalidated; /* changes passed on to the stack */
	atomic_ulong unwatched; /* registrations kept out of the cache */
};

extern struct counts counts;
/* NULL until adapter_open() succeeds. It is never closed. */
extern struct mrw_monitor *_Atomic monitor;

/* The stack's version, for messages. */
void adapter_set_version(const char *version);

/* Opens the monitor, or declines. Returns 0 or -errno. */
int adapter_open(void);
/* A cache of the stack's now depends on the monitor. */
void adapter_activate(void);
/* Says why a cache is left as the stack would have it. A repeat is not printed. */
void adapter_decline(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
/* Likewise, where the stack is known to have another monitor. */
void adapter_yield(const char *reason);

bool adapter_in_forked_child(void);

/* Counts a registration that must not be cached, and explains the first. */
void adapter_unwatched(const void *addr, size_t len, int error);

/*
 * These bracket a registration. A watch of 0 is none: the caller then keeps the
 * registration out of the cache.
 */
uint64_t adapter_watch_begin(const void *addr, size_t len, uint64_t cookie, int *error);
uint64_t adapter_watch_end(uint64_t watch, const void *addr, size_t len, int error);
void adapter_unwatch(uint64_t watch);

/* Where a watch goes, when a stack's record of @size bytes is made longer to hold it. */
static inline size_t watch_offset_after(size_t size)
{
	return (size + sizeof(uint64_t) - 1) & -sizeof(uint64_t);
}

#endif /* ADAPTERS_ADAPTER_H */
