// SPDX-License-Identifier: MIT
/* The reaper's thread: starting it, its loop, and stopping it. */
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/uncancellable.h"
#include "cache/reaper.h"

/*
 * The reaper pauses this long after each round, so that a steady stream of changes is handled in
 * batches. The pause is short, because a program can fault in several megabytes in a millisecond.
 */
#define REST_MS 2
/*
 * The reaper wakes this often without an event. Free memory can shrink without one, and the program
 * may close the descriptors that would wake it.
 */
#define LONGEST_SLEEP_MS 1000
/*
 * An unasked reaper gets a small stack. After mlockall() a stack counts against RLIMIT_MEMLOCK, and
 * one of the default size would use that up.
 */
#define UNASKED_STACK_BYTES (256 << 10)
#define FORK_WAIT_SECONDS 2

/*
 * An unasked reaper holds this while it works, and fork() takes it too. A program that believes it
 * has one thread may go on using libibverbs in a child, so the child must not inherit a libibverbs
 * lock that the reaper held.
 */
static pthread_mutex_t work_lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool locked_for_fork;
static int fork_handlers_error;

/* The wait is bounded, because an earlier fork handler may hold a lock that the reaper needs. */
static void before_fork(void)
{
	struct timespec deadline = { 0 };

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += FORK_WAIT_SECONDS;
	locked_for_fork = !pthread_mutex_timedlock(&work_lock, &deadline);
}

static void after_fork_in_parent(void)
{
	if (locked_for_fork)
		pthread_mutex_unlock(&work_lock);
}

static void after_fork_in_child(void)
{
	pthread_mutex_init(&work_lock, NULL);
}

static void add_fork_handlers(void)
{
	fork_handlers_error =
		pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void work_unasked(struct mrw_reaper *reaper)
{
	pthread_mutex_lock(&work_lock);
	/*
	 * A relaxed store will do. The reaper takes its work under the cache's lock, so any thread
	 * that later finds the work gone also sees this.
	 */
	store_relaxed(&reaper->working, true);
	reaper->work(reaper->arg);
	store_release(&reaper->working, false);
	pthread_mutex_unlock(&work_lock);
}

void mrw_reaper_wait(struct mrw_reaper *reaper)
{
	if (!load_acquire(&reaper->working))
		return;
	pthread_mutex_lock(&work_lock);
	pthread_mutex_unlock(&work_lock);
}

static void *reap(void *arg)
{
	struct mrw_reaper *reaper = arg;
	struct pollfd fds[] = {
		{ .fd = reaper->wake[0], .events = POLLIN },
		{ .fd = reaper->fd, .events = POLLIN },
	};

	pthread_setname_np(pthread_self(), "mrwatch-reaper");
	if (reaper->unasked)
		mrw_log_bypass_callback();
	for (;;) {
		poll(fds, 2, LONGEST_SLEEP_MS);
		if (load_acquire(&reaper->stopping))
			return NULL;
		if (reaper->unasked)
			work_unasked(reaper);
		else
			reaper->work(reaper->arg);
		if (poll(fds, 1, REST_MS) && !load_acquire(&reaper->stopping))
			usleep(1000 * REST_MS);
	}
}

/* 0 unless @fd is a pipe. */
static ino_t pipe_inode(int fd)
{
	struct stat file;

	return !fstat(fd, &file) && S_ISFIFO(file.st_mode) ? file.st_ino : 0;
}

static bool is_ours(const struct mrw_reaper *reaper, int end)
{
	return reaper->wake_inode && pipe_inode(reaper->wake[end]) == reaper->wake_inode;
}

static void close_pipe(struct mrw_reaper *reaper)
{
	for (int end = 0; end < 2; end++)
		if (is_ours(reaper, end))
			close(reaper->wake[end]);
}

/* A @stack_bytes of 0 asks for the default. Returns an errno. */
static int create_thread(struct mrw_reaper *reaper, size_t stack_bytes)
{
	pthread_attr_t attr;
	sigset_t all, old;
	int err = pthread_attr_init(&attr);

	if (err)
		return err;
	if (stack_bytes)
		pthread_attr_setstacksize(&attr, stack_bytes);
	/* The application's signals are not for this thread. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(&reaper->thread, &attr, reap, reaper);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	pthread_attr_destroy(&attr);
	return err;
}

/*
 * Adds up the thread-local data of the loaded objects. glibc takes that out of a thread's stack,
 * and a program can have megabytes of it.
 */
static int add_thread_variables(struct dl_phdr_info *object, size_t size, void *bytes)
{
	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)bytes += object->dlpi_phdr[i].p_memsz;
	return 0;
}

int mrw_reaper_start(struct mrw_reaper *reaper, int fd, bool unasked)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t stack_bytes = 0;
	int err;

	if (unasked) {
		pthread_once(&once, add_fork_handlers);
		if (fork_handlers_error)
			return -fork_handlers_error;
		stack_bytes = UNASKED_STACK_BYTES;
		dl_iterate_phdr(add_thread_variables, &stack_bytes);
	}
	reaper->fd = fd;
	reaper->unasked = unasked;
	reaper->stopping = false;
	if (pipe2(reaper->wake, O_CLOEXEC))
		return -errno;
	reaper->wake_inode = pipe_inode(reaper->wake[0]);
	err = create_thread(reaper, stack_bytes);
	if (err)
		close_pipe(reaper);
	store_relaxed(&reaper->running, !err);
	return -err;
}

void mrw_reaper_stop(struct mrw_reaper *reaper)
{
	int cancel;

	if (!mrw_reaper_runs(reaper))
		return;
	cancel = mrw_defer_cancel();
	store_release(&reaper->stopping, true);
	/*
	 * The program may have closed either end of the pipe. Without the reading end, a write
	 * would raise SIGPIPE.
	 */
	if (is_ours(reaper, 0) && is_ours(reaper, 1))
		while (write(reaper->wake[1], "", 1) < 0 && errno == EINTR)
			;
	pthread_join(reaper->thread, NULL);
	close_pipe(reaper);
	store_relaxed(&reaper->running, false);
	mrw_restore_cancel(cancel);
}
