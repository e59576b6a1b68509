// SPDX-License-Identifier: MIT
/* Reading a process's limits on memory, RDMA objects and huge pages from /sys/fs/cgroup. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/proc.h"
#include "base/text.h"

#define MOUNT_POINT "/sys/fs/cgroup"
/* The kernel gives its initial cgroup namespace this inode number. */
#define INITIAL_CGROUP_NAMESPACE 0xeffffffbU

/*
 * A walk from a process's cgroup up to the mount point. A container may have a
 * subtree mounted there; the lower folders then do not exist, and the top one
 * holds the container's limits.
 */
struct cgroup {
	bool v1;
	size_t top_len;
	char dir[MRW_CGROUP_PATH_SIZE];
	char file[MRW_CGROUP_FILE_SIZE];
};

static void start_at(struct cgroup *cgroup, const char *controllers, const char *path)
{
	cgroup->v1 = *controllers;
	cgroup->top_len = strlen(MOUNT_POINT) + cgroup->v1 + strlen(controllers);
	/* A path that starts with "/.." lies outside the caller's cgroup namespace. */
	if (!strcmp(path, "/") || mrw_after_key(path, "/.."))
		path = "";
	snprintf(cgroup->dir, sizeof(cgroup->dir), MOUNT_POINT "%s%s%s", cgroup->v1 ? "/" : "",
		 controllers, path);
}

static bool has_controller(const char *list, const char *controller)
{
	size_t len = strlen(controller);

	for (const char *at = list; (at = strstr(at, controller)); at += len)
		if ((at == list || at[-1] == ',') && (!at[len] || at[len] == ','))
			return true;
	return false;
}

static bool find_cgroup(struct cgroup *cgroup, pid_t pid, const char *controller)
{
	struct mrw_lines lines;
	char *line;

	cgroup->v1 = false;
	cgroup->top_len = 0;
	if (!mrw_lines_open(&lines, mrw_proc_path(pid, "cgroup")))
		return false;
	while (!cgroup->v1 && (line = mrw_lines_next(&lines))) {
		char *path = line, *controllers;

		strsep(&path, ":");
		controllers = strsep(&path, ":");
		if (path && (!*controllers || has_controller(controllers, controller)))
			start_at(cgroup, controllers, path);
	}
	mrw_lines_close(&lines);
	return cgroup->top_len;
}

bool mrw_cgroup_path(pid_t pid, const char *controller, char path[MRW_CGROUP_PATH_SIZE])
{
	struct cgroup cgroup;

	if (!find_cgroup(&cgroup, pid, controller))
		return false;
	strcpy(path, cgroup.dir);
	return true;
}

static bool go_up(struct cgroup *cgroup)
{
	if (strlen(cgroup->dir) <= cgroup->top_len)
		return false;
	*strrchr(cgroup->dir, '/') = '\0';
	return true;
}

static const char *file_in(struct cgroup *cgroup, const char *name)
{
	snprintf(cgroup->file, sizeof(cgroup->file), "%s/%s", cgroup->dir, name);
	return cgroup->file;
}

static void lower_to(uint64_t *lowest, const char *path)
{
	uint64_t limit;

	/* Version 1 spells "no limit" as the largest number of whole pages. */
	if (mrw_read_number(path, "", &limit) && limit < *lowest && limit < 1ULL << 62)
		*lowest = limit;
}

static uint64_t own_memory_limit(struct cgroup *cgroup)
{
	uint64_t lowest = MRW_UNLIMITED;

	if (cgroup->v1) {
		lower_to(&lowest, file_in(cgroup, "memory.limit_in_bytes"));
	} else {
		lower_to(&lowest, file_in(cgroup, "memory.max"));
		lower_to(&lowest, file_in(cgroup, "memory.high"));
	}
	return lowest;
}

static uint64_t page_cache_bytes(struct cgroup *cgroup)
{
	const char *active = cgroup->v1 ? "total_active_file " : "active_file ";
	const char *inactive = cgroup->v1 ? "total_inactive_file " : "inactive_file ";
	struct mrw_lines lines;
	uint64_t total = 0;
	char *line;

	if (!mrw_lines_open(&lines, file_in(cgroup, "memory.stat")))
		return 0;
	while ((line = mrw_lines_next(&lines))) {
		const char *value = mrw_after_key(line, active) ?: mrw_after_key(line, inactive);
		uint64_t bytes;

		if (value && mrw_parse_size(value, &bytes))
			total += bytes;
	}
	mrw_lines_close(&lines);
	return total;
}

static uint64_t own_memory_headroom(struct cgroup *cgroup)
{
	const char *usage = cgroup->v1 ? "memory.usage_in_bytes" : "memory.current";
	uint64_t limit = own_memory_limit(cgroup), used, reclaimable;

	if (limit == MRW_UNLIMITED || !mrw_read_number(file_in(cgroup, usage), "", &used))
		return limit;
	reclaimable = page_cache_bytes(cgroup);
	used = used > reclaimable ? used - reclaimable : 0;
	return limit > used ? limit - used : 0;
}

