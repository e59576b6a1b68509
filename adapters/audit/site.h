/* SPDX-License-Identifier: MIT */
/*
 * A site records when a thread did something, and its call stack. Capturing one is cheap. It is
 * turned into frames, with names and lines, only for a report.
 */
#ifndef ADAPTERS_AUDIT_SITE_H
#define ADAPTERS_AUDIT_SITE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define SITE_DEPTH 32
#define MAX_FRAMES 48 /* with those that were inlined */

struct site {
	uint64_t time; /* nanoseconds of CLOCK_MONOTONIC */
	pid_t thread;
	int depth;
	void *callers[SITE_DEPTH];
};

struct frame {
	char *function; /* these two may be NULL */
	char *source;
	int line;
	char *file; /* the program or library */
	uintptr_t offset;
};

struct frames {
	int count;
	struct frame frame[MAX_FRAMES];
};

void capture_site(struct site *site);
bool same_callers(const struct site *a, const struct site *b);

/*
 * Turn @site's return addresses into @frames, leaving out the audit's own. Only one thread may call
 * this at a time. It is slow, and the strings that it allocates are never freed.
 */
void name_callers(const struct site *site, struct frames *frames);

#endif /* ADAPTERS_AUDIT_SITE_H */
