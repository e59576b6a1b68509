// SPDX-License-Identifier: MIT
/*
 * Examines the module's file under /lib/modules, to explain why the module is not loaded or to
 * notice that the loaded one differs from it. It never tries to load the module.
 */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"
#include "common/programs.h"
#include "common/util.h"
#include "doctor.h"
#include "modprobe_conf.h"

#define MODULES "/lib/modules/"
#define LOCKDOWN "/sys/kernel/security/lockdown"

struct module_file {
	char path[PATH_MAX];
	bool indexed; /* modules.dep lists it, so modprobe can find it */
	bool inspected; /* modinfo has filled in the rest */
	bool is_signed;
	bool is_supported; /* by SUSE or a partner of theirs */
	char built_for[128];
	char signer[256];
	char version[64];
	char checksum[64]; /* of its source */
};

enum trust {
	TRUSTED,
	UNTRUSTED,
	KEYS_HIDDEN
};

static bool find_in_index(const char *release, struct module_file *file)
{
	struct mrw_lines lines;
	char *line;

	snprintf(file->path, sizeof(file->path), MODULES "%s/modules.dep", release);
	if (!mrw_lines_open(&lines, file->path))
		return false;
	while (!file->indexed && (line = mrw_lines_next(&lines))) {
		line[strcspn(line, ":")] = '\0';
		file->indexed = mrw_after_key(basename(line), "mrwatch.ko");
		if (file->indexed)
			snprintf(file->path, sizeof(file->path), MODULES "%s/%s", release, line);
	}
	mrw_lines_close(&lines);
	return file->indexed && !access(file->path, F_OK);
}

/* Look where DKMS and "make modules_install" put the module. @release may be "*". */
static bool find_on_disk(const char *release, struct module_file *file)
{
	glob_t found;

	file->indexed = false;
	snprintf(file->path, sizeof(file->path),
		 MODULES "%s/{updates,extra,weak-updates}/{,*/}mrwatch.ko*", release);
	if (glob(file->path, GLOB_BRACE, NULL, &found))
		return false;
	snprintf(file->path, sizeof(file->path), "%s", found.gl_pathv[found.gl_pathc - 1]);
	globfree(&found);
	return true;
}

/*
 * We use modinfo because it understands every compression and signature format. /sbin is tried
 * first, since it is seldom in a user's PATH.
 */
static FILE *run_modinfo(char *path)
{
	char program[PATH_MAX];

	if (!access("/sbin/modinfo", X_OK))
		snprintf(program, sizeof(program), "/sbin/modinfo");
	else if (!find_program("modinfo", program))
		return NULL;
	return read_from_program((char *[]){ program, path, NULL });
}

static void inspect(struct module_file *file)
{
	FILE *output = run_modinfo(file->path);
	const char *value;
	char line[512];

	if (!output)
		return;
	while (fgets(line, sizeof(line), output)) {
		line[strcspn(line, "\n")] = '\0';
		if ((value = mrw_after_key(line, "vermagic:")))
			file->inspected = sscanf(value, "%127s", file->built_for) == 1;
		else if ((value = mrw_after_key(line, "signer:")))
			snprintf(file->signer, sizeof(file->signer), "%s", value);
		else if ((value = mrw_after_key(line, "version:")))
			snprintf(file->version, sizeof(file->version), "%s", value);
		else if ((value = mrw_after_key(line, "srcversion:")))
			snprintf(file->checksum, sizeof(file->checksum), "%s", value);
		else if (mrw_after_key(line, "sig_id:"))
			file->is_signed = true;
		else if ((value = mrw_after_key(line, "supported:")))
			file->is_supported = mrw_is_one_of(value, "yes external");
	}
	fclose(output);
}

static bool signatures_enforced(void)
{
	char value[64];

	if (mrw_read_field("/sys/module/module/parameters/sig_enforce", "", value, sizeof(value)) &&
	    *value == 'Y')
		return true;
	return mrw_read_field(LOCKDOWN, "", value, sizeof(value)) && !strstr(value, "[none]");
}

/*
 * Whether the kernel has a key named @signer. Only the name can be compared, because /proc/keys
 * does not show the serial number that a signature refers to.
 */
static enum trust trust_in(const char *signer)
{
	enum trust trust = KEYS_HIDDEN;
	struct mrw_lines lines;
	char name[300];
	const char *line;

	if (!*signer || !mrw_lines_open(&lines, "/proc/keys"))
		return trust;
	snprintf(name, sizeof(name), " %s: ", signer);
	while (trust != TRUSTED && (line = mrw_lines_next(&lines))) {
		if (strstr(line, " asymmetri ") && strstr(line, name))
			trust = TRUSTED;
		else if (strstr(line, " .builtin_trusted_keys"))
			trust = UNTRUSTED;
	}
	mrw_lines_close(&lines);
	return trust;
}

static void fix_by_building(struct doctor *doctor)
{
	report_fix(&doctor->report,
		   "Install this kernel's headers and mrwatch's DKMS source, then as root "
		   "(on the host, if this is a container):");
	report_fix_line(&doctor->report, "dkms install mrwatch/%s -k %s && modprobe mrwatch",
			MRW_VERSION_STRING, doctor->node.release);
}

