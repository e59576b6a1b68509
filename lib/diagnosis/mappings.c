// SPDX-License-Identifier: MIT
/* Which part of a range cannot be pinned, from the process's list of mappings. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/limits.h"
#include "base/proc.h"
#include "base/text.h"
#include "diagnosis/faults.h"
#include "diagnosis/gpu.h"
#include "diagnosis/mappings.h"

static bool blame_mapping(struct mrw_cause *cause, const struct mrw_failure *failure,
			  enum mrw_cause_code code, const struct mrw_mapping *map,
			  const char *verdict)
{
	const struct mrw_culprit whole = { map->start, map->end, map->name };

	return mrw_blame(cause, failure, code, &whole, "%s", verdict);
}

/* Whether a file system writes the mapping's pages back, as tmpfs and hugetlbfs do not. */
static bool has_writeback(const struct mrw_mapping *map)
{
	/*
	 * Major number 0 is any file system without a disk, from tmpfs to NFS, so look up its type.
	 * The mount behind shared anonymous memory is not listed, and writes nothing back.
	 */
	bool writeback = map->major;
	struct mrw_lines lines;
	const char *line;

	if (writeback || !mrw_lines_open(&lines, mrw_proc_path(0, "mountinfo")))
		return writeback;
	while ((line = mrw_lines_next(&lines))) {
		const char *type = strstr(line, " - ");
		unsigned int minor;
		char name[32];

		if (type && sscanf(line, "%*u %*u 0:%u", &minor) == 1 && minor == map->minor &&
		    sscanf(type, " - %31s", name) == 1) {
			writeback = !mrw_is_one_of(name, "tmpfs devtmpfs ramfs hugetlbfs");
			break;
		}
	}
	mrw_lines_close(&lines);
	return writeback;
}

/* Returns the address at which a mapping passes the end of its file, or else the mapping's end. */
static uint64_t end_of_file(const struct mrw_mapping *map)
{
	struct stat file;
	uint64_t size;

	if (*map->name != '/' || stat(map->name, &file) || !S_ISREG(file.st_mode) ||
	    file.st_ino != map->inode)
		return map->end;
	size = mrw_pinned_size(0, file.st_size);
	size = size > map->offset ? size - map->offset : 0;
	return size < map->end - map->start ? map->start + size : map->end;
}

static bool check_protection(struct mrw_cause *cause, const struct mrw_failure *failure,
			     const struct mrw_mapping *map)
{
	bool readable = map->traits & MRWATCH_TRAIT_READ,
	     writable = map->traits & MRWATCH_TRAIT_WRITE;

	if (!readable && !writable)
		return blame_mapping(cause, failure, MRW_CAUSE_PROT_NONE, map,
				     "is mapped without access (a guard page or reserved space); "
				     "leave it out, or mprotect() it first");
	if (failure->write && !writable)
		return blame_mapping(cause, failure, MRW_CAUSE_READ_ONLY, map,
				     "is mapped read-only; register it without write access, "
				     "or map it writable");
	return false;
}

static bool kernel_before(long major, long minor)
{
	struct utsname node;
	long running;
	char *dot;

	uname(&node);
	running = strtol(node.release, &dot, 10);
	return running < major || (running == major && *dot && strtol(dot + 1, NULL, 10) < minor);
}

