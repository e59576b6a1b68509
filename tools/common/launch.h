/* SPDX-License-Identifier: MIT */
/* Collecting the variables that preload one of our libraries, and executing a command with them. */
#ifndef TOOLS_LAUNCH_H
#define TOOLS_LAUNCH_H

#include <limits.h>
#include <stdbool.h>

#include "../../adapters/preload.h"

#define MAX_VARIABLES 8

/* A variable to set. @text replaces its value, or joins the list that it holds, as @place says. */
struct variable {
	const char *name;
	const char *text;
	enum {
		WHOLE,
		FIRST_IN_LIST,
		LAST_IN_LIST,
	} place;
};

struct launch {
	const char *tool; /* "run" or "audit", for messages */
	char preload[PATH_MAX + NAME_MAX];
	int count;
	struct variable variables[MAX_VARIABLES];
};

/* Add the variables that preload @file. Prints why and returns false if it cannot be preloaded. */
bool launch_preloads(struct launch *launch, const char *file);

/* Add the variable @name with the value @text. Does nothing if @text is NULL. */
void launch_sets(struct launch *launch, const char *name, const char *text);

/* Returns the variable's new value, merged with its present one. The caller frees it. */
char *value_of_variable(const struct variable *variable);

void launch_export(const struct launch *launch);

/* Execute @argv. Call launch_export() first. Returns only on failure, with an exit status. */
int launch_command(const struct launch *launch, char **argv);

#endif /* TOOLS_LAUNCH_H */
