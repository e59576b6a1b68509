// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "rng.h"

uint64_t rng_seed(void)
{
	const char *given = getenv("MRW_SEED");
	struct timespec now;
	uint64_t seed;
	char *end;

	if (given) {
		seed = strtoull(given, &end, 0);
		if (end == given || *end)
			errx(1, "MRW_SEED: '%s' is not a number", given);
	} else {
		clock_gettime(CLOCK_REALTIME, &now);
		seed = (uint32_t)(now.tv_sec * 1000000007ULL + now.tv_nsec);
	}
	printf("# MRW_SEED=%" PRIu64 "\n", seed);
	fflush(stdout);
	return seed;
}
