/* SPDX-License-Identifier: MIT */
/* What doctor tries on each RDMA device, under the limits of the process that it examines. */
#ifndef TOOLS_TRIAL_H
#define TOOLS_TRIAL_H

#include <infiniband/verbs.h>

#include "doctor.h"

/* Take on that process's limit, as far as allowed, and its lack of a capability. For good. */
void imitate_process(const struct doctor *doctor);

/* True if it worked. @access receives the widest access that the device grants. */
bool try_registration(struct doctor *doctor, struct ibv_pd *pd, unsigned int *access);
bool try_queues(struct doctor *doctor, struct ibv_pd *pd);
bool takes_dmabuf(struct ibv_pd *pd);

/* Changes mappings under a cache, moves bytes to see that its keys follow, and times it. */
void verify_device(struct doctor *doctor, struct ibv_pd *pd, unsigned int access);

#endif /* TOOLS_TRIAL_H */
