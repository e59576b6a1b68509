// SPDX-License-Identifier: MIT
/* Reading the limits on registrations, and making room under them. */
#include <sys/mman.h>
#include <sys/param.h>

#include "base/cgroup.h"
#include "base/limits.h"
#include "base/uncancellable.h"
#include "registrations/registrations.h"
#include "registrations/room.h"
#include "registrations/telling.h"

/* Once a job has run short, this many objects of its RDMA cgroup are left free for queues. */
#define SPARE_OBJECTS 8

static uint64_t left_of(uint64_t limit, uint64_t used)
{
	return limit > used ? limit - used : 0;
}

/* With several rails, a buffer is registered on each. */
static uint64_t rails(const struct process *process)
{
	return MAX(process->room.nr_devices, 1);
}

/*
 * Work out how many more regions this rank may take from the RDMA cgroup. The ranks of a node share
 * the cgroup, so we leave room for each of the others to register at this moment. A rank that is
 * computing cannot be asked to drop anything. So once the job has run short, each rank also leaves
 * room in proportion to what it keeps, and the ranks settle at equal shares.
 */
static void read_cgroup(struct process *process)
{
	uint64_t ranks = mrw_local_ranks(), spare = (ranks - 1) * rails(process);
	int cancel = mrw_defer_cancel();
	struct mrw_rdma_quota quota;

	if (process->room.has_run_short)
		spare += SPARE_OBJECTS + process->records.kept.regions * (ranks - 1) / ranks;
	process->room.has_cgroup = mrw_cgroup_rdma_quota(0, &quota);
	if (process->room.has_cgroup)
		process->room.cgroup_regions_free = left_of(quota.limit, quota.used + spare);
	mrw_restore_cancel(cancel);
}

/*
 * Cancellation is deferred, because reading a file could cancel the thread while it has the lock.
 */
static void read_memlock(struct process *process)
{
	int cancel = mrw_defer_cancel();
	struct mrw_memlock lock;

	mrw_read_memlock(&lock);
	mrw_restore_cancel(cancel);
	store_relaxed(&process->room.memlock, lock.exempt ? MRW_UNLIMITED : lock.soft);
	process->room.other_pins = left_of(lock.pinned, process->records.held.bytes);
	process->room.outdated = false;
}

static uint64_t left_under_memlock(const struct process *process, uint64_t pinned)
{
	uint64_t limit = process->room.memlock;

	return limit == MRW_UNLIMITED ? limit : left_of(limit, process->room.other_pins + pinned);
}

/* Once a job has run short, an eighth stays free for queues and for the stack's own buffers. */
static uint64_t room_under_memlock(const struct process *process, uint64_t released)
{
	uint64_t reserve = process->room.has_run_short ? process->room.memlock / 8 : 0;

	return left_under_memlock(process,
				  left_of(process->records.held.bytes, released) + reserve);
}

static uint64_t room_under_settings(const struct process *process)
{
	const struct mrw_settings *settings = &process->settings;

	if (settings->max_regions && process->records.kept.regions >= settings->max_regions)
		return 0;
	if (!settings->max_bytes || settings->max_bytes == MRW_UNLIMITED)
		return MRW_UNLIMITED;
	return left_of(settings->max_bytes, process->records.kept.bytes);
}

static bool device_is_full(const struct process *process, uint64_t released)
{
	return left_of(process->records.held.regions, released) / rails(process) >=
	       load_relaxed(&process->room.device_regions);
}

static struct process *lock_room(void)
{
	struct process *process = lock_process();

	if (unlikely(!process->room.started)) {
		mrw_lift_memlock();
		process->room.device_regions = MRW_UNLIMITED;
		read_memlock(process);
		read_cgroup(process);
		store_release(&process->room.started, true);
	}
	return process;
}

static void unlock_room(struct process *process)
{
	uint64_t bytes = MIN(room_under_memlock(process, 0), room_under_settings(process));

	/* Allow for a partial page at each end of the buffer. */
	if (bytes != MRW_UNLIMITED)
		bytes = left_of(bytes / rails(process), 2 * mrw_pinned_size(0, 1));
	/* Other processes use up a cgroup, so it is read before every miss. */
	if (process->room.outdated || process->room.has_failed || process->room.has_cgroup ||
	    device_is_full(process, 0))
		bytes = 0;
	store_relaxed(&process->room.bytes_free, bytes);
	unlock_process();
}

