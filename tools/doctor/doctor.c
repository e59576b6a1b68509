// SPDX-License-Identifier: MIT
/* mrwatch doctor: can this process register memory and cache it, and if not, why? */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/mrwatch.h>

#include "base/cause.h"
#include "base/text.h"
#include "common/commands.h"
#include "json/json.h"
#include "common/util.h"
#include "doctor.h"

static const char help[] =
	"Usage: mrwatch doctor [--pid N] [--need SIZE] [--verify] [--json | --brief]\n"
	"\n"
	"Checks the module, the RDMA devices, the limits and what else an MPI job needs\n"
	"to start, and says how to fix them.\n"
	"Run it the way that jobs run, since limits are inherited.\n"
	"\n"
	"  --pid N             examine process N: its limits, devices and variables\n"
	"  --need SIZE         fail unless SIZE more can be registered on each device\n"
	"                      (512M, 4GiB, unlimited)\n"
	"  --verify            move bytes on each device to prove that no key goes stale, and\n"
	"                      time a hit and a miss\n"
	"  --limits-conf FILE  read FILE in place of limits.conf and limits.d\n"
	"  --json              print one line of JSON\n"
	"  --brief             print one line that starts with the host name\n"
	"\n"
	"Exit status: 0 if no check fails, 1 if one does, 2 if nothing could be checked.\n";

struct options {
	pid_t pid;
	uint64_t need;
	const char *limits_conf;
	bool verify;
	bool json;
	bool brief;
	bool help;
};

static int parse_options(int argc, char **argv, struct options *options)
{
	static const struct option known[] = {
		{ "pid", required_argument, NULL, 'p' },
		{ "need", required_argument, NULL, 'n' },
		{ "limits-conf", required_argument, NULL, 'l' },
		{ "verify", no_argument, NULL, 'v' },
		{ "json", no_argument, NULL, 'j' },
		{ "brief", no_argument, NULL, 'b' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL, 0, NULL, 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":h", known, NULL)) != -1) {
		switch (option) {
		case 'p':
			if (!parse_pid(optarg, &options->pid))
				return usage_error(argv[0], "--pid '%s' is no process id", optarg);
			break;
		case 'n':
			if (!mrw_parse_size(optarg, &options->need) || !options->need)
				return usage_error(argv[0], "--need '%s' is no size such as 512M",
						   optarg);
			break;
		case 'l':
			options->limits_conf = optarg;
			break;
		case 'v':
			options->verify = true;
			break;
		case 'j':
			options->json = true;
			break;
		case 'b':
			options->brief = true;
			break;
		case 'h':
			options->help = true;
			break;
		default:
			return option_error(argv, option);
		}
	}
	if (optind < argc)
		return usage_error(argv[0], "unexpected argument '%s'", argv[optind]);
	if (options->json && options->brief)
		return usage_error(argv[0], "choose --json or --brief");
	return 0;
}

static void read_chain(struct doctor *doctor, pid_t pid)
{
	struct mrw_process process;

	while (pid && doctor->chain_length < MRW_MAX_ANCESTORS && mrw_read_process(pid, &process)) {
		*append(doctor->chain, doctor->chain_length) = process;
		pid = process.parent;
	}
}

/* Global, because the log's callback takes no context. */
static struct report *settings_report;

static void report_bad_setting(enum mrw_log_level level, const char *line)
{
	report_add(settings_report, STATUS_WARN, "settings", "ignored", "%s", line);
}

static void check_settings(struct doctor *doctor)
{
	settings_report = &doctor->report;
	mrw_set_log(MRW_LOG_WARN, report_bad_setting);
	mrw_read_settings(&doctor->settings);
	mrw_set_log(MRW_LOG_OFF, NULL);
	settings_report = NULL;

	if (doctor->settings.uncached) {
		report_add(&doctor->report, STATUS_WARN, "settings", "disabled",
			   "%s turns caching off", doctor->settings.uncached_by);
		report_fix(&doctor->report, "Unset %s.", doctor->settings.uncached_by);
	}
}

/*
 * Check the module on behalf of the examined process. With --pid, MRWATCH_DEVICE comes from that
 * process, and root must not open a path that another user chose. So we only test whether the
 * process has access to its path, and run the trial on /dev/mrwatch.
 */
