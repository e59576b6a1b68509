// SPDX-License-Identifier: MIT
/* Finds the folder that holds the preload and the audit library. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/adapter_folder.h"

/* The search is relative to the executable, so it works in a build tree or a moved installation. */
bool locate_adapter_folder(const char *file, char folder[PATH_MAX])
{
	const char *chosen = getenv("MRWATCH_ADAPTER_DIR");
	char self[PATH_MAX], pattern[PATH_MAX + NAME_MAX];
	glob_t matches;
	bool found;

	if (chosen && *chosen)
		return realpath(chosen, folder);
	if (!realpath("/proc/self/exe", self))
		return false;
	*strrchr(self, '/') = '\0';
	snprintf(pattern, sizeof(pattern), "%s/../{lib,lib64,lib/*-linux-*}/%s", self, file);
	found = !glob(pattern, GLOB_BRACE | GLOB_NOESCAPE, NULL, &matches);
	if (found) {
		*strrchr(matches.gl_pathv[0], '/') = '\0';
		found = realpath(matches.gl_pathv[0], folder);
	}
	globfree(&matches);
	return found;
}
