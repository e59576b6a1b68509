// SPDX-License-Identifier: MIT
/* Parsing the MRWATCH_* variables, and warning of bad values and misspelt names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <unistd.h>

#include <linux/mrwatch.h>

#include "base/limits.h"
#include "base/text.h"
#include "base/log.h"
#include "base/settings.h"

#define PREFIX "MRWATCH_"
#define NAME_SIZE 48
#define MAX_TYPOS 3
#define WORDS_FOR_OFF "0 n no off false"

/* Every variable of the project, including those that other parts read. */
static const char *const known_names[] = {
	"MRWATCH_ADAPTER_DIR",	"MRWATCH_AUDIT_JSON",	"MRWATCH_AUDIT_REVOKE",
	"MRWATCH_AUDIT_STATUS", "MRWATCH_AUDIT_STOP",	"MRWATCH_DEVICE",
	"MRWATCH_IN_RANK",	"MRWATCH_JOB",		"MRWATCH_KEEP_HOOKS",
	"MRWATCH_LOCAL_RANKS",	"MRWATCH_LOG",		"MRWATCH_MAX_BYTES",
	"MRWATCH_MAX_REGIONS",	"MRWATCH_MERGE",	"MRWATCH_MODE",
	"MRWATCH_OFF",		"MRWATCH_REAPER",	"MRWATCH_REPORT",
	"MRWATCH_RUN_STRICT",	"MRWATCH_SET_BY_SLURM", "MRWATCH_STATE_DIR",
	"MRWATCH_STRICT",
};