void room_start(void)
{
	if (!load_acquire(&this_process()->room.started))
		unlock_room(lock_room());
}

void room_update(void)
{
	unlock_room(lock_room());
}

bool memlock_allows(uint64_t bytes)
{
	struct process *process;
	bool allowed;

	room_start();
	if (!room_may_be_short(bytes) || load_relaxed(&the_process->room.memlock) == MRW_UNLIMITED)
		return true;
	process = lock_room();
	/* The program may have raised the limit, or gained the capability. */
	if (bytes > left_under_memlock(process, process->records.held.bytes))
		read_memlock(process);
	allowed = bytes <= left_under_memlock(process, process->records.held.bytes);
	unlock_room(process);
	return allowed;
}

bool room_knows_device(const struct ibv_device *device)
{
	unsigned int count = load_acquire(&the_process->room.nr_devices);

	for (unsigned int i = 0; i < count; i++)
		if (the_process->room.devices[i] == device)
			return true;
	return count == MAX_DEVICES;
}

void room_add_device(const struct ibv_device *device, uint64_t max_regions)
{
	struct process *process = lock_room();

	if (!room_knows_device(device)) {
		process->room.devices[process->room.nr_devices] = device;
		store_release(&process->room.nr_devices, process->room.nr_devices + 1);
		process->room.device_regions = MIN(process->room.device_regions, max_regions);
	}
	unlock_room(process);
}

void room_note_queue(void)
{
	struct process *process = lock_room();

	process->room.outdated = process->room.memlock != MRW_UNLIMITED;
	unlock_room(process);
}

void room_note_shortage(unsigned int cause)
{
	struct process *process = lock_room();

	process->room.has_failed = true;
	/* Other processes fill the device's table too, so only a failure shows our real share. */
	if (cause == MRW_CAUSE_DEVICE_ENTRIES || cause == MRW_CAUSE_MAP_COUNT)
		process->room.device_regions =
			process->records.held.regions / rails(process) * 7 / 8;
	if (cause == MRW_CAUSE_RDMA_CGROUP)
		read_cgroup(process);
	unlock_room(process);
}

static void *map_bait(struct process *process)
{
	/* A page of its own, since fork-safe mode hides a registered page from children. */
	void *page =
		process->room.bait ?:
			mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page != MAP_FAILED)
		store_relaxed(&process->room.bait, page);
	return process->room.bait;
}

void flush_caches(const struct cache *own)
{
	/* A flush is a look-up, and may come in the middle of one of the job's that has failed. */
	const struct thread before = this_thread;

	this_thread.flushing = true;
	this_thread.failure.pending = false;
	for_each_cache(cache) {
		struct process *process = lock_process();
		bool due = cache != own && cache->flush && cache->dying.regions &&
			   (cache->thread_safe || cache->only_thread == &this_thread);

		unlock_process();
		if (due && map_bait(process))
			cache->flush(cache, process->room.bait);
	}
	this_thread.flushing = false;
	this_thread.cache = before.cache;
	this_thread.in_look_up = before.in_look_up;
	this_thread.failure.pending = before.failure.pending;
}

/* Skip the flush if another thread is flushing. It may be waiting for a lock that we hold. */
static void try_to_flush_others(const struct cache *own)
{
	if (pthread_mutex_trylock(&the_process->flushing))
		return;
	flush_caches(own);
	pthread_mutex_unlock(&the_process->flushing);
}

