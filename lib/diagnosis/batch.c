// SPDX-License-Identifier: MIT
/*
 * The table of batch systems. Both "mrwatch doctor" and the line of a failed job take their advice
 * from it. docs/batch-systems.md says what each entry was checked against.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "diagnosis/batch.h"

/*
 * The commands that lift the limit under Grid Engine. A host's own execd_params replace the global
 * ones entirely, so the commands change every configuration that has that line, and keep its other
 * parameters. qconf takes the host's name from the file's name.
 */
static const char *const grid_engine_commands[] = {
	"(cd \"$(mktemp -d)\" && for host in global $(qconf -sconfl); do",
	"  SGE_SINGLE_LINE=1 qconf -sconf $host | sed -E -e 's/[SH]_MEMORYLOCKED=[^ ,;]*[,;]?//gI' \\",
	"    -e 's/^execd_params +(none *$)?/execd_params H_MEMORYLOCKED=infinity /I' >$host &&",
	"  qconf -Mconf $host",
	"done)",
	NULL,
};

static const struct mrw_batch_system systems[] = {
	{
		.name = "Slurm",
		.processes = "slurmd slurmstepd",
		.daemon = "slurmd",
		.pgrep = "-U root -x slurmd",
		.pam_switch = "UsePAM=1 in slurm.conf",
		.pam_service = "slurm",
		.drain = "scontrol update NodeName=NODE State=DRAIN Reason=memlock",
	},
	{
		.name = "Torque",
		.processes = "pbs_mom",
		.marker = "/var/spool/torque",
		.daemon = "pbs_mom",
		.pgrep = "-U root -x pbs_mom",
		.drain = "pbsnodes -o NODE",
	},
	{
		.name = "PBS",
		.processes = "pbs_mom",
		.daemon = "pbs_mom",
		.pgrep = "-U root -x pbs_mom",
		.limits_file = "$PBS_EXEC/lib/init.d/limits.pbs_mom",
		.limits_file_needs = ". \"${PBS_CONF_FILE:-/etc/pbs.conf}\"",
		.drain = "pbsnodes -o NODE",
	},
	{
		.name = "Grid Engine",
		.processes = "sge_execd sge_shepherd",
		.daemon = "sge_execd",
		.setting = "set 'execd_params H_MEMORYLOCKED=infinity' with 'qconf -mconf'",
		.setting_commands = grid_engine_commands,
	},
	{
		.name = "LSF",
		.processes = "sbatchd res",
		.daemon = "sbatchd",
		.pgrep = "-U root -x 'sbatchd|res'",
		.pam_switch = "USE_PAM_CREDS=y in lsb.queues or lsb.applications",
		.pam_service = "lsf",
		.drain = "badmin hclose NODE",
	},
	{
		.name = "HTCondor",
		.processes = "condor_master condor_startd condor_starter",
		.daemon = "condor_master",
		.pgrep = "-U root -x 'condor_master|condor_startd'",
		.drain = "condor_off -peaceful -daemon startd NODE",
	},
	{
		.name = "Flux",
		.processes = "flux-broker- flux-imp flux-shell",
		.daemon = "flux-broker",
		.pgrep = "-U flux -x 'flux-broker-[0-9]+'",
		.pam_switch = "pam-support = true for flux-imp",
		.pam_service = "flux",
		.drain = "flux resource drain NODE",
	},
	{
		.name = "PALS",
		.processes = "palsd",
		.daemon = "palsd",
		.pgrep = "-U root -x palsd",
		.pam_unknown = true,
		.drain = "pbsnodes -o NODE",
	},
};

const struct mrw_batch_system *mrw_batch_system_of(const char *process_name)
{
	const char *dash = strrchr(process_name, '-');
	char name[16];
	int len = sizeof(name);

	/* Flux ends a broker's name with its rank, as in "flux-broker-12". */
	if (dash && !dash[1 + strspn(dash + 1, "0123456789")])
		len = dash + 1 - process_name;
	snprintf(name, sizeof(name), "%.*s", len, process_name);

	for (size_t i = 0; i < sizeof(systems) / sizeof(systems[0]); i++)
		if (mrw_is_one_of(name, systems[i].processes) &&
		    (!systems[i].marker || !access(systems[i].marker, F_OK)))
			return &systems[i];
	return NULL;
}
