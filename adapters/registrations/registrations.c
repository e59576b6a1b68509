// SPDX-License-Identifier: MIT
/* The records of registrations, and what the module's events do to them. */
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/limits.h"
#include "base/uncancellable.h"
#include "registrations/registrations.h"

#define REVALIDATIONS 3

/* The proof of a record that has no watch. */
static const uint64_t constant = MRW_NO_TOKEN;
static const struct mrw_proof always_holds = { MRW_NO_TOKEN, &constant };

static void add(struct amount *amount, const struct registration *registration, int sign)
{
	amount->bytes += sign * registration->pinned;
	amount->regions += sign;
}

static void insert_by_memory(struct range **tree, struct registration *registration)
{
	uintptr_t start = (uintptr_t)registration->request.addr;

	range_insert(tree, &registration->by_memory, start, start + registration->request.len);
}

/*
 * Note that the stack's cache keeps @registration. It also joins records.oldest, from which we drop
 * registrations to make room, if it is host memory and the user has not limited the stack.
 */
static void keep(struct registration *registration)
{
	const struct stack *stack = &stacks[registration->cache->stack];

	if (!registration->mr || !stack->served || registration->dropped)
		return;
	registration->kept = true;
	insert_by_memory(&registration->cache->kept, registration);
	if (registration->coverage != FOREIGN && !stack->has_own_limit) {
		cds_list_add_tail(&registration->link, &the_process->records.oldest);
		add(&the_process->records.kept, registration, 1);
	}
}

static void stop_keeping(struct registration *registration)
{
	if (!registration->kept)
		return;
	registration->kept = false;
	range_remove(&registration->cache->kept, &registration->by_memory);
	if (!cds_list_empty(&registration->link))
		add(&the_process->records.kept, registration, -1);
	cds_list_del_init(&registration->link);
}

static void wake_reaper(struct process *process)
{
	if (load_acquire(&process->reaper.running) &&
	    !__atomic_exchange_n(&process->reaper.due, true, __ATOMIC_ACQ_REL)) {
		int cancel = mrw_defer_cancel();

		eventfd_write(process->reaper.doorbell, 1);
		mrw_restore_cancel(cancel);
	}
}

void registration_drop(struct registration *registration)
{
	struct process *process = the_process;

	stop_keeping(registration);
	if (registration->in_monitor && !registration->doubted) {
		registration->doubted = true;
		insert_by_memory(&process->records.doubted, registration);
	}
	if (!registration->dropped && stacks[registration->cache->stack].served) {
		registration->dying_until = registration->cache->misses + 1;
		add(&registration->cache->dying, registration, 1);
	}
	registration->dropped = true;
	cds_list_del_init(&registration->link);
	cds_list_add_tail(&registration->link, &process->records.to_tell);
	fall_behind(process);
	wake_reaper(process);
}

void note_if_purged(struct process *process)
{
	if (!process->records.doubted && !process->libfabric.doubts_all)
		store_release(&process->libfabric.changes_purged, load_relaxed(&changes_told));
}

void registration_undoubt(struct registration *registration)
{
	if (registration->doubted) {
		range_remove(&the_process->records.doubted, &registration->by_memory);
		note_if_purged(the_process);
	}
	registration->doubted = registration->in_monitor = false;
}

static bool is_dying(const struct registration *registration)
{
	return registration->dying_until > registration->cache->misses;
}

static void stop_dying(struct registration *registration)
{
	if (is_dying(registration)) {
		add(&registration->cache->dying, registration, -1);
		registration->cache->dead -= registration->coverage == CHANGED;
	}
	registration->dying_until = 0;
}

