/* SPDX-License-Identifier: MIT */
/*
 * The audit's state: a hash table of the process's registrations by lkey, and its counts.
 *
 * Each post searches the table without a lock. That is safe because records are reused but never
 * freed, and nor are the arrays of buckets. A search that races with a writer can at worst fail to
 * find its key, and the post then searches again under the process's lock.
 */
#ifndef ADAPTERS_AUDIT_KEYS_H
#define ADAPTERS_AUDIT_KEYS_H

#include <infiniband/verbs.h>

#include "audit/site.h"
#include "registrations/registrations.h"

/* What a report says of a registration. */
struct origin {
	uintptr_t addr;
	size_t len;
	uint32_t lkey;
	char device[IBV_SYSFS_NAME_MAX];
	struct site site;
};

struct key {
	struct registration registration; /* first, so the two can be cast; its watch is traced */
	struct key *next; /* in its bucket */
	const struct ibv_context *context; /* NULL unless it is in the table */
	uint32_t lkey;
	/* Peers have access to the key, and it is not yet known to have lost all its pages. */
	bool remote;
	int (*destroy)(
		struct ibv_mr *mr); /* ibv_cmd_dereg_mr(), which ends only the kernel's object */
	struct site site; /* of the registration */
};

struct buckets {
	size_t mask;
	struct key *first[];
};

/* Reasons why some of a program's posts may go unchecked. */
enum blind_spot {
	BLIND_TO_MLX5,
	BLIND_TO_EFA,
	BLIND_TO_PROVIDERS,
	BLIND_SPOTS,
};

struct tally {
	uint64_t requests; /* atomic */
	uint64_t stale; /* uses of a stale key; copied from struct audit for a report */
	uint64_t unknown; /* uses of a key that is not in the table, plus @unjudged */
	uint64_t unjudged; /* uses for which the module could not compare the pages */
	uint64_t unwatched; /* registrations that could not be watched */
	uint64_t abandoned; /* remote keys that had lost all their pages */
	uint64_t revoked; /* abandoned keys that --revoke destroyed */
};

/*
 * The process's lock protects the members above @reporting, except those that are accessed
 * atomically. A forked child starts with a new struct.
 */
struct audit {
	struct buckets *buckets;
	size_t nr_keys;
	struct tally tally;
	int refusal; /* errno of a failed revocation, until a warning has reported it */

	/*
	 * Protects the next three members. It is held across malloc() and free(), from which a
	 * stack's hooks may deregister memory. So the deregistration path must never take it.
	 */
	pthread_mutex_t reporting;
	struct place *places;
	uint64_t nr_places;
	uint64_t stale;
	bool blind[BLIND_SPOTS]; /* atomic */
};

/* Returns this process's audit, creating it at the first call. NULL if memory runs out. */
struct audit *this_audit(void);

static inline struct key **bucket_of(struct buckets *buckets, uint32_t lkey)
{
	return &buckets->first[(lkey * 0x9e3779b97f4a7c15 >> 32) & buckets->mask];
}

static inline struct key *find_key(struct buckets *buckets, const struct ibv_context *context,
				   uint32_t lkey)
{
	struct key *key = load_acquire(bucket_of(buckets, lkey));

	while (key &&
	       unlikely(load_relaxed(&key->lkey) != lkey || load_relaxed(&key->context) != context))
		key = load_acquire(&key->next);
	return key;
}

/* The next three need the process's lock. Unlinking a key that is not linked does nothing. */
void link_key(struct key *key);
void unlink_key(struct key *key);
/* @visit may take its key out of the table. */
void for_each_key(void (*visit)(struct key *key, void *arg), void *arg);

/* Call this before link_key(), and without the process's lock, since it allocates. */
void grow_table_if_full(void);

#endif /* ADAPTERS_AUDIT_KEYS_H */
