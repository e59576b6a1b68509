/* SPDX-License-Identifier: MIT */
/* Finding and running other programs. */
#ifndef TOOLS_PROGRAMS_H
#define TOOLS_PROGRAMS_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

/* Set @path to the file that execvp() would run for @command. Returns false if PATH has none. */
bool find_program(const char *command, char path[PATH_MAX]);

/* Run @argv and wait for it to exit. Returns a file that holds its standard output, or NULL. */
FILE *read_from_program(char *const *argv);

#endif /* TOOLS_PROGRAMS_H */
