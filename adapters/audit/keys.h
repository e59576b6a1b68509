/* SPDX-License-Identifier: MIT */
/*
 * The audit's view of the records of registrations: a table of them by their local keys.
 *
 * A post reads the table without the lock. Records and buckets are reused but never freed, so
 * the worst that it can get is "do not know", and then it takes the process's lock.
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
	struct registration registration; /* with a traced watch */
	struct key *next; /* in its bucket */
	const struct ibv_context *context; /* NULL unless it is in the table */
	uint32_t lkey;
	bool remote; /* peers have access, and it is not yet known to have lost all its pages */
	int (*destroy)(
		struct ibv_mr *mr); /* ibv_cmd_dereg_mr(), which ends only the kernel's object */
	struct site site; /* of the registration */
};

struct buckets {
	size_t mask;
	struct key *first[];
};

enum blind_spot {
	BLIND_TO_MLX5,
	BLIND_TO_EFA,
	BLIND_TO_PROVIDERS,
	BLIND_SPOTS,
};

struct tally {
	uint64_t requests; /* atomic */
	uint64_t stale; /* uses, which the reports count */
	uint64_t unknown; /* uses of a key that is not in the table, or could not be judged */
	uint64_t unjudged; /* those of the second kind */
	uint64_t unwatched; /* registrations */
	uint64_t abandoned; /* remote keys that had lost all their pages */
	uint64_t revoked; /* of those */
};

/* The process's lock covers what is not atomic. A forked child starts afresh. */
struct audit {
	struct buckets *buckets;
	size_t nr_keys;
	struct tally tally;
	int refusal; /* why a key could not be revoked, until a line has said so */

	/* This lock is held while allocating, so no deregistration may need it. */
	pthread_mutex_t reporting;
	struct place *places;
	uint64_t nr_places;
	uint64_t stale;
	bool blind[BLIND_SPOTS]; /* atomic */
};

/* NULL without memory. */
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

/* The caller of these holds the lock. A key may be unlinked twice. */
void link_key(struct key *key);
void unlink_key(struct key *key);
/* @visit may take its key out of the table. */
void for_each_key(void (*visit)(struct key *key, void *arg), void *arg);

/* Without the lock, before a key is linked. */
void grow_table_if_full(void);

#endif /* ADAPTERS_AUDIT_KEYS_H */
