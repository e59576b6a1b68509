// SPDX-License-Identifier: MIT
/* Checks Slingshot's cxi devices. libibverbs does not list them, so we look where libcxi does. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cause.h"
#include "base/proc.h"
#include "common/util.h"
#include "doctor.h"

#define USER_DEVICES "/sys/class/cxi_user/"

static void check_device(struct doctor *doctor, const char *name, struct survey *survey)
{
	struct report *report = &doctor->report;
	char path[PATH_MAX], link[16];
	int error;
	bool up;

	snprintf(path, sizeof(path), "/dev/%s", name);
	error = view_access(&doctor->view, path, R_OK | W_OK);
	if (error) {
		report_add(report, STATUS_FAIL, "rdma",
			   error == ENOENT ? "no-node" : "no-permission",
			   "%s cannot be opened (%s)", path, mrw_error_text(error));
		view_fix_node(&doctor->view, report, path, error);
		report_string(report, "device", name);
		survey->unopened++;
		return;
	}

	/* If the link's state cannot be read, assume that it is up. */
	snprintf(path, sizeof(path), USER_DEVICES "%s/device/properties/link", name);
	up = !mrw_read_field(path, "", link, sizeof(link)) || strcmp(link, "0") != 0;
	report_add(report, up ? STATUS_OK : STATUS_NOTE, "rdma", up ? "active" : "port-down",
		   "%s is %s (Slingshot); it is no verbs device, so no registration was tried",
		   name, up ? "active" : "down");
	report_string(report, "device", name);
	report_string(report, "link_layer", "Slingshot");
	survey->active += up;
}

void check_slingshot(struct doctor *doctor, struct survey *survey)
{
	struct report *report = &doctor->report;
	glob_t found;

	if (!glob(USER_DEVICES "cxi*", 0, NULL, &found)) {
		for (size_t i = 0; i < found.gl_pathc; i++)
			check_device(doctor, found.gl_pathv[i] + strlen(USER_DEVICES), survey);
		survey->devices += found.gl_pathc;
		globfree(&found);
	} else if (any_file("/sys/class/cxi/cxi*")) {
		report_add(report, STATUS_FAIL, "rdma", "no-uverbs",
			   "the kernel has a Slingshot device, but does not offer it to programs");
		report_fix(report, "As root:");
		report_fix_line(report, "modprobe cxi-user");
		survey->devices++;
		survey->unopened++;
	}
}
