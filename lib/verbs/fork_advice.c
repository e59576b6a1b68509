// SPDX-License-Identifier: MIT
/*
 * Holding a count in libibverbs for the length of a miss, and undoing the advice that libibverbs
 * gives. fork_advice.h says why.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/compiler.h"
#include "cache/builtin.h"
#include "verbs/fork_advice.h"
#include "verbs/fork_safety.h"

enum mode {
	NOT_KNOWN,
	OFF,
	NEEDED, /* the kernel would share pinned pages with a child */
	NEEDLESS
};

/* A part of a range in which every mapping has the same advice. */
struct run {
	uintptr_t start;
	uintptr_t end;
	bool dontfork;
};

struct advice {
	struct run *runs;
	size_t count;
};

/* The range of a miss that holds a count now. */
struct counted {
	uintptr_t start;
	uintptr_t end;
	struct counted *next;
};

/* The mode is found once, since libibverbs cannot change it after the first registration. */
static enum mode known_mode;
/*
 * Held while a range has advice that is not the program's own, so that no other thread reads that
 * advice and takes it for the program's.
 */
static pthread_mutex_t advice_lock = PTHREAD_MUTEX_INITIALIZER;
static struct counted *misses; /* under that lock */

static void lock_advice(void)
{
	pthread_mutex_lock(&advice_lock);
}

static void unlock_advice(void)
{
	pthread_mutex_unlock(&advice_lock);
}

/*
 * Makes fork() take advice_lock, so that a child is not made while the advice is temporarily wrong.
 * The handlers are installed only once, even if first calls race.
 */
static bool lock_around_forks(void)
{
	static bool done;

	return __atomic_exchange_n(&done, true, __ATOMIC_RELAXED) ||
	       !pthread_atfork(lock_advice, unlock_advice, unlock_advice);
}

static enum mode find_out(void)
{
	int on = mrw_fork_mode_is_on();

	if (!on)
		return OFF;
	/*
	 * If the test failed, assume NEEDED. Taking a count is harmless if the mode is off after
	 * all.
	 */
	if (on < 0 || ibv_is_fork_initialized() != IBV_FORK_UNNEEDED)
		return NEEDED;
	return lock_around_forks() ? NEEDLESS : NEEDED;
}

/* The first result is kept, so that every region is deregistered in the mode that registered it. */
static enum mode mode(void)
{
	enum mode known = load_relaxed(&known_mode), found;

	if (likely(known != NOT_KNOWN))
		return known;
	found = find_out();
	return compare_swap(&known_mode, &known, found) ? found : known;
}

static void add_run(struct advice *advice, struct run run)
{
	struct run *runs = advice->runs;

	if (advice->count && runs[advice->count - 1].dontfork == run.dontfork) {
		runs[advice->count - 1].end = run.end;
		return;
	}
	/* Without memory a child may lack these pages, as it would without the cache. */
	runs = realloc(runs, (advice->count + 1) * sizeof(*runs));
	if (!runs)
		return;
	runs[advice->count++] = run;
	advice->runs = runs;
}

/*
 * Finds the parts of a range that have MADV_DONTFORK. Only the module can tell that cheaply, so
 * without it the range counts as having no advice.
 */
static struct advice read_advice(struct mrw_cache *cache, void *addr, size_t len)
{
	uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	uintptr_t at = (uintptr_t)addr & -page, end = (uintptr_t)addr + len;
	struct advice advice = { NULL, 0 };

	while (at < end) {
		struct mrwatch_mapping found = {
			.size = sizeof(found),
			.addr = at,
			.length = end - at,
		};
		int err = mrw_cache_find_mapping(cache, &found);
		struct run run = { at, end, false };

		if (err == -EFAULT)
			break;
		/* A tagged pointer comes back without its tag, and so below @at. */
		if (!err && found.addr + found.length > at)
			run = (struct run){ found.addr, found.addr + found.length,
					    found.flags & MRWATCH_MAPPING_DONTFORK };
		add_run(&advice, run);
		at = run.end;
	}
	return advice;
}