static bool check_sharing(struct mrw_cause *cause, const struct mrw_failure *failure,
			  const struct mrw_mapping *map)
{
	bool dax = failure->error == EOPNOTSUPP; /* what pinning a file on DAX gives */
	bool write;

	if (!(map->traits & MRWATCH_TRAIT_SHARED))
		return false;
	/* Before Linux 6.2 every registration pins for writing. */
	write = failure->write || ((map->traits & MRWATCH_TRAIT_WRITE) && kernel_before(6, 2));
	if ((write || dax) && has_writeback(map)) {
		/* An older kernel does pin such pages, but must first find disk blocks for them. */
		if (!dax && kernel_before(6, 5) &&
		    mrw_explain_full_file_system(cause, failure, map, map->start))
			return true;
		blame_mapping(cause, failure, MRW_CAUSE_SHARED_FILE, map,
			      "is a shared mapping of a file, which the kernel will not pin "
			      "for a device; keep the file on tmpfs or hugetlbfs, "
			      "map it privately, or copy through ordinary memory");
		/* The rule came with Linux 6.5. An older kernel has it only as a backport. */
		if (dax || kernel_before(6, 5))
			cause->flags |= MRW_CAUSE_UNCERTAIN;
		return true;
	}
	if (!dax && !(map->traits & MRWATCH_TRAIT_WRITE) && kernel_before(6, 2))
		return blame_mapping(
			cause, failure, MRW_CAUSE_READ_ONLY, map,
			"is a read-only shared mapping, which kernels before 6.2 cannot "
			"pin even for reading; map it privately or writable");
	return false;
}

static bool check_mapping(struct mrw_cause *cause, const struct mrw_failure *failure,
			  const struct mrw_mapping *map)
{
	bool accessible = map->traits & (MRWATCH_TRAIT_READ | MRWATCH_TRAIT_WRITE);
	struct mrw_culprit part = { map->start, map->end, map->name };

	if (failure->error == EOPNOTSUPP)
		return check_sharing(cause, failure, map);
	if (mrw_explain_gpu(cause, failure, &part, accessible))
		return true;
	/*
	 * No other kind of mapping explains ENOMEM. A hole does, since madvise() in fork-safe
	 * libibverbs fails with it, and check_range() finds holes.
	 */
	if (failure->error == ENOMEM)
		return false;

	if (mrw_mapping_is_io(map))
		return blame_mapping(cause, failure, MRW_CAUSE_IO_MAPPING, map,
				     "is device or I/O memory, which has no pages to pin; "
				     "register it as a dma-buf, or copy through ordinary memory");
	if (mrw_after_key(map->name, "/secretmem"))
		return blame_mapping(cause, failure, MRW_CAUSE_IO_MAPPING, map,
				     "is secret memory, which no device may reach; "
				     "copy through ordinary memory");
	if (check_protection(cause, failure, map))
		return true;

	part.start = end_of_file(map);
	if (part.start < map->end && part.start < failure->addr + failure->len)
		return mrw_blame(
			cause, failure, MRW_CAUSE_HOLE, &part,
			"lies beyond the end of the file; extend the file, or register less");
	return check_sharing(cause, failure, map);
}

static bool check_range(struct mrw_cause *cause, const struct mrw_failure *failure,
			struct mrw_maps *maps)
{
	uint64_t end = failure->addr + failure->len;
	struct mrw_culprit hole = { failure->addr, end, "" };
	struct mrw_mapping map;
	int err;

	while (!(err = mrw_maps_next(maps, hole.start, end, &map))) {
		if (map.start > hole.start) {
			hole.end = map.start;
			break;
		}
		if (check_mapping(cause, failure, &map))
			return true;
		hole.start = map.end;
		if (hole.start >= end)
			return false;
	}
	if (failure->error == EOPNOTSUPP || (err && err != -ENOENT))
		return false;
	return mrw_blame(
		cause, failure, MRW_CAUSE_HOLE, &hole,
		"is not mapped; check the buffer's length, and that it has not been freed");
}

bool mrw_explain_mappings(struct mrw_cause *cause, struct mrw_device *device, uint64_t addr,
			  uint64_t len, bool write, int error)
{
	const struct mrw_failure failure = { addr, len, write, error };
	struct mrw_maps maps;
	bool found;

	if (!mrw_maps_open(&maps, device))
		return false;
	found = check_range(cause, &failure, &maps);
	mrw_maps_close(&maps);
	if (found) {
		cause->addr = addr;
		cause->len = len;
	}
	return found;
}
