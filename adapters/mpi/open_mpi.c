// SPDX-License-Identifier: MIT
/*
 * The adapter for grdma, Open MPI's own cache, which we tell of changes through Open MPI's hooks.
 * We wrap the two functions by which it searches and adds to its tree of registrations. The first
 * lets us make room before a look-up, and the second shows which registrations it keeps.
 */
#include "entries/entries.h"
#include "registrations/reaper.h"
#include "registrations/registrations.h"
#include "registrations/room.h"
#include "registrations/telling.h"

/* grdma sets @partial_ok when it drops a range, perhaps inside free(), and not for a look-up. */
static int iterate(void *tree, void *addr, size_t len, bool partial_ok, void *callback, void *arg)
{
	typeof(iterate) *real = THIS_ENTRY->real;

	if (partial_ok) {
		note_heard(MRW_STACK_OPENMPI, addr, len);
	} else {
		this_thread.latest = NULL;
		this_thread.cache = NULL;
		catch_up();
		if (load_relaxed(&OPEN_MPI->served) && room_may_be_short(len))
			make_room(&this_process()->records.other_caches[MRW_STACK_OPENMPI], addr,
				  len);
	}
	return real(tree, addr, len, partial_ok, callback, arg);
}
WRAP(mca_rcache_base_vma_iterate, iterate);

static int insert(WORDS)
{
	typeof(insert) *real = THIS_ENTRY->real;
	int status = real(PASS_WORDS);
	struct registration *registration;
	struct process *process;

	/*
	 * Go on only if grdma is caching an RDMA registration: one that this thread has just made,
	 * or has just got from the cache of UCX or libfabric. Shared-memory transports insert into
	 * the same tree without doing either.
	 */
	if (status || (!this_thread.latest && !this_thread.cache))
		return status;
	if (!load_relaxed(&OPEN_MPI->announced)) {
		stack_announce(OPEN_MPI, find_beside(real, "opal_version_string") ?: "");
		tell_through_hooks(OPEN_MPI, "");
		stack_counts_rescues(OPEN_MPI);
		reaper_serve(OPEN_MPI, false);
	}
	process = lock_process();
	registration = registration_find(this_thread.latest);
	if (registration)
		registration_move(registration, &process->records.other_caches[MRW_STACK_OPENMPI]);
	unlock_process();
	if (registration && registration->coverage == UNWATCHED && has_module())
		stack_cannot_watch(OPEN_MPI, NULL, 0, registration->watch_error);
	this_thread.latest = NULL;
	return status;
}
WRAP(mca_rcache_base_vma_insert, insert);
