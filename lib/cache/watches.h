/* SPDX-License-Identifier: MIT */
/*
 * Where a cache's proofs come from: the module's watches in kernel mode, and in manual mode a
 * word in the entry itself, which nothing changes.
 */
#ifndef MRW_CACHE_WATCHES_H
#define MRW_CACHE_WATCHES_H

#include "cache/entry.h"
#include "cache/lock.h"

/* Watches are ended this many at a time, to save system calls. */
#define MRW_UNWATCH_BATCH 32

struct mrw_watches {
	struct mrw_device device; /* open only in kernel mode */
	struct mrw_lock *lock; /* the cache's, which guards the rest */
	uint64_t last_manual_token;
	uint32_t nr_ended;
	uint64_t ended[MRW_UNWATCH_BATCH];
};

static inline bool mrw_watches_use_module(const struct mrw_watches *watches)
{
	return watches->device.ring;
}

/* Unlocked, before @entry is registered. Returns 0, or why it cannot be watched. */
int mrw_watches_arm(struct mrw_watches *watches, struct mrw_entry *entry, bool write,
		    struct mrw_armed *armed);

/* Locked, after it is registered. If this is true, @armed has a proof for the entry. */
bool mrw_watches_confirm(struct mrw_watches *watches, struct mrw_entry *entry,
			 struct mrw_armed *armed);

/* Locked, and both may unlock for a time. End the entry's watch, if it has one, soon; or all now. */
void mrw_watches_end(struct mrw_watches *watches, struct mrw_entry *entry);
void mrw_watches_flush(struct mrw_watches *watches);

#endif /* MRW_CACHE_WATCHES_H */
