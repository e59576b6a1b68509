/* SPDX-License-Identifier: MIT */
/* Limits that cgroups, of either version, put on a process. A pid of 0 is the caller. */
#ifndef MRW_CGROUP_H
#define MRW_CGROUP_H

#include <sys/types.h>

#include <mrwatch/base.h>

#define MRW_CGROUP_PATH_SIZE 512
#define MRW_CGROUP_FILE_SIZE (MRW_CGROUP_PATH_SIZE + 48)

struct mrw_rdma_quota {
	uint64_t limit;
	uint64_t used;
	char device[64];
	char file[MRW_CGROUP_FILE_SIZE]; /* where the limit is set */
};

struct mrw_hugetlb_quota {
	uint64_t limit;
	uint64_t used;
	char file[MRW_CGROUP_FILE_SIZE]; /* where the limit is set */
};

/* The folder of the process's cgroup for a controller, or else its unified one. */
bool mrw_cgroup_path(pid_t pid, const char *controller, char path[MRW_CGROUP_PATH_SIZE]);

/* The lowest memory limit of the process's cgroup and those above, or MRW_UNLIMITED. */
uint64_t mrw_cgroup_memory_limit(pid_t pid);

/* The least memory that any of those limits leaves free. The page cache counts as free. */
uint64_t mrw_cgroup_memory_headroom(pid_t pid);

/* The limit on RDMA objects that has the least room left. False if there is none. */
bool mrw_cgroup_rdma_quota(pid_t pid, struct mrw_rdma_quota *quota);

/* Whether a limit on the caller's huge pages of this size has no room for another. */
bool mrw_cgroup_hugetlb_is_full(uint64_t page_size, struct mrw_hugetlb_quota *quota);

/* Whether the caller could be under an RDMA limit that it cannot read, as in a container. */
bool mrw_cgroups_may_be_hidden(void);

#endif /* MRW_CGROUP_H */
