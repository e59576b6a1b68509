/* SPDX-License-Identifier: MIT */
/* A view is the files, devices and variables that the process examined by doctor can see. */
#ifndef TOOLS_VIEW_H
#define TOOLS_VIEW_H

#include "base/process.h"
#include "report.h"

struct view {
	/*
	 * True for another process's view. If false, we use our own and the other members are
	 * unused.
	 */
	bool foreign;
	const struct mrw_process *process;
	int root; /* the process's root folder */
	int cgroup; /* cgroup.procs of the cgroup that has its device rules, or -1 */
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	size_t group_count;
};

/*
 * Open the view of @process, and copy the variables that the checks read into our environment. Adds
 * a finding that says how much of the view we were allowed to take on.
 */
void view_open(struct view *view, const struct mrw_process *process, struct report *report);
void view_close(struct view *view);

/* Returns a variable of the process that view_open() does not copy, or NULL if it is unset. */
const char *view_variable(const struct view *view, const char *name);

/* 0, or the errno that access() with this @mode would give the process. */
int view_access(const struct view *view, const char *path, int mode);

/* Add to the latest finding the fix for a device node that view_access() refused with @error. */
void view_fix_node(const struct view *view, struct report *report, const char *path, int error);

#endif /* TOOLS_VIEW_H */
