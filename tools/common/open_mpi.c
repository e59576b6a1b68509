// SPDX-License-Identifier: MIT
/*
 * Makes Open MPI's launcher pass our variables to the ranks on other nodes.
 *
 * Open MPI 4 accepts the names of such variables in -x options or in the parameter
 * mca_base_env_list, and refuses a job that uses both. So if the site or the user has set that
 * parameter, we add our names to it. Otherwise we add -x options.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/lists.h"
#include "base/proc.h"
#include "base/text.h"
#include "common/launch.h"
#include "common/open_mpi.h"
#include "common/programs.h"

#define LIST "mca_base_env_list"
#define MAX_NAMES 64

struct list {
	char *value;
	char separator[2];
	char **argument; /* where the command line gives it, if it does */
};

static void *checked(void *memory)
{
	if (!memory)
		err(EXIT_CANNOT_PREPARE, "cannot pass the settings to Open MPI");
	return memory;
}

static void set_value(struct list *list, char *value)
{
	free(list->value);
	list->value = checked(value);
}

static int collect_names(char **names)
{
	int count = 0;

	for (char **entry = environ; *entry && count < MAX_NAMES; entry++) {
		char *name = checked(strndup(*entry, strcspn(*entry, "=")));

		if (mrw_after_key(name, "MRWATCH_") ||
		    mrw_is_one_of(
			    name,
			    "LD_PRELOAD ASAN_OPTIONS VALGRIND_OPTS APPTAINER_BIND SINGULARITY_BIND"))
			names[count++] = name;
		else
			free(name);
	}
	return count;
}

/* Copy a value from ompi_info's output, without the quotes that it adds if there is a colon. */
static char *unquote(const char *value)
{
	size_t len = strcspn(value, "\n");
	bool quoted = memchr(value, ':', len) && len > 1 && value[0] == '"' &&
		      value[len - 1] == '"';

	return strndup(value + quoted, len - (quoted ? 2 : 0));
}

/* Ask ompi_info for the list, which may be set in the environment or in any of several files. */
static void ask_for_list(const char *ompi_info, struct list *list)
{
	FILE *output = read_from_program((char *[]){ (char *)ompi_info, "--parsable", "--level",
						     "9", "--param", "mca", "base", NULL });
	char *line = NULL;
	const char *value;

	while (output && getline(&line, &(size_t){ 0 }, output) > 0) {
		if ((value = mrw_after_key(line, "mca:mca:base:param:" LIST ":value:")))
			set_value(list, unquote(value));
		if ((value = mrw_after_key(line, "mca:mca:base:param:" LIST "_delimiter:value:")))
			*list->separator = value[*value == '"'];
		free(line);
		line = NULL;
	}
	free(line);
	if (output)
		fclose(output);
}

static void find_list_in_arguments(char **argv, struct list *list)
{
	for (; argv[0] && argv[1] && argv[2]; argv++) {
		if (!mrw_is_one_of(argv[0], "-mca --mca -gmca --gmca"))
			continue;
		if (!strcmp(argv[1], LIST)) {
			list->argument = &argv[2];
			set_value(list, strdup(argv[2]));
		} else if (!strcmp(argv[1], LIST "_delimiter")) {
			*list->separator = *argv[2];
		}
	}
}

static void join_list(struct list *list, char **names, int count)
{
	for (int i = 0; i < count; i++)
		set_value(list, mrw_list_with(list->value, names[i], list->separator, false));
	if (list->argument)
		*list->argument = list->value;
	else if (setenv("OMPI_MCA_" LIST, list->value, 1))
		checked(NULL);
}

/*
 * Return @argv with "-x NAME" added for each name. In "mpirun a : b" each program has its own
 * options, so they are added again after every colon.
 */
static char **with_options(char **argv, char **names, int count)
{
	size_t words = 0, programs = 1;
	char **longer, **next;

	for (; argv[words]; words++)
		programs += !strcmp(argv[words], ":");
	next = longer = checked(calloc(words + 1 + programs * 2 * count, sizeof(*longer)));
	for (char **word = argv; *word; word++) {
		*next++ = *word;
		for (int i = 0; i < count && (word == argv || !strcmp(*word, ":")); i++) {
			*next++ = "-x";
			*next++ = names[i];
		}
	}
	return longer;
}

char **forward_through_open_mpi(char **argv)
{
	char path[PATH_MAX], launcher[PATH_MAX + NAME_MAX];
	/* Static, because the arguments that we return may point to these strings. */
	static char *names[MAX_NAMES];
	static struct list list = { .separator = ";" };
	int count;

	if (!find_program(*argv, path) || !realpath(path, launcher) ||
	    !mrw_is_one_of(basename(launcher), "orterun mpirun prterun"))
		return argv;
	/* Other MPIs also have an mpirun. Open MPI's has ompi_info in the same folder. */
	strcpy(strrchr(launcher, '/'), "/ompi_info");
	if (access(launcher, X_OK))
		return argv;

	ask_for_list(launcher, &list);
	find_list_in_arguments(argv, &list);
	count = collect_names(names);
	if (!list.argument && !(list.value && *list.value))
		return with_options(argv, names, count);
	join_list(&list, names, count);
	return argv;
}
