// SPDX-License-Identifier: MIT
/* The reaper thread: waits for changes, tells the stacks, and has them release stale entries. */
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/cause.h"
#include "base/log.h"
#include "registrations/reaper.h"
#include "registrations/room.h"
#include "registrations/telling.h"

/* A round can cost a registration, so the reaper pauses to let one round serve many changes. */
#define PAUSE_MS 100

static bool forbidden;

/* fork() waits for a round to end: a child must not inherit a stack's lock from our thread. */
static void lock_round(void)
{
	pthread_mutex_lock(&the_process->reaper.round);
}

static void unlock_round(void)
{
	pthread_mutex_unlock(&the_process->reaper.round);
}

static bool reap(struct process *process)
{
	bool allowed;

	lock_round();
	allowed = !forbidden;
	if (allowed)
		catch_up();
	if (allowed && __atomic_exchange_n(&process->reaper.due, false, __ATOMIC_ACQ_REL) &&
	    process->settings.reaper) {
		pthread_mutex_lock(&process->flushing);
		flush_caches(NULL);
		pthread_mutex_unlock(&process->flushing);
	}
	unlock_round();
	return allowed;
}

static void *run(void *arg)
{
	struct process *process = arg;
	struct pollfd sources[] = {
		{ .fd = process->reaper.doorbell, .events = POLLIN },
		{ .fd = mrw_device_fd(&process->device), .events = POLLIN },
	};
	eventfd_t rings;

	pthread_setname_np(pthread_self(), "mrwatch-reaper");
	while (load_acquire(&process->reaper.running) && reap(process)) {
		if (process->settings.reaper)
			poll(NULL, 0, PAUSE_MS);
		/* Do not sleep if a change came during the round, since it may not wake us. */
		poll(sources, ARRAY_SIZE(sources), is_caught_up() ? -1 : 0);
		if ((sources[0].revents | sources[1].revents) & POLLNVAL) {
			mrw_log(MRW_LOG_WARN, "the program has closed the reaper's descriptors");
			break;
		}
		if (sources[0].revents)
			eventfd_read(process->reaper.doorbell, &rings);
	}
	return NULL;
}

static int start_thread(struct process *process)
{
	static bool holds_up_forks;
	sigset_t all, old;
	int err = holds_up_forks ? 0 : pthread_atfork(lock_round, unlock_round, NULL);

	if (err)
		return err;
	holds_up_forks = true;
	if (process->reaper.doorbell < 0)
		process->reaper.doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (process->reaper.doorbell < 0)
		return errno;

	store_release(&process->reaper.running, true);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(&process->reaper.thread, NULL, run, process);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	store_release(&process->reaper.running, !err);
	return err;
}

bool reaper_hold(void)
{
	struct process *process = this_process();
	int err;

	pthread_mutex_lock(&process->reaper.starting);
	err = process->reaper.holders ? 0 : start_thread(process);
	process->reaper.holders += !err;
	pthread_mutex_unlock(&process->reaper.starting);
	if (err)
		mrw_log(MRW_LOG_WARN,
			"freed buffers stay pinned for longer: no thread can start (%s)",
			mrw_error_text(err));
	return !err;
}

void reaper_release(void)
{
	struct process *process = this_process();

	pthread_mutex_lock(&process->reaper.starting);
	if (!--process->reaper.holders) {
		store_release(&process->reaper.running, false);
		eventfd_write(process->reaper.doorbell, 1);
		pthread_join(process->reaper.thread, NULL);
	}
	pthread_mutex_unlock(&process->reaper.starting);
}

void reaper_serve(const struct stack *stack, bool can_be_reaped)
{
	if (!this_process()->settings.reaper || !has_module())
		return;
	if (can_be_reaped)
		reaper_hold();
	else
		stack_warn_node(stack, "MRWATCH_REAPER has no effect here: no other thread can "
				       "safely make this cache let go");
}

void reaper_forbid(void)
{
	this_process();
	lock_round();
	forbidden = true;
	unlock_round();
}

/* The stacks' own destructors come next. A stack that fails may call exit() in our thread. */
__attribute__((destructor)) static void stop_at_exit(void)
{
	if (load_acquire(&the_process->reaper.running) &&
	    !pthread_equal(pthread_self(), the_process->reaper.thread))
		reaper_forbid();
}
