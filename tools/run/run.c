// SPDX-License-Identifier: MIT
/*
 * mrwatch run: puts the preload in LD_PRELOAD and executes the user's command. It does not look for
 * stacks: the preload does that in each process of the job.
 */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mrwatch/cause.h>
#include <mrwatch/monitor.h>

#include "base/job.h"
#include "base/lists.h"
#include "base/log.h"
#include "base/settings.h"
#include "common/commands.h"
#include "common/static_program.h"
#include "launcher.h"
#include "print_env.h"

static const char help[] =
	"Usage: mrwatch run [OPTION...] [--] COMMAND [ARGUMENT...]\n"
	"       mrwatch run [OPTION...] --print-env[=FORMAT]\n"
	"\n"
	"Run a command whose MPI, libfabric or UCX learns of mapping changes from mrwatch,\n"
	"and whose failed registrations are explained. Use it inside the launcher or\n"
	"around it.\n"
	"\n"
	"  --report      at the end, say whether each stack was protected, with its figures.\n"
	"                Around a launcher, one summary covers the ranks on this node\n"
	"  --keep-hooks  leave libfabric the memory monitor that it would have had\n"
	"  --strict      stop the job if a stack is known not to be protected\n"
	"  --print-env   print the settings, and run nothing. FORMAT is sh (the default), csh,\n"
	"                slurm for a task prolog, or lmod for a module file\n"
	"\n"
	"MRWATCH_OFF=1 turns all of this off, however it was turned on.\n"
	"Exits as the command does; or with 125 if the adapters cannot be set up or --strict\n"
	"stops the job, 126 if the command cannot be executed, and 127 if it is not found.\n";

/*
 * Warn if the command cannot be protected on this node. Returns false only under --strict, since
 * the launcher may run on a login node that has no need of the module.
 */
static bool check_node(const char *command)
{
	struct mrw_cause cause = { .size = sizeof(cause) };
	struct mrw_monitor *monitor = NULL;
	struct mrw_settings settings;
	char launch[256];

	mrw_log_for_node(true);
	mrw_read_settings(&settings);
	if (is_static_rdma_program(command))
		snprintf(cause.text, sizeof(cause.text), "%s is statically linked", command);
	else if (!settings.uncached && mrw_monitor_open(NULL, &monitor))
		mrw_last_cause(&cause);
	mrw_monitor_close(monitor);
	if (!*cause.text)
		return true;

	if (settings.run_strict) {
		fprintf(stderr, "mrwatch run: " STRICT_LINE "\n", cause.text);
		return false;
	}
	mrw_log(MRW_LOG_WARN, NO_MODULE_LINE, cause.text);
	/* Pass the job's name on, so that its ranks on this node do not repeat the warning. */
	mrw_launch_name(launch, sizeof(launch));
	return mrw_rank() || !setenv("MRWATCH_JOB", launch, 1);
}

static bool lacks_preload(void)
{
	return !strstr(getenv("LD_PRELOAD") ?: "", PRELOAD_FILE);
}

/*
 * If the command runs Valgrind, stop it from warning about our ioctls. Their numbers encode no
 * size, because each struct carries its own.
 */
static void quiet_valgrind(char **argv)
{
	char *options;

	while (*argv && strcmp(basename(*argv), "valgrind") != 0)
		argv++;
	options = *argv ? mrw_list_with(getenv("VALGRIND_OPTS"), "--sim-hints=lax-ioctls", " ",
					true) :
			  NULL;
	if (options)
		setenv("VALGRIND_OPTS", options, 1);
	free(options);
}

int cmd_run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "report", no_argument, NULL, 'r' }, { "keep-hooks", no_argument, NULL, 'k' },
		{ "strict", no_argument, NULL, 's' }, { "print-env", optional_argument, NULL, 'p' },
		{ "help", no_argument, NULL, 'h' },   { 0 },
	};
	bool report = false, keep_hooks = false, strict = false, sums_up;
	struct launch launch = { .tool = "run" };
	const struct format *format = NULL;
	int option;

	opterr = 0;
	for (int at = 1; (option = getopt_long(argc, argv, "+h", options, NULL)) != -1;
	     at = optind) {
		if (option == 'h') {
			fputs(help, stdout);
			return 0;
		}
		if (option == '?')
			return usage_error("run", "unknown option '%s'", argv[at]);
		if (option == 'p' && !(format = find_format(optarg ?: "sh")))
			return usage_error("run", "--print-env: '%s' is not " FORMAT_NAMES, optarg);
		report |= option == 'r';
		keep_hooks |= option == 'k';
		strict |= option == 's';
	}
	argv += optind;
	if (format && *argv)
		return usage_error("run", "--print-env takes no command");
	if (!format && !*argv)
		return usage_error("run", "no command given");

	if (mrw_is_switched_off() && !(format && format->lasts))
		return format ? 0 : launch_command(&launch, argv);
	if (!launch_preloads(&launch, PRELOAD_FILE))
		return EXIT_CANNOT_PREPARE;
	launch_sets(&launch, "MRWATCH_REPORT", report ? "1" : NULL);
	launch_sets(&launch, "MRWATCH_KEEP_HOOKS", keep_hooks ? "1" : NULL);
	launch_sets(&launch, "MRWATCH_RUN_STRICT", strict ? "1" : NULL);
	if (format)
		return print_env(format, &launch) ? 0 : EXIT_CANNOT_PREPARE;
	if (mrw_rank() && lacks_preload() && !runs_a_launcher(argv))
		launch_sets(&launch, IN_RANK_VARIABLE, "1");
	quiet_valgrind(argv);
	launch_export(&launch);
	sums_up = report && runs_a_launcher(argv);
	if (sums_up)
		name_the_job();
	if (!check_node(*argv))
		return EXIT_CANNOT_PREPARE;
	return (sums_up ? launch_and_sum_up : launch_command)(&launch, argv);
}
