// SPDX-License-Identifier: MIT
/* Checks that this user can open /dev/mrwatch and /dev/kdreg2, and that the module works. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/mrwatch.h>
#include <mrwatch/monitor.h>

#include "base/cause.h"
#include "base/proc.h"
#include "doctor.h"

#define KDREG2_PATH "/dev/kdreg2"
#define PARAMETERS "/sys/module/mrwatch/parameters/"

static bool exists(const char *path)
{
	return !access(path, F_OK);
}

static void report_no_permission(struct report *report, enum status status, const char *check,
				 const char *path, int error)
{
	const struct group *group;
	struct stat node;

	if (error == EPERM || stat(path, &node) ||
	    !faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS)) {
		report_add(report, status, check, "no-permission",
			   "%s may not be opened (%s), though its mode does not forbid it", path,
			   mrw_error_text(error));
		report_fix(report,
			   "Allow it in the container's or the job's device list (--device %s), "
			   "or in the security policy.",
			   path);
		return;
	}
	group = getgrgid(node.st_gid);
	report_add(report, status, check, "no-permission",
		   "%s has mode %04o and group %s, so uid %u may not open it", path,
		   node.st_mode & 07777, group ? group->gr_name : "unknown", geteuid());
	report_fix(report, "Join that group, or open the device to all in its udev rule. "
			   "Until the next boot, as root:");
	report_fix_line(report, "chmod 666 %s", path);
}

static void report_unopened(struct doctor *doctor, const char *path, int error)
{
	struct report *report = &doctor->report;
	struct mrw_cause cause;

	if (error == EACCES || error == EPERM) {
		report_no_permission(report, STATUS_FAIL, "module", path, error);
	} else if (error != ENOENT && error != ENODEV && error != ENXIO) {
		mrw_cause_set_device(&cause, path, error);
		report_add(report, STATUS_FAIL, "module", "unusable", "%s", cause.text);
	} else if (!exists("/sys/module/mrwatch")) {
		check_module_file(doctor);
	} else {
		report_add(report, STATUS_FAIL, "module", "no-device",
			   "the module is loaded, but %s %s", path,
			   error == ENOENT ? "is missing" : "does not lead to it");
		if (strcmp(path, MRWATCH_DEVICE_PATH) != 0)
			report_fix(report, "Correct MRWATCH_DEVICE, or unset it.");
		else
			report_fix(report,
				   "Pass it into the container (--device %s). "
				   "On a host, reload the module.",
				   path);
	}
}

static void report_wrong_abi(struct report *report, const char *path, unsigned int version)
{
	if (version)
		report_add(report, STATUS_FAIL, "module", "wrong-abi",
			   "%s has interface version %u, and this release needs %u", path, version,
			   MRWATCH_ABI_VERSION);
	else
		report_add(report, STATUS_FAIL, "module", "wrong-abi",
			   "%s does not answer as the mrwatch device does", path);
	report_fix(report, "Install the module and the library from one release, and reload the "
			   "module. Check MRWATCH_DEVICE if it is set.");
}

/* Without a usable module, libmrwatch's own caches stay safe but MPI stacks do not. */
static void report_fallback(struct report *report)
{
	report_add(report, STATUS_NOTE, "fallback", "stock",
		   "meanwhile, programs that use the library stay correct but cache nothing; under "
		   "'mrwatch run' the stacks keep their own hooks and caches, and can go stale as "
		   "they do without mrwatch");
}

/*
 * Watch a page and then replace it. Returns 1 if the watch is no longer valid, 0 if the module
 * missed the change, or -errno.
 */
static int notices_change(struct mrw_monitor *monitor)
{
	const int prot = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
	void *page = mmap(NULL, 1, prot, flags, -1, 0);
	uint64_t watch;
	int result;

	if (page == MAP_FAILED)
		return -errno;
	result = mrw_watch_add(monitor, page, 1, 0, 0, &watch);
	if (!result && mmap(page, 1, prot, flags | MAP_FIXED, -1, 0) == MAP_FAILED)
		result = -errno;
	if (!result)
		result = !mrw_watch_valid(monitor, watch);
	munmap(page, 1);
	return result;
}

