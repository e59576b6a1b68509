// SPDX-License-Identifier: MIT
/*
 * Reports how mrwatch gets into a job: by the preload, linking, libfabric's plug-in or a patched
 * stack (docs/ways-in.md). With --pid we read the libraries that the process has mapped. Without it
 * we search the folders from which the caller's next job would load them.
 */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../adapters/preload.h"
#include "base/proc.h"
#include "base/text.h"
#include "common/util.h"
#include "doctor.h"

#define SYSTEM_FOLDERS "/usr/local/lib64:/usr/local/lib:/usr/lib64:/usr/lib/*-linux-gnu"
/* A patched stack imports this function. Imported names are near the start of a library's file. */
#define MARK_OF_THE_PATCH "mrw_monitor_open"
#define BYTES_TO_SEARCH (1 << 20)

static const char *variable(const struct doctor *doctor, const char *name)
{
	return view_variable(&doctor->view, name) ?: "";
}

/*
 * Returns the first file whose name begins with @name in the colon-separated @folders, or NULL. The
 * caller frees it.
 */
static char *find_in_folders(const char *folders, const char *name)
{
	char *found = NULL;

	for (; !found && *folders; folders += !!*folders) {
		char pattern[PATH_MAX];
		int len = (int)strcspn(folders, ":");
		glob_t matches;

		snprintf(pattern, sizeof(pattern), "%.*s/%s*", len, folders, name);
		if (len && !glob(pattern, 0, NULL, &matches)) {
			found = strdup(*matches.gl_pathv);
			globfree(&matches);
		}
		folders += len;
	}
	return found;
}

/*
 * Returns the path of the library @name that the examined process has mapped or, without --pid,
 * that a job would load. NULL if there is none. The caller frees it.
 */
static char *find_library(const struct doctor *doctor, const char *name)
{
	pid_t thread = doctor->chain->thread;
	const char *line, *path;
	struct mrw_lines maps;
	char *found = NULL;

	if (!doctor->view.foreign)
		return find_in_folders(variable(doctor, "LD_LIBRARY_PATH"), name) ?:
			       find_in_folders(SYSTEM_FOLDERS, name);
	if (!mrw_lines_open(&maps, mrw_proc_path(thread, "maps")))
		return NULL;
	while (!found && (line = mrw_lines_next(&maps)))
		if ((path = strchr(line, '/')) && mrw_after_key(basename(path), name))
			found = strdup(path);
	mrw_lines_close(&maps);
	return found;
}

/* Returns a path by which we reach the examined process's @path. The next call overwrites it. */
static const char *in_view(const struct doctor *doctor, const char *path)
{
	static char whole[PATH_MAX + MRW_PROC_PATH_SIZE];

	snprintf(whole, sizeof(whole), "%s%s",
		 doctor->view.foreign ? mrw_proc_path(doctor->chain->thread, "root") : "", path);
	return whole;
}

/* The library may belong to another user, so we search its bytes and never load it. */
static bool is_patched(const char *path)
{
	static char head[BYTES_TO_SEARCH];
	struct stat status;
	ssize_t len;
	int fd;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return false;
	len = read(fd, head, sizeof(head));
	close(fd);
	return len > 0 && memmem(head, len, MARK_OF_THE_PATCH, sizeof(MARK_OF_THE_PATCH));
}

static bool check_patch(struct doctor *doctor, const char *library)
{
	bool patched = library && is_patched(in_view(doctor, library));

	if (patched) {
		report_add(&doctor->report, STATUS_OK, "way-in", "patch",
			   "%s was built with mrwatch's patch", library);
		report_string(&doctor->report, "file", library);
	}
	return patched;
}

static bool finds_plug_in(const struct doctor *doctor, const char *libfabric)
{
	const char *folders = variable(doctor, "FI_PROVIDER_PATH");
	char own[PATH_MAX], *found;
	bool exists;

	if (!libfabric)
		return false;
	snprintf(own, sizeof(own), "%.*s/libfabric", (int)(strrchr(libfabric, '/') - libfabric),
		 libfabric);
	found = find_in_folders(*folders ? folders : own, "libmrwatch-fi.so");
	exists = found && !access(found, R_OK);
	free(found);
	return exists;
}

static bool check_library(struct doctor *doctor, const char *libfabric)
{
	struct report *report = &doctor->report;
	char *loaded = doctor->view.foreign ? find_library(doctor, "libmrwatch-preload.") : NULL;
	bool possible = loaded || !doctor->view.foreign;
	size_t findings = report->count;

	if (mrw_is_switched_off())
		possible = false;
	if (possible && strstr(variable(doctor, "LD_PRELOAD"), PRELOAD_FILE))
		report_add(report, STATUS_OK, "way-in", "preload", "LD_PRELOAD has the preload");
	if (possible && finds_plug_in(doctor, libfabric))
		report_add(report, STATUS_OK, "way-in", "plug-in", "libfabric loads the plug-in");
	if (possible && loaded && report->count == findings)
		report_add(report, STATUS_OK, "way-in", "linked",
			   "the program is linked with mrwatch-mpi");
	free(loaded);
	return report->count > findings;
}

/*
 * Warn of variables that turn a stack's hooks off, which also turns its cache off. A site may have
 * them in a saved copy of what "mrwatch run --print-env" printed in release 0.1.
 */
static void check_hooks_are_on(struct doctor *doctor)
{
	static const char *const settings[][2] = {
		{ "FI_MR_CACHE_MONITOR", "disabled" },
		{ "UCX_MEM_MMAP_HOOK_MODE", "none" },
		{ "OMPI_MCA_memory", "^patcher" },
	};

	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++) {
		if (!mrw_is_one_of(variable(doctor, settings[i][0]), settings[i][1]))
			continue;
		report_add(&doctor->report, STATUS_WARN, "hooks", "off",
			   "%s=%s turns a stack's hooks off, and with them its cache",
			   settings[i][0], settings[i][1]);
		report_string(&doctor->report, "variable", settings[i][0]);
		report_fix(
			&doctor->report,
			"Remove it from the job script, prolog or module file. If that came from "
			"'mrwatch run --print-env', print the settings again.");
	}
}

void check_ways_in(struct doctor *doctor)
{
	char *libfabric = find_library(doctor, "libfabric.so."),
	     *ucx = find_library(doctor, "libucs.so.");
	bool any = check_library(doctor, libfabric);

	any |= check_patch(doctor, libfabric);
	any |= check_patch(doctor, ucx);
	if (!any)
		report_add(&doctor->report, STATUS_NOTE, "way-in", "none",
			   mrw_is_switched_off() ?
				   "MRWATCH_OFF is set, so jobs run as without mrwatch" :
			   doctor->view.foreign ?
				   "the process has no preload, plug-in or patched stack" :
				   "nothing turns protection on here; start a job by "
				   "'mrwatch run', or link it with mrwatch-mpi");
	check_hooks_are_on(doctor);
	free(libfabric);
	free(ucx);
}