static void fix_by_enrolling(struct report *report)
{
	report_fix(
		report,
		"Enrol the signing key's certificate. Then drain the node, since a reboot "
		"kills its jobs; reboot, and confirm it at the console. For the key that DKMS makes, as root:");
	report_fix_line(report, "mokutil --import %s",
			access("/var/lib/shim-signed/mok/MOK.der", F_OK) ?
				"/var/lib/dkms/mok.pub" :
				"/var/lib/shim-signed/mok/MOK.der");
}

static bool report_signature(struct report *report, const struct module_file *file)
{
	if (!file->is_signed) {
		report_add(report, STATUS_FAIL, "module", "unsigned",
			   "%s is not signed, and this kernel loads only signed modules",
			   file->path);
		report_fix(report, "Rebuild it with DKMS 3 or later, which signs it, or sign it "
				   "with the kernel's sign-file.");
		fix_by_enrolling(report);
		return true;
	}

	switch (trust_in(file->signer)) {
	case TRUSTED:
		return false;
	case UNTRUSTED:
		report_add(report, STATUS_FAIL, "module", "unknown-key",
			   "%s is signed by '%s', a key that this kernel does not trust",
			   file->path, file->signer);
		break;
	case KEYS_HIDDEN:
		report_add(report, STATUS_FAIL, "module", "unverified-key",
			   "%s is signed by '%s' but not loaded; the kernel enforces signatures, "
			   "and only root can see whether it trusts that key",
			   file->path, file->signer);
		report_fix(report,
			   "Run 'modprobe mrwatch' as root, and go on if it rejects the key.");
		break;
	}
	report_string(report, "signer", file->signer);
	fix_by_enrolling(report);
	return true;
}

static void report_unsupported(struct report *report, const char *path, const char *conf)
{
	report_add(
		report, STATUS_FAIL, "module", "unsupported",
		"%s is installed, but %s makes modprobe refuse modules that SUSE does not support",
		path, conf);
	report_fix(
		report,
		"Write 'allow_unsupported_modules 1' in /etc/modprobe.d/%s; it may affect SUSE's "
		"support for the node. Until the next boot, as root:",
		basename(conf));
	report_fix_line(report, "modprobe --allow-unsupported mrwatch");
}

static void report_installed(struct doctor *doctor, const struct module_file *file)
{
	struct report *report = &doctor->report;
	bool enforced = signatures_enforced();
	char conf[PATH_MAX];

	/* RHEL and SUSE link a module built for a compatible kernel into weak-updates. */
	if (file->inspected && strcmp(file->built_for, doctor->node.release) != 0 &&
	    !strstr(file->path, "/weak-updates/")) {
		report_add(report, STATUS_FAIL, "module", "not-built",
			   "the module is not built for this kernel, %s: %s is for %s",
			   doctor->node.release, file->path, file->built_for);
		fix_by_building(doctor);
	} else if (!file->is_supported && modprobe_refuses_unsupported(conf)) {
		report_unsupported(report, file->path, conf);
	} else if (!file->inspected || !enforced || !report_signature(report, file)) {
		report_add(report, STATUS_FAIL, "module", "not-loaded",
			   "%s is installed but not loaded", file->path);
		if (enforced)
			report_fix(report, "The kernel enforces signatures: if it rejects the key, "
					   "enrol that with mokutil.");
		report_fix(report, "As root:");
		report_fix_line(report, "%smodprobe mrwatch", file->indexed ? "" : "depmod && ");
		report_fix_line(report, "echo mrwatch >/etc/modules-load.d/mrwatch.conf");
	}
	report_string(report, "file", file->path);
}

void check_module_file(struct doctor *doctor)
{
	const char *release = doctor->node.release;
	struct module_file file = { 0 };

	if (find_in_index(release, &file) || find_on_disk(release, &file)) {
		inspect(&file);
		report_installed(doctor, &file);
		return;
	}
	if (find_on_disk("*", &file))
		report_add(&doctor->report, STATUS_FAIL, "module", "not-built",
			   "the module is not built for this kernel, %s; there is only %s", release,
			   file.path);
	else
		report_add(&doctor->report, STATUS_FAIL, "module", "not-built",
			   "the module is not loaded, and not built for this kernel, %s", release);
	fix_by_building(doctor);
}

/*
 * Warn if the loaded module is not the installed one. Nothing is reported if there is no file to
 * compare, as in a container or on a node that uses insmod.
 */
void check_module_is_current(struct doctor *doctor, const char *version)
{
	struct report *report = &doctor->report;
	struct module_file file = { 0 };
	char checksum[64] = "";

	if (!find_in_index(doctor->node.release, &file) &&
	    !find_on_disk(doctor->node.release, &file))
		return;
	inspect(&file);
	mrw_read_field("/sys/module/mrwatch/srcversion", "", checksum, sizeof(checksum));
	if (!file.inspected || (!strcmp(file.version, version) && !strcmp(file.checksum, checksum)))
		return;
	report_add(report, STATUS_WARN, "module-file", "differs",
		   "the loaded module, %s, is not the installed one: %s is %s%s", version,
		   file.path, strcmp(file.version, version) ? "" : "another build of ",
		   file.version);
	report_string(report, "file", file.path);
	report_string(report, "version", file.version);
	report_fix(report, "Jobs go on working with the loaded one. When none uses it, as root:");
	report_fix_line(report, "%s",
			access("/sys/module/mrwatch_kdreg2", F_OK) ?
				"modprobe -r mrwatch && modprobe mrwatch" :
				"modprobe -r mrwatch_kdreg2 mrwatch && modprobe mrwatch_kdreg2");
}