void note_heard(enum mrw_stack_id stack, const void *addr, size_t len)
{
	struct process *process = load_acquire(&the_process);
	uintptr_t start = (uintptr_t)addr;
	struct range *found;

	if (this_thread.telling || !len || !load_acquire(&process->started))
		return;
	pthread_mutex_lock(&process->lock);
	while ((found = range_find_overlap(process->records.other_caches[stack].kept, start,
					   start + len)))
		stop_keeping(registration_of(found, by_memory));
	for_each_cache(cache)
		while (cache->stack == stack &&
		       (found = range_find_overlap(cache->kept, start, start + len)))
			stop_keeping(registration_of(found, by_memory));
	pthread_mutex_unlock(&process->lock);
}

/*
 * Whether the registration still has its pages. A suspect watch is revalidated first, because a
 * fork() or the munmap() of a neighbouring range makes a watch suspect without moving any page.
 */
static bool still_holds(struct registration *registration)
{
	struct mrw_proof *proof = &registration->proof;
	int err = -EAGAIN;
	uint64_t token;

	if (mrw_proof_holds(proof))
		return true;
	if (!registration->has_frames || mrw_proof_word(proof) == MRWATCH_WORD_DEAD)
		return false;
	/*
	 * Comparing frames is sound only while they are pinned. We hold the process's lock, so the
	 * registration cannot be deregistered meanwhile.
	 */
	for (int i = 0; i < REVALIDATIONS && err == -EAGAIN; i++) {
		err = mrw_revalidate(&the_process->device, registration->watch,
				     MRWATCH_REVALIDATE_NOFAULT, &token);
		if (!err && !mrw_proof_renew(proof, token))
			err = -EAGAIN;
	}
	return !err;
}

static void lose_pages(struct registration *registration)
{
	const struct stack *stack = &stacks[registration->cache->stack];
	struct mrw_counters *counters = &figures_of(stack->id)->counters;

	counters->invalidated++;
	/* Had the stack's own hooks reported the change, it would no longer be kept. */
	counters->rescues += registration->kept && stack->state.counts_rescues;
	registration_drop(registration);
	registration->coverage = CHANGED;
	if (is_dying(registration))
		registration->cache->dead++;
	else
		counters->lost_while_held++;
}

static void look_at(struct range *key)
{
	struct registration *registration = registration_of(key, by_key);

	if (registration->coverage == WATCHED && !still_holds(registration))
		lose_pages(registration);
	if (&observer && registration->coverage == CHANGED)
		observer.changed(registration);
}

static void look_at_watch(void *unused, uint64_t watch, uint64_t cookie)
{
	struct registration *registration = (struct registration *)(uintptr_t)cookie;

	/* Skip a record that is not entered yet. Its watch is checked when it is entered. */
	if (registration && load_relaxed(&registration->on_record) && registration->watch == watch)
		look_at(&registration->by_key);
}

static void look_at_all(void *unused)
{
	range_for_each(the_process->records.by_mr, look_at);
	range_for_each(the_process->records.late, look_at);
}

void collect_changes(void)
{
	static const struct mrw_drain_ops ops = { look_at_watch, look_at_all };
	struct mrw_device *device = &the_process->device;

	if (device->ring && mrw_device_pending(device)) {
		mrw_device_drain(device, &ops, NULL);
		publish_figures(false);
	}
}

struct registration *registration_new(const struct request *request, struct cache *cache)
{
	struct cds_list_head *spare = &lock_process()->records.spare;
	struct registration *registration = NULL;

	if (!cds_list_empty(spare)) {
		registration = cds_list_first_entry(spare, struct registration, link);
		cds_list_del(&registration->link);
	}
	unlock_process();
	registration = registration ?:
			       calloc(1, &observer ? observer.record_size : sizeof(*registration));
	if (!registration)
		return NULL;
	/* Store the proof atomically: the audit may still be reading this reused record. */
	mrw_proof_publish(&registration->proof, always_holds);
	CDS_INIT_LIST_HEAD(&registration->link);
	registration->request = *request;
	registration->cache = cache;
	registration->pinned = mrw_pinned_size((uintptr_t)request->addr, request->len);
	registration->watch_error = -EMEDIUMTYPE;
	registration->dropped = false;
	registration->mr = NULL;
	return registration;
}

