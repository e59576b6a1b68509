// SPDX-License-Identifier: MIT
/*
 * Records for libfabric's cache entries that were not registered through libibverbs, such as those
 * of the cxi provider. They get late watches, which are armed only after the registration.
 *
 * libfabric identifies an entry to its monitor only by the range, and each domain may have its own
 * entry for the same range. A new watch on that range would make all of them look valid, even stale
 * ones. So a range keeps its record, even with a dead watch, until no entry can be left: each has
 * unsubscribed, or the range has been purged. While its watch is dead, the range accepts no new
 * entries.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "base/text.h"
#include "libfabric/libfabric.h"
#include "registrations/registrations.h"

/*
 * An old libfabric never unsubscribes, so we cannot tell when an entry is gone. We then keep at
 * most this many records for each entry that a domain may cache.
 */
#define RANGES_PER_ENTRY 4
#define DEFAULT_MAX_ENTRIES 1024
#define MIN_RANGES 64

static size_t capacity = SIZE_MAX;

void late_init(bool unsubscribes)
{
	const char *variable = secure_getenv("FI_MR_CACHE_MAX_COUNT");
	uint64_t entries;

	if (!variable || !mrw_parse_count(variable, &entries))
		entries = DEFAULT_MAX_ENTRIES;
	if (!unsubscribes && entries < SIZE_MAX / RANGES_PER_ENTRY)
		capacity = MAX(entries * RANGES_PER_ENTRY, MIN_RANGES);
}

static struct registration *find(const struct process *process, const void *addr, size_t len)
{
	struct range *key =
		range_find(process->records.late, (uintptr_t)addr, (uintptr_t)addr + len);

	return key ? registration_of(key, by_key) : NULL;
}

static int add(struct process *process, struct registration *fresh)
{
	struct cds_list_head *oldest = &process->records.oldest_late;

	if (process->records.nr_late >= capacity / 4 * 3 && !cds_list_empty(oldest))
		registration_drop(cds_list_first_entry(oldest, struct registration, link));
	if (process->records.nr_late >= capacity)
		return -EAGAIN;
	fresh->pinned = 0;
	fresh->entries = 1;
	fresh->in_monitor = true;
	process->records.nr_late++;
	cds_list_add_tail(&fresh->link, oldest);
	registration_enter_locked(fresh);
	return 0;
}

/* libfabric's lock is held, so no other thread adds the same range meanwhile. */
int late_subscribe(const void *addr, size_t len)
{
	struct process *process = lock_process();
	struct registration *record = find(process, addr, len);
	int err = 0;

	if (record) {
		/* Count the entry even if we refuse it, since libfabric unsubscribes it anyway. */
		record->entries++;
		err = !record->dropped && mrw_proof_holds(&record->proof) ? 0 : -ESTALE;
	}
	unlock_process();
	if (record)
		return err;

	record = registration_new(&(struct request){ .addr = addr, .len = len },
				  &process->records.other_caches[MRW_STACK_LIBFABRIC]);
	err = record ? registration_watch(record, MRWATCH_WATCH_LATE) : -ENOMEM;
	lock_process();
	err = err ?: add(process, record);
	figures_of(MRW_STACK_LIBFABRIC)->counters.unwatched += err != 0;
	unlock_process();
	if (err && record)
		registration_free(record);
	return err;
}

/* cxi calls this without libfabric's lock. */
void late_unsubscribe(const void *addr, size_t len)
{
	struct registration *record;
	struct process *process;

	if (capacity != SIZE_MAX)
		return;
	process = lock_process();
	record = find(process, addr, len);
	if (record && record->entries && !--record->entries) {
		/*
		 * If the process also has verbs registrations, the entry that left may have been
		 * one of those, and ours may still be cached. Purge the range to be sure.
		 */
		if (process->records.by_mr) {
			registration_drop(record);
		} else {
			registration_remove(record);
			process->records.nr_late--;
		}
	}
	unlock_process();
}
