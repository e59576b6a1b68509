/* SPDX-License-Identifier: MIT */
/*
 * The eviction policy, which chooses the next victim in a cache. All of it is under the cache's
 * lock.
 *
 * The clock algorithm suits most programs, and needs only a reference bit from a hit. But it is the
 * worst choice for a loop over more buffers than fit, where it always evicts the one that is needed
 * next. There it is best to keep the entries that are cached, the "residents", and to evict the
 * newcomers.
 *
 * The policy has both rules, and chooses between them by "duels", after the adaptive bypassing of
 * Gao and Wilkerson. Now and then a newcomer is paired with the clock's next victim. The one that
 * is wanted again first wins, whether or not it was evicted meanwhile. While the residents win
 * nearly every duel, they are protected, and newcomers are evicted instead. Residents that have
 * been reused have a separate score, so that a scan displaces only the others.
 *
 * The newest few entries form the "window". A buffer is often used several times in a row, so the
 * clock does not evict an entry in the window, and its hits there do not count in a duel.
 */
#ifndef MRW_CACHE_POLICY_H
#define MRW_CACHE_POLICY_H

#include "cache/lanes.h"

#define MRW_DUELS 32

struct mrw_contender {
	struct mrw_range range;
	struct mrw_entry *entry; /* NULL once it is evicted */
	bool used; /* known to have been hit since the duel began */
};

struct mrw_duel {
	struct mrw_contender newcomer;
	struct mrw_contender resident;
	bool reused; /* the resident had been hit before */
};

struct mrw_policy {
	/* The clock's entries, starting at its hand, then the window's. */
	struct cds_list_head entries;
	struct cds_list_head *window; /* the window's oldest entry, or &entries */
	struct cds_list_head *scout; /* the next entry to be checked for a hit, or &entries */
	uint64_t nr_entries;
	uint64_t nr_window;
	uint64_t evictions;
	uint64_t next_duel_at; /* the value of @evictions at which the next duel starts */
	unsigned int scores[2]; /* indexed by mrw_entry.reused; they grow when a resident wins */
	unsigned int next_duel;
	uint32_t open_duels; /* a bit for each of @duels */
	uint32_t ended; /* duels that ended since evict.c last reset this and @regretted */
	uint32_t regretted; /* those that ended with a miss on what was evicted */
	struct mrw_duel duels[MRW_DUELS];
};

void mrw_policy_init(struct mrw_policy *policy);
void mrw_policy_add(struct mrw_policy *policy, struct mrw_entry *entry);
void mrw_policy_remove(struct mrw_policy *policy, struct mrw_entry *entry);

/* Makes @entry the clock's next victim. */
void mrw_policy_demote(struct mrw_policy *policy, struct mrw_entry *entry);

/*
 * Returns an idle entry, which the caller must now remove, or NULL. Unless @thorough is true, it
 * gives up after passing many held entries.
 */
struct mrw_entry *mrw_policy_evict(struct mrw_policy *policy, struct mrw_holds *holds,
				   bool thorough);

void mrw_policy_judge_duels(struct mrw_policy *policy, struct mrw_range missed);

static inline void mrw_policy_note_miss(struct mrw_policy *policy, struct mrw_range missed)
{
	if (policy->open_duels)
		mrw_policy_judge_duels(policy, missed);
}

#endif /* MRW_CACHE_POLICY_H */
