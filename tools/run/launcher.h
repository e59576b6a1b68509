/* SPDX-License-Identifier: MIT */
/* "mrwatch run --report" around a launcher, which waits for the job and sums it up. */
#ifndef TOOLS_LAUNCHER_H
#define TOOLS_LAUNCHER_H

#include "common/launch.h"

/* Whether the command is mpirun, srun or the like, perhaps behind env or time. */
bool runs_a_launcher(char **argv);

/* Sets MRWATCH_JOB, by which the summary will know the ranks. */
void name_the_job(void);

/* Like launch_command(), but in a child. This process then ends as that one did. */
int launch_and_sum_up(const struct launch *launch, char **argv);

#endif /* TOOLS_LAUNCHER_H */
