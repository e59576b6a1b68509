// SPDX-License-Identifier: MIT
/* Looks a program up in PATH, and runs a program to capture its output. */
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/programs.h"

bool find_program(const char *command, char path[PATH_MAX])
{
	const char *folder = getenv("PATH") ?: "/bin:/usr/bin";

	if (strchr(command, '/'))
		return snprintf(path, PATH_MAX, "%s", command) < PATH_MAX;
	for (;;) {
		int len = strcspn(folder, ":");

		snprintf(path, PATH_MAX, "%.*s%s%s", len, folder, len ? "/" : "", command);
		if (!access(path, X_OK))
			return true;
		if (!folder[len])
			return false;
		folder += len + 1;
	}
}

FILE *read_from_program(char *const *argv)
{
	FILE *output = fdopen(memfd_create("output", MFD_CLOEXEC), "r");
	posix_spawn_file_actions_t actions;
	pid_t child;

	if (!output)
		return NULL;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	if (!posix_spawn(&child, *argv, &actions, NULL, argv, environ))
		waitpid(child, NULL, 0);
	posix_spawn_file_actions_destroy(&actions);
	rewind(output);
	return output;
}
