/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SUPPORT_NUMA_BALANCING_H
#define SUPPORT_NUMA_BALANCING_H

#include "scene.h"

/* Until the scene ends. */
int start_numa_balancing(struct scene *scene);

#endif /* SUPPORT_NUMA_BALANCING_H */
