/* SPDX-License-Identifier: MIT */
/*
 * One record and one watch for each registration of the process. This is the one place that
 * knows which memory is pinned. It caches nothing and changes no key.
 *
 * When a registration's pages change, or its room is needed, its record is "dropped": it moves to
 * the queue that catch_up() tells the stacks about. It stays on record until it is deregistered.
 */
#ifndef ADAPTERS_REGISTRATIONS_H
#define ADAPTERS_REGISTRATIONS_H

#include "common/stack.h"

enum coverage {
	UNWATCHED, /* host memory without a watch, which no cache may keep */
	WATCHED,
	CHANGED, /* since it was registered */
	FOREIGN, /* a GPU's or another device's, a dma-buf, or paged on demand: not ours to watch */
};

/* Its memory is reused but never freed, so an event that comes late may still look at it. */
struct registration {
	struct mrw_proof proof;
	uint64_t watch; /* 0 if it has none */
	struct range by_key; /* in records.by_mr, or without an @mr in records.late */
	struct range by_memory; /* in its cache's tree while @kept; in records.doubted */
	struct cds_list_head link; /* in at most one of the lists of records */
	struct ibv_mr *mr; /* NULL for an entry of libfabric's that libibverbs did not register */
	struct request request;
	struct cache *cache;
	size_t pinned; /* what counts against RLIMIT_MEMLOCK */
	/* Once dropped: the cache's count of misses by which it should have been released. Or 0. */
	unsigned long dying_until;
	unsigned long entries; /* if it has no @mr: how many of libfabric's entries it stands for */
	int watch_error;
	enum coverage coverage;
	bool on_record;
	bool has_frames; /* the module can compare them with the page tables */
	bool kept; /* by its cache, as far as we know */
	bool dropped;
	bool in_monitor; /* libfabric asks our monitor before it hits this one */
	bool doubted; /* and our monitor refuses that hit */
};

#define registration_of(range, member) caa_container_of(range, struct registration, member)

/* The handle of a struct ibv_mr that the audit has had the kernel destroy. */
#define DESTROYED_EARLY UINT32_MAX

/* How the audit follows the records. Only its library defines this. */
extern const struct observer {
	size_t record_size; /* its own fields follow the struct registration */
	/* Without the lock, before the record is entered. */
	void (*made)(struct registration *registration);
	/* These three have the lock. */
	void (*entered)(struct registration *registration);
	void (*left)(struct registration *registration);
	void (*changed)(struct registration *registration); /* once more, or for the first time */
	/* This device's queue pairs may offer the ibv_wr_ calls, which the audit must check too. */
	void (*extended)(const struct ibv_context *context);
} observer __attribute__((weak, visibility("hidden")));

/* These take the lock. */

/* A record that is not yet entered. NULL without memory. */
struct registration *registration_new(const struct request *request, struct cache *cache);
/* @flags are MRWATCH_WATCH_* bits. Returns 0 or -errno, which the record keeps too. */
int registration_watch(struct registration *registration, uint32_t flags);
/* The registration has been made. Returns the error for which it is UNWATCHED, or 0. */
int registration_enter(struct registration *registration, struct ibv_mr *mr);
/* Takes it off the record before the real deregistration. NULL if it is not there. */
struct registration *registration_take(const struct ibv_mr *mr);
/* Undoes registration_take(), if the real deregistration has failed. */
void registration_put_back(struct registration *registration);
/* For one that was never entered, or has been taken. */
void registration_free(struct registration *registration);

/* The stack's own hooks have reported a range, so its caches drop that. It may be inside free(). */
void note_heard(enum mrw_stack_id stack, const void *addr, size_t len);

/* A struct for a new cache. NULL without memory. */
struct cache *cache_open(enum mrw_stack_id stack, size_t size);
/* Before the stack destroys it, and then after. */
void cache_stop_flushing(struct cache *cache);
void cache_close(struct cache *cache);

/* The caller of these holds the lock. */

struct registration *registration_find(const struct ibv_mr *mr);
void registration_enter_locked(struct registration *registration);
/* Takes it off the record, and frees it. */
void registration_remove(struct registration *registration);
/* Counts it as @cache's, whoever seemed to call libibverbs. */
void registration_move(struct registration *registration, struct cache *cache);
void registration_drop(struct registration *registration);
/* libfabric's cache no longer has it. */
void registration_undoubt(struct registration *registration);
/* Reads the module's events, and drops each registration whose pages have changed. */
void collect_changes(void);

#endif /* ADAPTERS_REGISTRATIONS_H */
