// SPDX-License-Identifier: MIT
/* Reports which process or setting a low locked-memory limit came from, and how to raise it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "diagnosis/origin.h"
#include "common/util.h"
#include "doctor.h"
#include "fix_daemon.h"
#include "pam_service.h"

static bool is_this_command(const struct mrw_process *process)
{
	return process->pid == mrw_own_pid();
}

/* Advice for a limit that a session got, or should have got, from limits.conf. */
static void fix_limits_conf(struct doctor *doctor, const struct mrw_origin *origin)
{
	const struct configured_limit *set = origin->soft ? &doctor->conf.soft : &doctor->conf.hard;
	struct report *report = &doctor->report;

	if (set->rank && set->bytes > origin->limit) {
		if (set->changed >= mrw_process_start_time(origin->process.pid))
			report_fix(report, "%s was changed after this session began. Log in again.",
				   set->place);
		else
			report_fix(report,
				   "%s allows more, but was not applied. Check that the service "
				   "uses PAM ('UsePAM yes' for sshd), then log in again.",
				   set->place);
	} else if (set->rank) {
		report_fix(report, "Change the value at %s to 'unlimited', then log in again.",
			   set->place);
	} else {
		report_fix(report, "Put this line in /etc/security/limits.d/90-memlock.conf "
				   "for pam_limits, then log in again:");
		report_fix_line(report, "%s - memlock unlimited",
				doctor->chain->uid ? "*" : "root");
	}
}

static void fix_login(struct doctor *doctor, const struct mrw_origin *origin)
{
	struct report *report = &doctor->report;

	report_string(report, "pam_service", origin->pam_service);
	if (pam_service_has_limits(origin->pam_service) == 0) {
		report_fix(report,
			   "/etc/pam.d/%s does not load pam_limits: add "
			   "'session required pam_limits.so' to it.",
			   origin->pam_service);
		if (doctor->conf.hard.rank && doctor->conf.hard.bytes > doctor->chain->hard) {
			report_fix(report, "Then log in again.");
			return;
		}
	}
	fix_limits_conf(doctor, origin);
}

/* The line of limits.conf that gives the job this limit if its batch system uses PAM, or NULL. */
static const char *line_for_batch_job(const struct doctor *doctor, const struct mrw_origin *origin)
{
	const struct configured_limit *set = origin->soft ? &doctor->conf.soft : &doctor->conf.hard;
	const char *service = origin->batch->pam_service;

	if (service && set->rank && set->bytes == origin->limit &&
	    pam_service_has_limits(service) > 0)
		return set->place;
	return NULL;
}

static void fix_batch_pam(struct doctor *doctor, const struct mrw_origin *origin)
{
	const struct mrw_batch_system *batch = origin->batch;
	const char *place = line_for_batch_job(doctor, origin);
	struct report *report = &doctor->report;

	report_string(report, "pam_service", batch->pam_service);
	report_fix(report, "With %s, %s applies limits.conf to each job, through /etc/pam.d/%s.",
		   batch->pam_switch, batch->name, batch->pam_service);
	if (place)
		report_fix(report,
			   "Change the value at %s to 'unlimited'. New jobs get it without a "
			   "restart.",
			   place);
	else
		report_fix(report,
			   "But nothing there gives this limit now, so the job may be older than a "
			   "change to that file or to the daemon. Try a new job.");
}

