/* SPDX-License-Identifier: GPL-2.0-only */
/* A verbs cache in kernel mode, with a wire to check its keys. */
#ifndef SUPPORT_RIG_H
#define SUPPORT_RIG_H

#include <mrwatch/verbs.h>

#include "changes.h"
#include "wire.h"

struct rig {
	struct wire wire;
	struct mrw_cache *cache;
};

enum use {
	USE_HIT,
	USE_MISS,
	USE_STALE,
};

/* Fails, with a TAP comment, if the module cannot be used. @opts may be NULL. */
int rig_open(struct rig *rig, const struct mrw_cache_opts *opts);
/* Fails if a region is held, or a registration is left. */
int rig_close(struct rig *rig);

/*
 * Get, wire check, put. Returns an enum use or -errno. It tells a hit from a miss only while
 * no other thread registers.
 */
int use_buffer(struct mrw_cache *cache, struct wire *wire, void *addr, size_t len);

static inline int rig_use(struct rig *rig, void *addr, size_t len)
{
	return use_buffer(rig->cache, &rig->wire, addr, len);
}

/* change_run() on the rig's cache; with @sweep, mrw_cache_progress() runs at every pause. */
int rig_run_change(struct rig *rig, const struct change *change, bool sweep,
		   struct change_result *result);

struct mrw_cache_stats cache_stats(struct mrw_cache *cache);

#endif /* SUPPORT_RIG_H */
