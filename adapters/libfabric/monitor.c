// SPDX-License-Identifier: MIT
/* The monitor that libfabric imports, and calls for each new entry and each hit. */
#include <rdma/fi_ext.h>

#include "common/loader.h"
#include "libfabric/libfabric.h"
#include "registrations/reaper.h"
#include "registrations/registrations.h"
#include "registrations/telling.h"

#define FIRST_TO_UNSUBSCRIBE FI_VERSION(2, 1)
/* The figures are written out at the first hit, and then once in this many hits. */
#define HITS_BETWEEN_PUBLISHING 65536

static struct fid_mem_monitor import;
static bool imported, started, races_with_purges, expects_late_entries;

void monitor_expect_late_entries(void)
{
	store_relaxed(&expects_late_entries, true);
}

static void notify(void *addr, size_t len)
{
	import.import_ops->notify(&import, addr, len);
}

static void set_started(struct process *process, bool now)
{
	pthread_mutex_lock(&process->telling);
	started = now;
	tell_libfabric_by(now ? notify : NULL, !races_with_purges);
	pthread_mutex_unlock(&process->telling);
}

static int start(struct fid_mem_monitor *self)
{
	set_started(this_process(), true);
	if (has_module())
		stack_replaced(LIBFABRIC);
	return 0;
}

static void stop(struct fid_mem_monitor *self)
{
	struct process *process = this_process();

	if (__atomic_exchange_n(&process->libfabric.holds_reaper, false, __ATOMIC_RELAXED))
		reaper_release();
	set_started(process, false);
}

/* The record of this thread's latest registration, if that was made for the entry. */
static struct registration *find_latest(const void *addr, size_t len)
{
	struct registration *latest = registration_find(this_thread.latest);

	this_thread.latest = NULL;
	if (!latest || addr < latest->request.addr ||
	    addr + len > latest->request.addr + latest->request.len)
		return NULL;
	/*
	 * Do not rely on a registration that other code made for the same range. It could be
	 * deregistered before libfabric's entry is dropped, and its watch would go with it.
	 */
	if (latest->cache->stack != MRW_STACK_LIBFABRIC && load_relaxed(&expects_late_entries))
		return NULL;
	return latest;
}

/* Use the watch that the verbs layer armed for @registration to cover libfabric's new entry. */
static int adopt(struct process *process, struct registration *registration)
{
	registration_move(registration, &process->records.other_caches[MRW_STACK_LIBFABRIC]);
	if (registration->request.access & IBV_ACCESS_ON_DEMAND)
		return 0;
	/* Refuse device memory that was passed as host memory: we would not see it being freed. */
	if (registration->coverage == FOREIGN)
		return -EMEDIUMTYPE;
	if (registration->dropped || registration->coverage != WATCHED)
		return -ESTALE;
	registration->in_monitor = true;
	return 0;
}

static int subscribe(struct fid_mem_monitor *self, const void *addr, size_t len)
{
	struct process *process = lock_process();
	struct registration *latest = find_latest(addr, len);
	int err = latest ? adopt(process, latest) : 0;

	unlock_process();
	if (!has_module())
		return -ECANCELED;
	if (!latest) {
		err = late_subscribe(addr, len);
		/* We may see none of such a provider's look-ups, so a thread has to purge. */
		if (!races_with_purges &&
		    !__atomic_exchange_n(&process->libfabric.holds_reaper, true, __ATOMIC_RELAXED))
			store_relaxed(&process->libfabric.holds_reaper, reaper_hold());
	}
	if (err)
		stack_cannot_watch(LIBFABRIC, addr, len, err);
	return err;
}

static void unsubscribe(struct fid_mem_monitor *self, const void *addr, size_t len)
{
	late_unsubscribe(addr, len);
}

/* libfabric's lock covers the count. */
static inline uint64_t *hits(struct process *process)
{
	return &process->figures.stacks[MRW_STACK_LIBFABRIC].counters.hits;
}

/*
 * The slow path of valid(). libfabric identifies an entry only by its range, so we refuse the hit
 * if any doubted registration overlaps that range.
 */
static __attribute__((noinline)) bool valid_after_changes(uintptr_t addr, size_t len)
{
	struct process *process = lock_process();
	int saved = errno;
	bool holds;

	collect_changes();
	holds = !process->libfabric.doubts_all &&
		!range_find_overlap(process->records.doubted, addr, addr + len);
	if (holds && !((*hits(process))++ % HITS_BETWEEN_PUBLISHING))
		publish_figures(true);
	unlock_process();
	errno = saved;
	return holds;
}

static bool valid(struct fid_mem_monitor *self, const void *addr, size_t len)
{
	struct process *process = load_acquire(&the_process);

	if (unlikely(!is_purged(process) || !(*hits(process) % HITS_BETWEEN_PUBLISHING)))
		return valid_after_changes((uintptr_t)addr, len);
	++*hits(process);
	return true;
}

static struct fi_ops_mem_monitor operations = {
	.size = sizeof(operations),
	.start = start,
	.stop = stop,
	.subscribe = subscribe,
	.unsubscribe = unsubscribe,
	.valid = valid,
};

/*
 * libfabric picks a monitor from FI_MR_CACHE_MONITOR when it initialises, and the last choice
 * wins. Listing its parameters makes it initialise now.
 */
int initialise_libfabric(const void *copy)
{
	struct fi_param *params;
	int count, err = BESIDE(copy, fi_getparams)(&params, &count);

	if (!err)
		BESIDE(copy, fi_freeparams)(params);
	return err;
}

int import_monitor(const void *copy, uint32_t version)
{
	struct fid *cache;
	int err = initialise_libfabric(copy);

	if (!err)
		err = BESIDE(copy, fi_open)(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache,
					    NULL);
	if (err)
		return err;
	keep_loaded(copy);
	late_init(version >= FIRST_TO_UNSUBSCRIBE);
	races_with_purges = version >= FIRST_TO_RACE_WITH_PURGES;
	import.fid.fclass = FI_CLASS_MEM_MONITOR;
	import.export_ops = &operations;
	err = fi_import_fid(cache, &import.fid, 0);
	fi_close(cache);
	imported = !err;
	return err;
}

/* A debug build of libfabric asserts at exit that the import was closed. */
__attribute__((destructor)) static void close_import(void)
{
	if (imported && !started)
		fi_close(&import.fid);
}
