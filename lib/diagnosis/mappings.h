/* SPDX-License-Identifier: MIT */
#ifndef MRW_MAPPINGS_H
#define MRW_MAPPINGS_H

#include <mrwatch/cause.h>

/* Set @cause for the first part of a range that cannot be pinned, if there is one. */
bool mrw_explain_mappings(struct mrw_cause *cause, uint64_t addr, uint64_t len, bool write,
			  int error);

#endif /* MRW_MAPPINGS_H */
