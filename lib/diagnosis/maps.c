// SPDX-License-Identifier: MIT
/* Reading the mappings of the calling process, from the module or from /proc. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "diagnosis/maps.h"

static bool parse_mapping(const char *line, struct mrw_mapping *map)
{
	int name_at = 0;
	char perms[5];

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4c %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &map->start, &map->end, perms, &map->offset, &map->major, &map->minor,
		   &map->inode, &name_at) != 7)
		return false;
	map->traits = (perms[0] == 'r' ? MRWATCH_TRAIT_READ : 0) |
		      (perms[1] == 'w' ? MRWATCH_TRAIT_WRITE : 0) |
		      (perms[3] == 's' ? MRWATCH_TRAIT_SHARED : 0);
	map->name = line + name_at;
	/* Reading smaps walks the page tables. Skip it for memory that cannot be a device's. */
	map->io_unknown = *map->name && strcmp(map->name, "[heap]") != 0 &&
			  strcmp(map->name, "[stack]") != 0;
	return true;
}

static int read_next(struct mrw_lines *lines, uint64_t from, struct mrw_mapping *map)
{
	const char *line;

	while ((line = mrw_lines_next(lines)))
		if (parse_mapping(line, map) && map->end > from)
			return 0;
	return -ENOENT;
}

static int read_name(const struct mrw_mapping *map, char *name, size_t size)
{
	char path[64];
	ssize_t len;

	snprintf(path, sizeof(path), "/proc/self/map_files/%" PRIx64 "-%" PRIx64, map->start,
		 map->end);
	len = readlink(path, name, size - 1);
	if (len < 0)
		return -EIO;
	name[len] = '\0';
	return 0;
}

static int ask_module(struct mrw_maps *maps, uint64_t from, uint64_t to, struct mrw_mapping *map)
{
	struct mrwatch_mapping found = { .size = sizeof(found), .addr = from, .length = to - from };
	int err = mrw_device_call(maps->device, MRWATCH_IOC_MAPPING, &found);

	if (err)
		return err == -EFAULT ? -ENOENT : -EIO;
	*map = (struct mrw_mapping){
		.start = found.start,
		.end = found.end,
		.offset = found.offset,
		.inode = found.inode,
		.major = found.major,
		.minor = found.minor,
		.traits = found.traits,
		.name = "",
	};
	/*
	 * The module ignores a pointer's tag, so its answer may lie below a tagged @from. The
	 * caller could not compare the two.
	 */
	if (map->end <= from)
		return -EIO;
	if (!(found.traits & MRWATCH_TRAIT_FILE))
		return 0;
	map->name = maps->lines.buf;
	return read_name(map, maps->lines.buf, sizeof(maps->lines.buf));
}

bool mrw_maps_open(struct mrw_maps *maps, struct mrw_device *device)
{
	maps->device = device;
	if (device)
		return device->features & MRWATCH_FEATURE_MAPPING;
	return mrw_lines_open(&maps->lines, mrw_proc_path(0, "maps"));
}

void mrw_maps_close(struct mrw_maps *maps)
{
	if (!maps->device)
		mrw_lines_close(&maps->lines);
}

int mrw_maps_next(struct mrw_maps *maps, uint64_t from, uint64_t to, struct mrw_mapping *map)
{
	return maps->device ? ask_module(maps, from, to, map) : read_next(&maps->lines, from, map);
}

bool mrw_next_details(struct mrw_lines *smaps, uint64_t from, struct mrw_details *details)
{
	const char *line, *value;

	*details = (struct mrw_details){ .page_size = getpagesize() };
	if (read_next(smaps, from, &details->map))
		return false;
	snprintf(details->name, sizeof(details->name), "%s", details->map.name);
	details->map.name = details->name;

	while ((line = mrw_lines_next(smaps))) {
		if ((value = mrw_after_key(line, "KernelPageSize:"))) {
			mrw_parse_size(value, &details->page_size);
		} else if ((value = mrw_after_key(line, "ProtectionKey:"))) {
			details->key = strtol(value, NULL, 10);
		} else if (mrw_after_key(line, "VmFlags:")) { /* the last line of a mapping */
			details->io = strstr(line, " io") || strstr(line, " pf");
			details->hugetlb = strstr(line, " ht");
			details->userfault = strstr(line, " um") || strstr(line, " ui");
			return true;
		}
	}
	return false;
}

bool mrw_mapping_is_io(const struct mrw_mapping *map)
{
	bool io = map->traits & MRWATCH_TRAIT_IO;
	struct mrw_details details;
	struct mrw_lines smaps;

	if (!map->io_unknown || !mrw_lines_open(&smaps, mrw_proc_path(0, "smaps")))
		return io;
	if (mrw_next_details(&smaps, map->start, &details) && details.map.start == map->start)
		io = details.io;
	mrw_lines_close(&smaps);
	return io;
}
