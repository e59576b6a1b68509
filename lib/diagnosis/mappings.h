/* SPDX-License-Identifier: MIT */
/* Explaining a failed registration by the mappings under its range. */
#ifndef MRW_MAPPINGS_H
#define MRW_MAPPINGS_H

#include <mrwatch/cause.h>

struct mrw_device;

/*
 * Set @cause for the first part of a range that cannot be pinned, if there is one. @device is
 * as for mrw_maps_open().
 */
bool mrw_explain_mappings(struct mrw_cause *cause, struct mrw_device *device, uint64_t addr,
			  uint64_t len, bool write, int error);

#endif /* MRW_MAPPINGS_H */
