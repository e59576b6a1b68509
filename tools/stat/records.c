// SPDX-License-Identifier: MIT
/* Reads, checks and sanitises the files in which processes leave their figures. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cause.h"
#include "base/proc.h"
#include "base/text.h"
#include "common/util.h"
#include "records.h"

#define HEAD_SIZE offsetof(struct mrw_figures_file, lines)
#define COUNTERS (sizeof(struct mrw_counters) / sizeof(uint64_t))
#define MAX_COMPLAINTS 10
#define MAX_READS 4

#define clean_text(field) ((field)[sizeof(field) - 1] = '\0', mrw_make_plain(field))

/*
 * Our copy of one user's file. We do not map the file, because its owner could truncate it and so
 * kill us with SIGBUS. @held says which slots are locked by a running process.
 */
struct copy {
	struct mrw_figures_file file;
	bool held[MRW_FIGURES_SLOTS];
};

const char *fate_name(enum fate fate)
{
	static const char *const names[] = { "running", "killed", "exited" };

	return names[fate];
}

bool stack_was_used(const struct mrw_stack_figures *stack)
{
	static const struct mrw_counters nothing;

	return stack->state.hooks != MRW_HOOKS_UNUSED || stack->peak_pinned ||
	       memcmp(&stack->counters, &nothing, sizeof(nothing)) != 0;
}

const char *hooks_text(const struct record *record, enum mrw_stack_id stack)
{
	unsigned int hooks = record->figures.stacks[stack].state.hooks;

	if (stack == MRW_STACK_VERBS && hooks == MRW_HOOKS_UNUSED)
		return "none";
	return mrw_hooks_name(hooks);
}

bool cause_is_counted(unsigned int cause)
{
	return cause == MRW_CAUSE_UNKNOWN ||
	       (cause != MRW_CAUSE_NONE &&
		strcmp(mrw_cause_name(cause), mrw_cause_name(MRW_CAUSE_UNKNOWN)) != 0);
}

uint64_t add_figures(uint64_t a, uint64_t b)
{
	return MIN(MIN(a, MAX_FIGURE) + MIN(b, MAX_FIGURE), MAX_FIGURE);
}

void add_counters(struct mrw_counters *sum, const struct mrw_counters *more)
{
	uint64_t *to = (uint64_t *)sum, *unknown = &sum->failures[MRW_CAUSE_UNKNOWN];

	for (size_t i = 0; i < COUNTERS; i++)
		to[i] = add_figures(to[i], ((const uint64_t *)more)[i]);
	for (unsigned int cause = 0; cause < MRW_FIGURES_CAUSES; cause++) {
		if (sum->failures[cause] && !cause_is_counted(cause)) {
			*unknown = add_figures(*unknown, sum->failures[cause]);
			sum->failures[cause] = 0;
		}
	}
}

static void clean_figures(struct mrw_process_figures *figures)
{
	clean_text(figures->name);
	clean_text(figures->rank);
	clean_text(figures->job);
	figures->started = MIN(MAX(figures->started, 0), (int64_t)MAX_FIGURE);
	for (int id = 0; id < MRW_STACKS; id++) {
		struct mrw_stack_figures *stack = &figures->stacks[id];
		struct mrw_counters clean = { 0 };

		add_counters(&clean, &stack->counters);
		stack->counters = clean;
		stack->pinned = MIN(stack->pinned, MAX_FIGURE);
		stack->peak_pinned = MIN(stack->peak_pinned, MAX_FIGURE);
		clean_text(stack->state.version);
		clean_text(stack->state.reason);
	}
}

static bool read_at(int fd, void *to, size_t size, off_t offset)
{
	return TEMP_FAILURE_RETRY(pread(fd, to, size, offset)) == (ssize_t)size;
}

/*
 * Find out which slots belong to running processes. A process that exits normally after we copied
 * its slot, but before we test its lock, would look as if it had been killed. So a slot that looks
 * killed is read again, now that it can no longer change.
 */
static bool read_locks(int fd, struct copy *copy)
{
	for (unsigned int i = 0; i < MRW_FIGURES_SLOTS; i++) {
		struct mrw_process_figures *slot = &copy->file.slots[i];

		copy->held[i] = slot->pid && mrw_figures_slot_is_held(fd, i);
		if (slot->pid && !copy->held[i] && !slot->exited &&
		    !read_at(fd, slot, sizeof(*slot), (char *)slot - (char *)&copy->file))
			return false;
	}
	return true;
}

/*
 * Copy the file. A process that starts during the copy reuses an old slot and moves its counts into
 * the totals, so the copy could have them twice or not at all. That also changes the head of the
 * file, so we retry if the head has changed.
 */
