/* SPDX-License-Identifier: MIT */
/* A registration that failed, and the sentence that blames one part of its range. */
#ifndef MRW_BLAME_H
#define MRW_BLAME_H

#include <mrwatch/cause.h>

struct mrw_failure {
	uint64_t addr;
	uint64_t len;
	bool write;
	int error;
};

/* Part of the address space. @name is the mapped file's, or "". */
struct mrw_culprit {
	uint64_t start;
	uint64_t end;
	const char *name;
};

/*
 * Set @cause to a sentence that names as much of @culprit as the request covers, and goes on with
 * @verdict, which starts with a verb. Always true, for the caller to return.
 */
bool mrw_blame(struct mrw_cause *cause, const struct mrw_failure *failure, enum mrw_cause_code code,
	       const struct mrw_culprit *culprit, const char *verdict, ...)
	__attribute__((format(printf, 5, 6)));

#endif /* MRW_BLAME_H */
