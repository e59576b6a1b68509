/* SPDX-License-Identifier: MIT */
/* What /proc tells any user about any process. */
#ifndef MRW_PROCESS_H
#define MRW_PROCESS_H

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

/* The most steps in a walk up a process's ancestors. A reused pid could otherwise make it loop. */
#define MRW_MAX_ANCESTORS 1024

struct mrw_process {
	pid_t pid;
	pid_t thread; /* from mrw_live_thread() */
	pid_t parent; /* 0 if there is none in this PID namespace */
	uid_t uid;
	char name[64]; /* plain text */
	uint64_t soft; /* RLIMIT_MEMLOCK in bytes, or MRW_UNLIMITED */
	uint64_t hard;
	uint64_t pinned;
	uint64_t cap_effective;
	uint64_t cap_permitted;
	uint64_t cap_bounding;
	bool nested; /* in a PID namespace below that of /proc */
};

/* The caller's pid as /proc knows it. */
pid_t mrw_own_pid(void);

/*
 * The id under which /proc shows the memory, descriptors and cgroups of a process:
 * @pid, or that of another thread once the main one has exited.
 */
pid_t mrw_live_thread(pid_t pid);

/* False if the process is gone or hidden. */
bool mrw_read_process(pid_t pid, struct mrw_process *process);

/* The next process of the user @uid in @proc, which is /proc as opendir() gave it. */
bool mrw_next_process(DIR *proc, uid_t uid, struct mrw_process *process);

/* When the process started, or 0. */
time_t mrw_process_start_time(pid_t pid);

/* The systemd service or scope that holds the process, and whether a user's manager runs it. */
bool mrw_process_unit(pid_t pid, char *unit, size_t size, bool *of_user);

#endif /* MRW_PROCESS_H */
