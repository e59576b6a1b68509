/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What some processes leave behind. They run in a memory cgroup of their own, so whatever the
 * kernel keeps for them, and every page of theirs that it still refers to, stays charged there.
 * Needs root. Functions return 0, or -1 after a TAP comment, unless stated.
 */
#ifndef SUPPORT_FOOTPRINT_H
#define SUPPORT_FOOTPRINT_H

#include <stdbool.h>

/* What the cgroup's own bookkeeping may keep. */
#define FOOTPRINT_SLACK_PAGES 4

struct footprint {
	char cgroup[64];
	long module_users;
};

int footprint_open(struct footprint *footprint);
void footprint_close(struct footprint *footprint);

/* Runs @scenario in a child, inside the cgroup, and waits for all that descends from it. */
int footprint_run(struct footprint *footprint, int (*scenario)(void *arg), void *arg);

/* Are all of the cgroup's memory, and its references to the modules, gone by now? */
bool footprint_is_gone(struct footprint *footprint);
/* Waits for that, since the kernel frees much after a grace period. */
int footprint_wait_gone(struct footprint *footprint);

/* A number from one of the cgroup's files, as read_number() finds it. */
long footprint_read(const struct footprint *footprint, const char *file, const char *key);
int footprint_write(const struct footprint *footprint, const char *file, const char *value);

/* Open files and mappings of both devices, on the whole node. */
long count_module_users(void);

#endif /* SUPPORT_FOOTPRINT_H */
