// SPDX-License-Identifier: MIT
/*
 * Writes the fix for a low limit that a daemon passes on, as commands that root can paste.
 *
 * Restarting a batch daemon can kill its jobs, so the fix for one avoids a restart. It has two
 * parts: a change of configuration for the daemon's next start, and a prlimit command for the
 * daemon that is running now.
 */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "fix_daemon.h"

#define DROP_IN "zz-memlock.conf"
/* A service also gets the drop-ins of its template, of its name's prefixes, and of "service.d". */
#define ALL_DROP_INS "/{etc,run,lib,usr/lib,usr/local/lib}/systemd/*/*service.d/*.conf"

/*
 * Choose a name for our drop-in that sorts after every other on the node. systemd applies drop-ins
 * in order of name, whatever their folders, and the last setting wins.
 */
static char *name_of_last_drop_in(void)
{
	char *name = plain_text(DROP_IN);
	glob_t found;

	if (glob(ALL_DROP_INS, GLOB_BRACE, NULL, &found))
		return name;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *other = strrchr(found.gl_pathv[i], '/') + 1;
		int len = 0;

		if (strcmp(other, name) <= 0)
			continue;
		/* Match the other name up to its first character below 'z', and put a 'z' there. */
		while ((unsigned char)other[len] >= 'z')
			len++;
		free(name);
		name = plain_text("%.*sz-memlock.conf", len, other);
	}
	globfree(&found);
	return name;
}

static void add_drop_in(struct report *report, const char *unit)
{
	char *name = name_of_last_drop_in();

	report_string(report, "unit", unit);
	report_fix_line(report, "mkdir -p '/etc/systemd/system/%s.d'", unit);
	report_fix_line(
		report,
		"printf '[Service]\\nLimitMEMLOCK=infinity\\n' >'/etc/systemd/system/%s.d/%s'",
		unit, name);
	report_fix_line(report, "systemctl daemon-reload");
	free(name);
}

void fix_daemon(struct report *report, const struct mrw_origin *origin)
{
	if (*origin->unit) {
		report_fix(report,
			   "A systemd service takes its limit from LimitMEMLOCK, not from "
			   "limits.conf. The restart below kills everything that the service runs, "
			   "so let that finish first. Then, as root:");
		add_drop_in(report, origin->unit);
		report_fix_line(report, "systemctl restart '%s'", origin->unit);
		return;
	}
	report_fix(report,
		   "A daemon keeps the limit that it started with, and limits.conf does not reach "
		   "it. Put this line in the script that starts %s. It takes effect at a restart, "
		   "which may kill what the daemon runs:",
		   origin->process.name);
	report_fix_line(report, "ulimit -l unlimited");
}

void fix_batch_daemon(struct report *report, const struct mrw_origin *origin)
{
	const struct mrw_batch_system *batch = origin->batch;

	if (batch->pam_service)
		report_fix(report,
			   "limits.conf reaches the jobs of %s only with %s, and pam_limits in "
			   "/etc/pam.d/%s.",
			   batch->name, batch->pam_switch, batch->pam_service);
	else if (!batch->pam_unknown)
		report_fix(report, "limits.conf does not reach the jobs of %s.", batch->name);

	if (batch->setting) {
		report_fix(report,
			   "As its manager, %s. Running jobs go on, and new ones get the limit "
			   "once %s has read the change. These commands do it for every host:",
			   batch->setting, batch->daemon);
		for (const char *const *line = batch->setting_commands; *line; line++)
			report_fix_line(report, "%s", *line);
		return;
	}

	if (batch->limits_file)
		report_fix_line(report, "%s && printf '\\nulimit -l unlimited\\n' >>\"%s\"",
				batch->limits_file_needs, batch->limits_file);
	else if (*origin->unit)
		add_drop_in(report, origin->unit);
	else
		report_fix(report,
			   "Put 'ulimit -l unlimited' in the script that starts %s, for its next "
			   "start.",
			   batch->daemon);
	report_fix(report,
		   "A restart of %s can kill running jobs, unless you drain the node first (%s). "
		   "None is needed: as root on this node, this raises the limit for new jobs and "
		   "leaves the running ones alone:",
		   batch->daemon, batch->drain);
	report_fix_line(report, "pgrep %s | xargs -n 1 prlimit --memlock=unlimited --pid",
			batch->pgrep);
}