static void check_module_in_view(struct doctor *doctor)
{
	const char *path = doctor->settings.device;
	struct report *report = &doctor->report;
	int error = 0;

	if (doctor->view.foreign) {
		if (!access(MRWATCH_DEVICE_PATH, F_OK))
			error = view_access(&doctor->view, path, R_OK | W_OK);
		doctor->settings.device = MRWATCH_DEVICE_PATH;
		unsetenv("MRWATCH_DEVICE");
	}
	if (!error) {
		check_module(doctor);
		return;
	}
	report_add(report, STATUS_FAIL, "module", error == ENOENT ? "no-device" : "no-permission",
		   "the module is loaded, but the process cannot open %s (%s)", path,
		   mrw_error_text(error));
	if (strcmp(path, MRWATCH_DEVICE_PATH) != 0)
		report_fix(report, "Correct its MRWATCH_DEVICE, or unset it.");
	else
		view_fix_node(&doctor->view, report, path, error);
}

static void print_json(const struct doctor *doctor)
{
	json_open(NULL, '{');
	json_string("version", MRW_VERSION_STRING);
	json_string("host", doctor->node.nodename);
	json_string("kernel", doctor->node.release);
	json_string("status", status_name(report_verdict(&doctor->report)));
	json_number("pid", doctor->chain->pid);
	json_bool("exempt", doctor->exempt);
	json_open("ancestry", '[');
	for (size_t i = 0; i < doctor->chain_length; i++) {
		json_open(NULL, '{');
		json_number("pid", doctor->chain[i].pid);
		json_string("name", doctor->chain[i].name);
		json_number("soft", doctor->chain[i].soft);
		json_number("hard", doctor->chain[i].hard);
		json_close('}');
	}
	json_close(']');
	report_print_json(&doctor->report);
	json_close('}');
}

/* The line has no pid in it, so nodes with the same fault differ only in their host names. */
static void print_brief(const struct doctor *doctor)
{
	printf("%s: %s; limit %s", doctor->node.nodename,
	       status_name(report_verdict(&doctor->report)), mrw_size_text(doctor->chain->soft));
	if (doctor->exempt)
		printf(" (exempt)");
	if (doctor->origin.pid && doctor->origin.pid != mrw_own_pid())
		printf(" from %s", doctor->origin.name);
	report_print_brief(&doctor->report);
	putchar('\n');
}

static void print_ancestry(const struct doctor *doctor)
{
	printf("\nLocked-memory limits, from the oldest ancestor down:\n%9s  %-11s %-11s %s\n",
	       "PID", "SOFT", "HARD", "NAME");
	for (size_t i = doctor->chain_length; i--;) {
		const struct mrw_process *process = &doctor->chain[i];

		printf("%9d  %-11s %-11s %s%s\n", process->pid, mrw_size_text(process->soft),
		       mrw_size_text(process->hard), process->name,
		       process->pid == doctor->origin.pid ? "  <- origin" : "");
	}
}

static void print_text(const struct doctor *doctor)
{
	static const char *const verdicts[] = {
		[STATUS_OK] = "All checks pass.",
		[STATUS_WARN] = "No check fails, but see the warnings.",
		[STATUS_FAIL] = "At least one check fails.",
	};

	printf("%s, Linux %s, process %d (%s)\n\n", doctor->node.nodename, doctor->node.release,
	       doctor->chain->pid, doctor->chain->name);
	report_print_text(&doctor->report);
	if (doctor->origin.pid)
		print_ancestry(doctor);
	printf("\n%s\n", verdicts[report_verdict(&doctor->report)]);
}

static int examine(struct doctor *doctor, const struct options *options)
{
	pid_t pid = options->pid ?: mrw_own_pid();
	int err;

	read_chain(doctor, pid);
	if (!doctor->chain_length)
		return usage_error("doctor", "process %d does not exist, or /proc hides it", pid);
	err = limits_conf_read(&doctor->conf, options->limits_conf, doctor->chain->uid);
	if (err)
		return usage_error("doctor", "cannot read %s: %s", options->limits_conf,
				   mrw_error_text(err));
	uname(&doctor->node);
	mrw_make_plain(doctor->node.nodename);

	if (pid != mrw_own_pid())
		view_open(&doctor->view, doctor->chain, &doctor->report);
	check_settings(doctor);
	check_module_in_view(doctor);
	check_limits(doctor);
	check_job(doctor);
	check_ways_in(doctor);
	check_rdma(doctor);

	if (options->json)
		print_json(doctor);
	else if (options->brief)
		print_brief(doctor);
	else
		print_text(doctor);
	return report_verdict(&doctor->report) == STATUS_FAIL;
}

int cmd_doctor(int argc, char **argv)
{
	struct options options = { 0 };
	struct doctor doctor = { 0 };
	int status = parse_options(argc, argv, &options);

	if (status)
		return status;
	if (options.help) {
		fputs(help, stdout);
		return 0;
	}
	doctor.need = options.need;
	doctor.verify = options.verify;
	status = examine(&doctor, &options);
	view_close(&doctor.view);
	limits_conf_free(&doctor.conf);
	report_free(&doctor.report);
	free(doctor.chain);
	return status;
}
