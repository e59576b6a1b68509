// SPDX-License-Identifier: GPL-2.0-only
#include "check.h"
#include "registrations.h"
#include "rig.h"

int rig_open(struct rig *rig, const struct mrw_cache_opts *opts)
{
	struct mrw_cache_opts strict = opts ? *opts : (struct mrw_cache_opts){};

	strict.size = sizeof(strict);
	strict.flags |= MRW_CACHE_STRICT;
	CHECK(!wire_open(&rig->wire, NULL));
	CHECK(!mrw_verbs_cache_create(rig->wire.pd, &strict, &rig->cache));
	return 0;
}

int rig_close(struct rig *rig)
{
	CHECK(!mrw_cache_destroy(rig->cache));
	CHECK(!wire_close(&rig->wire));
	return 0;
}

int use_buffer(struct mrw_cache *cache, struct wire *wire, void *addr, size_t len)
{
	unsigned long before = registrations();
	struct mrw_region *region;
	bool hit;
	int err;

	err = mrw_get(cache, addr, len, WIRE_ACCESS, &region);
	if (err)
		return err;
	hit = registrations() == before;
	err = wire_check(wire, mrw_verbs_mr(region), addr, len);
	mrw_put(region);
	if (err)
		return err < 0 ? err : USE_STALE;
	return hit ? USE_HIT : USE_MISS;
}

struct mrw_cache_stats cache_stats(struct mrw_cache *cache)
{
	struct mrw_cache_stats stats = { .size = sizeof(stats) };

	REQUIRE(!mrw_cache_get_stats(cache, &stats));
	return stats;
}
