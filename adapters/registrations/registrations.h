/* SPDX-License-Identifier: MIT */
/*
 * Keeps one record and one watch for each registration in the process. This is the only code that
 * knows which memory is pinned. It caches nothing and changes no key.
 *
 * When a registration goes stale, or its room is needed, its record is "dropped": it joins a queue,
 * and the next catch_up() tells the stacks to drop that range from their caches. The record itself
 * stays until the stack deregisters the memory.
 *
 * "The lock" in this folder is the member @lock of struct process.
 */
#ifndef ADAPTERS_REGISTRATIONS_H
#define ADAPTERS_REGISTRATIONS_H

#include "common/stack.h"

enum coverage {
	UNWATCHED, /* host memory without a watch, which no cache may keep */
	WATCHED,
	CHANGED, /* stale: its pages have changed since it was registered */
	FOREIGN, /* a GPU's or another device's, a dma-buf, or paged on demand: not ours to watch */
};

/* A record is reused but never freed, so a late event can safely look at it. */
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
	bool has_frames; /* the watch recorded its frames, so it can be revalidated */
	bool kept; /* the stack's cache still has it, as far as we know */
	bool dropped;
	bool in_monitor; /* libfabric asks our monitor before it hits this one */
	bool doubted; /* our monitor refuses hits on it until libfabric has purged it */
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
	void (*changed)(struct registration *registration); /* may be called more than once */
	/* This device's queue pairs may offer the ibv_wr_ calls, which the audit must check too. */
	void (*extended)(const struct ibv_context *context);
} observer __attribute__((weak, visibility("hidden")));

/* These take the lock. */

/* Allocate a record, without entering it yet. Returns NULL if memory runs out. */
struct registration *registration_new(const struct request *request, struct cache *cache);
/*
 * Arm the record's watch with the MRWATCH_WATCH_* @flags. Returns 0 or -errno, as in @watch_error.
 */
int registration_watch(struct registration *registration, uint32_t flags);
/* Enter the record once @mr exists. Returns the error that left it UNWATCHED, or 0. */
int registration_enter(struct registration *registration, struct ibv_mr *mr);
/* Take out and return the record of @mr before it is deregistered. NULL if it has none. */
struct registration *registration_take(const struct ibv_mr *mr);
/* Undoes registration_take(), if the real deregistration has failed. */
void registration_put_back(struct registration *registration);
/* Free a record that was never entered, or that registration_take() returned. */
void registration_free(struct registration *registration);

/*
 * Note that the stack's own hooks have reported a range, so that its registrations there do not
 * count as rescues. This may be called from inside free().
 */
void note_heard(enum mrw_stack_id stack, const void *addr, size_t len);

/* A struct for a new cache. NULL without memory. */
struct cache *cache_open(enum mrw_stack_id stack, size_t size);
/* Call the first before the stack destroys the cache, and the second afterwards. */
void cache_stop_flushing(struct cache *cache);
void cache_close(struct cache *cache);

/* The caller of these holds the lock. */

struct registration *registration_find(const struct ibv_mr *mr);
void registration_enter_locked(struct registration *registration);
/* Take out the record and free it. */
void registration_remove(struct registration *registration);
/* Count the registration as @cache's, although another stack seemed to make it. */
void registration_move(struct registration *registration, struct cache *cache);
void registration_drop(struct registration *registration);
/* Note that libfabric's cache no longer has the registration. */
void registration_undoubt(struct registration *registration);
/* If nothing is doubted any more, let libfabric's hits take their fast path again. */
void note_if_purged(struct process *process);
/* Reads the module's events, and drops each registration whose pages have changed. */
void collect_changes(void);

#endif /* ADAPTERS_REGISTRATIONS_H */
