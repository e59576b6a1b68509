// SPDX-License-Identifier: MIT
/*
 * libfabric names an entry only by its range, and each domain may have an entry for the
 * same one. A new watch would vouch for them all. So a range keeps its watch, even a dead
 * one, until no entry can be left: each has unsubscribed, or the range has been purged.
 * Until then a range whose watch is dead takes no new entries.
 *
 * Purging takes the lock under which libfabric calls us, so a thread does it. Coherence
 * never waits for that thread, because every hit asks the watch. A libfabric that
 * unsubscribes can therefore do without it.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "../common/adapter.h"
#include "ranges.h"

/* Without unsubscribe, this many ranges are kept for each entry that a domain may cache. */
#define RANGES_PER_ENTRY 4
#define MIN_RANGES 64
#define MAX_RANGES (1UL << 19)

enum state {
	LIVE,
	EVICTING, /* waits for its purge */
	PURGED, /* has no entries, and waits to be freed */
	STATES
};

struct range {
	LIST_ENTRY(range) bucket;
	TAILQ_ENTRY(range) queue;
	const void *addr;
	size_t len;
	uint64_t watch;
	uint64_t serial; /* tells it from an earlier range at the same place */
	unsigned long entries;
	enum state state;
	bool used; /* since eviction last passed it */
};

/*
 * Order: purge_lock, libfabric's lock, table_lock. Ranges come and go only under both of
 * the last two, so either is enough to look one up. The rest belongs to table_lock.
 */
static pthread_mutex_t purge_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(bucket, range) * buckets;
static TAILQ_HEAD(, range) queues[STATES];
static size_t population[STATES];
static uint64_t last_serial;

static size_t capacity; /* a power of two */
static bool counts_entries;
static purge_fn purge_entries;

static pthread_t purger;
static int doorbell = -1;
static atomic_bool stopping;

static struct bucket *bucket_of(const void *addr, size_t len)
{
	uint64_t hash = ((uintptr_t)addr + len * 0x9e3779b1) * 0x9e3779b97f4a7c15;

	return &buckets[(hash >> 40) & (capacity - 1)];
}

static struct range *find(const void *addr, size_t len)
{
	struct range *range = LIST_FIRST(bucket_of(addr, len));

	while (range && (range->addr != addr || range->len != len))
		range = LIST_NEXT(range, bucket);
	return range;
}

static void enqueue(struct range *range, enum state state)
{
	range->state = state;
	TAILQ_INSERT_TAIL(&queues[state], range, queue);
	population[state]++;
}

static void dequeue(struct range *range)
{
	TAILQ_REMOVE(&queues[range->state], range, queue);
	population[range->state]--;
}

static void move(struct range *range, enum state state)
{
	dequeue(range);
	enqueue(range, state);
}

static void destroy(struct range *range)
{
	dequeue(range);
	LIST_REMOVE(range, bucket);
	adapter_unwatch(range->watch);
	free(range);
}

static void free_purged(void)
{
	struct range *range, *next;

	for (range = TAILQ_FIRST(&queues[PURGED]); range; range = next) {
		next = TAILQ_NEXT(range, queue);
		destroy(range);
	}
}

/* Oldest first, but a range that has had a hit gets a second chance. */
static void evict_some(void)
{
	while (population[LIVE] > capacity / 2) {
		struct range *range = TAILQ_FIRST(&queues[LIVE]);

		move(range, range->used ? LIVE : EVICTING);
		range->used = false;
	}
	eventfd_write(doorbell, 1);
}

static int add(const void *addr, size_t len)
{
	struct range *range;
	int err;

	if (!counts_entries) {
		if (population[LIVE] >= capacity / 4 * 3)
			evict_some();
		if (population[LIVE] + population[EVICTING] >= capacity)
			return -EAGAIN;
	}

	range = malloc(sizeof(*range));
	if (!range)
		return -ENOMEM;
	*range = (struct range){ .addr = addr, .len = len, .serial = ++last_serial, .entries = 1 };
	err = mrw_watch_add(monitor, addr, len, MRW_WATCH_LATE, range->serial, &range->watch);
	if (err) {
		free(range);
		return err;
	}
	LIST_INSERT_HEAD(bucket_of(addr, len), range, bucket);
	enqueue(range, LIVE);
	return 0;
}

static int subscribe(const void *addr, size_t len)
{
	struct range *range;

	free_purged();
	range = find(addr, len);
	if (!range)
		return add(addr, len);
	/* An entry that we refuse unsubscribes too. */
	range->entries++;
	return range->state == LIVE && mrw_watch_valid(monitor, range->watch) ? 0 : -ESTALE;
}

