// SPDX-License-Identifier: MIT
/* The clock, the window and the duels that choose which entry to evict. policy.h describes them. */
#include "cache/policy.h"

#define WINDOW_SIZE(entries) (1 + (entries) / 64)

/*
 * Evictions between the starts of two duels. With MRW_DUELS open at once, a duel can last while the
 * cache is replaced four times over.
 */
#define DUEL_SPACING(entries) (1 + (entries) / 8)

/* A resident's loss outweighs a win, so that residents are not protected when the odds are even. */
#define WIN 1
#define LOSS 3
#define PROTECTING_SCORE 3
#define MAX_SCORE 6

/*
 * While residents are protected, the clock still chooses one victim in this many, so that no entry
 * stays for ever.
 */
#define CLOCK_TURN 32

/* Entries that the scout looks at for each eviction. */
#define SCOUT_STEPS 16

/*
 * The most held entries that a search passes, unless it is thorough. Giving up only leaves one miss
 * uncached, which is cheaper than walking the whole cache.
 */
#define MAX_HELD_PASSED 1024

struct search {
	struct mrw_holds *holds; /* NULL to take no notice of holds */
	uint64_t patience; /* how many more held entries it may pass */
};

static struct mrw_entry *entry_at(struct cds_list_head *link)
{
	return cds_list_entry(link, struct mrw_entry, link);
}

static bool is_held(struct search *search, const struct mrw_entry *entry)
{
	if (!search->holds || !mrw_is_held(search->holds, entry))
		return false;
	search->patience--;
	return true;
}

static void unlink_entry(struct mrw_policy *policy, struct mrw_entry *entry)
{
	if (policy->scout == &entry->link)
		policy->scout = entry->link.next;
	cds_list_del(&entry->link);
}

static void give_second_chance(struct mrw_policy *policy, struct mrw_entry *entry)
{
	if (!(mrw_entry_mark(entry, MRW_UNREFERENCED) & MRW_UNREFERENCED))
		entry->reused = true;
	unlink_entry(policy, entry);
	cds_list_add_tail(&entry->link, policy->window);
}

/*
 * Moves the scout: a second hand, which runs ahead and moves entries that were hit to the back.
 *
 * The clock's own hand learns of a hit up to a lap late, and then ranks that entry above all that
 * came meanwhile. When the working set moves, that evicts the new set to keep the old. The scout
 * goes round faster, and so keeps the list close to the order of last use.
 */
static void advance_scout(struct mrw_policy *policy)
{
	for (int step = 0; step < SCOUT_STEPS; step++) {
		struct mrw_entry *entry = entry_at(policy->scout);

		if (policy->scout == &policy->entries || entry->in_window) {
			policy->scout = policy->entries.next;
			continue;
		}
		policy->scout = entry->link.next;
		if (!mrw_entry_has_mark(entry, MRW_UNREFERENCED))
			give_second_chance(policy, entry);
	}
}

static struct mrw_entry *turn_clock(struct mrw_policy *policy, struct search *search)
{
	uint64_t lap = policy->nr_entries - policy->nr_window;

	/* On the second lap a recent hit no longer saves an entry. */
	for (uint64_t step = 0; step < 2 * lap && search->patience; step++) {
		struct mrw_entry *entry = entry_at(policy->entries.next);

		if (!is_held(search, entry) &&
		    (step >= lap || mrw_entry_has_mark(entry, MRW_UNREFERENCED)))
			return entry;
		give_second_chance(policy, entry);
	}
	return NULL;
}

/* The oldest idle entry of the window, or else the newest before it. */
static struct mrw_entry *find_newcomer(struct mrw_policy *policy, struct search *search)
{
	struct cds_list_head *end = &policy->entries, *link;

	for (link = policy->window; link != end && search->patience; link = link->next)
		if (!is_held(search, entry_at(link)))
			return entry_at(link);
	for (link = policy->window->prev; link != end && search->patience; link = link->prev)
		if (!is_held(search, entry_at(link)))
			return entry_at(link);
	return NULL;
}

static bool was_used(const struct mrw_contender *contender)
{
	const struct mrw_entry *entry = contender->entry;

	return contender->used ||
	       (entry && !entry->in_window && !mrw_entry_has_mark(entry, MRW_UNTRIED));
}

static void close_duel(struct mrw_policy *policy, struct mrw_duel *duel)
{
	if (duel->newcomer.entry)
		duel->newcomer.entry->duels--;
	if (duel->resident.entry)
		duel->resident.entry->duels--;
	*duel = (struct mrw_duel){ 0 };
	policy->open_duels &= ~(1U << (duel - policy->duels));
}

/*
 * Scores a duel and closes it. @missed is the evicted contender that a miss has asked for again, or
 * NULL if the duel has run out of time.
 */
static void judge(struct mrw_policy *policy, struct mrw_duel *duel,
		  const struct mrw_contender *missed)
{
	bool newcomer = was_used(&duel->newcomer), resident = was_used(&duel->resident);
	unsigned int *score = &policy->scores[duel->reused];

	if (!newcomer && !resident) {
		newcomer = missed == &duel->newcomer;
		resident = missed == &duel->resident;
	}
	if (resident && !newcomer)
		*score = mrw_min(*score + WIN, MAX_SCORE);
	else if (newcomer && !resident)
		*score = mrw_sub_or_zero(*score, LOSS);
	policy->ended++;
	policy->regretted += missed != NULL;
	close_duel(policy, duel);
}

