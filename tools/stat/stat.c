// SPDX-License-Identifier: MIT
/* mrwatch stat: what each process watches, and what each stack has registered. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/settings.h"
#include "common/commands.h"
#include "common/util.h"
#include "sample.h"

#define DEFAULT_INTERVAL 2.0
#define MAX_INTERVAL 86400

static const char help[] =
	"Usage: mrwatch stat [--pid N] [--all] [--json] [--watch[=SECONDS]]\n"
	"       mrwatch stat --job ID [--json] [--watch[=SECONDS]]\n"
	"       mrwatch stat --prometheus\n"
	"\n"
	"Shows what each process watches through /dev/mrwatch and /dev/kdreg2; the verdict\n"
	"and figures of each stack under 'mrwatch run', also in processes that were killed;\n"
	"and the node's totals. Only root sees the processes of other users.\n"
	"\n"
	"  --pid N            show only process N\n"
	"  --job ID           sum up the ranks of a batch job on this node, ended ones too\n"
	"  --all              also show processes that have exited\n"
	"  --json             print one line of JSON for each sample\n"
	"  --watch[=SECONDS]  repeat until interrupted, every 2 seconds by default\n"
	"  --prometheus       print the totals as metrics, for node_exporter\n";

struct options {
	struct view view;
	double interval; /* 0 for one sample */
	bool json;
	bool metrics;
	bool help;
};

static bool parse_interval(const char *text, double *interval)
{
	char *end;

	*interval = strtod(text, &end);
	return (!*end || !strcmp(end, "s")) && *interval > 0 && *interval <= MAX_INTERVAL;
}

static int parse_options(int argc, char **argv, struct options *options)
{
	static const struct option known[] = {
		{ "pid", required_argument, NULL, 'p' },
		/*
		 * Keep the abbreviations --p and --j, which --prometheus and --job make ambiguous.
		 */
		{ "p", required_argument, NULL, 'p' },
		{ "job", required_argument, NULL, 'b' },
		{ "j", no_argument, NULL, 'j' }, /* short for --json */
		{ "watch", optional_argument, NULL, 'w' },
		{ "all", no_argument, NULL, 'a' },
		{ "prometheus", no_argument, NULL, 'm' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL, 0, NULL, 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":h", known, NULL)) != -1) {
		const char *value = optarg;

		switch (option) {
		case 'p':
			if (!parse_pid(value, &options->view.pid))
				return usage_error(argv[0], "--pid '%s' is no process id", value);
			break;
		case 'w':
			/* getopt_long() takes only --watch=5, but people type --watch 5. */
			if (!value && optind < argc && *argv[optind] != '-')
				value = argv[optind++];
			options->interval = DEFAULT_INTERVAL;
			if (value && !parse_interval(value, &options->interval))
				return usage_error(argv[0], "--watch '%s' is no number of seconds",
						   value);
			break;
		case 'b':
			if (!value || !*value)
				return usage_error(argv[0], "--job needs a job's id");
			options->view.job = value;
			options->view.all = true;
			break;
		case 'a':
			options->view.all = true;
			break;
		case 'm':
			options->metrics = true;
			break;
		case 'j':
			options->json = true;
			break;
		case 'h':
			options->help = true;
			break;
		default:
			return option_error(argv, option);
		}
	}
	if (options->metrics &&
	    (options->json || options->interval || options->view.pid || options->view.all))
		return usage_error(argv[0], "--prometheus takes no other option");
	if (options->view.job && options->view.pid)
		return usage_error(argv[0], "--job and --pid cannot be combined");
	return optind < argc ? usage_error(argv[0], "unexpected argument '%s'", argv[optind]) : 0;
}

static bool has_record(const struct records *records, pid_t pid)
{
	for (size_t i = 0; i < records->count; i++)
		if (records->list[i].figures.pid == pid)
			return true;
	return false;
}

/*
 * Fail if the process of --pid has ended, unless --all is given and it left figures. Scripts rely
 * on that exit status to wait for a process.
 */
static int check_pid(const struct sample *sample, const struct view *view)
{
	bool recorded = has_record(&sample->records, view->pid);
	struct mrw_process process;

	if (!view->pid || mrw_read_process(view->pid, &process) || (view->all && recorded))
		return 0;
	return usage_error("stat", "process %d does not exist, or /proc hides it%s", view->pid,
			   recorded ? "; --all shows its last figures" : "");
}

static int show_job(const struct records *records, const char *job)
{
	if (print_summary(stdout, "", records, job))
		return 0;
	return usage_error("stat",
			   "no process of job '%s' has used RDMA under mrwatch on this node%s", job,
			   records->hidden_files ? ", but only root sees other users" : "");
}

static int show(const struct options *options, const char *state_dir)
{
	struct sample sample;
	int status;

	if (!sample_take(&sample, state_dir, options->view.all))
		return usage_error("stat", "cannot read /proc");
	status = check_pid(&sample, &options->view);
	if (!status && options->metrics)
		print_sample_metrics(&sample);
	else if (options->view.job && !options->json)
		status = show_job(&sample.records, options->view.job);
	else if (!status)
		(options->json ? print_sample_json : print_sample_text)(&sample, &options->view);
	sample_free(&sample);
	return status;
}

int cmd_stat(int argc, char **argv)
{
	struct options options = { 0 };
	int status = parse_options(argc, argv, &options);
	struct mrw_settings settings;
	struct timespec pause;

	if (status)
		return status;
	if (options.help) {
		fputs(help, stdout);
		return 0;
	}

	mrw_read_settings(&settings);
	pause.tv_sec = (time_t)options.interval;
	pause.tv_nsec = (long)((options.interval - pause.tv_sec) * 1e9);
	while (!(status = show(&options, settings.state_dir)) && options.interval &&
	       !fflush(stdout)) {
		nanosleep(&pause, NULL);
		if (!options.json)
			putchar('\n');
	}
	return status;
}