int ranges_subscribe(const void *addr, size_t len)
{
	int err = -EBADF;

	if (!adapter_in_forked_child()) {
		pthread_mutex_lock(&table_lock);
		err = subscribe(addr, len);
		pthread_mutex_unlock(&table_lock);
	}
	if (err)
		adapter_unwatched(addr, len, err);
	else
		counts.watched++;
	return err;
}

void ranges_unsubscribe(const void *addr, size_t len)
{
	struct range *range = find(addr, len);

	if (!range || !counts_entries || adapter_in_forked_child())
		return;
	pthread_mutex_lock(&table_lock);
	if (!--range->entries) {
		counts.invalidated += range->state == LIVE &&
				      !mrw_watch_valid(monitor, range->watch);
		destroy(range);
	}
	pthread_mutex_unlock(&table_lock);
}

bool ranges_valid(const void *addr, size_t len)
{
	struct range *range = find(addr, len);

	if (!range)
		return false;
	range->used = true;
	return mrw_watch_valid(monitor, range->watch);
}

static void purge(const void *addr, size_t len, uint64_t serial)
{
	struct range *range;

	pthread_mutex_lock(&purge_lock);
	purge_entries(addr, len);

	pthread_mutex_lock(&table_lock);
	range = find(addr, len);
	if (range && range->serial == serial) {
		counts.invalidated += range->state == LIVE;
		move(range, PURGED);
	}
	pthread_mutex_unlock(&table_lock);
	pthread_mutex_unlock(&purge_lock);
}

static void purge_changed(const struct mrw_event *event, void *arg)
{
	purge(event->addr, event->len, event->cookie);
}

static void purge_evicted(void)
{
	for (;;) {
		struct range victim = { 0 };

		pthread_mutex_lock(&table_lock);
		if (population[EVICTING])
			victim = *TAILQ_FIRST(&queues[EVICTING]);
		pthread_mutex_unlock(&table_lock);
		if (!victim.serial)
			return;
		purge(victim.addr, victim.len, victim.serial);
	}
}

static void *run_purger(void *arg)
{
	struct pollfd sources[] = {
		{ .fd = mrw_monitor_fd(monitor), .events = POLLIN },
		{ .fd = doorbell, .events = POLLIN },
	};
	eventfd_t rings;

	pthread_setname_np(pthread_self(), "mrwatch-fabric");
	while (!stopping) {
		mrw_monitor_drain(monitor, purge_changed, NULL);
		purge_evicted();
		poll(sources, ARRAY_SIZE(sources), -1);
		if ((sources[0].revents | sources[1].revents) & POLLNVAL) {
			adapter_decline("the program has closed the adapter's descriptors");
			break;
		}
		if (sources[1].revents)
			eventfd_read(doorbell, &rings);
	}
	return NULL;
}

int ranges_start(void)
{
	sigset_t all, old;
	int err;

	if (adapter_in_forked_child())
		return -EBADF;
	if (!purge_entries)
		return 0;
	stopping = false;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(&purger, NULL, run_purger, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return -err;
}

void ranges_stop(void)
{
	if (adapter_in_forked_child() || !purge_entries)
		return;
	stopping = true;
	eventfd_write(doorbell, 1);
	pthread_join(purger, NULL);
}

/* A child must not inherit libfabric's lock from a thread that the program never made. */
static void hold_purges(void)
{
	pthread_mutex_lock(&purge_lock);
}

static void allow_purges(void)
{
	pthread_mutex_unlock(&purge_lock);
}

int ranges_init(purge_fn purge_function, bool unsubscribes, size_t max_entries)
{
	int err;

	if (buckets)
		return 0;
	purge_entries = purge_function;
	counts_entries = unsubscribes;
	capacity = MIN_RANGES;
	while (capacity < MAX_RANGES && capacity / RANGES_PER_ENTRY < max_entries)
		capacity *= 2;
	for (int state = 0; state < STATES; state++)
		TAILQ_INIT(&queues[state]);

	doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (doorbell < 0)
		return -errno;
	buckets = calloc(capacity, sizeof(*buckets));
	err = buckets ? pthread_atfork(hold_purges, allow_purges, allow_purges) : ENOMEM;
	if (err) {
		close(doorbell);
		free(buckets);
		buckets = NULL;
	}
	return -err;
}