/* The name of a limit that has no room for @bytes even after @cache's next miss, or NULL. */
static const char *limit_passed(struct process *process, const struct cache *cache, uint64_t bytes)
{
	struct amount released = cache->dying;

	if (process->room.has_failed)
		return "a limit at which a registration failed";
	/*
	 * A stack that evicts on failure needs our help only in a cgroup shared by several ranks.
	 */
	if (stacks[cache->stack].evicts_on_failure &&
	    (!process->room.has_cgroup || mrw_local_ranks() == 1))
		return NULL;
	if (process->room.has_cgroup)
		read_cgroup(process);
	if (process->room.has_cgroup && !process->room.cgroup_regions_free && !released.regions)
		return "hca_object of the RDMA cgroup";
	if (process->room.memlock != MRW_UNLIMITED)
		read_memlock(process);
	/* Nothing helps a buffer that is larger than the limit. */
	if (bytes * rails(process) > room_under_memlock(process, released.bytes) &&
	    bytes <= process->room.memlock)
		return "the locked-memory limit; 'mrwatch doctor' says where to raise it";
	return device_is_full(process, released.regions) ? "the device's table of regions" : NULL;
}

static bool drop_oldest(struct process *process)
{
	struct cds_list_head *oldest = &process->records.oldest;

	if (cds_list_empty(oldest))
		return false;
	registration_drop(cds_list_first_entry(oldest, struct registration, link));
	return true;
}

/*
 * Drop registrations to get under a limit. We cannot tell idle ones from busy ones, so only
 * dropping them all makes sure of the room. For a stack that evicts by itself we drop just the
 * oldest, unless a registration has failed in spite of its evictions.
 */
static void drop_for_limit(struct process *process, const struct cache *cache, bool has_failed)
{
	while (drop_oldest(process) && (has_failed || !stacks[cache->stack].evicts_on_failure))
		;
}

/*
 * Whether @cache already has the range, so that the look-up should hit and need no room. If so,
 * that registration becomes the newest, and the last to be dropped.
 */
static bool is_kept(struct process *process, const struct cache *cache, uintptr_t addr, size_t len)
{
	struct range *cover = range_find_cover(cache->kept, addr, addr + len);
	struct cds_list_head *link = cover ? &registration_of(cover, by_memory)->link : NULL;

	if (link && !cds_list_empty(link)) {
		cds_list_del(link);
		cds_list_add_tail(link, &process->records.oldest);
	}
	return cover;
}

/* A GPU's memory counts against no limit on locked memory. The module refuses to pin it. */
static bool is_host_memory(struct process *process, const void *addr)
{
	struct mrw_armed armed;
	int err = process->device.ring ? mrw_arm(&process->device, (uintptr_t)addr, 1,
						 MRWATCH_WATCH_PINNED, 0, &armed) :
					 -ENODEV;

	if (!err)
		mrw_device_unwatch(&process->device, &armed.id, 1);
	return err != -EMEDIUMTYPE && err != -EFAULT;
}

/* The caller holds the lock. This function releases it for a while. */
static void drop_if_short(struct process *process, struct cache *cache, const void *addr,
			  uint64_t bytes)
{
	const char *limit = limit_passed(process, cache, bytes);

	if (limit) {
		bool on_host;

		unlock_process();
		on_host = is_host_memory(process, addr);
		if (on_host)
			try_to_flush_others(cache);
		lock_process();
		limit = on_host ? limit_passed(process, cache, bytes) : NULL;
	}
	if (limit) {
		process->room.has_run_short = true;
		drop_for_limit(process, cache, process->room.has_failed);
	}
	process->room.has_failed = false;
	while (bytes * rails(process) > room_under_settings(process) && drop_oldest(process))
		limit = limit ?: "MRWATCH_MAX_BYTES or MRWATCH_MAX_REGIONS";
	if (limit)
		store_relaxed(&process->room.tightest, limit);
}

bool make_room(struct cache *cache, const void *addr, size_t len)
{
	const struct stack *stack = &stacks[cache->stack];
	struct process *process;
	int saved = errno;
	bool dropped;

	if (this_thread.flushing || this_thread.telling)
		return false;
	process = lock_room();
	if (process->room.outdated)
		read_memlock(process);
	if (stack->served && !stack->has_own_limit &&
	    !is_kept(process, cache, (uintptr_t)addr, len))
		drop_if_short(process, cache, addr, mrw_pinned_size((uintptr_t)addr, len));
	dropped = !cds_list_empty(&process->records.to_tell);
	unlock_room(process);

	if (dropped) {
		catch_up();
		try_to_flush_others(cache);
	}
	errno = saved;
	return dropped;
}
