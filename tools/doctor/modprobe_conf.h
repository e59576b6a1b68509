/* SPDX-License-Identifier: MIT */
/* Reading modprobe's configuration. */
#ifndef TOOLS_MODPROBE_CONF_H
#define TOOLS_MODPROBE_CONF_H

#include <limits.h>
#include <stdbool.h>

/*
 * Whether modprobe refuses modules that SUSE does not support. @file receives the file that says
 * so.
 */
bool modprobe_refuses_unsupported(char file[PATH_MAX]);

#endif /* TOOLS_MODPROBE_CONF_H */
