/* SPDX-License-Identifier: MIT */
/*
 * The steps of a hit. It takes no lock, so the entry that it looks at may be retired or reused at
 * any moment.
 *
 * A hit reads the entry's token, checks the range and the access, holds the entry, and only then
 * compares the token with the word. No token is issued twice, and an entry's proof is withdrawn
 * before the entry changes. So if the token and the word are equal, three things follow. The pages
 * are in place. All that the hit read belongs to one registration. And a thread that retires the
 * entry later will see the hold.
 */
#ifndef MRW_CACHE_HIT_H
#define MRW_CACHE_HIT_H

#include "base/safeguard.h"
#include "cache/request.h"

/*
 * A detour is a hit that the address's home hint did not serve. Moving the entry to the home way
 * would speed up the next hit, but takes a cache line away from other threads. So only one detour
 * in this many makes its address the lane's candidate, and the hint moves only if that address
 * comes again.
 */
#define MRW_DETOURS_PER_CANDIDATE 256

/*
 * Reads the token, and checks the range and the access. @entry may be NULL. @marked is as for
 * mrw_entry_allows().
 */
static inline bool mrw_hit_check(const struct mrw_cache *cache, const struct mrw_entry *entry,
				 uintptr_t addr, size_t len, unsigned int access, bool marked,
				 uint64_t *token)
{
	if (unlikely(!entry))
		return false;
	*token = load_acquire(&entry->proof.token);
	return mrw_entry_covers(entry, addr, len) &&
	       mrw_entry_allows(entry, access, &cache->strict_access, marked);
}

/* Compares the token with the word, once the entry is held. If this fails, put the entry. */
static inline bool mrw_hit_confirm(const struct mrw_entry *entry, uint64_t token)
{
	return likely(mrw_proof_word_is(&entry->proof, token)) ||
	       !mrw_safeguard(MRW_RECHECK_AFTER_HOLD);
}

/*
 * Holds @entry in @slot, and confirms the hit. If this fails, put @slot. The entry must not have
 * the mark MRW_IN_NO_SLOT.
 */
static inline bool mrw_hit_in_slot(struct mrw_lane *lane, struct mrw_region *slot,
				   struct mrw_entry *entry, uint64_t token)
{
	mrw_race_point(MRW_BEFORE_HOLD);
	store_release(&slot->entry, entry);
	/* Pairs with mrw_lanes_barrier(). */
	compiler_barrier();
	if (!mrw_hit_confirm(entry, token))
		return false;
	lane->hits++;
	return true;
}

/* Counts a detour. Returns true if the address's entry should now move to its home way. */
static inline bool mrw_note_detour(struct mrw_lane *lane, uintptr_t addr)
{
	uintptr_t key = mrw_hint_key(addr, 0);

	if (unlikely(key == lane->candidate))
		return true;
	if (unlikely(++lane->detours % MRW_DETOURS_PER_CANDIDATE == 0))
		lane->candidate = key;
	return false;
}

/*
 * The general hit, which tries every hint and then the index, and can hold by slot or by count.
 * Returns NULL if it finds no valid entry.
 */
struct mrw_region *mrw_hit(struct mrw_cache *cache, struct mrw_request *request);

#endif /* MRW_CACHE_HIT_H */
