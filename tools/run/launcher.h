/* SPDX-License-Identifier: MIT */
/* Running a launcher as a child, so that "mrwatch run --report" can summarise its job. */
#ifndef TOOLS_LAUNCHER_H
#define TOOLS_LAUNCHER_H

#include "common/launch.h"

/* Whether the command is mpirun, srun or the like, perhaps behind env or time. */
bool runs_a_launcher(char **argv);

/* Set MRWATCH_JOB to a unique name, by which the summary finds this job's ranks. */
void name_the_job(void);

/*
 * Run launch_command() in a child, wait for it, and print the summary. Returns the child's exit
 * status, or dies of the signal that killed it.
 */
int launch_and_sum_up(const struct launch *launch, char **argv);

#endif /* TOOLS_LAUNCHER_H */
