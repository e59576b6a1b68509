/* SPDX-License-Identifier: MIT */
/*
 * Arming, confirming and removing the watches of a cache's entries. In kernel mode they are the
 * module's watches. In manual mode an entry's proof points at a word in the entry itself, which no
 * mapping change affects.
 */
#ifndef MRW_CACHE_WATCHES_H
#define MRW_CACHE_WATCHES_H

#include "cache/entry.h"
#include "cache/lock.h"

/* Watches are removed in batches of this many, to save system calls. */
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

/* Call it with the cache unlocked, before @entry is registered. Returns 0 or -errno. */
int mrw_watches_arm(struct mrw_watches *watches, struct mrw_entry *entry, bool write,
		    struct mrw_armed *armed);

/*
 * Call it with the cache locked, after @entry is registered. If it returns true, @armed has a proof
 * for the entry.
 */
bool mrw_watches_confirm(struct mrw_watches *watches, struct mrw_entry *entry,
			 struct mrw_armed *armed);

/*
 * The first adds the entry's watch, if it has one, to the batch that is to be removed. The second
 * removes that batch now. Call both with the cache locked. They may unlock it for a time.
 */
void mrw_watches_end(struct mrw_watches *watches, struct mrw_entry *entry);
void mrw_watches_flush(struct mrw_watches *watches);

#endif /* MRW_CACHE_WATCHES_H */
