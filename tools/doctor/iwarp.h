/* SPDX-License-Identifier: MIT */
/* Connecting a loopback's queue pairs on an iWARP device. */
#ifndef TOOLS_IWARP_H
#define TOOLS_IWARP_H

#include "common/loopback.h"

#define CONNECTION_MANAGER "/dev/infiniband/rdma_cm"

/*
 * Use this instead of loopback_connect() on iWARP. Returns -errno, or a descriptor that keeps the
 * connection open, which the caller closes before the loopback. The first message must be sent by
 * @loop->qp.
 */
int iwarp_connect(struct loopback *loop);

#endif /* TOOLS_IWARP_H */
