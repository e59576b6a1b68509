/* SPDX-License-Identifier: MIT */
/* Printing the variables of "mrwatch run" for a shell, a task prolog or a module file. */
#ifndef TOOLS_PRINT_ENV_H
#define TOOLS_PRINT_ENV_H

#include "common/launch.h"

#define FORMAT_NAMES "sh, csh, slurm or lmod"

struct format {
	const char *name;
	/* The output is saved in a file, so it must not depend on the present environment. */
	bool lasts;
	/* 0 for no limit. A format with a limit also forbids line breaks in a value. */
	size_t longest_line;
	void (*print)(const struct variable *variable, const char *value);
};

/* Returns the format called @name, or NULL. */
const struct format *find_format(const char *name);

/* If the format cannot express some value, prints only an error and returns false. */
bool print_env(const struct format *format, const struct launch *launch);

#endif /* TOOLS_PRINT_ENV_H */
