/* SPDX-License-Identifier: GPL-2.0-only */
/* Assertions for where the harness's cannot go: support code, threads and children. */
#ifndef SUPPORT_CHECK_H
#define SUPPORT_CHECK_H

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK_OR(condition, action)                                                          \
	do {                                                                                 \
		if (!(condition)) {                                                          \
			dprintf(STDERR_FILENO, "# %s:%d: failed: %s (errno %d)\n", __FILE__, \
				__LINE__, #condition, errno);                                \
			action;                                                              \
		}                                                                            \
	} while (0)

#define CHECK(condition) CHECK_OR(condition, return -1)
/* Ends the process, and so fails the case. */
#define REQUIRE(condition) CHECK_OR(condition, _exit(1))

#endif /* SUPPORT_CHECK_H */