/*
 * Remove the watches that were saved up for one system call. Returns whether there were any, since
 * they count against the module's caps until now.
 */
static bool remove_retired(struct process *process)
{
	uint32_t count = process->records.nr_retired;

	process->records.nr_retired = 0;
	return count && !mrw_device_unwatch(&process->device, process->records.retired, count);
}

static void retire_watch(struct process *process, struct registration *registration)
{
	if (!registration->watch)
		return;
	process->records.retired[process->records.nr_retired++] = registration->watch;
	registration->watch = 0;
	/* Only dead watches are saved up. Any other would go on costing the kernel work. */
	if (process->records.nr_retired == RETIRED_WATCHES ||
	    mrw_proof_word(&registration->proof) != MRWATCH_WORD_DEAD)
		remove_retired(process);
}

int registration_watch(struct registration *registration, uint32_t flags)
{
	const struct request *request = &registration->request;
	struct process *process = the_process;
	struct mrw_armed armed;
	bool retry;
	int err;

	if (!process->device.ring)
		return registration->watch_error = -ENODEV;
	if (registration->watch)
		mrw_device_unwatch(&process->device, &registration->watch, 1);
	do {
		err = mrw_arm(&process->device, (uintptr_t)request->addr, request->len, flags,
			      (uintptr_t)registration, &armed);
		retry = err == -ENOSPC || err == -EDQUOT;
		if (retry) {
			retry = remove_retired(lock_process());
			unlock_process();
		}
	} while (retry);
	registration->watch = armed.id;
	registration->has_frames = flags & MRWATCH_WATCH_PINNED;
	mrw_proof_publish(&registration->proof, err ? always_holds : armed.proof);
	return registration->watch_error = err;
}

static void count(const struct registration *registration, int sign)
{
	struct mrw_stack_figures *figures = figures_of(registration->cache->stack);

	if (registration->mr)
		add(&the_process->records.held, registration, sign);
	figures->pinned += sign * registration->pinned;
	if (figures->pinned > figures->peak_pinned)
		figures->peak_pinned = figures->pinned;
}

static void count_made(const struct registration *registration, int sign)
{
	struct mrw_counters *counters = &figures_of(registration->cache->stack)->counters;

	counters->registrations += sign * !!registration->mr;
	counters->watched += sign * !registration->watch_error;
	counters->unwatched +=
		sign * (registration->coverage == UNWATCHED && the_process->device.ring);
}

static void put_on_record(struct process *process, struct registration *registration)
{
	uintptr_t key = (uintptr_t)registration->mr, addr = (uintptr_t)registration->request.addr;

	if (key)
		range_insert(&process->records.by_mr, &registration->by_key, key, key);
	else
		range_insert(&process->records.late, &registration->by_key, addr,
			     addr + registration->request.len);
	store_relaxed(&registration->on_record, true);
	count(registration, 1);
	/* Without the module, only a stack that the user wants uncached is served. */
	if (registration->coverage != UNWATCHED && registration->coverage != CHANGED)
		keep(registration);
	else if (stacks[registration->cache->stack].served)
		registration_drop(registration);
	if (&observer)
		observer.entered(registration);
}

static void take_off_record(struct process *process, struct registration *registration)
{
	if (&observer)
		observer.left(registration);
	range_remove(registration->mr ? &process->records.by_mr : &process->records.late,
		     &registration->by_key);
	store_relaxed(&registration->on_record, false);
	count(registration, -1);
	stop_keeping(registration);
	stop_dying(registration);
	registration_undoubt(registration);
	cds_list_del_init(&registration->link);
}

struct registration *registration_find(const struct ibv_mr *mr)
{
	struct range *key = range_find(the_process->records.by_mr, (uintptr_t)mr, (uintptr_t)mr);

	return key ? registration_of(key, by_key) : NULL;
}

void registration_remove(struct registration *registration)
{
	take_off_record(the_process, registration);
	retire_watch(the_process, registration);
	cds_list_add(&registration->link, &the_process->records.spare);
}

