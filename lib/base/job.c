// SPDX-License-Identifier: MIT
/* Finding a process's rank, job and launch in the variables that launchers set. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/job.h"
#include "base/text.h"

static const char *first_set(const char *const *names)
{
	for (; *names; names++) {
		const char *value = secure_getenv(*names);

		if (value && *value)
			return value;
	}
	return NULL;
}

#define FIRST_SET(...) first_set((const char *const[]){ __VA_ARGS__, NULL })

const char *mrw_rank(void)
{
	return FIRST_SET("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID",
			 "SLURM_PROCID");
}

const char *mrw_batch_job(void)
{
	return FIRST_SET("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID");
}

void mrw_launch_name(char *name, size_t size)
{
	const char *launch = FIRST_SET("MRWATCH_JOB", "PMIX_NAMESPACE", "PALS_APID");
	const char *step = FIRST_SET("SLURM_STEP_ID");

	if (launch)
		snprintf(name, size, "%s", launch);
	else if (step && mrw_batch_job())
		snprintf(name, size, "%s.%s", mrw_batch_job(), step);
	else
		/*
		 * Hydra sets no name for a launch, but its ranks on a node are the children of one
		 * proxy.
		 */
		snprintf(name, size, "pid%d", mrw_rank() ? getppid() : getpid());
}

uint64_t mrw_launch_hash(void)
{
	char name[256];

	mrw_launch_name(name, sizeof(name));
	return mrw_hash_text(name);
}
