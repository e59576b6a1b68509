/* SPDX-License-Identifier: MIT */
/* What doctor tries on each RDMA device, under the limits of the process that it examines. */
#ifndef TOOLS_TRIAL_H
#define TOOLS_TRIAL_H

#include <infiniband/verbs.h>

#include "doctor.h"

/*
 * Give ourselves the examined process's locked-memory limit, as far as we are allowed to, and drop
 * CAP_IPC_LOCK unless that process is exempt from the limit. This is never undone.
 */
void imitate_process(const struct doctor *doctor);

/* Returns true if a buffer could be registered. @access receives the widest access that worked. */
bool try_registration(struct doctor *doctor, struct ibv_pd *pd, unsigned int *access);
bool try_queues(struct doctor *doctor, struct ibv_pd *pd);
bool takes_dmabuf(struct ibv_pd *pd);

/* Run --verify on one device (verify.c), and time a hit and a miss. */
void verify_device(struct doctor *doctor, struct ibv_pd *pd, unsigned int access);

#endif /* TOOLS_TRIAL_H */
