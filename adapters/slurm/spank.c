// SPDX-License-Identifier: MIT
/*
 * The SPANK plug-in that gives Slurm the option --mrwatch=on|off|strict|audit. The site sets the
 * default in plugstack.conf.
 *
 * All the work is done in the task's own process, just before it executes the program. No callback
 * reports a failure to slurmd, so nothing that goes wrong here can drain a node.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/lists.h"
#include "base/proc.h"
#include "base/text.h"
#include "preload.h"

#pragma GCC visibility push(default)
#include <slurm/spank.h>
SPANK_PLUGIN(mrwatch, 1)
#pragma GCC visibility pop

#define MODES "on, off, strict or audit"
/* Linux does not accept a longer variable than this. */
#define VALUE_SIZE (128 << 10)
/*
 * This variable lists what the plug-in has set. A job step inherits the settings of its batch
 * script, and uses the list to undo them before it applies its own choice.
 */
#define SET_BY_US "MRWATCH_SET_BY_SLURM"

enum mode {
	UNCHOSEN,
	OFF,
	ON,
	STRICT,
	AUDIT,
};

static enum mode chosen;

static enum mode parse_mode(const char *text)
{
	static const char *const names[] = {
		[OFF] = "off no 0",
		[ON] = "on yes 1",
		[STRICT] = "strict",
		[AUDIT] = "audit",
	};

	for (enum mode mode = OFF; mode <= AUDIT; mode++)
		if (mrw_is_one_of(text, names[mode]))
			return mode;
	return UNCHOSEN;
}

static int take_option(int unused, const char *text, int remote)
{
	chosen = parse_mode(text ?: "");
	if (chosen || remote)
		return 0;
	slurm_error("--mrwatch: '%s' is not " MODES, text ?: "");
	return -1;
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	static struct spank_option option = {
		.name = "mrwatch",
		.arginfo = "on|off|strict|audit",
		.usage = "keep RDMA registration caches from going stale, or report where they do",
		.has_arg = 1,
		.cb = take_option,
	};

	spank_option_register(spank, &option);
	return 0;
}

static enum mode site_default(int argc, char **argv)
{
	enum mode mode = UNCHOSEN;

	for (int i = 0; i < argc; i++) {
		const char *text = mrw_after_key(argv[i], "default=");

		if (text && parse_mode(text))
			mode = parse_mode(text);
		else
			slurm_error(
				"mrwatch: ignoring '%s' in plugstack.conf: expected default= and " MODES,
				argv[i]);
	}
	return mode;
}

/* Returns the job's variable @name, or "". The next call overwrites the result. */
static const char *get(spank_t spank, const char *name)
{
	static char value[VALUE_SIZE];

	return spank_getenv(spank, name, value, sizeof(value)) == ESPANK_SUCCESS ? value : "";
}

/* Set the job's variable @name, or unset it if @value is empty. Frees @value. */
static bool set(spank_t spank, const char *name, char *value)
{
	bool done = value && (*value ? spank_setenv(spank, name, value, 1) :
				       spank_unsetenv(spank, name)) == ESPANK_SUCCESS;

	free(value);
	return done;
}

static bool note(spank_t spank, const char *what)
{
	return set(spank, SET_BY_US, mrw_list_with(get(spank, SET_BY_US), what, ":", false));
}

static bool is_on(spank_t spank, const char *name)
{
	return mrw_is_one_of(get(spank, name), MRW_WORDS_FOR_ON);
}

static bool turn_on(spank_t spank, const char *name)
{
	return is_on(spank, name) || (set(spank, name, strdup("1")) && note(spank, name));
}

static void undo_earlier_choice(spank_t spank)
{
	char *earlier = strdup(get(spank, SET_BY_US)), *rest = earlier;

	for (char *what; (what = strsep(&rest, ":"));) {
		if (*what == '/')
			set(spank, "LD_PRELOAD",
			    mrw_list_without(get(spank, "LD_PRELOAD"), what, PRELOAD_SEPARATORS));
		else if (mrw_after_key(what, "MRWATCH_"))
			spank_unsetenv(spank, what);
	}
	spank_unsetenv(spank, SET_BY_US);
	free(earlier);
}

/* The preloads are in the folder above the plug-in's. */
static bool preload(spank_t spank, const char *file)
{
	char path[PATH_MAX + NAME_MAX], *folder_end;
	Dl_info self;

	if (!dladdr(&chosen, &self) || !realpath(self.dli_fname, path))
		return false;
	*strrchr(path, '/') = '\0';
	folder_end = strrchr(path, '/') ?: path;
	snprintf(folder_end, NAME_MAX, "/%s", file);
	if (strpbrk(path, PRELOAD_SEPARATORS) || access(path, R_OK))
		return false;
	return set(spank, "ASAN_OPTIONS",
		   mrw_list_with(get(spank, "ASAN_OPTIONS"), ASAN_OPTION, PRELOAD_SEPARATORS,
				 true)) &&
	       note(spank, path) &&
	       set(spank, "LD_PRELOAD",
		   mrw_list_with(get(spank, "LD_PRELOAD"), path, PRELOAD_SEPARATORS, false));
}

/* Only the first task of a node need say what all of them would. */
static bool speaks_for_node(spank_t spank)
{
	int task = 0;

	spank_get_item(spank, S_TASK_ID, &task);
	return !task;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	const char *file;
	enum mode mode;

	undo_earlier_choice(spank);
	if (chosen == OFF)
		turn_on(spank, "MRWATCH_OFF");
	else if (chosen)
		spank_unsetenv(spank, "MRWATCH_OFF");
	mode = is_on(spank, "MRWATCH_OFF") ? OFF : chosen ?: site_default(argc, argv);
	if (mode <= OFF)
		return 0;

	/*
	 * A job that gets mrwatch only by the site's default runs with --keep-hooks. Its stacks
	 * then keep all their own hooks, so it can be no worse off than without mrwatch.
	 */
	file = mode == AUDIT ? AUDIT_FILE : PRELOAD_FILE;
	if ((chosen || mode == AUDIT || turn_on(spank, "MRWATCH_KEEP_HOOKS")) &&
	    (mode != STRICT || turn_on(spank, "MRWATCH_RUN_STRICT")) && preload(spank, file))
		return 0;
	if (mode == STRICT || speaks_for_node(spank))
		slurm_error(
			"mrwatch: cannot preload %s from the folder above the plug-in's, so the job %s",
			file, mode == STRICT ? "stops, as strict asks" : "runs without it");
	if (mode == STRICT)
		_exit(EXIT_CANNOT_PREPARE);
	return 0;
}
