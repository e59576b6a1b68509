// SPDX-License-Identifier: MIT
/* Reading lines, fields and numbers from files in /proc and /sys. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"

const char *mrw_format_proc_path(pid_t pid, const char *name, char buf[MRW_PROC_PATH_SIZE])
{
	/* Not /proc/self: that shows no memory once the first thread has exited. */
	if (pid)
		snprintf(buf, MRW_PROC_PATH_SIZE, "/proc/%d/%s", pid, name);
	else
		snprintf(buf, MRW_PROC_PATH_SIZE, "/proc/thread-self/%s", name);
	return buf;
}

bool mrw_lines_open(struct mrw_lines *lines, const char *path)
{
	lines->cut = false;
	lines->start = 0;
	lines->end = 0;
	lines->fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	return lines->fd >= 0;
}

static bool refill(struct mrw_lines *lines)
{
	ssize_t got;

	lines->end -= lines->start;
	memmove(lines->buf, lines->buf + lines->start, lines->end);
	lines->start = 0;
	got = TEMP_FAILURE_RETRY(
		read(lines->fd, lines->buf + lines->end, sizeof(lines->buf) - 1 - lines->end));
	if (got <= 0)
		return false;
	lines->end += got;
	return true;
}

char *mrw_lines_next(struct mrw_lines *lines)
{
	for (;;) {
		size_t len = lines->end - lines->start;
		char *newline = memchr(lines->buf + lines->start, '\n', len);
		bool drop = lines->cut;
		char *line;

		if (!newline && len < sizeof(lines->buf) - 1 && refill(lines))
			continue;
		if (!len)
			return NULL;

		line = lines->buf + lines->start;
		if (newline)
			len = newline - line;
		line[len] = '\0';
		lines->start += len + !!newline;
		lines->cut = !newline;
		if (!drop)
			return line;
	}
}

void mrw_lines_close(struct mrw_lines *lines)
{
	close(lines->fd);
}

const char *mrw_after_key(const char *line, const char *key)
{
	size_t len = strlen(key);

	return strncmp(line, key, len) ? NULL : line + len + strspn(line + len, " \t");
}

bool mrw_read_field(const char *path, const char *key, char *value, size_t size)
{
	const char *line, *found = NULL;
	struct mrw_lines lines;

	if (!mrw_lines_open(&lines, path))
		return false;
	while (!found && (line = mrw_lines_next(&lines)))
		found = mrw_after_key(line, key);
	if (found)
		snprintf(value, size, "%s", found);
	mrw_lines_close(&lines);
	return found;
}

bool mrw_read_number(const char *path, const char *key, uint64_t *value)
{
	char text[64];

	return mrw_read_field(path, key, text, sizeof(text)) && mrw_parse_size(text, value);
}
