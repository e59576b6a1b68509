// SPDX-License-Identifier: MIT
/*
 * The monitor API of <mrwatch/monitor.h>. It keeps a record for each watch, on top of lib/device.
 */
#include <mrwatch/monitor.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/cause.h"
#include "base/mutex.h"
#include "base/refuse.h"
#include "base/settings.h"
#include "base/sized.h"
#include "base/uncancellable.h"
#include "base/wiped.h"
#include "device/protocol.h"
#include "monitor/fork_count.h"

#define BLOCK_RECORDS 1024
#define ATTEMPTS 3

enum report {
	REPORTED_NOTHING,
	REPORTED_SUSPECT,
	REPORTED_DEAD
};

struct record {
	uint64_t id; /* 0 when free */
	struct mrw_proof proof;
	uint64_t cookie;
	void *addr;
	size_t len;
	enum report reported;
	bool confirmed;
	bool fork_count; /* a fork count is held for it, until it is confirmed or removed */
};

/*
 * drain_lock is held across callbacks. records_lock nests inside it, covers
 * every write to a record, and is held across nothing that can wait. Blocks
 * stay until close, so mrw_watch_valid() reads them with no lock.
 */
struct mrw_monitor {
	struct mrw_device device;
	struct mrw_counts counts; /* the device's counters, in a layout that programs may rely on */
	struct record **blocks; /* by slot / BLOCK_RECORDS */
	size_t nr_blocks;
	pthread_mutex_t drain_lock;
	struct mrw_mutex records_lock;
};

struct delivery {
	struct mrw_monitor *monitor;
	mrw_event_fn fn;
	void *arg;
};

static int check_monitor(const struct mrw_monitor *monitor)
{
	if (!monitor)
		return -EINVAL;
	return monitor->device.ring ? 0 : -EBADF;
}

static struct record *find_record(const struct mrw_monitor *monitor, uint64_t id)
{
	uint32_t slot = MRWATCH_WATCH_SLOT(id);
	struct record *block;

	if (!id || slot / BLOCK_RECORDS >= monitor->nr_blocks)
		return NULL;
	block = load_acquire(&monitor->blocks[slot / BLOCK_RECORDS]);
	if (!block || load_acquire(&block[slot % BLOCK_RECORDS].id) != id)
		return NULL;
	return &block[slot % BLOCK_RECORDS];
}

/* On success records_lock is held. */
static int lock_record(struct mrw_monitor *monitor, uint64_t id, struct record **record)
{
	int err = check_monitor(monitor);

	if (err)
		return err;
	mrw_mutex_lock(&monitor->records_lock);
	*record = find_record(monitor, id);
	if (*record)
		return 0;
	mrw_mutex_unlock(&monitor->records_lock);
	return -ENOENT;
}

static int read_options(struct mrw_monitor_opts *ours, const struct mrw_monitor_opts *theirs)
{
	int err = mrw_sized_in(ours, sizeof(*ours), theirs,
			       mrw_size_through(struct mrw_monitor_opts, reserved));

	if (!err && (ours->flags || ours->reserved))
		err = -EOPNOTSUPP;
	return err ? mrw_fail_options("mrw_monitor_opts", err) : 0;
}

static void init_drain_lock(struct mrw_monitor *monitor)
{
	pthread_mutexattr_t detect_reentry;

	pthread_mutexattr_init(&detect_reentry);
	pthread_mutexattr_settype(&detect_reentry, PTHREAD_MUTEX_ERRORCHECK);
	pthread_mutex_init(&monitor->drain_lock, &detect_reentry);
	pthread_mutexattr_destroy(&detect_reentry);
}

