// SPDX-License-Identifier: MIT
/* Finds every context on the node through /proc/PID/fdinfo, and sums their counters by process. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/process.h"
#include "base/text.h"
#include "common/util.h"
#include "contexts.h"

static const char *const fdinfo_keys[CONTEXT_COUNTERS] = {
	[WATCHES] = "mrwatch-watches:",
	[WATCHED_BYTES] = "mrwatch-watched-bytes:",
	[PINNED_BYTES] = "mrwatch-pinned-bytes:",
	[EVENTS] = "mrwatch-events:",
	[LOST_EVENTS] = "mrwatch-lost-events:",
	[REVALIDATIONS] = "mrwatch-revalidations:",
	[FAILED_REVALIDATIONS] = "mrwatch-failed-revalidations:",
};

/* One open descriptor. After dup() or fork(), several descriptors share a context. */
struct descriptor {
	struct usage usage;
	uint64_t context;
	uint64_t owner;
};

struct descriptors {
	struct descriptor *list;
	size_t count;
};

static void parse_fdinfo_line(const char *line, struct descriptor *descriptor)
{
	struct usage *usage = &descriptor->usage;
	const char *value;

	if ((value = mrw_after_key(line, "mrwatch-context:"))) {
		usage->contexts = mrw_parse_count(value, &descriptor->context);
	} else if ((value = mrw_after_key(line, "mrwatch-owner:"))) {
		mrw_parse_count(value, &descriptor->owner);
	} else if ((value = mrw_after_key(line, "mrwatch-device:"))) {
		snprintf(usage->device, sizeof(usage->device), "%s", value);
		mrw_make_plain(usage->device);
	}
	for (size_t i = 0; i < CONTEXT_COUNTERS; i++)
		if ((value = mrw_after_key(line, fdinfo_keys[i])))
			mrw_parse_count(value, &usage->values[i]);
}

static void read_descriptor(struct descriptors *all, pid_t pid, pid_t thread, const char *fd)
{
	struct descriptor descriptor = { .usage.pid = pid };
	struct mrw_lines lines;
	const char *line;
	char name[32];

	snprintf(name, sizeof(name), "fdinfo/%.16s", fd);
	if (!mrw_lines_open(&lines, mrw_proc_path(thread, name)))
		return;
	while ((line = mrw_lines_next(&lines)))
		parse_fdinfo_line(line, &descriptor);
	mrw_lines_close(&lines);
	if (descriptor.usage.contexts)
		*append(all->list, all->count) = descriptor;
}

/* Add the descriptors of process @pid to @all. Returns false if we may not read them. */
static bool read_descriptors(struct descriptors *all, pid_t pid)
{
	pid_t thread = mrw_live_thread(pid);
	DIR *fds = opendir(mrw_proc_path(thread, "fd"));
	const struct dirent *fd;

	if (!fds)
		return errno != EACCES;
	while ((fd = readdir(fds))) {
		char first;

		/* Skip sockets and pipes, which have no path. Our device could be at any path. */
		if (readlinkat(dirfd(fds), fd->d_name, &first, 1) == 1 && first == '/')
			read_descriptor(all, pid, thread, fd->d_name);
	}
	closedir(fds);
	return true;
}

static bool is_inherited(const struct descriptor *descriptor)
{
	return descriptor->owner != (uint64_t)descriptor->usage.pid;
}

/* Sort by context, with the process that opened it first: drop_duplicates() keeps the first. */
static int by_context(const void *left, const void *right)
{
	const struct descriptor *a = left, *b = right;

	if (a->context != b->context)
		return ORDER(a->context, b->context);
	return ORDER(is_inherited(a), is_inherited(b)) ?: ORDER(a->usage.pid, b->usage.pid);
}

static int by_process(const void *left, const void *right)
{
	const struct descriptor *a = left, *b = right;

	return ORDER(a->usage.pid, b->usage.pid) ?: strcmp(b->usage.device, a->usage.device);
}

static void drop_duplicates(struct descriptors *all)
{
	size_t kept = 1;

	qsort(all->list, all->count, sizeof(*all->list), by_context);
	for (size_t i = 1; i < all->count; i++)
		if (all->list[i].context != all->list[kept - 1].context)
			all->list[kept++] = all->list[i];
	all->count = kept;
}

static void sum_by_process(struct descriptors *all, struct usages *usages)
{
	struct usage *sum = NULL;

	qsort(all->list, all->count, sizeof(*all->list), by_process);
	for (const struct descriptor *at = all->list; at < all->list + all->count; at++) {
		if (!sum || by_process(at - 1, at)) {
			sum = append(usages->list, usages->count);
			*sum = at->usage;
			continue;
		}
		sum->contexts++;
		for (size_t i = 0; i < CONTEXT_COUNTERS; i++)
			sum->values[i] += at->usage.values[i];
	}
}

bool read_usages(struct usages *usages)
{
	struct descriptors all = { 0 };
	DIR *proc = opendir("/proc");
	const struct dirent *entry;
	pid_t pid;

	if (!proc)
		return false;
	while ((entry = readdir(proc)))
		if (parse_pid(entry->d_name, &pid))
			usages->hidden += !read_descriptors(&all, pid);
	closedir(proc);
	if (all.count) {
		drop_duplicates(&all);
		sum_by_process(&all, usages);
	}
	free(all.list);
	return true;
}
