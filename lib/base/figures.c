// SPDX-License-Identifier: MIT
/*
 * Writing the file of figures. Anybody may truncate it or fill its file system at any time, and a
 * store into a mapping would then raise SIGBUS. So only system calls touch it.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "base/figures.h"
#include "base/job.h"
#include "base/settings.h"
#include "base/text.h"

#define FILE_SIZE sizeof(struct mrw_figures_file)
#define SLOT_SIZE sizeof(struct mrw_process_figures)
#define HEAD_SIZE offsetof(struct mrw_figures_file, slots)

/*
 * The file remembers a printed line as a hash of the line and its launch, with the minute in the
 * low bits. The record expires, because a launch may be named by a process id that a later launch
 * gets again.
 */
#define MINUTE_MASK 0xffffffULL
#define REMEMBERED_MINUTES 10

#define FIRST_WRITES 64
/* How long to wait for the lock on the file's head. Its holder may have been stopped. */
#define PATIENCE_MS 500

const char *mrw_stack_name(enum mrw_stack_id stack)
{
	static const char *const names[] = { "verbs", "libfabric", "ucx", "openmpi" };

	return names[stack];
}

const char *mrw_hooks_name(unsigned int hooks)
{
	static const char *const names[] = { "unused", "replaced", "added", "stock" };

	return hooks <= MRW_HOOKS_STOCK ? names[hooks] : "unknown";
}

bool mrw_stack_is_of_note(const struct mrw_stack_figures *stack)
{
	const struct mrw_counters *counters = &stack->counters;

	return counters->registrations || counters->watched || counters->unseen ||
	       mrw_count_failures(counters) || stack->state.hooks >= MRW_HOOKS_STOCK;
}

const char *mrw_why_unprotected(const struct mrw_stack_figures *stack)
{
	if (stack->state.verdict != MRW_NO_VERDICT)
		return stack->state.verdict == MRW_PROTECTED ? NULL : stack->state.reason;
	if (!stack->counters.watched)
		return "its registrations are not watched; 'mrwatch doctor' checks the module";
	return "its registrations are only watched; if the program caches them, 'mrwatch audit' "
	       "finds stale keys";
}

void mrw_counters_add(struct mrw_counters *sum, const struct mrw_counters *more)
{
	for (size_t i = 0; i < sizeof(*sum) / sizeof(uint64_t); i++)
		((uint64_t *)sum)[i] += ((const uint64_t *)more)[i];
}

uint64_t mrw_count_failures(const struct mrw_counters *counters)
{
	uint64_t sum = 0;

	for (int cause = 0; cause < MRW_FIGURES_CAUSES; cause++)
		sum += counters->failures[cause];
	return sum;
}

/* The folder is open to all, so another user may have made a file of our name first. */
static bool is_ours(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
	       status.st_nlink == 1 && !(status.st_mode & (S_IWGRP | S_IWOTH));
}

/* Growing a file past "ulimit -f" raises SIGXFSZ. */
static bool may_grow_file(void)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur >= FILE_SIZE;
}

static bool lock_head(int fd, short type)
{
	return !fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = type, .l_len = 1 });
}

/*
 * Opens the user's file, creating it if need be. Returns the descriptor with the head locked, or
 * -1.
 *
 * The first job allocates all of the file's pages, so that no later job is charged for any. A tmpfs
 * page keeps the cgroup that it is charged to from being freed.
 */
static int open_file(void)
{
	char path[PATH_MAX];
	int fd, patience = PATIENCE_MS;

	snprintf(path, sizeof(path), "%s/" MRW_FIGURES_PREFIX "%u", mrw_state_dir(), geteuid());
	fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600);
	if (fd < 0)
		return -1;
	if (is_ours(fd) && may_grow_file()) {
		while (!lock_head(fd, F_WRLCK) && errno == EAGAIN && --patience)
			usleep(1000);
		if (patience && (lseek(fd, 0, SEEK_END) == FILE_SIZE ||
				 (!fallocate(fd, 0, 0, FILE_SIZE) && !ftruncate(fd, FILE_SIZE))))
			return fd;
	}
	close(fd);
	return -1;
}

static struct flock lock_of(unsigned int slot)
{
	return (struct flock){
		.l_type = F_WRLCK,
		.l_whence = SEEK_SET,
		.l_start = HEAD_SIZE + slot * SLOT_SIZE,
		.l_len = 1,
	};
}

/* The lock with which mrw_figures_await() marks a launch. It lies past the end of the file. */
static struct flock lock_of_launch(uint64_t launch)
{
	return (struct flock){
		.l_type = F_WRLCK,
		.l_whence = SEEK_SET,
		.l_start = FILE_SIZE + (launch >> 2),
		.l_len = 1,
	};
}

