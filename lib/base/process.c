// SPDX-License-Identifier: MIT
/* Reading a process's parent, limits, capabilities and systemd unit from /proc. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/proc.h"
#include "base/process.h"
#include "base/text.h"

#define STAT_START_TIME 22
#define UNIT_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:_.@-\\"

/* Not line by line, because these files hold the process's name, which may contain a newline. */
static size_t read_whole(pid_t pid, const char *name, char *text, size_t size)
{
	int fd = open(mrw_proc_path(pid, name), O_RDONLY | O_CLOEXEC);
	ssize_t len = 0;

	if (fd >= 0) {
		len = TEMP_FAILURE_RETRY(read(fd, text, size - 1));
		close(fd);
	}
	if (len < 0)
		len = 0;
	text[len] = '\0';
	return len;
}

/* Not getpid(): /proc may belong to another PID namespace. */
pid_t mrw_own_pid(void)
{
	char link[16] = "";

	if (readlink("/proc/self", link, sizeof(link) - 1) <= 0)
		return getpid();
	return strtol(link, NULL, 10);
}

static bool has_exited(pid_t thread)
{
	char state[2];

	return !mrw_read_field(mrw_proc_path(thread, "status"), "State:", state, sizeof(state)) ||
	       *state == 'Z' || *state == 'X';
}

pid_t mrw_live_thread(pid_t pid)
{
	const struct dirent *entry;
	pid_t live = pid;
	DIR *threads;

	if (!has_exited(pid))
		return pid;
	threads = opendir(mrw_proc_path(pid, "task"));
	if (!threads)
		return pid;
	while (live == pid && (entry = readdir(threads))) {
		pid_t thread = strtol(entry->d_name, NULL, 10);

		if (thread && !has_exited(thread))
			live = thread;
	}
	closedir(threads);
	return live;
}

static void parse_status_line(const char *line, struct mrw_process *process)
{
	const char *value;

	if ((value = mrw_after_key(line, "PPid:")))
		process->parent = strtol(value, NULL, 10);
	else if ((value = mrw_after_key(line, "Uid:")))
		process->uid = strtoul(value, NULL, 10);
	else if ((value = mrw_after_key(line, "NSpid:")))
		process->nested = strchr(value, '\t');
	else if ((value = mrw_after_key(line, "VmPin:")))
		mrw_parse_size(value, &process->pinned);
	else if ((value = mrw_after_key(line, "CapEff:")))
		process->cap_effective = strtoull(value, NULL, 16);
	else if ((value = mrw_after_key(line, "CapPrm:")))
		process->cap_permitted = strtoull(value, NULL, 16);
	else if ((value = mrw_after_key(line, "CapBnd:")))
		process->cap_bounding = strtoull(value, NULL, 16);
}

static bool read_memlock(struct mrw_process *process)
{
	char line[128], soft[32], hard[32];

	return mrw_read_field(mrw_proc_path(process->pid, "limits"), "Max locked memory", line,
			      sizeof(line)) &&
	       sscanf(line, "%31s %31s", soft, hard) == 2 && mrw_parse_size(soft, &process->soft) &&
	       mrw_parse_size(hard, &process->hard);
}

bool mrw_read_process(pid_t pid, struct mrw_process *process)
{
	struct mrw_lines lines;
	const char *line;
	size_t len;

	*process = (struct mrw_process){ .pid = pid, .thread = mrw_live_thread(pid) };
	len = read_whole(pid, "comm", process->name, sizeof(process->name));
	if (!len || !mrw_lines_open(&lines, mrw_proc_path(process->thread, "status")))
		return false;
	process->name[len - 1] = '\0';
	mrw_make_plain(process->name);

	while ((line = mrw_lines_next(&lines)))
		parse_status_line(line, process);
	mrw_lines_close(&lines);
	return read_memlock(process);
}

bool mrw_next_process(DIR *proc, uid_t uid, struct mrw_process *process)
{
	const struct dirent *entry;

	while ((entry = readdir(proc))) {
		pid_t pid = strtol(entry->d_name, NULL, 10);
		struct stat folder;

		if (pid && !fstatat(dirfd(proc), entry->d_name, &folder, 0) &&
		    folder.st_uid == uid && mrw_read_process(pid, process))
			return true;
	}
	return false;
}

time_t mrw_process_start_time(pid_t pid)
{
	char text[1024], *field;
	uint64_t boot;

	read_whole(pid, "stat", text, sizeof(text));
	field = strrchr(text, ')'); /* the end of the name, which is field 2 */
	for (int number = 2; field && number < STAT_START_TIME; number++)
		field = strchr(field + 1, ' ');
	if (!field || !mrw_read_number("/proc/stat", "btime", &boot))
		return 0;
	return boot + strtoull(field, NULL, 10) / sysconf(_SC_CLK_TCK);
}

bool mrw_process_unit(pid_t pid, char *unit, size_t size, bool *of_user)
{
	char path[MRW_CGROUP_PATH_SIZE], *rest = path, *part;

	*unit = '\0';
	*of_user = false;
	if (!mrw_cgroup_path(pid, "name=systemd", path))
		return false;
	while ((part = strsep(&rest, "/"))) {
		if (!mrw_ends_with(part, ".service") && !mrw_ends_with(part, ".scope"))
			continue;
		/*
		 * "mrwatch doctor" puts the name into commands that root will paste, so accept no
		 * character that could end a quoted string.
		 */
		if (part[strspn(part, UNIT_CHARACTERS)])
			break;
		*of_user = mrw_after_key(unit, "user@");
		snprintf(unit, size, "%s", part);
		/* Only a user's manager puts units below a unit. */
		if (!mrw_after_key(unit, "user@"))
			break;
	}
	return *unit;
}
