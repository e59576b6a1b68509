/* SPDX-License-Identifier: MIT */
/* Failures that several public calls share. Each function records a cause and returns -errno. */
#ifndef MRW_REFUSE_H
#define MRW_REFUSE_H

#include <errno.h>

#include "base/cause.h"

static inline int mrw_fail_null(void)
{
	mrw_fail(MRW_CAUSE_BAD_ARGUMENT, EINVAL, "a pointer that the call needs is NULL");
	return -EINVAL;
}

static inline int mrw_fail_inherited(void)
{
	mrw_fail(MRW_CAUSE_FORKED, EBADF,
		 "the handle belongs to the parent of this forked process; create a new one here");
	return -EBADF;
}

static inline int mrw_fail_alloc(const char *what)
{
	mrw_fail(
		MRW_CAUSE_NO_MEMORY, ENOMEM,
		"no memory or address space for %s; free some, or raise ulimit -v or the memory limit",
		what);
	return -ENOMEM;
}

static inline int mrw_fail_options(const char *type, int err)
{
	mrw_fail(
		MRW_CAUSE_BAD_ARGUMENT, err,
		"struct %s has a wrong size or a value that libmrwatch %s does not take; zero it, then set size to its sizeof",
		type, mrw_version());
	return err;
}

#endif /* MRW_REFUSE_H */
