// SPDX-License-Identifier: MIT
/* Reads the setting allow_unsupported_modules from modprobe.d, as SUSE's modprobe does. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "base/proc.h"
#include "modprobe_conf.h"

/* A file hides those of the same name in later folders. The rest apply in order of name. */
#define CONF_FILES "/{etc,run,usr/local/lib,usr/lib,lib}/modprobe.d/*.conf"

static bool is_hidden(const glob_t *files, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (!strcmp(basename(files->gl_pathv[i]), basename(files->gl_pathv[index])))
			return true;
	return false;
}

/* Set @refuses from the file at @path. Returns false if the file does not have the setting. */
static bool read_refusal(const char *path, bool *refuses)
{
	struct mrw_lines lines;
	const char *line;
	bool found = false;
	char value[8];

	if (!mrw_lines_open(&lines, path))
		return false;
	while ((line = mrw_lines_next(&lines))) {
		if (sscanf(line, " allow_unsupported_modules %7s", value) == 1) {
			*refuses = !strcmp(value, "0");
			found = true;
		}
	}
	mrw_lines_close(&lines);
	return found;
}

bool modprobe_refuses_unsupported(char file[PATH_MAX])
{
	bool refuses = false;
	glob_t files;

	*file = '\0';
	if (glob(CONF_FILES, GLOB_BRACE, NULL, &files))
		return false;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		const char *path = files.gl_pathv[i];

		if (!is_hidden(&files, i) && strcmp(basename(path), basename(file)) > 0 &&
		    read_refusal(path, &refuses))
			snprintf(file, PATH_MAX, "%s", path);
	}
	globfree(&files);
	return refuses;
}