static bool passes_trial(struct report *report)
{
	struct mrw_cause cause = { .size = sizeof(cause) };
	struct mrw_monitor *monitor;
	int result;

	if (mrw_monitor_open(NULL, &monitor)) {
		mrw_last_cause(&cause);
		report_add(report, STATUS_FAIL, "module",
			   cause.code == MRW_CAUSE_WRONG_ABI ? "wrong-abi" : "unusable", "%s",
			   cause.text);
		report_fallback(report);
		return false;
	}
	result = notices_change(monitor);
	mrw_monitor_close(monitor);
	if (result < 0) {
		report_add(report, STATUS_FAIL, "module", "unusable",
			   "the module cannot watch a page (%s)", mrw_error_text(result));
		report_fix(report, "Check its parameters in /sys/module/mrwatch/parameters.");
	} else if (!result) {
		report_add(report, STATUS_FAIL, "module", "broken",
			   "the module missed a change of mapping, so caches would go stale");
		report_fix(report, "Unload it, so that nothing relies on it, and report this.");
	}
	return result > 0;
}

static bool query_device(struct doctor *doctor, struct mrwatch_query *query)
{
	const char *path = doctor->settings.device;
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);

	if (fd < 0) {
		report_unopened(doctor, path, errno);
		return false;
	}
	if (ioctl(fd, MRWATCH_IOC_QUERY, query))
		query->abi_version = 0;
	close(fd);
	if (query->abi_version != MRWATCH_ABI_VERSION)
		report_wrong_abi(&doctor->report, path, query->abi_version);
	return query->abi_version == MRWATCH_ABI_VERSION;
}

/* Report max_user_bytes and direct_walk. An older module lacks them, which is no fault. */
static void check_parameters(struct report *report)
{
	uint64_t user_bytes;
	char direct[8];

	if (mrw_read_number(PARAMETERS "max_user_bytes", "", &user_bytes))
		report_number(report, "max_user_bytes", user_bytes);
	if (!mrw_read_field(PARAMETERS "direct_walk", "", direct, sizeof(direct)))
		return;
	if (direct[0] == 'Y')
		report_add(report, STATUS_OK, "page-tables", "direct",
			   "the module knows this kernel, and reads its page tables directly");
	else
		report_add(report, STATUS_NOTE, "page-tables", "gup",
			   "the module reads page tables only through the kernel's own functions, "
			   "because it does not know this kernel or direct_walk is off; "
			   "that is safe, and makes a cache miss somewhat slower");
}

static void check_device(struct doctor *doctor)
{
	struct mrwatch_query query = { .size = sizeof(query) };
	struct report *report = &doctor->report;
	char version[64] = "of unknown version";

	if (!query_device(doctor, &query)) {
		report_fallback(report);
		return;
	}
	if (!passes_trial(report))
		return;

	mrw_read_field("/sys/module/mrwatch/version", "", version, sizeof(version));
	report_add(report, STATUS_OK, "module", "works",
		   "mrwatch %s reports changes, and allows %u watches for each cache", version,
		   query.max_watches);
	report_string(report, "version", version);
	report_number(report, "abi", query.abi_version);
	report_number(report, "max_watches", query.max_watches);
	check_parameters(report);
	check_module_is_current(doctor, version);
}

static void check_kdreg2(struct report *report)
{
	bool ours = exists("/sys/module/mrwatch_kdreg2");
	int fd;

	if (!ours && exists("/sys/module/kdreg2")) {
		report_add(report, STATUS_NOTE, "kdreg2", "other-module",
			   KDREG2_PATH " belongs to the module kdreg2, not to mrwatch_kdreg2");
		return;
	}
	if (!ours) {
		report_add(report, STATUS_NOTE, "kdreg2", "not-loaded",
			   "mrwatch_kdreg2 is not loaded; only clients of " KDREG2_PATH " need it");
		return;
	}

	fd = open(KDREG2_PATH, O_RDWR | O_CLOEXEC);
	if (fd >= 0) {
		close(fd);
		report_add(report, STATUS_OK, "kdreg2", "works",
			   "mrwatch_kdreg2 serves " KDREG2_PATH);
	} else if (errno == EACCES || errno == EPERM) {
		report_no_permission(report, STATUS_WARN, "kdreg2", KDREG2_PATH, errno);
	} else {
		report_add(report, STATUS_WARN, "kdreg2", "no-device",
			   "mrwatch_kdreg2 is loaded, but " KDREG2_PATH " cannot be opened (%s)",
			   mrw_error_text(errno));
		report_fix(report, "Pass it into the container (--device " KDREG2_PATH ").");
	}
}

void check_module(struct doctor *doctor)
{
	check_device(doctor);
	check_kdreg2(&doctor->report);
}