static void add_fix(struct doctor *doctor, const struct mrw_origin *origin)
{
	struct report *report = &doctor->report;

	switch (origin->kind) {
	case MRW_ORIGIN_BATCH_DAEMON:
		/*
		 * limits.conf may give the same low limit as the daemon. Then both must be raised.
		 */
		if (line_for_batch_job(doctor, origin))
			report_fix(report, "%s gives the same limit: change it to 'unlimited' too.",
				   line_for_batch_job(doctor, origin));
		fix_batch_daemon(report, origin);
		break;
	case MRW_ORIGIN_BATCH_PAM:
		fix_batch_pam(doctor, origin);
		break;
	case MRW_ORIGIN_SYSTEMD_UNIT:
	case MRW_ORIGIN_DAEMON:
		fix_daemon(report, origin);
		break;
	case MRW_ORIGIN_SLURM_PROPAGATION:
		report_fix(report,
			   "Unless the job script lowers it, submit with --propagate=NONE, or for "
			   "all jobs put this line in slurm.conf and run 'scontrol reconfigure':");
		report_fix_line(report, "PropagateResourceLimitsExcept=MEMLOCK");
		break;
	case MRW_ORIGIN_SYSTEMD_USER:
		report_fix(
			report,
			"Set LimitMEMLOCK=infinity with 'systemctl edit user@.service', and "
			"DefaultLimitMEMLOCK=infinity in /etc/systemd/user.conf. They take effect once "
			"all of the user's sessions have ended, which kills what runs in them.");
		break;
	case MRW_ORIGIN_LOGIN:
		fix_login(doctor, origin);
		break;
	case MRW_ORIGIN_PAST_LOGIN:
		if (!is_this_command(&origin->process))
			report_fix(
				report,
				"It keeps its limit until it is restarted, which may kill what it runs.");
		fix_limits_conf(doctor, origin);
		break;
	case MRW_ORIGIN_CONTAINER:
		report_fix(
			report,
			"Start the container with the option below (Docker, Podman). Under "
			"Kubernetes, set LimitMEMLOCK=infinity in the node's containerd or CRI-O "
			"unit, and drain the node before you restart that. Runtimes without a daemon "
			"pass on the limit of whatever starts them.");
		report_fix_line(report, "--ulimit memlock=-1:-1");
		break;
	case MRW_ORIGIN_PROCESS:
		report_fix(
			report,
			"One of the two set it. Remove the 'ulimit -l', prlimit or setrlimit() "
			"call from their scripts, shell profiles or configuration. That takes effect at "
			"a restart of %s, which may kill what it runs.",
			origin->process.name);
		break;
	case MRW_ORIGIN_HIDDEN:
		report_fix(report, "Run 'mrwatch doctor --pid %d' as root.",
			   is_this_command(&origin->process) ? origin->process.parent :
							       origin->process.pid);
		break;
	case MRW_ORIGIN_INIT:
		report_fix(report, "Raise the limit for the services that need it.");
		break;
	}
}

/*
 * Report a limit that was set as this command started, as by "prlimit --memlock=8M mrwatch doctor".
 * No ancestor has that limit, so the parent is named as the one that set it.
 */
static void report_launch(struct doctor *doctor, enum status status, struct mrw_origin *origin)
{
	const struct mrw_process *parent = &doctor->chain[1];

	report_add(&doctor->report, status, "origin", "process",
		   "the %s limit of %s was set when %s (pid %d) started this command; %s itself "
		   "has %s",
		   origin->soft ? "soft" : "hard", mrw_size_text(origin->limit), parent->name,
		   parent->pid, parent->name,
		   mrw_size_text(origin->soft ? parent->soft : parent->hard));
	report_fix(&doctor->report, "Remove the prlimit, 'ulimit -l' or setrlimit() call from the "
				    "command line, script or wrapper that starts jobs this way.");
	origin->process = *parent;
}

static void report_origin(struct doctor *doctor, enum status status,
			  const struct mrw_origin *origin)
{
	static const char *const codes[] = {
		[MRW_ORIGIN_BATCH_DAEMON] = "batch-daemon",
		[MRW_ORIGIN_BATCH_PAM] = "batch-pam",
		[MRW_ORIGIN_SLURM_PROPAGATION] = "slurm-propagation",
		[MRW_ORIGIN_SYSTEMD_UNIT] = "systemd-unit",
		[MRW_ORIGIN_SYSTEMD_USER] = "systemd-user",
		[MRW_ORIGIN_DAEMON] = "daemon",
		[MRW_ORIGIN_LOGIN] = "login",
		[MRW_ORIGIN_PAST_LOGIN] = "login",
		[MRW_ORIGIN_CONTAINER] = "container",
		[MRW_ORIGIN_PROCESS] = "process",
		[MRW_ORIGIN_HIDDEN] = "hidden",
		[MRW_ORIGIN_INIT] = "init",
	};
	bool self = is_this_command(&origin->process);
	char *who = self ? plain_text("whatever started this command") :
			   plain_text("%s (pid %d)", origin->process.name, origin->process.pid);

	report_add(&doctor->report, status, "origin", codes[origin->kind],
		   "the %s limit of %s comes from %s, %s", origin->soft ? "soft" : "hard",
		   mrw_size_text(origin->limit), who, origin->role);
	free(who);
	add_fix(doctor, origin);
}

void check_origin(struct doctor *doctor, enum status status, bool soft_only)
{
	struct report *report = &doctor->report;
	struct mrw_origin origin;

	mrw_trace_memlock(doctor->chain, soft_only, &origin);
	if (is_this_command(&origin.process) && doctor->chain_length > 1 &&
	    (origin.kind == MRW_ORIGIN_PROCESS || origin.kind == MRW_ORIGIN_DAEMON))
		report_launch(doctor, status, &origin);
	else
		report_origin(doctor, status, &origin);
	report_number(report, "pid", origin.process.pid);
	report_string(report, "name", origin.process.name);
	report_number(report, "limit", origin.limit);
	report_string(report, "type", soft_only ? "soft" : "hard");
	if (origin.batch)
		report_string(report, "batch_system", origin.batch->name);
	doctor->origin = origin.process;
}
