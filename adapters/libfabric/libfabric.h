/* SPDX-License-Identifier: MIT */
/*
 * The adapter for libfabric.
 *
 * libfabric uses one monitor for host memory. Where it is known to ask that monitor at every hit,
 * we import ours, and libfabric needs no hooks. Elsewhere it keeps its own monitor, and we tell it
 * of changes through that monitor's hooks.
 *
 * libfabric holds its lock when it subscribes a new entry or asks whether one is valid. Telling it
 * to drop entries, which we call purging, takes the same lock, so we cannot purge from those calls.
 * A change therefore first marks the range as doubted, and our monitor refuses hits on it. The
 * purge follows later, outside the lock. Only the unpinning of the old pages has to wait for it.
 */
#ifndef ADAPTERS_LIBFABRIC_H
#define ADAPTERS_LIBFABRIC_H

#include <rdma/fabric.h>

#include "common/stack.h"

/* From this release on, a miss uses a part of the cache without its lock, and races with purges. */
#define FIRST_TO_RACE_WITH_PURGES FI_VERSION(2, 6)

/* The function by which Open MPI gives libfabric a monitor of its own. */
#define OPEN_MPI_IMPORTS "opal_common_ofi_export_memory_monitor"

/* Each @copy is an address in the copy of libfabric that the call is about. */
struct libfabric_calls {
	/* As mrw_libfabric_attach(). */
	int (*attach)(const void *copy);
	/* The program has opened a fabric. Every domain needs one first. */
	void (*note_fabric)(const void *copy, const char *provider, struct fid_fabric *fabric);
};

/* Only the preload defines this. libmrwatch-libfabric leaves its work to it. */
extern const struct libfabric_calls mrw_preload_libfabric;

/* Whether every entry of libfabric's cache is good, so that there is nothing to purge. */
static inline bool is_purged(const struct process *process)
{
	return changes_are(process, &process->libfabric.changes_purged);
}

/* attach.c */

int attach_on_request(const void *copy);
/* Returns whether @copy now has our monitor. */
bool attach_if_possible(const void *copy);
void note_fabric(const void *copy, const char *provider, struct fid_fabric *fabric);

/* domains.c */

/*
 * Makes the fabric's domains call us before each look-up. @refusal says why they lack our monitor,
 * and is NULL if they have it.
 */
void stand_before_domains(struct fid_fabric *fabric, const char *provider, uint32_t version,
			  const char *refusal);

/* monitor.c */

/* Both return 0, or the error of libfabric's. */
int initialise_libfabric(const void *copy);
int import_monitor(const void *copy, uint32_t version);
/* A provider has been opened that may cache what it has not registered with libibverbs. */
void monitor_expect_late_entries(void);

/* late.c */

/* libfabric reports each entry that it drops only if it @unsubscribes. */
void late_init(bool unsubscribes);
int late_subscribe(const void *addr, size_t len);
void late_unsubscribe(const void *addr, size_t len);

#endif /* ADAPTERS_LIBFABRIC_H */
