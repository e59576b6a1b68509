/* SPDX-License-Identifier: GPL-2.0-only */
/* What the cases_* programs share: the harness, and a fixture that is a rig. */
#ifndef SUPPORT_CASES_H
#define SUPPORT_CASES_H

#include <kselftest_harness.h>

#include "check.h"
#include "crowd.h"
#include "process.h"
#include "registrations.h"
#include "rig.h"

/* The programs in slow/ define FULL_SIZE. */
#ifdef FULL_SIZE
#define SIZED(quick, full) (full)
#else
#define SIZED(quick, full) (quick)
#endif

/* For cases with many threads. It is the watchdog, too. */
#define LONG_TIMEOUT SIZED(200, 800)

#define RIG_FIXTURE(name)                                 \
	FIXTURE(name)                                     \
	{                                                 \
		struct rig rig;                           \
	};                                                \
	FIXTURE_SETUP(name)                               \
	{                                                 \
		ASSERT_EQ(0, rig_open(&self->rig, NULL)); \
	}                                                 \
	FIXTURE_TEARDOWN(name)                            \
	{                                                 \
		EXPECT_EQ(0, rig_close(&self->rig));      \
		EXPECT_EQ(0, pinned_bytes());             \
	}

static void __attribute__((constructor)) preload_providers(void)
{
	wire_preload();
}

static inline void get_and_put(struct mrw_cache *cache, void *addr, size_t len)
{
	struct mrw_region *region;

	REQUIRE(!mrw_get(cache, addr, len, WIRE_ACCESS, &region));
	mrw_put(region);
}

/* Hit or miss, for when other threads register too. */
static inline void require_fresh(struct mrw_cache *cache, struct wire *wire, void *addr, size_t len)
{
	int use = use_buffer(cache, wire, addr, len);

	REQUIRE(use == USE_HIT || use == USE_MISS);
}

/* A step for a crowd: maps, caches and unmaps a buffer. */
static inline void churn_cache(void *cache)
{
	char *buffer = map_anonymous(NULL, 2 * PAGE);

	for (int i = 0; i < 8; i++)
		get_and_put(cache, buffer, 2 * PAGE);
	REQUIRE(!munmap(buffer, 2 * PAGE));
}

#endif /* SUPPORT_CASES_H */
