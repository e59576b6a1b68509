/* SPDX-License-Identifier: GPL-2.0-only */
/* Looking at this process and its kernel. Failures are -errno unless stated. */
#ifndef SUPPORT_PROCESS_H
#define SUPPORT_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <unistd.h>

#define PAGE ((size_t)getpagesize())

#define THP_SETTINGS "/sys/kernel/mm/transparent_hugepage/"

/* What one page of page table entries maps, if each entry maps @unit. */
size_t table_span(size_t unit);
/* What one entry of a PMD maps, whether or not the kernel has transparent huge pages. */
size_t find_thp_size(void);
#define THP_SIZE find_thp_size()

#define PAGEMAP_PRESENT (1ULL << 63)
#define PAGEMAP_SWAPPED (1ULL << 62)
#define PAGEMAP_FILE (1ULL << 61)
#define PAGEMAP_UFFD_WP (1ULL << 57)
#define PAGEMAP_SOFT_DIRTY (1ULL << 55)
#define PAGEMAP_FRAME ((1ULL << 55) - 1)

/* Become nobody, without capabilities, under this soft and hard RLIMIT_MEMLOCK. */
int become_unprivileged(uint64_t memlock_bytes);
/* Likewise as this user, in the group of the same number. */
int become_user(uid_t user, uint64_t memlock_bytes);

/* Private, writable and untouched; at @addr, replacing what is there, unless NULL. Or NULL. */
void *map_anonymous(void *addr, size_t len);
/* Returns 0 or -1, as madvise() does, but needs no kernel that has them. */
int forbid_thp(void *addr, size_t len);
bool kernel_has_thp(void);
#define SKIP_WITHOUT_THP()                                            \
	do {                                                          \
		if (!kernel_has_thp())                                \
			SKIP(return, "needs transparent huge pages"); \
	} while (0)
/* Written, aligned to THP_SIZE, and made of transparent huge pages. Or NULL. */
void *map_huge_pages(size_t len);
/* Gives malloc room enough that it leaves the break to the caller. */
void reserve_heap(void);

/* The page's entry in /proc/self/pagemap, or 0. */
uint64_t pagemap_entry(const void *addr);
/* One frame number for each page, 0 where none is present. Needs CAP_SYS_ADMIN. */
int read_frames(const void *addr, size_t pages, uint64_t *frames);

long pinned_bytes(void); /* VmPin */
long count_descriptors(void);
long count_mappings(void);

/* The number after @key at the start of a line; with "", the first in the file. */
long read_number(const char *path, const char *key);

long count_threads(void);

/* Reads at most @size - 1 bytes and ends them with a zero. */
int read_text(const char *path, char *text, size_t size);
int write_text(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The exit status of a child, or 128 plus the signal that killed it. */
int wait_for_exit(pid_t child);

#endif /* SUPPORT_PROCESS_H */
