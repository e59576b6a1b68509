// SPDX-License-Identifier: MIT
/*
 * Finds out which files and devices the examined process can see and open.
 *
 * doctor does not enter the process's mount namespace. That may be another user's container, and
 * root would then load its libraries and run its programs. Instead a short-lived child takes on the
 * process's root folder, cgroup, user and groups, calls access(), and exits.
 */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/limits.h"
#include "base/proc.h"
#include "common/util.h"
#include "view.h"

/*
 * Whether to copy @variable from the examined process into our own environment. We copy only what
 * the checks read, because a variable such as LD_PRELOAD would let that process run code as us.
 */
static bool is_read_by_a_check(const char *variable)
{
	static const char *const prefixes[] = {
		"MRWATCH_",   "TMPDIR=",   "LOCAL_WORLD_SIZE=",
		"OMPI_COMM_", "MV2_COMM_", "MPI_LOCAL",
		"PALS_",      "PMI_",	   "SLURM_",
	};

	for (size_t i = 0; i < sizeof(prefixes) / sizeof(prefixes[0]); i++)
		if (mrw_after_key(variable, prefixes[i]))
			return strchr(variable, '=');
	return false;
}

/* The examined process's remaining variables, which only view_variable() reads. */
static char **other_variables;
static size_t other_count;

const char *view_variable(const struct view *view, const char *name)
{
	size_t len = strlen(name);

	for (size_t i = 0; i < other_count; i++)
		if (!strncmp(other_variables[i], name, len) && other_variables[i][len] == '=')
			return other_variables[i] + len + 1;
	return view->foreign ? NULL : getenv(name);
}

static void take_variables(FILE *file)
{
	/* Static, because they stay the environment until the command exits. */
	static char **variables;
	static size_t count;
	char *variable = NULL;
	size_t size;

	for (char **own = environ; *own; own++)
		if (!is_read_by_a_check(*own))
			*append(variables, count) = *own;
	while (getdelim(&variable, &size, '\0', file) > 0) {
		if (is_read_by_a_check(variable))
			*append(variables, count) = variable;
		else
			*append(other_variables, other_count) = variable;
		variable = NULL;
	}
	free(variable);
	*append(variables, count) = NULL;
	environ = variables;
}

/* The Uid and Gid lines each have four ids. File access is checked against the last. */
static void read_credentials(struct view *view, FILE *status)
{
	char *line = NULL;
	size_t size;

	while (getline(&line, &size, status) > 0) {
		const char *list = mrw_after_key(line, "Groups:");
		unsigned int group;
		int len;

		sscanf(line, "Uid: %*u %*u %*u %u", &view->uid);
		sscanf(line, "Gid: %*u %*u %*u %u", &view->gid);
		for (; list && sscanf(list, "%u%n", &group, &len) == 1; list += len)
			*append(view->groups, view->group_count) = group;
	}
	free(line);
}

/*
 * Open cgroup.procs of the cgroup that restricts the process's devices, for the child to join.
 * Returns false if that cgroup differs from ours and cannot be joined.
 */
static bool open_cgroup(struct view *view)
{
	char theirs[MRW_CGROUP_PATH_SIZE], ours[MRW_CGROUP_PATH_SIZE], file[MRW_CGROUP_FILE_SIZE];
	uint64_t frozen;

	if (!mrw_cgroup_path(view->process->thread, "devices", theirs) ||
	    !mrw_cgroup_path(0, "devices", ours) || !strcmp(theirs, ours))
		return true;
	/* A suspended job's cgroup is frozen, and a child that joined it would freeze too. */
	snprintf(file, sizeof(file), "%s/cgroup.events", theirs);
	if (mrw_read_number(file, "frozen", &frozen) && frozen)
		return false;
	snprintf(file, sizeof(file), "%s/cgroup.procs", theirs);
	view->cgroup = open(file, O_WRONLY | O_CLOEXEC);
	return view->cgroup >= 0;
}

