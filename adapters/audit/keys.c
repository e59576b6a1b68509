// SPDX-License-Identifier: MIT
/* The hash table in which the audit finds a registration by its device context and lkey. */
#include <stdlib.h>

#include "audit/keys.h"

#define FIRST_BUCKETS 256

static struct buckets *new_buckets(size_t count)
{
	struct buckets *buckets = calloc(1, sizeof(*buckets) + count * sizeof(struct key *));

	if (buckets)
		buckets->mask = count - 1;
	return buckets;
}

struct audit *this_audit(void)
{
	struct process *process = this_process();
	struct audit *audit = load_acquire(&process->audit), *fresh;
	struct buckets *buckets;

	if (likely(audit))
		return audit;
	fresh = calloc(1, sizeof(*fresh));
	buckets = new_buckets(FIRST_BUCKETS);
	if (fresh && buckets) {
		fresh->buckets = buckets;
		if (compare_swap(&process->audit, &audit, fresh))
			return fresh;
	}
	free(fresh);
	free(buckets);
	return audit;
}

void for_each_key(void (*visit)(struct key *key, void *arg), void *arg)
{
	const struct buckets *buckets = the_process->audit->buckets;

	for (size_t i = 0; i <= buckets->mask; i++) {
		for (struct key *key = buckets->first[i], *next; key; key = next) {
			next = key->next;
			visit(key, arg);
		}
	}
}

/*
 * A new key goes at the front of its bucket. The device may reuse the lkey of a revoked key that is
 * still in the table, and a search must then find the new one.
 */
void link_key(struct key *key)
{
	const struct ibv_mr *mr = key->registration.mr;
	struct audit *audit = the_process->audit;
	struct key **first = bucket_of(audit->buckets, mr->lkey);

	store_relaxed(&key->lkey, mr->lkey);
	store_relaxed(&key->context, key->registration.request.pd->context);
	store_release(&key->next, *first);
	store_release(first, key);
	store_relaxed(&audit->nr_keys, audit->nr_keys + 1);
}

void unlink_key(struct key *key)
{
	struct audit *audit = the_process->audit;
	struct key **link;

	if (!key->context)
		return;
	for (link = bucket_of(audit->buckets, key->lkey); *link != key;)
		link = &(*link)->next;
	store_release(link, key->next);
	store_relaxed(&key->context, NULL);
	store_relaxed(&audit->nr_keys, audit->nr_keys - 1);
}

static void link_behind(struct key *key, void *buckets)
{
	struct key **link = bucket_of(buckets, key->lkey);

	while (*link)
		link = &(*link)->next;
	store_release(&key->next, NULL);
	store_release(link, key);
}

/*
 * Double the table once it is half full. The old array is never freed, because a post may be
 * reading it without the lock. All the old arrays together are smaller than the new one.
 */
void grow_table_if_full(void)
{
	struct audit *audit = the_process->audit;
	size_t count = load_acquire(&audit->buckets)->mask + 1;
	struct buckets *larger;

	if (load_relaxed(&audit->nr_keys) < count / 2)
		return;
	larger = new_buckets(2 * count);
	lock_process();
	if (larger && larger->mask > audit->buckets->mask) {
		for_each_key(link_behind, larger);
		store_release(&audit->buckets, larger);
		larger = NULL;
	}
	unlock_process();
	free(larger);
}
