// SPDX-License-Identifier: MIT
/*
 * Works through the queue of dropped records, and tells the stacks to drop each range. There are
 * three ways: UCX's ucm_vm_munmap(), the stacks' hooks on mremap(), and libfabric's notify().
 */
#include <dirent.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/uncancellable.h"
#include "registrations/registrations.h"
#include "registrations/telling.h"

/* Each Python wheel may bring a UCX of its own. */
#define MAX_UCX_COPIES 16

static tell_fn *ucx_copies[MAX_UCX_COPIES];
static bool hooks_listen;
static tell_fn *notify_libfabric;
static bool any_thread_may_notify;

int tell_ucx_by(tell_fn *report_unmap)
{
	for (int i = 0; i < MAX_UCX_COPIES; i++) {
		tell_fn *taken = NULL;

		if (compare_swap(&ucx_copies[i], &taken, report_unmap))
			return 0;
		if (taken == report_unmap)
			return -EEXIST;
	}
	return -ENOSPC;
}

/* libfabric does not say which monitor it has chosen, but this one shows by its descriptor. */
static bool has_userfaultfd(void)
{
	DIR *descriptors = opendir("/proc/self/fd");
	const struct dirent *file;
	bool found = false;

	while (descriptors && !found && (file = readdir(descriptors))) {
		char target[32] = "";

		found = readlinkat(dirfd(descriptors), file->d_name, target, sizeof(target) - 1) >
				0 &&
			!strcmp(target, "anon_inode:[userfaultfd]");
	}
	if (descriptors)
		closedir(descriptors);
	return found;
}

void tell_through_hooks(struct stack *stack, const char *reason)
{
	bool uncached = this_process()->settings.uncached;

	if (stack == LIBFABRIC && (uncached || has_module()) && has_userfaultfd()) {
		stack_left_alone(stack, "its userfaultfd monitor cannot be told of changes; set %s",
				 uncached ? "FI_MR_CACHE_MAX_COUNT=0 to run uncached" :
					    "FI_MR_CACHE_MONITOR=memhooks");
	} else if (stack_has_module(stack) || uncached) {
		/* Without a watch each registration is dropped at once, which turns a cache off. */
		store_release(&hooks_listen, true);
		stack_added(stack, reason);
	}
}

void tell_libfabric_by(tell_fn *notify, bool from_any_thread)
{
	notify_libfabric = notify;
	any_thread_may_notify = from_any_thread;
}

void tell_ucx(void *addr, size_t len)
{
	for (int i = 0; i < MAX_UCX_COPIES && load_acquire(&ucx_copies[i]); i++)
		ucx_copies[i](addr, len);
}

/*
 * Make the stacks' hooks report a range, by an mremap() that changes nothing. The hooks of UCX,
 * libfabric and Open MPI all report the range before they make the system call, and ignore its
 * result. The kernel refuses this call for two reasons: the odd address, and the new length of 0.
 * The odd address also protects Open MPI's own cache, which aborts the job if a reported range
 * starts exactly where a registration in use does.
 */
static void tell_hooks(void *addr, size_t len)
{
	mremap((void *)((uintptr_t)addr | 1), len > 1 ? len - 1 : 1, 0, 0);
}

/* With the lock held, which it releases meanwhile. */
static void tell(enum mrw_stack_id stack, void *addr, size_t len)
{
	/* An MPI that calls libibverbs itself may have a cache and hooks that we do not know. */
	bool unknown = stack == MRW_STACK_VERBS && load_relaxed(&calls_mpi) &&
		       !any_stack_is_served();

	if (stack == MRW_STACK_VERBS && !unknown)
		return;
	unlock_process();
	tell_ucx(addr, len);
	if (unknown || load_acquire(&hooks_listen))
		tell_hooks(addr, len);
	lock_process();
}

static void tell_queued(struct process *process)
{
	struct cds_list_head *queue = &process->records.to_tell;

	if (process->has_inherited) {
		process->has_inherited = false;
		tell(MRW_STACK_UCX, NULL, SIZE_MAX);
	}
	while (!cds_list_empty(queue)) {
		struct registration *first = cds_list_first_entry(queue, struct registration, link);

		cds_list_del_init(&first->link);
		tell(first->cache->stack, (void *)first->request.addr, first->request.len);
	}
}

/* With the lock held, which it releases meanwhile. */
static void notify(const void *addr, size_t len)
{
	unlock_process();
	if (notify_libfabric)
		notify_libfabric((void *)addr, len);
	lock_process();
}

/* A range stays doubted until libfabric has dropped its entries. */
static void purge_doubted(struct process *process)
{
	if (process->libfabric.doubts_all) {
		notify(NULL, SIZE_MAX);
		process->libfabric.doubts_all = false;
	}
	while (process->records.doubted) {
		struct registration *doubted = registration_of(process->records.doubted, by_memory);
		uint64_t watch = doubted->watch;

		notify(doubted->request.addr, doubted->request.len);
		/* It may have been deregistered meanwhile, and its record used again. */
		if (!doubted->doubted || doubted->watch != watch)
			continue;
		if (doubted->mr) {
			registration_undoubt(doubted);
		} else {
			registration_remove(doubted);
			process->records.nr_late--;
		}
	}
}

/* If another thread is telling the stacks, wait for it: our caller's look-up must come after. */
static void tell_all(bool may_notify)
{
	int saved = errno, cancel = mrw_defer_cancel();
	struct process *process = this_process();

	this_thread.telling = true;
	pthread_mutex_lock(&process->telling);
	lock_process();
	collect_changes();
	do {
		tell_queued(process);
		if (may_notify || any_thread_may_notify)
			purge_doubted(process);
	} while (!cds_list_empty(&process->records.to_tell));
	store_release(&changes_told, process->device.drained);
	note_if_purged(process);
	unlock_process();
	pthread_mutex_unlock(&process->telling);
	this_thread.telling = false;
	mrw_restore_cancel(cancel);
	errno = saved;
}

void catch_up_now(void)
{
	/* A hook that we trigger may call an intercepted function, which brings us back here. */
	if (!this_thread.telling)
		tell_all(false);
}

void purge_libfabric(void)
{
	if (!this_thread.telling)
		tell_all(true);
}
