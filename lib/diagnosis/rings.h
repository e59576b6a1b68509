/* SPDX-License-Identifier: MIT */
/* The locked-memory limit as io_uring applies it. */
#ifndef MRW_RINGS_H
#define MRW_RINGS_H

#include "diagnosis/blame.h"

/* Set @cause, if this process has a ring and its user's buffers leave no room for the request. */
bool mrw_explain_rings(struct mrw_cause *cause, const struct mrw_failure *failure);

#endif /* MRW_RINGS_H */
