/* SPDX-License-Identifier: MIT */
/* The ranges that libfabric has subscribed to, and the thread that tells it of changes. */
#ifndef ADAPTERS_LIBFABRIC_RANGES_H
#define ADAPTERS_LIBFABRIC_RANGES_H

#include <stdbool.h>
#include <stddef.h>

/* Drops every entry that overlaps the range. It takes libfabric's lock. */
typedef void (*purge_fn)(const void *addr, size_t len);

/* @unsubscribes: libfabric reports each entry that it drops. Only then may @purge be NULL. */
int ranges_init(purge_fn purge, bool unsubscribes, size_t max_entries);

int ranges_start(void);
void ranges_stop(void);

/* The caller of these three holds libfabric's lock. */
int ranges_subscribe(const void *addr, size_t len);
void ranges_unsubscribe(const void *addr, size_t len);
bool ranges_valid(const void *addr, size_t len);

#endif /* ADAPTERS_LIBFABRIC_RANGES_H */
