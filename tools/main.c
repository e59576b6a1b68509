// SPDX-License-Identifier: MIT
/* The mrwatch command: runs the subcommand that its first argument names. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "common/commands.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "audit", cmd_audit, "run a verbs program, and report where it uses a stale key" },
	{ "doctor", cmd_doctor, "check this node and this process's limits, and give fixes" },
	{ "run", cmd_run, "run a command with its MPI stack on mrwatch" },
	{ "stat", cmd_stat, "show what each process watches and has registered" },
	{ NULL, NULL, NULL },
};

int usage_error(const char *command, const char *fmt, ...)
{
	const char *gap = *command ? " " : "";
	char text[512];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	mrw_make_plain(text);
	fprintf(stderr, "mrwatch%s%s: %s\nTry 'mrwatch%s%s --help'.\n", gap, command, text, gap,
		command);
	return EXIT_USAGE;
}

static void print_help(FILE *out)
{
	fputs("Usage: mrwatch COMMAND [OPTION...]\n\nCommands:\n", out);
	for (const struct command *command = commands; command->name; command++)
		fprintf(out, "  %-8s %s\n", command->name, command->summary);
	fputs("\n'mrwatch COMMAND --help' describes a command.\n"
	      "'mrwatch --version' prints the version.\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (mrw_is_one_of(argv[1], "--help -h help")) {
		print_help(stdout);
		return 0;
	}
	if (mrw_is_one_of(argv[1], "--version -V version")) {
		puts("mrwatch " MRW_VERSION_STRING);
		return 0;
	}
	for (const struct command *command = commands; command->name; command++)
		if (!strcmp(argv[1], command->name))
			return command->run(argc - 1, argv + 1);
	return usage_error("", "unknown command '%s'", argv[1]);
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if (fflush(stdout) || ferror(stdout)) {
		fputs("mrwatch: cannot write the output\n", stderr);
		return EXIT_USAGE;
	}
	return status;
}
