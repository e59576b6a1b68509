/* SPDX-License-Identifier: GPL-2.0-only */
/* The unit in which the frames under a watch are recorded. */
#ifndef MRW_EXTENT_H
#define MRW_EXTENT_H

/* Consecutive frames, from page @index of a watch up to the next extent. */
struct mrw_extent {
	unsigned long index;
	unsigned long pfn;
};

#endif /* MRW_EXTENT_H */
