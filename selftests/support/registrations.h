/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Counts what really reaches libibverbs, from any library in the process, whatever the
 * cache's statistics say. Pointers and keys are reused, so they cannot tell.
 */
#ifndef SUPPORT_REGISTRATIONS_H
#define SUPPORT_REGISTRATIONS_H

#include <infiniband/verbs.h>

/* Optional. They run in the thread that registers, around the real calls. */
struct registration_hooks {
	void (*before_reg)(void *addr, size_t len);
	void (*after_reg)(struct ibv_mr *mr);
	void (*before_dereg)(struct ibv_mr *mr);
};

extern struct registration_hooks registration_hooks;

/* Successful calls so far. Opening a wire makes one. */
unsigned long registrations(void);
unsigned long deregistrations(void);

#endif /* SUPPORT_REGISTRATIONS_H */
