/* SPDX-License-Identifier: MIT */
/* Small helpers of the command. Those that allocate exit when they cannot. */
#ifndef TOOLS_UTIL_H
#define TOOLS_UTIL_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* -1, 0 or 1, for qsort(). */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Add a zeroed element to an array that starts as NULL, and point to it. */
#define append(array, count) ((array) = grow(array, count, sizeof(*(array))), &(array)[(count)++])
void *grow(void *array, size_t count, size_t size);

/* Format a new string, with control characters and invalid UTF-8 replaced by '?'. */
char *plain_text(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
char *plain_text_v(const char *fmt, va_list args) __attribute__((format(printf, 1, 0)));

/* Whether any file matches a shell pattern. */
bool any_file(const char *pattern);

bool parse_pid(const char *text, pid_t *pid);

/* Report the option at which getopt_long() returned ':' or '?'. Returns EXIT_USAGE. */
int option_error(char **argv, int result);

#endif /* TOOLS_UTIL_H */
