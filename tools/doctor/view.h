/* SPDX-License-Identifier: MIT */
/* What the process under examination can see and open. */
#ifndef TOOLS_VIEW_H
#define TOOLS_VIEW_H

#include "base/process.h"
#include "report.h"

struct view {
	bool foreign; /* another process's. If not, it is the caller's and the rest is unused */
	const struct mrw_process *process;
	int root; /* the process's root folder */
	int cgroup; /* cgroup.procs of the cgroup that has its device rules, or -1 */
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	size_t group_count;
};

/* Take on the variables of @process too, and report how much of its view could be had. */
void view_open(struct view *view, const struct mrw_process *process, struct report *report);
void view_close(struct view *view);

/* A variable of the process that this command does not take on. NULL if it is unset. */
const char *view_variable(const struct view *view, const char *name);

/* 0, or the errno that access() with this @mode would give the process. */
int view_access(const struct view *view, const char *path, int mode);

/* Add to the latest finding the fix for a device node that view_access() refused with @error. */
void view_fix_node(const struct view *view, struct report *report, const char *path, int error);

#endif /* TOOLS_VIEW_H */
