/* SPDX-License-Identifier: MIT */
/* Ranges of addresses, amounts of registered memory, and their arithmetic. */
#ifndef MRW_CACHE_AMOUNT_H
#define MRW_CACHE_AMOUNT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"

struct mrw_range {
	uintptr_t start;
	uintptr_t end;
};

struct mrw_amount {
	uint64_t bytes;
	uint64_t regions;
};

static inline size_t mrw_range_len(struct mrw_range range)
{
	return range.end - range.start;
}

static inline bool mrw_ranges_overlap(struct mrw_range a, struct mrw_range b)
{
	return a.start < b.end && b.start < a.end;
}

/* @unit is a power of two. */
static inline struct mrw_range mrw_round_out(struct mrw_range range, size_t unit)
{
	return (struct mrw_range){ range.start & -unit, (range.end + unit - 1) & -unit };
}

/* Atomically adds one region of @bytes. */
static inline void mrw_amount_add(struct mrw_amount *amount, uint64_t bytes)
{
	add_relaxed(&amount->bytes, bytes);
	add_relaxed(&amount->regions, 1);
}

static inline void mrw_amount_sub(struct mrw_amount *amount, uint64_t bytes)
{
	sub_relaxed(&amount->bytes, bytes);
	sub_relaxed(&amount->regions, 1);
}

static inline uint64_t mrw_sub_or_zero(uint64_t from, uint64_t taken)
{
	return from > taken ? from - taken : 0;
}

static inline uint64_t mrw_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t mrw_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

#endif /* MRW_CACHE_AMOUNT_H */