static bool is_wanted_back(const struct mrw_contender *contender, struct mrw_range missed)
{
	return !contender->entry && mrw_ranges_overlap(contender->range, missed);
}

void mrw_policy_judge_duels(struct mrw_policy *policy, struct mrw_range missed)
{
	for (struct mrw_duel *duel = policy->duels; duel < policy->duels + MRW_DUELS; duel++) {
		if (is_wanted_back(&duel->newcomer, missed))
			judge(policy, duel, &duel->newcomer);
		else if (is_wanted_back(&duel->resident, missed))
			judge(policy, duel, &duel->resident);
	}
}

static struct mrw_contender *contender_for(struct mrw_duel *duel, const struct mrw_entry *entry)
{
	if (duel->newcomer.entry == entry)
		return &duel->newcomer;
	return duel->resident.entry == entry ? &duel->resident : NULL;
}

/*
 * Records in the entry's duels whether it has been hit so far. If it is @evicted, the duels keep
 * only its range.
 */
static void note_hits(struct mrw_policy *policy, struct mrw_entry *entry, bool evicted)
{
	for (unsigned int i = 0; i < MRW_DUELS && entry->duels; i++) {
		struct mrw_contender *contender = contender_for(&policy->duels[i], entry);

		if (!contender)
			continue;
		contender->used = was_used(contender);
		if (evicted) {
			contender->entry = NULL;
			entry->duels--;
		}
	}
}

static struct mrw_contender enter_duel(struct mrw_entry *entry)
{
	entry->duels++;
	return (struct mrw_contender){ .range = mrw_entry_range(entry), .entry = entry };
}

static void start_duel(struct mrw_policy *policy, struct mrw_entry *newcomer)
{
	struct mrw_entry *resident = turn_clock(policy, &(struct search){ .patience = 1 });
	unsigned int number = policy->next_duel++ % MRW_DUELS;
	struct mrw_duel *duel = &policy->duels[number];

	policy->next_duel_at = policy->evictions + DUEL_SPACING(policy->nr_entries);
	if (policy->open_duels & 1U << number)
		judge(policy, duel, NULL);
	if (!resident)
		return;
	note_hits(policy, resident, false);
	mrw_entry_mark(resident, MRW_UNTRIED);
	duel->reused = resident->reused;
	duel->resident = enter_duel(resident);
	duel->newcomer = enter_duel(newcomer);
	policy->open_duels |= 1U << number;
}

static void leave_window(struct mrw_policy *policy, struct mrw_entry *entry)
{
	if (policy->window == &entry->link)
		policy->window = entry->link.next;
	policy->nr_window--;
	entry->in_window = false;
	/* Its hits count in a duel from now on. */
	if (entry->duels)
		mrw_entry_mark(entry, MRW_UNTRIED);
}

void mrw_policy_init(struct mrw_policy *policy)
{
	CDS_INIT_LIST_HEAD(&policy->entries);
	policy->window = &policy->entries;
	policy->scout = &policy->entries;
	policy->next_duel_at = 1;
}

void mrw_policy_add(struct mrw_policy *policy, struct mrw_entry *entry)
{
	cds_list_add_tail(&entry->link, &policy->entries);
	entry->in_window = true;
	entry->reused = false;
	policy->nr_entries++;
	if (!policy->nr_window++)
		policy->window = &entry->link;
	while (policy->nr_window > WINDOW_SIZE(policy->nr_entries))
		leave_window(policy, entry_at(policy->window));
	if (policy->evictions >= policy->next_duel_at)
		start_duel(policy, entry);
}

void mrw_policy_remove(struct mrw_policy *policy, struct mrw_entry *entry)
{
	/*
	 * Cancel the entry's duels. An evicted entry has left them already. For any other, a later
	 * miss on its addresses would say nothing about the policy.
	 */
	for (unsigned int i = 0; entry->duels; i++)
		if (contender_for(&policy->duels[i], entry))
			close_duel(policy, &policy->duels[i]);
	if (entry->in_window)
		leave_window(policy, entry);
	unlink_entry(policy, entry);
	policy->nr_entries--;
}

void mrw_policy_demote(struct mrw_policy *policy, struct mrw_entry *entry)
{
	if (entry->in_window)
		leave_window(policy, entry);
	mrw_entry_mark(entry, MRW_UNREFERENCED);
	unlink_entry(policy, entry);
	cds_list_add(&entry->link, &policy->entries);
}

static bool is_protected(const struct mrw_policy *policy, const struct mrw_entry *resident)
{
	return policy->scores[resident->reused] >= PROTECTING_SCORE &&
	       policy->evictions % CLOCK_TURN;
}

struct mrw_entry *mrw_policy_evict(struct mrw_policy *policy, struct mrw_holds *holds,
				   bool thorough)
{
	struct search search = { holds, thorough ? UINT64_MAX : MAX_HELD_PASSED };
	struct mrw_entry *victim;

	advance_scout(policy);
	victim = turn_clock(policy, &search);
	if (!victim) {
		victim = find_newcomer(policy, &search);
	} else if (is_protected(policy, victim)) {
		give_second_chance(policy, victim);
		victim = find_newcomer(policy, &search) ?: victim;
	}
	if (!victim)
		return NULL;
	note_hits(policy, victim, true);
	policy->evictions++;
	return victim;
}
