/* SPDX-License-Identifier: MIT */
/*
 * Memory that reads as zero in a forked child, however it was forked (MADV_WIPEONFORK). Every
 * cache, budget and monitor lives in it, so a call can tell an inherited one by its zeroed fields.
 */
#ifndef MRW_WIPED_H
#define MRW_WIPED_H

#include <stddef.h>

/* Zeroed and page-aligned, or NULL. */
void *mrw_wiped_alloc(size_t size);
void mrw_wiped_free(void *memory, size_t size);

/*
 * Returns an inaccessible mapping, or NULL. Neither this nor mrw_wiped_alloc() leaves its memory
 * locked after mlockall(MCL_FUTURE).
 */
void *mrw_reserve_addresses(size_t size);

#endif /* MRW_WIPED_H */
