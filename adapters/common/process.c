// SPDX-License-Identifier: MIT
/* Sets up struct process at the first use of RDMA, and again in a forked child. */
#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/cause.h"
#include "base/job.h"
#include "base/log.h"
#include "base/uncancellable.h"
#include "base/wiped.h"
#include "common/process.h"

static const uint64_t no_changes;
/* the_process points here until the process starts, or for ever if allocation fails. */
static struct process unstarted = { .changes = &no_changes };

struct process *the_process = &unstarted;
_Thread_local struct thread this_thread;
uint64_t changes_told;
struct cache *all_caches;

bool stands_aside(void)
{
	return library_role == ROLE_PRELOAD && mrw_is_switched_off();
}

static struct process *allocate(void)
{
	struct process *process = load_acquire(&the_process), *fresh;

	fresh = process == &unstarted ? mrw_wiped_alloc(sizeof(*fresh)) : NULL;
	if (!fresh)
		return process;
	if (compare_swap(&the_process, &process, fresh))
		return fresh;
	mrw_wiped_free(fresh, sizeof(*fresh));
	return process;
}

static void open_device(struct process *process)
{
	const char *path = process->settings.device;

	process->no_module.size = sizeof(process->no_module);
	if (process == &unstarted) {
		mrw_cause_set(&process->no_module, MRW_CAUSE_NO_MEMORY, ENOMEM,
			      "no memory is left");
	} else if (library_role != ROLE_AUDIT) {
		if (!process->settings.uncached)
			mrw_device_open(&process->device, path, 0, 0, &process->no_module);
	} else if (!mrw_device_open(&process->device, path, 0, 0, &process->no_module) &&
		   !(process->device.features & MRWATCH_FEATURE_TRACED)) {
		mrw_device_close(&process->device);
		mrw_cause_set_device(&process->no_module, path, EPROTO);
	}
}

static void start_figures(struct process *process)
{
	struct mrw_process_figures *figures = &process->figures;

	snprintf(figures->name, sizeof(figures->name), "%s", program_invocation_short_name);
	snprintf(figures->rank, sizeof(figures->rank), "%s", mrw_rank() ?: "");
	snprintf(figures->job, sizeof(figures->job), "%s", mrw_batch_job() ?: "");
	figures->started = time(NULL);
	figures->launch = mrw_launch_hash();
	figures->pid = getpid();
	mrw_figures_claim(&process->figures_writer, figures);
}

/*
 * Runs when a forked child starts. The stacks' caches in the child still hold the parent's
 * registrations, whose keys lead to the parent's pages. Arrange for the first catch_up() to have
 * the stacks drop them all.
 */
static void forget_parent(struct process *process)
{
	process->forked = process->has_inherited = true;
	process->libfabric.doubts_all = true;
	this_thread.latest = NULL;
	this_thread.findings_in_batches = NULL;
	for_each_cache(cache) {
		cache->flush = NULL;
		cache->kept = NULL;
		cache->dying = (struct amount){ 0 };
		cache->dead = 0;
	}
}

static void start(struct process *process)
{
	static bool an_ancestor_started;
	bool for_node = mrw_log_for_node(true);

	mrw_read_settings(&process->settings);
	open_device(process);
	mrw_log_for_node(for_node);
	start_figures(process);

	CDS_INIT_LIST_HEAD(&process->records.oldest);
	CDS_INIT_LIST_HEAD(&process->records.oldest_late);
	CDS_INIT_LIST_HEAD(&process->records.to_tell);
	CDS_INIT_LIST_HEAD(&process->records.spare);
	for (int id = 0; id < MRW_STACKS; id++)
		process->records.other_caches[id].stack = id;
	process->room.bytes_free = SIZE_MAX;
	process->reaper.doorbell = -1;
	if (an_ancestor_started)
		forget_parent(process);
	an_ancestor_started = true;

	fall_behind(process);
	store_release(&process->changes, process->device.ring ?
						 (const uint64_t *)&process->device.ring->changes :
						 &no_changes);
	store_release(&process->started, true);
}

struct process *start_process(void)
{
	int saved = errno, cancel = mrw_defer_cancel();
	struct process *process = allocate();

	pthread_mutex_lock(&process->lock);
	if (!process->started)
		start(process);
	pthread_mutex_unlock(&process->lock);
	mrw_restore_cancel(cancel);
	errno = saved;
	return process;
}
