/* SPDX-License-Identifier: MIT */
/* What launchers and batch systems tell a process about its job. */
#ifndef MRW_JOB_H
#define MRW_JOB_H

#include <stddef.h>
#include <stdint.h>

/* The rank of this process, or NULL if no launcher started it. */
const char *mrw_rank(void);

/* The batch system's id of the job, or NULL. */
const char *mrw_batch_job(void);

/* A name that the ranks of one launch have in common, and no other process on the node. */
void mrw_launch_name(char *name, size_t size);
uint64_t mrw_launch_hash(void);

#endif /* MRW_JOB_H */
