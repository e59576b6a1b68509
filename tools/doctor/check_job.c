// SPDX-License-Identifier: MIT
/* Checks what an MPI job needs besides an RDMA device: the preload, and folders for its files. */
#include <errno.h>
#include <libgen.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "../../adapters/preload.h"
#include "base/cause.h"
#include "base/figures.h"
#include "base/limits.h"
#include "base/text.h"
#include "common/adapter_folder.h"
#include "doctor.h"

#define SHARED_MEMORY "/dev/shm"
/* The segment that Open MPI 4.1 makes for each rank. */
#define SHARED_BYTES_PER_RANK (4ULL << 20)

static void check_preload(struct report *report)
{
	const char *chosen = getenv("MRWATCH_ADAPTER_DIR");
	char folder[PATH_MAX] = "", path[PATH_MAX + sizeof(PRELOAD_FILE)];
	bool found = locate_adapter_folder(PRELOAD_FILE, folder);

	snprintf(path, sizeof(path), "%s/" PRELOAD_FILE, folder);
	if (found && !access(path, R_OK) && !strpbrk(folder, ": ")) {
		report_add(report, STATUS_OK, "preload", "found", "'mrwatch run' preloads %s",
			   path);
		report_string(report, "file", path);
	} else if (found && strpbrk(folder, ": ")) {
		report_add(report, STATUS_WARN, "preload", "bad-path",
			   "'mrwatch run' cannot start a job: LD_PRELOAD cannot hold '%s'", folder);
		report_fix(report, "Install mrwatch under a path that has no space or colon.");
	} else if (chosen && *chosen) {
		report_add(report, STATUS_WARN, "preload", "missing",
			   "'mrwatch run' cannot start a job: MRWATCH_ADAPTER_DIR is '%s', "
			   "which %s",
			   chosen, found ? "has no readable " PRELOAD_FILE : "cannot be found");
		report_fix(report, "Correct MRWATCH_ADAPTER_DIR, or unset it.");
	} else {
		report_add(report, STATUS_WARN, "preload", "missing",
			   "'mrwatch run' cannot start a job: " PRELOAD_FILE " is not installed");
		report_fix(report, "Install the package mrwatch-adapters, or set "
				   "MRWATCH_ADAPTER_DIR to the file's folder.");
	}
}

/* 0, or the errno that making a file in @folder would meet. */
static int why_unwritable(const char *folder)
{
	struct stat status;

	if (stat(folder, &status))
		return errno;
	if (!S_ISDIR(status.st_mode))
		return ENOTDIR;
	return eaccess(folder, W_OK | X_OK) ? errno : 0;
}

static uint64_t free_bytes(const char *folder)
{
	struct statvfs space;

	/* A file system with no size limit reports a total of 0 blocks. */
	if (statvfs(folder, &space) || !space.f_blocks)
		return MRW_UNLIMITED;
	return (uint64_t)space.f_bavail * space.f_frsize;
}

static unsigned int likely_ranks(void)
{
	cpu_set_t allowed;
	unsigned int cpus = sched_getaffinity(0, sizeof(allowed), &allowed) ? 1 :
									      CPU_COUNT(&allowed);

	return MAX(cpus, mrw_local_ranks());
}

static void check_shared_memory(struct report *report)
{
	uint64_t room = free_bytes(SHARED_MEMORY);
	unsigned int ranks = likely_ranks();
	int error = why_unwritable(SHARED_MEMORY);

	if (error) {
		report_add(report, STATUS_WARN, "shm", "unwritable",
			   "the ranks of a node cannot share memory in " SHARED_MEMORY " (%s)",
			   mrw_error_text(error));
		report_fix(report, "Mount a tmpfs there, with mode 1777.");
		return;
	}
	if (room < ranks * SHARED_BYTES_PER_RANK) {
		report_add(report, STATUS_WARN, "shm", "too-small",
			   SHARED_MEMORY " has %s free, and %u ranks take %s or more",
			   mrw_size_text(room), ranks,
			   mrw_size_text(ranks * SHARED_BYTES_PER_RANK));
		report_fix(report, "Remove what dead jobs left there, or enlarge it "
				   "(--shm-size for a container).");
	} else {
		report_add(report, STATUS_OK, "shm", "enough",
			   "free space in " SHARED_MEMORY ": %s", mrw_size_text(room));
	}
	report_number(report, "free", room);
}

/*
 * Open MPI creates a folder for each job under $TMPDIR, along with any missing parents. So it is
 * the nearest existing ancestor that must be writable.
 */
static void check_temporary_folder(struct report *report)
{
	const char *chosen = getenv("TMPDIR"), *folder = chosen && *chosen ? chosen : "/tmp";
	char path[PATH_MAX], *existing = path;
	int error;

	snprintf(path, sizeof(path), "%s", folder);
	while ((error = why_unwritable(existing)) == ENOENT && strlen(existing) > 1)
		existing = dirname(existing);
	if (!error && !free_bytes(existing))
		error = ENOSPC;
	if (!error)
		return;
	report_add(report, STATUS_WARN, "tmpdir", "unwritable",
		   "Open MPI cannot start, for it cannot make files in %s (%s)", folder,
		   mrw_error_text(error));
	report_string(report, "folder", folder);
	report_fix(report, "Set TMPDIR to a writable folder on this node.");
}

static void check_state_folder(struct report *report, const char *folder)
{
	int error = why_unwritable(folder);
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), "%s/" MRW_FIGURES_PREFIX "%u", folder, geteuid());
	if (error) {
		report_add(report, STATUS_WARN, "figures", "unwritable",
			   "'mrwatch stat' will show no stacks: jobs cannot write to %s (%s)",
			   folder, mrw_error_text(error));
		report_fix(report, "Set MRWATCH_STATE_DIR to a writable folder on this node.");
	} else if (!lstat(path, &status) &&
		   (!S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
		    status.st_nlink != 1 || status.st_mode & (S_IWGRP | S_IWOTH))) {
		report_add(report, STATUS_WARN, "figures", "foreign-file",
			   "'mrwatch stat' will show no stacks: %s is not this user's own file",
			   path);
		report_fix(report, "Remove it, as its owner or as root.");
	}
}

void check_job(struct doctor *doctor)
{
	check_preload(&doctor->report);
	check_shared_memory(&doctor->report);
	check_temporary_folder(&doctor->report);
	check_state_folder(&doctor->report, doctor->settings.state_dir);
}
