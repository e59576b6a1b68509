/* SPDX-License-Identifier: MIT */
/* The library's log, which goes to standard error or to the function of mrw_set_log(). */
#ifndef MRW_LOG_H
#define MRW_LOG_H

#include <mrwatch/base.h>

/*
 * Logs one line, and keeps errno. Lines are rate-limited at every level but MRW_LOG_DEBUG, and a
 * warning that repeats an earlier one's text is dropped. This may call the program's log function,
 * so hold no lock.
 */
void mrw_log(enum mrw_log_level level, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

/*
 * While this is on, each of this thread's warnings is printed by only one rank on the node. Returns
 * the previous setting.
 */
bool mrw_log_for_node(bool on);

/*
 * Sends this thread's lines to standard error from now on. It is for a thread that the program did
 * not ask for, and in which it does not expect its log function to run.
 */
void mrw_log_bypass_callback(void);

/* Prints a line that the user asked for, whatever the log level. */
void mrw_log_requested(char *line);

bool mrw_log_enabled(enum mrw_log_level level);

/* The level that a value of MRWATCH_LOG names, or -EINVAL. */
int mrw_parse_log_level(const char *text);

#endif /* MRW_LOG_H */
