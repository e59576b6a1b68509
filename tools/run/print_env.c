// SPDX-License-Identifier: MIT
/* mrwatch run --print-env: prints the variables for sh, csh, a Slurm task prolog or Lmod. */
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "print_env.h"

/* Slurm reads what a task prolog prints into a buffer of 4,096 bytes. */
#define LONGEST_FOR_SLURM 4000

/* Print @value in single quotes. Characters in @special are escaped outside the quotes. */
static void print_quoted(const char *value, const char *special)
{
	putchar('\'');
	for (; *value; value++)
		printf(strchr(special, *value) ? "'\\%c'" : "%c", *value);
	putchar('\'');
}

static void print_for_sh(const struct variable *variable, const char *value)
{
	printf("export %s=", variable->name);
	print_quoted(value, "'");
	putchar('\n');
}

/* The semicolon is needed because eval joins the lines into one. */
static void print_for_csh(const struct variable *variable, const char *value)
{
	printf("setenv %s ", variable->name);
	print_quoted(value, "'!\\");
	puts(";");
}

/* Slurm takes the rest of the line as it is, quotes and all. */
static void print_for_slurm(const struct variable *variable, const char *value)
{
	printf("export %s=%s\n", variable->name, value);
}

static void print_for_lmod(const struct variable *variable, const char *value)
{
	static const char *const functions[] = {
		[WHOLE] = "setenv",
		[FIRST_IN_LIST] = "prepend_path",
		[LAST_IN_LIST] = "append_path",
	};

	printf("%s(\"%s\", \"", functions[variable->place], variable->name);
	for (const char *at = variable->text; *at; at++) {
		unsigned char c = *at;

		printf(iscntrl(c) || c == '"' || c == '\\' ? "\\%03d" : "%c", c);
	}
	puts("\")");
}

const struct format *find_format(const char *name)
{
	static const struct format formats[] = {
		{ "sh", false, 0, print_for_sh },
		{ "csh", false, SIZE_MAX, print_for_csh },
		{ "slurm", false, LONGEST_FOR_SLURM, print_for_slurm },
		{ "lmod", true, 0, print_for_lmod },
	};

	for (size_t i = 0; i < sizeof(formats) / sizeof(*formats); i++)
		if (mrw_is_one_of(name, formats[i].name))
			return &formats[i];
	return NULL;
}

static bool can_carry(const struct format *format, const char *name, const char *value)
{
	bool too_long = strlen(name) + strlen(value) > format->longest_line;

	if (!format->longest_line || (!too_long && !strchr(value, '\n')))
		return true;
	fprintf(stderr, "mrwatch run: the format %s cannot carry %s, which %s\n", format->name,
		name, too_long ? "is too long" : "has a line break");
	return false;
}

bool print_env(const struct format *format, const struct launch *launch)
{
	char *values[MAX_VARIABLES];
	int count = launch->count;
	bool possible = true;

	for (int i = 0; i < count; i++) {
		values[i] = value_of_variable(&launch->variables[i]);
		possible &= can_carry(format, launch->variables[i].name, values[i]);
	}
	for (int i = 0; i < count; i++) {
		if (possible)
			format->print(&launch->variables[i], values[i]);
		free(values[i]);
	}
	return possible;
}