static uint64_t lowest_on_the_way_up(pid_t pid, uint64_t (*measure)(struct cgroup *cgroup))
{
	uint64_t lowest = MRW_UNLIMITED;
	struct cgroup cgroup;

	if (!find_cgroup(&cgroup, pid, "memory"))
		return lowest;
	do {
		uint64_t bytes = measure(&cgroup);

		if (bytes < lowest)
			lowest = bytes;
	} while (go_up(&cgroup));
	return lowest;
}

uint64_t mrw_cgroup_memory_limit(pid_t pid)
{
	return lowest_on_the_way_up(pid, own_memory_limit);
}

uint64_t mrw_cgroup_memory_headroom(pid_t pid)
{
	return lowest_on_the_way_up(pid, own_memory_headroom);
}

/* Lines of rdma.max and rdma.current read "mlx5_0 hca_handle=2 hca_object=2000". */
static bool parse_objects(const char *line, uint64_t *objects)
{
	const char *field = strstr(line, "hca_object=");

	return field && mrw_parse_count(strchr(field, '=') + 1, objects);
}

static uint64_t objects_used(struct cgroup *cgroup, const char *device)
{
	char key[80], line[128];
	uint64_t used = 0;

	snprintf(key, sizeof(key), "%s ", device);
	if (mrw_read_field(file_in(cgroup, "rdma.current"), key, line, sizeof(line)))
		parse_objects(line, &used);
	return used;
}

static void tighten_quota(struct cgroup *cgroup, struct mrw_rdma_quota *quota, uint64_t *least_room)
{
	struct mrw_lines lines;
	char *line;

	if (!mrw_lines_open(&lines, file_in(cgroup, "rdma.max")))
		return;
	while ((line = mrw_lines_next(&lines))) {
		uint64_t limit, used, room;

		if (!parse_objects(line, &limit) || limit == MRW_UNLIMITED)
			continue;
		line[strcspn(line, " ")] = '\0';
		used = objects_used(cgroup, line);
		room = limit > used ? limit - used : 0;
		if (room >= *least_room)
			continue;
		*least_room = room;
		quota->limit = limit;
		quota->used = used;
		snprintf(quota->device, sizeof(quota->device), "%s", line);
		snprintf(quota->file, sizeof(quota->file), "%s", file_in(cgroup, "rdma.max"));
	}
	mrw_lines_close(&lines);
}

bool mrw_cgroup_rdma_quota(pid_t pid, struct mrw_rdma_quota *quota)
{
	uint64_t least_room = MRW_UNLIMITED;
	struct cgroup cgroup;

	if (!find_cgroup(&cgroup, pid, "rdma"))
		return false;
	do
		tighten_quota(&cgroup, quota, &least_room);
	while (go_up(&cgroup));
	return least_room != MRW_UNLIMITED;
}

/* @counter is "" for the pages in use, or "rsvd." for those that are reserved too. */
static bool hugetlb_counter_is_full(struct cgroup *cgroup, uint64_t page_size, const char *counter,
				    struct mrw_hugetlb_quota *quota)
{
	unsigned int shift = page_size >> 30 ? 30 : page_size >> 20 ? 20 : 10;
	char name[48];
	int len = snprintf(name, sizeof(name), "hugetlb.%u%cB.%s",
			   (unsigned int)(page_size >> shift), "KMG"[shift / 10 - 1], counter);

	snprintf(name + len, sizeof(name) - len, cgroup->v1 ? "usage_in_bytes" : "current");
	if (!mrw_read_number(file_in(cgroup, name), "", &quota->used))
		return false;
	snprintf(name + len, sizeof(name) - len, cgroup->v1 ? "limit_in_bytes" : "max");
	snprintf(quota->file, sizeof(quota->file), "%s", file_in(cgroup, name));
	return mrw_read_number(quota->file, "", &quota->limit) &&
	       quota->used + page_size > quota->limit;
}

bool mrw_cgroup_hugetlb_is_full(uint64_t page_size, struct mrw_hugetlb_quota *quota)
{
	struct cgroup cgroup;

	if (!find_cgroup(&cgroup, 0, "hugetlb"))
		return false;
	do {
		if (hugetlb_counter_is_full(&cgroup, page_size, "", quota) ||
		    hugetlb_counter_is_full(&cgroup, page_size, "rsvd.", quota))
			return true;
	} while (go_up(&cgroup));
	return false;
}

bool mrw_cgroups_may_be_hidden(void)
{
	struct cgroup cgroup;
	struct stat ns;

	return stat(mrw_proc_path(0, "ns/cgroup"), &ns) || ns.st_ino != INITIAL_CGROUP_NAMESPACE ||
	       !find_cgroup(&cgroup, 0, "rdma") || access(file_in(&cgroup, "cgroup.procs"), F_OK);
}