static bool is_held(int fd, struct flock lock)
{
	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

bool mrw_figures_slot_is_held(int fd, unsigned int slot)
{
	return is_held(fd, lock_of(slot));
}

void mrw_figures_await(uint64_t launch)
{
	struct flock lock = lock_of_launch(launch);
	int fd = open_file();

	if (fd >= 0) {
		fcntl(fd, F_OFD_SETLK, &lock);
		lock_head(fd, F_UNLCK);
	}
}

#define READ(fd, what, offset) (pread(fd, what, sizeof(*(what)), offset) == sizeof(*(what)))
#define WRITE(fd, what, offset) (pwrite(fd, what, sizeof(*(what)), offset) == sizeof(*(what)))

/* Locks the next free slot, and moves its old counts into the totals. Returns its offset, or 0. */
static off_t take_next_slot(int fd, const struct mrw_process_figures *figures)
{
	struct mrw_process_figures old;
	struct mrw_figures_head head;

	if (!READ(fd, &head, 0))
		return 0;
	for (int tries = 0; tries < MRW_FIGURES_SLOTS; tries++) {
		struct flock lock = lock_of(head.slots_taken++ % MRW_FIGURES_SLOTS);

		if (fcntl(fd, F_OFD_SETLK, &lock))
			continue;
		/*
		 * Write the head both before and after the slot. A reader that sees the head change
		 * reads again, and so does not miss counts that are moving to the totals.
		 */
		if (!WRITE(fd, &head, 0) || !READ(fd, &old, lock.l_start) ||
		    !WRITE(fd, figures, lock.l_start))
			return 0;
		for (int stack = 0; stack < MRW_STACKS; stack++)
			mrw_counters_add(&head.totals[stack], &old.stacks[stack].counters);
		return WRITE(fd, &head, 0) ? lock.l_start : 0;
	}
	return 0;
}

/*
 * Will the slot's lock survive closing @fd? A mapping keeps the file open, and with it the lock.
 * But on overlayfs the mapping keeps the underlying file open, which does not have the lock.
 */
static bool mapping_keeps_lock(int fd)
{
	struct statfs filesystem;

	return !fstatfs(fd, &filesystem) && filesystem.f_type != OVERLAYFS_SUPER_MAGIC;
}

void mrw_figures_claim(struct mrw_figures_writer *writer, const struct mrw_process_figures *figures)
{
	int fd = open_file();
	off_t slot = fd < 0 ? 0 : take_next_slot(fd, figures);
	char *file = slot ? mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) :
			    MAP_FAILED;

	*writer = (struct mrw_figures_writer){ .pid = getpid() };
	if (fd < 0)
		return;
	lock_head(fd, F_UNLCK);
	if (file != MAP_FAILED && !madvise(file, FILE_SIZE, MADV_DONTFORK))
		writer->slot = file + slot;
	writer->is_awaited = writer->slot && is_held(fd, lock_of_launch(figures->launch));
	if (!writer->slot || mapping_keeps_lock(fd))
		close(fd);
}

/*
 * Writes to the mapped slot with process_vm_writev(). Unlike a store, that cannot raise SIGBUS.
 * Unlike pwrite(), it needs no descriptor, which the program could close and reuse for a file of
 * its own.
 */
void mrw_figures_write(const struct mrw_figures_writer *writer,
		       const struct mrw_process_figures *figures)
{
	int saved = errno;

	if (writer->slot)
		process_vm_writev(writer->pid, &(struct iovec){ (void *)figures, SLOT_SIZE }, 1,
				  &(struct iovec){ writer->slot, SLOT_SIZE }, 1, 0);
	errno = saved;
}

bool mrw_figures_are_due(struct mrw_figures_writer *writer)
{
	struct timespec now;

	if (writer->writes < FIRST_WRITES)
		return ++writer->writes;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	if (now.tv_nsec == writer->last_tick)
		return false;
	writer->last_tick = now.tv_nsec;
	return true;
}

bool mrw_first_on_node(uint64_t line_hash)
{
	uint64_t hash, before, now, minute = time(NULL) / 60 & MINUTE_MASK;
	int fd = open_file();
	off_t offset;
	bool known;

	if (fd < 0)
		return true;
	hash = mrw_launch_hash() ^ line_hash;
	now = (hash & ~MINUTE_MASK) | minute;
	offset = offsetof(struct mrw_figures_file, lines) + hash % MRW_FIGURES_LINES * sizeof(now);
	known = READ(fd, &before, offset) && WRITE(fd, &now, offset);
	/* Unlock before closing, because a child that was forked meanwhile would keep the lock. */
	lock_head(fd, F_UNLCK);
	close(fd);
	return !known || (before ^ hash) & ~MINUTE_MASK ||
	       ((minute + 1 - before) & MINUTE_MASK) > REMEMBERED_MINUTES;
}