int mrw_monitor_open(const struct mrw_monitor_opts *opts, struct mrw_monitor **monitor)
{
	struct mrw_monitor_opts options;
	struct mrw_settings settings;
	struct mrw_monitor *opened;
	struct mrw_cause cause;
	int err;

	if (!monitor)
		return mrw_fail_null();
	err = read_options(&options, opts);
	if (err)
		return err;
	opened = mrw_wiped_alloc(sizeof(*opened));
	if (!opened)
		return mrw_fail_alloc("a monitor");

	mrw_read_settings(&settings);
	err = mrw_device_open(&opened->device, settings.device, options.ring_events,
			      options.max_watches, &cause);
	if (err) {
		mrw_cause_record(&cause);
		goto free_monitor;
	}
	opened->nr_blocks = opened->device.setup.max_watches / BLOCK_RECORDS + 1;
	opened->blocks = calloc(opened->nr_blocks, sizeof(struct record *));
	if (!opened->blocks) {
		err = mrw_fail_alloc("a monitor");
		goto close_device;
	}
	init_drain_lock(opened);
	opened->counts = (struct mrw_counts){
		.offset = (uintptr_t)&opened->device.ring->changes - (uintptr_t)&opened->counts,
		.next = 1,
	};
	*monitor = opened;
	return 0;

close_device:
	mrw_device_close(&opened->device);
free_monitor:
	mrw_wiped_free(opened, sizeof(*opened));
	return err;
}

static void free_block(struct record *block)
{
	for (size_t i = 0; block && i < BLOCK_RECORDS; i++)
		if (block[i].fork_count)
			mrw_fork_count_drop(block[i].addr, block[i].len);
	free(block);
}

int mrw_monitor_close(struct mrw_monitor *monitor)
{
	if (!monitor)
		return 0;
	if (check_monitor(monitor))
		return -EBADF;

	mrw_device_close(&monitor->device);
	for (size_t i = 0; i < monitor->nr_blocks; i++)
		free_block(monitor->blocks[i]);
	free(monitor->blocks);
	pthread_mutex_destroy(&monitor->drain_lock);
	mrw_wiped_free(monitor, sizeof(*monitor));
	return 0;
}

static struct record *record_for_slot(struct mrw_monitor *monitor, uint32_t slot)
{
	struct record **home = &monitor->blocks[slot / BLOCK_RECORDS];
	struct record *block = load_acquire(home);

	if (!block) {
		struct record *fresh = calloc(BLOCK_RECORDS, sizeof(*fresh));

		if (!fresh)
			return NULL;
		if (compare_swap(home, &block, fresh))
			block = fresh;
		else
			free(fresh);
	}
	return &block[slot % BLOCK_RECORDS];
}

static int install_record(struct mrw_monitor *monitor, const struct mrw_armed *armed,
			  const void *addr, size_t len, uint64_t cookie, bool fork_count)
{
	struct record *record = record_for_slot(monitor, MRWATCH_WATCH_SLOT(armed->id));
	int err = 0;

	if (!record)
		return -ENOMEM;
	mrw_mutex_lock(&monitor->records_lock);
	/*
	 * If the watch has had an event already, a drain may have dropped that event for lack of a
	 * record. So give the watch up.
	 */
	if (!mrw_proof_holds(&armed->proof)) {
		err = -EAGAIN;
	} else {
		record->cookie = cookie;
		record->addr = (void *)addr;
		record->len = len;
		record->reported = REPORTED_NOTHING;
		record->confirmed = false;
		record->fork_count = fork_count;
		mrw_proof_publish(&record->proof, armed->proof);
		store_release(&record->id, armed->id);
	}
	mrw_mutex_unlock(&monitor->records_lock);
	return err;
}

/* Flags go to the kernel as they are. */
#define SAME_FLAG(name) _Static_assert(MRW_##name - MRWATCH_##name == 0, #name)
SAME_FLAG(WATCH_PINNED);
SAME_FLAG(WATCH_WRITE);
SAME_FLAG(WATCH_LATE);
SAME_FLAG(REVALIDATE_NOFAULT);

