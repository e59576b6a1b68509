/* SPDX-License-Identifier: MIT */
/*
 * The rules of the verbs access flags, and a probe of the device. The backend and the diagnosis
 * share them.
 */
#ifndef MRW_VERBS_RULES_H
#define MRW_VERBS_RULES_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <sys/mman.h>

#define NEEDS_LOCAL_WRITE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
/* The flags for which the kernel pins pages writable. */
#define WRITE_ACCESS (IBV_ACCESS_LOCAL_WRITE | NEEDS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)

static inline bool lacks_local_write(unsigned int access)
{
	return (access & NEEDS_LOCAL_WRITE) && !(access & IBV_ACCESS_LOCAL_WRITE);
}

/* Registers one byte with plain access. Returns its errno, or 0 if it works or cannot be tried. */
static inline int probe(struct ibv_pd *pd)
{
	/*
	 * Use a page of its own, because fork-safe mode keeps a registered page from a forked
	 * child.
	 */
	void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;
	int error;

	if (page == MAP_FAILED)
		return 0;
	mr = ibv_reg_mr(pd, page, 1, IBV_ACCESS_LOCAL_WRITE);
	error = mr ? 0 : errno;
	if (mr)
		ibv_dereg_mr(mr);
	munmap(page, 1);
	return error;
}

#endif /* MRW_VERBS_RULES_H */
