// SPDX-License-Identifier: GPL-2.0-only
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "process.h"

#define NOBODY 65534

int become_unprivileged(uint64_t memlock_bytes)
{
	return become_user(NOBODY, memlock_bytes);
}

int become_user(uid_t user, uint64_t memlock_bytes)
{
	struct rlimit limit = { memlock_bytes, memlock_bytes };

	if (setrlimit(RLIMIT_MEMLOCK, &limit))
		return -errno;
	if (geteuid())
		return 0;
	/* A change of user hides the process's own /proc files until it is dumpable again. */
	if (setgroups(0, NULL) || setresgid(user, user, user) || setresuid(user, user, user) ||
	    prctl(PR_SET_DUMPABLE, 1))
		return -errno;
	return 0;
}

void *map_anonymous(void *addr, size_t len)
{
	addr = mmap(addr, len, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | (addr ? MAP_FIXED : 0), -1, 0);
	return addr == MAP_FAILED ? NULL : addr;
}

bool kernel_has_thp(void)
{
	return !madvise(NULL, 0, MADV_NOHUGEPAGE);
}

int forbid_thp(void *addr, size_t len)
{
	return kernel_has_thp() ? madvise(addr, len, MADV_NOHUGEPAGE) : 0;
}

size_t table_span(size_t unit)
{
	return unit * (PAGE / sizeof(uint64_t));
}

size_t find_thp_size(void)
{
	static long size;

	if (!size)
		size = read_number(THP_SETTINGS "hpage_pmd_size", "");
	if (size <= 0)
		size = table_span(PAGE);
	return size;
}

void *map_huge_pages(size_t len)
{
	long before = read_number("/proc/self/smaps_rollup", "AnonHugePages:"), gained;
	char *room = map_anonymous(NULL, len + THP_SIZE), *start;

	if (!room)
		return NULL;
	start = room + -(uintptr_t)room % THP_SIZE;
	if (madvise(start, len, MADV_HUGEPAGE))
		return NULL;
	for (size_t at = 0; at < len; at += THP_SIZE)
		start[at] = 1;
	gained = read_number("/proc/self/smaps_rollup", "AnonHugePages:") - before;
	return gained >= (long)(len / 1024) ? start : NULL;
}

void reserve_heap(void)
{
	void *volatile room;

	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, INT_MAX);
	room = malloc(16 << 20);
	free(room);
}

static int read_pagemap(const void *addr, size_t pages, uint64_t *entries)
{
	int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	ssize_t size = pages * sizeof(*entries), got;

	if (fd < 0)
		return -errno;
	got = pread(fd, entries, size, (uintptr_t)addr / PAGE * sizeof(*entries));
	close(fd);
	return got == size ? 0 : -EIO;
}

uint64_t pagemap_entry(const void *addr)
{
	uint64_t entry = 0;

	return read_pagemap(addr, 1, &entry) ? 0 : entry;
}

int read_frames(const void *addr, size_t pages, uint64_t *frames)
{
	int err = read_pagemap(addr, pages, frames);

	for (size_t i = 0; !err && i < pages; i++) {
		bool present = frames[i] & PAGEMAP_PRESENT;

		frames[i] = present ? frames[i] & PAGEMAP_FRAME : 0;
		if (present && !frames[i])
			err = -EPERM;
	}
	return err;
}

long pinned_bytes(void)
{
	long kib = read_number("/proc/self/status", "VmPin:");

	return kib < 0 ? kib : kib * 1024;
}

long count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	long count = -3; /* ".", ".." and the folder's own */

	if (!dir)
		return -errno;
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

long count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	long count = 0;
	int c;

	if (!maps)
		return -errno;
	while ((c = getc_unlocked(maps)) != EOF)
		count += c == '\n';
	fclose(maps);
	return count;
}

long read_number(const char *path, const char *key)
{
	FILE *file = fopen(path, "re");
	size_t key_len = strlen(key);
	long number = -ENODATA;
	char line[512];

	if (!file)
		return -errno;
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, key, key_len)) {
			number = strtol(line + key_len, NULL, 10);
			break;
		}
	}
	fclose(file);
	return number;
}

long count_threads(void)
{
	return read_number("/proc/self/status", "Threads:");
}

int read_text(const char *path, char *text, size_t size)
{
	FILE *file = fopen(path, "re");
	int err;

	if (!file)
		return -errno;
	text[fread(text, 1, size - 1, file)] = '\0';
	err = ferror(file) ? -EIO : 0;
	fclose(file);
	return err;
}

int write_text(const char *path, const char *format, ...)
{
	int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	va_list args;
	int err;

	if (fd < 0)
		return -errno;
	va_start(args, format);
	err = vdprintf(fd, format, args) < 0 ? -errno : 0;
	va_end(args);
	close(fd);
	return err;
}

int wait_for_exit(pid_t child)
{
	int status;

	if (child <= 0)
		return -ECHILD;
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) < 0)
		return -errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
