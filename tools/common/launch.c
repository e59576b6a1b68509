// SPDX-License-Identifier: MIT
/* Prepares the environment for "mrwatch run" and "mrwatch audit", and executes the command. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/lists.h"
#include "base/text.h"
#include "common/adapter_folder.h"
#include "common/launch.h"
#include "common/open_mpi.h"

/* A shell exits with the same statuses in these two cases. */
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

bool launch_preloads(struct launch *launch, const char *file)
{
	char folder[PATH_MAX] = "";
	bool found = locate_adapter_folder(file, folder);

	if (strpbrk(folder, PRELOAD_SEPARATORS)) {
		fprintf(stderr,
			"mrwatch %s: LD_PRELOAD cannot hold '%s', with its space or colon\n",
			launch->tool, folder);
		return false;
	}
	snprintf(launch->preload, sizeof(launch->preload), "%s/%s", folder, file);
	if (!found || access(launch->preload, R_OK)) {
		fprintf(stderr,
			"mrwatch %s: cannot find %s; set MRWATCH_ADAPTER_DIR to its folder\n",
			launch->tool, file);
		return false;
	}
	/*
	 * Our library goes last in LD_PRELOAD, because a preloaded allocator needs to be first. Our
	 * option goes first in ASAN_OPTIONS, where the last wins, so the user can override it.
	 */
	launch->variables[launch->count++] =
		(struct variable){ "LD_PRELOAD", launch->preload, LAST_IN_LIST };
	launch->variables[launch->count++] =
		(struct variable){ "ASAN_OPTIONS", ASAN_OPTION, FIRST_IN_LIST };
	return true;
}

void launch_sets(struct launch *launch, const char *name, const char *text)
{
	if (text)
		launch->variables[launch->count++] = (struct variable){ name, text, WHOLE };
}

char *value_of_variable(const struct variable *variable)
{
	char *value = mrw_list_with(variable->place == WHOLE ? NULL : getenv(variable->name),
				    variable->text, PRELOAD_SEPARATORS,
				    variable->place == FIRST_IN_LIST);

	if (!value)
		err(EXIT_CANNOT_PREPARE, "%s", variable->name);
	return value;
}

static void export(const char *name, char *value)
{
	if (!value || setenv(name, value, 1))
		err(EXIT_CANNOT_PREPARE, "%s", name);
	free(value);
}

void launch_export(const struct launch *launch)
{
	for (int i = 0; i < launch->count; i++)
		export(launch->variables[i].name, value_of_variable(&launch->variables[i]));
}

/*
 * If @command starts an Apptainer container, have it bind-mount the preload. Apptainer passes
 * LD_PRELOAD into the container, so the file must exist there under the same path.
 */
static void bind_into_container(const char *command, const char *preload)
{
	const char *name = getenv("SINGULARITY_BIND") && !getenv("APPTAINER_BIND") ?
				   "SINGULARITY_BIND" :
				   "APPTAINER_BIND";

	if ((mrw_is_one_of(basename(command), "apptainer singularity") ||
	     mrw_ends_with(command, ".sif")) &&
	    !strchr(preload, ','))
		export(name, mrw_list_with(getenv(name), preload, ",", false));
}

int launch_command(const struct launch *launch, char **argv)
{
	int error;

	if (launch->count) {
		for (char **word = argv; *word; word++)
			bind_into_container(*word, launch->preload);
		argv = forward_through_open_mpi(argv);
		mrw_lift_memlock();
	}
	execvp(*argv, argv);
	error = errno;
	fprintf(stderr, "mrwatch %s: %s: %s\n", launch->tool, *argv, strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}