static void report_view(struct view *view, struct report *report)
{
	pid_t pid = view->process->pid;

	if (!view->foreign) {
		report_add(report, STATUS_WARN, "view", "hidden",
			   "process %d is closed to this user, so the devices and variables below "
			   "are this command's own",
			   pid);
		report_fix(report, "Run this as root.");
	} else if (geteuid()) {
		report_add(
			report, STATUS_NOTE, "view", "partial",
			"the device nodes and variables are those of process %d, but only root can "
			"take on its groups and its cgroup's rules for devices",
			pid);
	} else if (!open_cgroup(view)) {
		report_add(
			report, STATUS_NOTE, "view", "partial",
			"the device nodes, groups and variables are those of process %d, but its "
			"cgroup is frozen or read-only, so its rules for devices were not tried",
			pid);
	} else {
		report_add(report, STATUS_OK, "view", "whole",
			   "the device nodes, groups and variables are those of process %d", pid);
	}
}

void view_open(struct view *view, const struct mrw_process *process, struct report *report)
{
	FILE *variables = fopen(mrw_proc_path(process->thread, "environ"), "re");
	FILE *status = fopen(mrw_proc_path(process->thread, "status"), "re");

	*view = (struct view){ .process = process, .cgroup = -1 };
	view->root = open(mrw_proc_path(process->thread, "root"), O_PATH | O_CLOEXEC);
	view->foreign = variables && status && view->root >= 0;
	if (view->foreign) {
		take_variables(variables);
		read_credentials(view, status);
		/* We may have inherited SIG_IGN, under which waitpid() gives no exit status. */
		signal(SIGCHLD, SIG_DFL);
	} else if (view->root >= 0) {
		close(view->root);
	}
	if (variables)
		fclose(variables);
	if (status)
		fclose(status);
	report_view(view, report);
}

void view_close(struct view *view)
{
	if (!view->foreign)
		return;
	close(view->root);
	if (view->cgroup >= 0)
		close(view->cgroup);
	free(view->groups);
}

static bool overrides_modes(const struct mrw_process *process)
{
	return process->cap_effective & 1ULL << CAP_DAC_OVERRIDE &&
	       mrw_in_initial_user_namespace(process->thread);
}

static int access_in_child(const struct view *view, const char *path, int mode)
{
	bool keeps_root = overrides_modes(view->process);

	/* If the cgroup is gone, the process has ended. ENOENT would suggest a missing file. */
	if (view->cgroup >= 0 && write(view->cgroup, "0", 1) < 0)
		return ESRCH;
	if (fchdir(view->root))
		return errno;
	/*
	 * chroot() only makes absolute symbolic links resolve correctly, so we can do without it.
	 */
	if (!geteuid() && chroot(".") && errno != EPERM)
		return errno;
	if (!geteuid() && !keeps_root &&
	    (setgroups(view->group_count, view->groups) || setgid(view->gid) || setuid(view->uid)))
		return errno;
	return access(path + strspn(path, "/"), mode) ? errno : 0;
}

int view_access(const struct view *view, const char *path, int mode)
{
	pid_t child;
	int status;

	if (!view->foreign)
		return eaccess(path, mode) ? errno : 0;
	child = fork();
	if (!child)
		_exit(access_in_child(view, path, mode));
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

void view_fix_node(const struct view *view, struct report *report, const char *path, int error)
{
	char unit[256];
	bool of_user;

	if (error == ENOENT && view->foreign) {
		if (!mrw_process_unit(view->process->thread, unit, sizeof(unit), &of_user) ||
		    !strstr(unit, ".service"))
			strcpy(unit, "a systemd service");
		report_fix(report,
			   "The process has a /dev of its own. For %s, set PrivateDevices=no; that "
			   "takes a restart, which kills what it runs. For a container, pass the "
			   "device in (--device %s).",
			   unit, path);
	} else if (error == ENOENT) {
		report_fix(report, "Pass it into the container (--device %s).", path);
	} else if (error == EPERM) {
		report_fix(report,
			   "The cgroup's list of devices forbids it. Add it there: --device %s for "
			   "a container, 'DeviceAllow=%s rw' for a systemd service.",
			   path, path);
	} else if (error == EACCES) {
		report_fix(report,
			   "Give this user read and write access to %s in a udev rule, or through "
			   "its group. A process keeps the groups that it started with.",
			   path);
	} else {
		report_fix(report, "See the kernel log.");
	}
}
