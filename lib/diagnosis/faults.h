/* SPDX-License-Identifier: MIT */
/* Why the kernel could not supply a page of a mapping that may be pinned. */
#ifndef MRW_FAULTS_H
#define MRW_FAULTS_H

#include "diagnosis/blame.h"
#include "diagnosis/maps.h"

/* Slow, since it reads smaps and every page of the range. True if it has set @cause. */
bool mrw_explain_faults(struct mrw_cause *cause, const struct mrw_failure *failure);

/* Blame @map from @start on, if the file system that holds its file has no room left. */
bool mrw_explain_full_file_system(struct mrw_cause *cause, const struct mrw_failure *failure,
				  const struct mrw_mapping *map, uint64_t start);

#endif /* MRW_FAULTS_H */
