// SPDX-License-Identifier: MIT
/* Searches a service's file in /etc/pam.d, and the files that it includes, for pam_limits. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/proc.h"
#include "base/text.h"
#include "pam_service.h"

/* Bounds the recursion, in case files include each other. */
#define MAX_PAM_DEPTH 8

static int search_pam_file(const char *name, int depth)
{
	char path[PATH_MAX], first[32], second[256], third[256], *line;
	struct mrw_lines lines;
	bool found = false;

	snprintf(path, sizeof(path), "%s%s", *name == '/' ? "" : "/etc/pam.d/", name);
	if (depth > MAX_PAM_DEPTH)
		return -ELOOP;
	if (!mrw_lines_open(&lines, path))
		return -errno;
	while (!found && (line = mrw_lines_next(&lines))) {
		int count;

		line[strcspn(line, "#")] = '\0';
		count = sscanf(line, "%31s %255s %255s", first, second, third);
		if (count >= 2 && !strcmp(first, "@include"))
			found = search_pam_file(second, depth + 1) > 0;
		else if (count < 3 || !mrw_is_one_of(first, "session -session"))
			continue;
		else if (mrw_is_one_of(second, "include substack"))
			found = search_pam_file(third, depth + 1) > 0;
		else
			found = strstr(line, "pam_limits.so");
	}
	mrw_lines_close(&lines);
	return found;
}

int pam_service_has_limits(const char *service)
{
	return search_pam_file(service, 0);
}
