/* SPDX-License-Identifier: MIT */
/* The fix for a low limit that a daemon passes on. */
#ifndef TOOLS_FIX_DAEMON_H
#define TOOLS_FIX_DAEMON_H

#include "diagnosis/origin.h"
#include "report.h"

/* Both functions add their fix to the latest finding in @report. */
void fix_daemon(struct report *report, const struct mrw_origin *origin);
void fix_batch_daemon(struct report *report, const struct mrw_origin *origin);

#endif /* TOOLS_FIX_DAEMON_H */
