/* SPDX-License-Identifier: MIT */
/* What each batch system does about the locked-memory limit of its jobs. */
#ifndef MRW_BATCH_H
#define MRW_BATCH_H

#include <stdbool.h>

/**
 * struct mrw_batch_system - one batch system; a member that does not apply is NULL
 * @name: as its users call it
 * @processes: the names of its processes on a compute node, as /proc has them, cut to 15 bytes
 * @marker: a file that exists only with this system, if a later entry has the same process names
 * @daemon: the process whose limit the jobs inherit
 * @pgrep: the arguments with which pgrep finds every process that will start new jobs
 * @limits_file: a script of its own that sets the daemon's limit, as a word for the shell
 * @limits_file_needs: a command that defines the variables in @limits_file
 * @setting: how to make the batch system set each job's limit itself, whatever the daemon's is
 * @setting_commands: the commands that do so, ending with NULL
 * @pam_switch: the setting with which it opens a PAM session for each job
 * @pam_service: the file in /etc/pam.d that it then follows
 * @pam_unknown: it is not known whether it uses PAM, so give no advice about limits.conf
 * @drain: the command that keeps new jobs off a node, and lets the running ones finish
 */
struct mrw_batch_system {
	const char *name;
	const char *processes;
	const char *marker;
	const char *daemon;
	const char *pgrep;
	const char *limits_file;
	const char *limits_file_needs;
	const char *setting;
	const char *const *setting_commands;
	const char *pam_switch;
	const char *pam_service;
	bool pam_unknown;
	const char *drain;
};

/* The batch system that has processes of this name, or NULL. */
const struct mrw_batch_system *mrw_batch_system_of(const char *process_name);

#endif /* MRW_BATCH_H */