int mrw_watch_add(struct mrw_monitor *monitor, const void *addr, size_t len, unsigned int flags,
		  uint64_t cookie, uint64_t *watch)
{
	/*
	 * Never retry a late watch. The second would watch the new pages, and hide that the
	 * registration is stale.
	 */
	int attempts = flags & MRW_WATCH_LATE ? 1 : ATTEMPTS;
	int err = watch ? check_monitor(monitor) : -EINVAL;
	struct mrw_armed armed;
	bool fork_count;

	if (err)
		return err;
	if (flags & ~(MRW_WATCH_PINNED | MRW_WATCH_WRITE | MRW_WATCH_LATE))
		return -EOPNOTSUPP;
	fork_count = !(flags & MRW_WATCH_LATE) && len <= UINTPTR_MAX - (uintptr_t)addr &&
		     mrw_fork_count_take(addr, len);
	do {
		err = mrw_arm(&monitor->device, (uintptr_t)addr, len, flags, cookie, &armed);
		if (err)
			break;
		err = install_record(monitor, &armed, addr, len, cookie, fork_count);
		if (!err) {
			*watch = armed.id;
			return 0;
		}
		mrw_device_unwatch(&monitor->device, &armed.id, 1);
	} while (err == -EAGAIN && --attempts);
	if (fork_count)
		mrw_fork_count_drop(addr, len);
	if (mrw_device_cap_text(err))
		return mrw_fail(MRW_CAUSE_MODULE_LIMIT, err, "%s", mrw_device_cap_text(err));
	return err;
}

static void unlock_and_drop_fork_count(struct mrw_monitor *monitor, struct record *record)
{
	bool taken = record->fork_count;
	void *addr = record->addr;
	size_t len = record->len;

	record->fork_count = false;
	mrw_mutex_unlock(&monitor->records_lock);
	if (taken)
		mrw_fork_count_drop(addr, len);
}

int mrw_watch_confirm(struct mrw_monitor *monitor, uint64_t watch)
{
	struct record *record;
	int err = lock_record(monitor, watch, &record);

	if (err)
		return err;
	if (mrw_confirm(&monitor->device, watch, &record->proof))
		record->confirmed = true;
	else
		err = -ESTALE;
	if (err && !record->confirmed && mrw_proof_word(&record->proof) == MRWATCH_WORD_SUSPECT)
		mrw_fork_count_suspect_mode();
	unlock_and_drop_fork_count(monitor, record);
	return err;
}

bool mrw_watch_valid(const struct mrw_monitor *monitor, uint64_t watch)
{
	/* In a forked child nr_blocks is 0. */
	const struct record *record = monitor ? find_record(monitor, watch) : NULL;

	/* Check the id again: the proof is another watch's if the slot was reused meanwhile. */
	return record && mrw_proof_holds(&record->proof) && load_acquire(&record->id) == watch;
}

static int adopt_token(struct mrw_monitor *monitor, uint64_t watch, uint64_t token)
{
	struct record *record;
	int err = lock_record(monitor, watch, &record);

	if (err)
		return err;
	/*
	 * If the watch is suspect again, a drain may have dropped the new event as already
	 * reported. So have the caller revalidate again.
	 */
	if (mrw_proof_renew(&record->proof, token))
		record->reported = REPORTED_NOTHING;
	else
		err = -EAGAIN;
	mrw_mutex_unlock(&monitor->records_lock);
	return err;
}

int mrw_watch_revalidate(struct mrw_monitor *monitor, uint64_t watch, unsigned int flags)
{
	int attempts = ATTEMPTS;
	struct record *record;
	bool valid, confirmed;
	uint64_t token;
	int err;

	if (flags & ~MRW_REVALIDATE_NOFAULT)
		return -EOPNOTSUPP;
	err = lock_record(monitor, watch, &record);
	if (err)
		return err;
	valid = mrw_proof_holds(&record->proof);
	confirmed = record->confirmed;
	mrw_mutex_unlock(&monitor->records_lock);

	if (valid)
		return 0;
	if (!confirmed)
		return -ESTALE;
	do {
		err = mrw_revalidate(&monitor->device, watch, flags, &token);
		if (err)
			return err;
		err = adopt_token(monitor, watch, token);
	} while (err == -EAGAIN && --attempts);
	return err;
}

