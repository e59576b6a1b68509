/* SPDX-License-Identifier: MIT */
/*
 * Hooks that exist only in a test build. A test removes one safeguard to show
 * that it can see the failure, and stops a thread at a point to force a race.
 */
#ifndef MRW_SAFEGUARD_H
#define MRW_SAFEGUARD_H

#include <stdbool.h>

enum mrw_safeguard {
	MRW_OVERFLOW_RESCAN,
	MRW_RECHECK_AFTER_HOLD,
	MRW_RECHECK_MERGED,
	MRW_CANCEL_MISSES,
};

enum mrw_race_point {
	MRW_BEFORE_HOLD, /* a hit has chosen its entry */
	MRW_DURING_PUT, /* a put has marked its slot as leaving, and not yet freed it */
};

#ifdef MRW_TEST_BUILD
/* The test program defines both. */
bool mrw_safeguard(enum mrw_safeguard safeguard);
void mrw_race_point(enum mrw_race_point point);
#else
#define mrw_safeguard(safeguard) true
#define mrw_race_point(point) ((void)0)
#endif

#endif /* MRW_SAFEGUARD_H */