/* The edit distance from @typed to @known, ignoring the case of @typed. */
static unsigned int distance(const char *typed, const char *known)
{
	unsigned int row[NAME_SIZE], len = strlen(known);

	for (unsigned int j = 0; j <= len; j++)
		row[j] = j;
	for (; *typed; typed++) {
		int c = *typed >= 'a' && *typed <= 'z' ? *typed - 'a' + 'A' : *typed;
		unsigned int diagonal = row[0]++;

		for (unsigned int j = 1; j <= len; j++) {
			unsigned int replaced = diagonal + (c != known[j - 1]);

			diagonal = row[j];
			row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[len];
}

static void check_name(const char *name)
{
	unsigned int fewest = MAX_TYPOS + 1;
	const char *nearest = NULL;

	for (size_t i = 0; i < sizeof(known_names) / sizeof(known_names[0]); i++) {
		unsigned int typos;

		if (!strcmp(name, known_names[i]))
			return;
		typos = distance(name, known_names[i]);
		if (typos < fewest) {
			fewest = typos;
			nearest = known_names[i];
		}
	}
	if (nearest)
		mrw_log(MRW_LOG_WARN, "ignoring %s, which is not a setting; did you mean %s?", name,
			nearest);
	else
		mrw_log(MRW_LOG_WARN, "ignoring %s, which is not a setting", name);
}

static void check_names(void)
{
	if (getauxval(AT_SECURE) || !environ)
		return;
	for (char **entry = environ; *entry; entry++) {
		char name[NAME_SIZE];

		if (strncasecmp(*entry, PREFIX, strlen(PREFIX)) != 0)
			continue;
		snprintf(name, sizeof(name), "%.*s", (int)strcspn(*entry, "="), *entry);
		check_name(name);
	}
}

/* An empty variable counts as unset. */
static const char *value_of(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

static void reject(const char *name, const char *value, const char *expected)
{
	mrw_log(MRW_LOG_WARN, "ignoring %s='%.80s': expected %s", name, value, expected);
}

static bool is_on(const char *name)
{
	return mrw_is_one_of(value_of(name) ?: "", MRW_WORDS_FOR_ON);
}

static bool read_switch(const char *name, bool unset)
{
	const char *value = value_of(name);

	if (!value)
		return unset;
	if (is_on(name))
		return true;
	if (mrw_is_one_of(value, WORDS_FOR_OFF))
		return false;
	reject(name, value, "1 or 0 (yes or no, on or off)");
	return unset;
}

static uint64_t read_limit(struct mrw_settings *settings, const char *name,
			   bool (*parse)(const char *, uint64_t *), const char *expected)
{
	const char *value = value_of(name);
	uint64_t limit = 0;

	if (!value)
		return 0;
	if (!parse(value, &limit))
		reject(name, value, expected);
	else if (!limit)
		settings->uncached_by = name;
	return limit;
}

const char *mrw_state_dir(void)
{
	const char *value = value_of("MRWATCH_STATE_DIR");

	/* Accept only an absolute path, because processes differ in their working directory. */
	return value && *value == '/' ? value : "/dev/shm";
}

bool mrw_report_is_wanted(void)
{
	return is_on("MRWATCH_REPORT");
}

bool mrw_is_switched_off(void)
{
	return is_on("MRWATCH_OFF");
}

static const char *device_path(void)
{
	return value_of("MRWATCH_DEVICE") ?: MRWATCH_DEVICE_PATH;
}

static void read_max_bytes(struct mrw_settings *settings)
{
	const char *name = "MRWATCH_MAX_BYTES";

	settings->max_bytes = read_limit(settings, name, mrw_parse_size,
					 "a size such as 512M or 2GiB, or unlimited");
	if (settings->max_bytes && settings->max_bytes < (uint64_t)getpagesize())
		mrw_log(MRW_LOG_WARN,
			"%s is %s, less than a page, so nothing can be cached; "
			"give it a unit, as in 512M",
			name, mrw_size_text(settings->max_bytes));
}

static void read_mode(struct mrw_settings *settings)
{
	const char *name = "MRWATCH_MODE", *value = value_of(name);

	if (!value || mrw_is_one_of(value, "kernel"))
		return;
	if (mrw_is_one_of(value, "uncached"))
		settings->uncached_by = name;
	else
		reject(name, value, "kernel or uncached");
}

bool mrw_parse_status(const char *text, int *status)
{
	uint64_t number;

	if (!mrw_parse_count(text, &number) || number > UINT8_MAX)
		return false;
	*status = (int)number;
	return true;
}

static int read_audit_status(void)
{
	const char *name = "MRWATCH_AUDIT_STATUS", *value = value_of(name);
	int status = MRW_AUDIT_STATUS;

	if (value && !mrw_parse_status(value, &status))
		reject(name, value, "a number from 0 to 255");
	return status;
}

/* Warns of bad values in the variables that are read elsewhere, by code that must not log. */
static void check_other_values(void)
{
	const char *value;
	uint64_t ranks;

	read_switch("MRWATCH_OFF", false);
	value = value_of("MRWATCH_LOG");
	if (value && mrw_parse_log_level(value) < 0)
		reject("MRWATCH_LOG", value, "off, warn, info or debug");

	value = value_of("MRWATCH_STATE_DIR");
	if (value && value != mrw_state_dir())
		reject("MRWATCH_STATE_DIR", value, "a folder's absolute path");

	value = value_of("MRWATCH_LOCAL_RANKS");
	if (value && (!mrw_parse_count(value, &ranks) || !ranks || ranks > MRW_MAX_LOCAL_RANKS))
		reject("MRWATCH_LOCAL_RANKS", value, "the number of ranks on this node");
}

void mrw_read_settings(struct mrw_settings *settings)
{
	*settings = (struct mrw_settings){
		.device = device_path(),
		.strict = read_switch("MRWATCH_STRICT", false),
		.reaper = read_switch("MRWATCH_REAPER", false),
		.no_reaper = mrw_is_one_of(value_of("MRWATCH_REAPER") ?: "", WORDS_FOR_OFF),
		.merge = read_switch("MRWATCH_MERGE", true),
		.report = read_switch("MRWATCH_REPORT", false),
		.keep_hooks = read_switch("MRWATCH_KEEP_HOOKS", false),
		.run_strict = read_switch("MRWATCH_RUN_STRICT", false),
		.audit_stop = read_switch("MRWATCH_AUDIT_STOP", false),
		.audit_revoke = read_switch("MRWATCH_AUDIT_REVOKE", false),
		.audit_status = read_audit_status(),
		.audit_json = value_of("MRWATCH_AUDIT_JSON"),
		.state_dir = mrw_state_dir(),
	};
	read_max_bytes(settings);
	settings->max_regions = read_limit(settings, "MRWATCH_MAX_REGIONS", mrw_parse_count,
					   "a number such as 4096, or unlimited");
	read_mode(settings);
	settings->uncached = settings->uncached_by;
	check_other_values();
	check_names();
}