int mrw_watch_remove(struct mrw_monitor *monitor, uint64_t watch)
{
	struct record *record;
	int err = lock_record(monitor, watch, &record);

	if (err)
		return err;
	store_release(&record->id, 0);
	unlock_and_drop_fork_count(monitor, record);
	return mrw_device_unwatch(&monitor->device, &watch, 1);
}

static enum report report_due(const struct record *record, uint64_t word)
{
	if (word == MRWATCH_WORD_DEAD)
		return REPORTED_DEAD;
	if (word != MRWATCH_WORD_SUSPECT)
		return REPORTED_NOTHING;
	return record->confirmed ? REPORTED_SUSPECT : REPORTED_DEAD;
}

static void deliver_watch(void *arg, uint64_t id, uint64_t cookie)
{
	struct delivery *delivery = arg;
	struct mrw_monitor *monitor = delivery->monitor;
	struct mrw_event event = { .watch = 0 };
	struct record *record;
	enum report due;

	(void)cookie;
	if (lock_record(monitor, id, &record))
		return;
	due = report_due(record, mrw_proof_word(&record->proof));
	if (due > record->reported) {
		record->reported = due;
		event = (struct mrw_event){
			.size = sizeof(event),
			.watch = id,
			.cookie = record->cookie,
			.addr = record->addr,
			.len = record->len,
			.flags = due == REPORTED_SUSPECT ? MRW_EVENT_SUSPECT : 0,
		};
	}
	mrw_mutex_unlock(&monitor->records_lock);
	if (event.watch)
		delivery->fn(&event, delivery->arg);
}

static void deliver_all(void *arg)
{
	struct mrw_monitor *monitor = ((struct delivery *)arg)->monitor;

	/*
	 * Wait for any install_record() in progress. It may have checked its word before the lost
	 * event, and the scan below must see its record.
	 */
	mrw_mutex_lock(&monitor->records_lock);
	mrw_mutex_unlock(&monitor->records_lock);

	for (size_t i = 0; i < monitor->nr_blocks; i++) {
		struct record *block = load_acquire(&monitor->blocks[i]);

		for (size_t j = 0; block && j < BLOCK_RECORDS; j++) {
			uint64_t id = load_acquire(&block[j].id);

			if (id)
				deliver_watch(arg, id, 0);
		}
	}
}

bool mrw_monitor_pending(const struct mrw_monitor *monitor)
{
	return check_monitor(monitor) || mrw_device_pending(&monitor->device);
}

const struct mrw_counts *mrw_monitor_counts(const struct mrw_monitor *monitor)
{
	return monitor ? &monitor->counts : NULL;
}

int mrw_monitor_drain(struct mrw_monitor *monitor, mrw_event_fn fn, void *arg)
{
	static const struct mrw_drain_ops ops = { deliver_watch, deliver_all };
	struct delivery delivery = { monitor, fn, arg };
	int err = fn ? check_monitor(monitor) : -EINVAL;
	int cancel;

	if (err || !mrw_device_pending(&monitor->device))
		return err;
	err = pthread_mutex_lock(&monitor->drain_lock);
	if (err)
		return -err;
	cancel = mrw_defer_cancel();
	mrw_device_drain(&monitor->device, &ops, &delivery);
	/* Pairs with the load in mrw_counts_pending(). */
	store_release(&monitor->counts.next, monitor->device.drained + 1);
	pthread_mutex_unlock(&monitor->drain_lock);
	mrw_restore_cancel(cancel);
	return 0;
}

int mrw_monitor_fd(const struct mrw_monitor *monitor)
{
	int err = check_monitor(monitor);

	return err ?: mrw_device_fd(&monitor->device);
}
