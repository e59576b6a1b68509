// SPDX-License-Identifier: MIT
/*
 * mrwatch audit: puts the audit library in LD_PRELOAD, passes the options to it in variables, and
 * executes the user's command. The checking itself is in adapters/audit.
 */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings.h"
#include "common/commands.h"
#include "common/launch.h"
#include "common/static_program.h"

static const char help[] =
	"Usage: mrwatch audit [OPTION...] [--] COMMAND [ARGUMENT...]\n"
	"\n"
	"Run a verbs program with its own caches and hooks, and report each place where it\n"
	"posts a request with a stale key: one whose pages are no longer those at the address.\n"
	"\n"
	"  --revoke       end a remote key that has lost all its pages, so that peers get an\n"
	"                 error and not old bytes\n"
	"  --stop         end the process at its first stale key, before the request is posted\n"
	"  --status=N     exit with N after a stale key; if N is 0, keep the command's status\n"
	"  --json=FOLDER  also write a file of JSON there for each process\n"
	"\n"
	"A process that used a stale key exits with 99. Otherwise as for 'mrwatch run'.\n";

/*
 * Create the folder for --json, and put its absolute path in @folder, since the program may change
 * its working directory. Every rank runs this, so the folder may exist already.
 */
static bool prepare_folder(const char *name, char folder[PATH_MAX])
{
	char inside[PATH_MAX + 2];

	if ((!mkdir(name, 0777) || errno == EEXIST) && realpath(name, folder)) {
		snprintf(inside, sizeof(inside), "%s/.", folder);
		if (!access(inside, W_OK | X_OK))
			return true;
	}
	fprintf(stderr, "mrwatch audit: cannot write in the folder '%s': %s\n", name,
		strerror(errno));
	return false;
}

int cmd_audit(int argc, char **argv)
{
	static const struct option options[] = {
		{ "revoke", no_argument, NULL, 'r' },
		{ "stop", no_argument, NULL, 's' },
		{ "status", required_argument, NULL, 'e' },
		{ "json", required_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	const char *revoke = NULL, *stop = NULL, *status = NULL, *json = NULL;
	struct launch launch = { .tool = "audit" };
	char folder[PATH_MAX];
	int option;

	opterr = 0;
	for (int at = 1; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
	     at = optind) {
		switch (option) {
		case 'h':
			fputs(help, stdout);
			return 0;
		case 'r':
			revoke = "1";
			break;
		case 's':
			stop = "1";
			break;
		case 'e':
			status = optarg;
			break;
		case 'j':
			json = optarg;
			break;
		case ':':
			return usage_error("audit", "%s needs a value", argv[at]);
		default:
			return usage_error("audit", "unknown option '%s'", argv[at]);
		}
	}
	if (status && !mrw_parse_status(status, &(int){ 0 }))
		return usage_error("audit", "--status: '%s' is not a number from 0 to 255", status);
	if (!argv[optind])
		return usage_error("audit", "no command given");

	if (!launch_preloads(&launch, AUDIT_FILE) || (json && !prepare_folder(json, folder)))
		return EXIT_CANNOT_PREPARE;
	launch_sets(&launch, "MRWATCH_AUDIT_REVOKE", revoke);
	launch_sets(&launch, "MRWATCH_AUDIT_STOP", stop);
	launch_sets(&launch, "MRWATCH_AUDIT_STATUS", status);
	launch_sets(&launch, "MRWATCH_AUDIT_JSON", json ? folder : NULL);
	if (is_static_rdma_program(argv[optind]))
		mrw_log(MRW_LOG_WARN, "audit: nothing is checked: %s is statically linked",
			argv[optind]);
	launch_export(&launch);
	return launch_command(&launch, argv + optind);
}
