/* SPDX-License-Identifier: MIT */
/* Connecting a loopback's queue pairs on an iWARP device. */
#ifndef TOOLS_IWARP_H
#define TOOLS_IWARP_H

#include "common/loopback.h"

#define CONNECTION_MANAGER "/dev/infiniband/rdma_cm"

/*
 * In place of loopback_connect(). Returns -errno, or a descriptor that holds the connection: close
 * it before the loopback. Only @loop->qp may send first.
 */
int iwarp_connect(struct loopback *loop);

#endif /* TOOLS_IWARP_H */
