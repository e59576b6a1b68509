/* SPDX-License-Identifier: GPL-2.0-only */
/* An unprivileged job that meets limits. What cannot be set up ends the process. */
#ifndef SUPPORT_JOB_H
#define SUPPORT_JOB_H

#include "check.h"
#include "process.h"
#include "rig.h"

#define KIB 1024UL
#define MIB (1024 * KIB)

/* Become nobody under these limits on locked memory. A wire that root opened stops sending. */
void limit_memlock(uint64_t soft, uint64_t hard);

/*
 * Move to a new cgroup, with @value in its @file. What exists already, such as a wire,
 * stays charged to the old one. Needs root, and remove_cgroups() at the end of main().
 */
void enter_cgroup(const char *file, const char *value);
void remove_cgroups(void);

/* Pages that no cache can merge: number @i is at @i * 2 * PAGE. */
char *map_spaced_pages(size_t count);

static inline char *spaced_page(char *pages, size_t i)
{
	return pages + i * 2 * PAGE;
}

/* Get with WIRE_ACCESS, and put. */
int touch(struct mrw_cache *cache, void *addr, size_t len);
/* Likewise for @count ranges, @step apart. */
int touch_each(struct mrw_cache *cache, char *addr, size_t len, size_t step, size_t count);

/* Hold ranges @step apart until a get fails or @max are held. Returns how many are. */
size_t hold_until_refused(struct mrw_cache *cache, char *addr, size_t len, size_t step,
			  struct mrw_region **held, size_t max, int *err);
void put_all(struct mrw_region **held, size_t count);

struct mrw_cause last_cause(void);

/* Collect the library's warnings from now on. */
void capture_warnings(void);
unsigned int warning_count(void);
const char *last_warning(void);

/* These need the harness. */
#define EXPECT_CONTAINS(text, part)                              \
	do {                                                     \
		const char *whole_ = (text);                     \
                                                                 \
		EXPECT_NE(NULL, strstr(whole_, part))            \
		{                                                \
			TH_LOG("no '%s' in '%s'", part, whole_); \
		}                                                \
	} while (0)

#define EXPECT_CAUSE(name, cause)                        \
	EXPECT_STREQ(name, mrw_cause_name((cause).code)) \
	{                                                \
		TH_LOG("%s", (cause).text);              \
	}

#endif /* SUPPORT_JOB_H */