static void advise(const struct run *run, bool dontfork)
{
	madvise((void *)run->start, run->end - run->start, dontfork ? MADV_DONTFORK : MADV_DOFORK);
}

static bool overlaps_a_miss(const struct run *run)
{
	for (const struct counted *miss = misses; miss; miss = miss->next)
		if (miss->start < run->end && run->start < miss->end)
			return true;
	return false;
}

/*
 * Takes a count in libibverbs, and leaves the range with only the advice that the program gave
 * itself.
 *
 * MADV_DONTFORK may also come from a registration that the program made directly. If that is
 * deregistered while we hold our count, libibverbs does not take its advice back, and the pages
 * would keep it for good. So we clear the advice first. libibverbs then gives it again exactly
 * where it had no count, which is where the advice was the program's own. A range that overlaps
 * another of our misses has been through this already.
 */
static bool take_count_quietly(struct mrw_cache *cache, void *addr, size_t len)
{
	struct counted *miss = malloc(sizeof(*miss));
	struct advice advice;
	bool taken;

	if (!miss)
		return false;
	lock_advice();
	advice = read_advice(cache, addr, len);
	for (size_t i = 0; i < advice.count; i++)
		if (advice.runs[i].dontfork && !overlaps_a_miss(&advice.runs[i]))
			advise(&advice.runs[i], false);
	taken = !ibv_dontfork_range(addr, len);
	for (size_t i = 0; i < advice.count; i++)
		if (!taken || !advice.runs[i].dontfork)
			advise(&advice.runs[i], advice.runs[i].dontfork);
	if (taken) {
		*miss = (struct counted){ (uintptr_t)addr, (uintptr_t)addr + len, misses };
		misses = miss;
	}
	unlock_advice();
	free(advice.runs);
	if (!taken)
		free(miss);
	return taken;
}

/* Drops that count, and leaves the advice as it is. */
static void drop_count_quietly(struct mrw_cache *cache, void *addr, size_t len)
{
	struct counted **link = &misses, *miss;
	struct advice advice;

	lock_advice();
	advice = read_advice(cache, addr, len);
	ibv_dofork_range(addr, len);
	for (size_t i = 0; i < advice.count; i++)
		advise(&advice.runs[i], advice.runs[i].dontfork);
	while ((*link)->start != (uintptr_t)addr || (*link)->end != (uintptr_t)addr + len)
		link = &(*link)->next;
	miss = *link;
	*link = miss->next;
	unlock_advice();
	free(advice.runs);
	free(miss);
}

bool mrw_fork_prepare(struct mrw_cache *cache, void *addr, size_t len, unsigned int access)
{
	/* libibverbs gives no advice for these, and their range may have holes. */
	if (access & IBV_ACCESS_ON_DEMAND)
		return false;
	switch (mode()) {
	case NEEDED:
		return !ibv_dontfork_range(addr, len);
	case NEEDLESS:
		return take_count_quietly(cache, addr, len);
	default:
		return false;
	}
}

void mrw_fork_finish(struct mrw_cache *cache, void *addr, size_t len)
{
	if (mode() == NEEDLESS) {
		drop_count_quietly(cache, addr, len);
		return;
	}
	ibv_dofork_range(addr, len);
	mrw_cache_trim_at_fork(cache);
}

void mrw_fork_registered(struct ibv_mr *mr, unsigned int access)
{
	/* libibverbs does not count on-demand regions. */
	if (mode() == NEEDLESS && !(access & IBV_ACCESS_ON_DEMAND))
		ibv_dofork_range(mr->addr, mr->length);
}

int mrw_fork_deregister(struct ibv_mr *mr)
{
	size_t len = mr->length;
	int error;

	if (mode() != NEEDLESS)
		return ibv_dereg_mr(mr);
	/*
	 * Our count was dropped at registration, so libibverbs must not drop one now. It takes the
	 * pages to count down from the length, while the device needs only the handle.
	 */
	mr->length = 0;
	error = ibv_dereg_mr(mr);
	if (error)
		mr->length = len;
	return error;
}
