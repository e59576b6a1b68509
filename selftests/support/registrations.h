/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Counts what really reaches libibverbs, from any library in the process, whatever the
 * cache's statistics say. Pointers and keys are reused, so they cannot tell.
 */
#ifndef SUPPORT_REGISTRATIONS_H
#define SUPPORT_REGISTRATIONS_H

/* Successful calls so far. Opening a wire makes one. */
unsigned long registrations(void);
unsigned long deregistrations(void);

#endif /* SUPPORT_REGISTRATIONS_H */
