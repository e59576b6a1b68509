/* SPDX-License-Identifier: MIT */
#ifndef MRW_LOG_H
#define MRW_LOG_H

#include <mrwatch/base.h>

/*
 * One line, rate-limited above MRW_LOG_DEBUG. A warning that repeats an earlier
 * one's text is dropped. It may call the user, so hold no lock. Keeps errno.
 */
void mrw_log(enum mrw_log_level level, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

/* While on, this thread's warnings come once for the ranks of a node. Returns the old value. */
bool mrw_log_for_node(bool on);

/* For a thread that the program did not ask for: its lines go to standard error from now on. */
void mrw_log_bypass_callback(void);

/* A line that the user asked for, and so gets at any level. */
void mrw_log_requested(char *line);

bool mrw_log_enabled(enum mrw_log_level level);

/* The level that a value of MRWATCH_LOG names, or -EINVAL. */
int mrw_parse_log_level(const char *text);

#endif /* MRW_LOG_H */
