/* SPDX-License-Identifier: MIT */
/* The fix for a low limit that a daemon passes on. */
#ifndef TOOLS_FIX_DAEMON_H
#define TOOLS_FIX_DAEMON_H

#include "diagnosis/origin.h"
#include "report.h"

/* Both add to the latest finding. */
void fix_daemon(struct report *report, const struct mrw_origin *origin);
void fix_batch_daemon(struct report *report, const struct mrw_origin *origin);

#endif /* TOOLS_FIX_DAEMON_H */