/*
 * The watch is confirmed under the process's lock. So a change is either seen here, or its event is
 * processed later and finds the record entered.
 */
void registration_enter_locked(struct registration *registration)
{
	struct process *process = the_process;
	struct registration *outdated = registration_find(registration->mr);
	struct cache *cache = registration->cache;

	/* An old record for this ibv_mr means that we missed its deregistration. */
	if (outdated)
		registration_remove(outdated);
	if (!registration->watch_error &&
	    !mrw_confirm(&process->device, registration->watch, &registration->proof))
		registration->watch_error = -ESTALE;
	registration->coverage = registration->watch_error ? UNWATCHED : WATCHED;
	/* The module could not pin the range but the driver could, so it is device memory. */
	if (registration->watch_error == -EMEDIUMTYPE) {
		registration->coverage = FOREIGN;
		registration->pinned = 0;
	}
	/* This registration was a miss. Whatever the cache dropped and still has is in use. */
	cache->misses++;
	cache->dying = (struct amount){ 0 };
	figures_of(cache->stack)->counters.lost_while_held += cache->dead;
	cache->dead = 0;
	if (cache->only_thread != &this_thread)
		cache->only_thread = NULL;

	count_made(registration, 1);
	put_on_record(process, registration);
	publish_figures(false);
}

int registration_enter(struct registration *registration, struct ibv_mr *mr)
{
	int err;

	registration->mr = mr;
	if (&observer)
		observer.made(registration);
	lock_process();
	registration_enter_locked(registration);
	err = registration->coverage == UNWATCHED ? registration->watch_error : 0;
	/* Read events here too, since nothing calls catch_up() in a plain verbs program. */
	collect_changes();
	unlock_process();
	return err;
}

struct registration *registration_take(const struct ibv_mr *mr)
{
	struct process *process = lock_process();
	struct registration *registration = registration_find(mr);

	if (registration) {
		if (!stacks[registration->cache->stack].served)
			collect_changes();
		take_off_record(process, registration);
		publish_figures(false);
	}
	unlock_process();
	return registration;
}

/* Its pages stayed pinned all along, so its watch is still good. */
void registration_put_back(struct registration *registration)
{
	put_on_record(lock_process(), registration);
	look_at(&registration->by_key);
	unlock_process();
}

void registration_free(struct registration *registration)
{
	struct process *process = lock_process();

	retire_watch(process, registration);
	cds_list_add(&registration->link, &process->records.spare);
	unlock_process();
}

void registration_move(struct registration *registration, struct cache *cache)
{
	if (registration->cache->stack == cache->stack)
		return;
	stop_keeping(registration);
	stop_dying(registration);
	count_made(registration, -1);
	count(registration, -1);
	registration->cache = cache;
	count_made(registration, 1);
	count(registration, 1);
	if (registration->coverage == UNWATCHED || registration->coverage == CHANGED)
		registration_drop(registration);
	keep(registration);
}

struct cache *cache_open(enum mrw_stack_id stack, size_t size)
{
	struct cache *fresh = calloc(1, size), *cache;

	lock_process();
	for (cache = all_caches; cache && (cache->handle || cache->stack != stack);)
		cache = cache->next;
	if (!cache && fresh) {
		cache = fresh;
		fresh = NULL;
		*cache = (struct cache){ .next = all_caches, .stack = stack };
		store_release(&all_caches, cache);
	}
	if (cache) {
		store_relaxed(&cache->handle, cache);
		cache->thread_safe = false;
		cache->only_thread = &this_thread;
	}
	unlock_process();
	free(fresh);
	return cache;
}

void cache_stop_flushing(struct cache *cache)
{
	struct process *process = this_process();

	pthread_mutex_lock(&process->flushing);
	lock_process();
	cache->flush = NULL;
	unlock_process();
	pthread_mutex_unlock(&process->flushing);
}

void cache_close(struct cache *cache)
{
	lock_process();
	store_relaxed(&cache->handle, NULL);
	unlock_process();
}
