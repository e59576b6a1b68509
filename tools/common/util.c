// SPDX-License-Identifier: MIT
/* Helpers that the subcommands share: growing arrays, safe strings and option errors. */
#include <getopt.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "common/commands.h"
#include "common/util.h"

static void __attribute__((noreturn)) out_of_memory(void)
{
	fputs("mrwatch: out of memory\n", stderr);
	exit(EXIT_USAGE);
}

void *grow(void *array, size_t count, size_t size)
{
	/*
	 * The capacity doubles each time, so the array is full when @count is 0 or a power of two.
	 */
	if (!(count & (count - 1)))
		array = reallocarray(array, count ? 2 * count : 1, size);
	if (!array)
		out_of_memory();
	memset((char *)array + count * size, 0, size);
	return array;
}

char *plain_text_v(const char *fmt, va_list args)
{
	char *text;

	if (vasprintf(&text, fmt, args) < 0)
		out_of_memory();
	mrw_make_plain(text);
	return text;
}

char *plain_text(const char *fmt, ...)
{
	va_list args;
	char *text;

	va_start(args, fmt);
	text = plain_text_v(fmt, args);
	va_end(args);
	return text;
}

bool any_file(const char *pattern)
{
	glob_t found;

	if (glob(pattern, GLOB_NOSORT, NULL, &found))
		return false;
	globfree(&found);
	return true;
}

bool parse_pid(const char *text, pid_t *pid)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (*end || value <= 0 || value > INT_MAX)
		return false;
	*pid = value;
	return true;
}

int option_error(char **argv, int result)
{
	if (result == ':')
		return usage_error(argv[0], "%s needs a value", argv[optind - 1]);
	if (optopt && strncmp(argv[optind - 1], "--", 2) != 0)
		return usage_error(argv[0], "unknown option '-%c'", optopt);
	return usage_error(argv[0], "unknown option '%s'", argv[optind - 1]);
}