static bool copy_file(int fd, struct copy *copy)
{
	char head[HEAD_SIZE];

	for (int reads = 0; reads < MAX_READS; reads++) {
		if (!read_at(fd, &copy->file, sizeof(copy->file), 0) || !read_locks(fd, copy) ||
		    !read_at(fd, head, sizeof(head), 0))
			return false;
		if (!memcmp(head, &copy->file, sizeof(head)))
			break;
	}
	return true;
}

static void add_records(struct records *records, struct copy *copy, uid_t uid, bool with_exited)
{
	for (int id = 0; id < MRW_STACKS; id++)
		add_counters(&records->totals[id], &copy->file.head.totals[id]);
	for (unsigned int i = 0; i < MRW_FIGURES_SLOTS; i++) {
		struct mrw_process_figures *slot = &copy->file.slots[i];
		enum fate fate = copy->held[i] ? RUNNING : slot->exited ? EXITED : KILLED;

		if (slot->pid <= 0)
			continue;
		clean_figures(slot);
		for (int id = 0; id < MRW_STACKS; id++)
			add_counters(&records->totals[id], &slot->stacks[id].counters);
		if (fate != EXITED || with_exited)
			*append(records->list, records->count) =
				(struct record){ *slot, uid, fate };
	}
}

/* Why a file is not one that mrw_figures_claim() would write to, or NULL. */
static const char *fault_of(const char *name, const struct stat *status)
{
	char own_name[sizeof(MRW_FIGURES_PREFIX) + 10];

	snprintf(own_name, sizeof(own_name), MRW_FIGURES_PREFIX "%u", status->st_uid);
	if (!S_ISREG(status->st_mode))
		return "it is not a regular file";
	if (strcmp(name, own_name) != 0)
		return "it is not named after its owner";
	if (status->st_nlink > 1)
		return "it has another name too";
	if (status->st_mode & (S_IWGRP | S_IWOTH))
		return "others may write to it";
	/* A file that has only just been created is still empty. */
	if (status->st_size && status->st_size != sizeof(struct mrw_figures_file))
		return "it has the wrong size";
	return NULL;
}

static void complain(const char *path, const char *fault)
{
	char *line = plain_text("mrwatch stat: ignoring %s: %s", path, fault);

	fprintf(stderr, "%s\n", line);
	free(line);
}

static const char *fault_of_errno(struct records *records)
{
	records->hidden_files += errno == EACCES;
	return errno == EACCES || errno == ENOENT ? NULL : strerror(errno);
}

/*
 * Read one user's file. Returns why it is ignored, or NULL. Its type is checked before it is
 * opened, because opening a FIFO could block and opening a device could have side effects.
 */
static const char *read_file(struct records *records, int folder, const char *name,
			     struct copy *copy, bool with_exited)
{
	struct stat status;
	const char *fault;
	int fd;

	if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW))
		return fault_of_errno(records);
	fault = fault_of(name, &status);
	if (fault)
		return fault;
	fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return fault_of_errno(records);

	/* Check again, in case the file was replaced after fstatat(). */
	fault = fstat(fd, &status) ? strerror(errno) : fault_of(name, &status);
	if (!fault && status.st_size) {
		if (copy_file(fd, copy))
			add_records(records, copy, status.st_uid, with_exited);
		else
			fault = "it was cut short while it was read";
	}
	close(fd);
	return fault;
}

static int by_fate_and_rank(const void *left, const void *right)
{
	const struct record *a = left, *b = right;
	int order = ORDER(a->fate, b->fate);

	if (!order && a->fate != RUNNING)
		order = ORDER(b->figures.started, a->figures.started);
	order = order ?: strverscmp(a->figures.job, b->figures.job);
	order = order ?: strverscmp(a->figures.rank, b->figures.rank);
	return order ?: ORDER(a->figures.pid, b->figures.pid);
}

void read_records(struct records *records, const char *folder, bool with_exited)
{
	static struct copy copy;
	DIR *files = opendir(folder);
	const struct dirent *file;

	if (!files) {
		complain(folder, strerror(errno));
		return;
	}
	while ((file = readdir(files))) {
		const char *fault = NULL;

		if (mrw_after_key(file->d_name, MRW_FIGURES_PREFIX))
			fault = read_file(records, dirfd(files), file->d_name, &copy, with_exited);
		if (fault && records->ignored_files++ < MAX_COMPLAINTS) {
			char *path = plain_text("%s/%s", folder, file->d_name);

			complain(path, fault);
			free(path);
		}
	}
	closedir(files);
	if (records->count)
		qsort(records->list, records->count, sizeof(*records->list), by_fate_and_rank);
}
