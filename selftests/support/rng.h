/* SPDX-License-Identifier: GPL-2.0-only */
/* Repeatable random numbers. Any 64-bit value is a good state. */
#ifndef SUPPORT_RNG_H
#define SUPPORT_RNG_H

#include <stdint.h>

/* MRW_SEED if it is set, or else a new seed. Prints it as a TAP comment. */
uint64_t rng_seed(void);

/* SplitMix64 */
static inline uint64_t rng_next(uint64_t *state)
{
	uint64_t mixed = *state += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

static inline uint64_t rng_below(uint64_t *state, uint64_t bound)
{
	return rng_next(state) % bound;
}

#endif /* SUPPORT_RNG_H */
