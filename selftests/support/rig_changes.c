// SPDX-License-Identifier: GPL-2.0-only
/* libmrwatch as a client of the catalogue. */
#include "check.h"
#include "rig.h"

struct holder {
	struct mrw_cache *cache;
	struct mrw_region *region;
};

static int get(void *ctx, void *addr, size_t len, unsigned int access, struct ibv_mr **mr)
{
	struct holder *holder = ctx;
	int err = mrw_get(holder->cache, addr, len, access, &holder->region);

	if (!err)
		*mr = mrw_verbs_mr(holder->region);
	return err;
}

static void put(void *ctx)
{
	mrw_put(((struct holder *)ctx)->region);
}

static void progress(void *ctx)
{
	REQUIRE(!mrw_cache_progress(((struct holder *)ctx)->cache));
}

int rig_run_change(struct rig *rig, const struct change *change, bool sweep,
		   struct change_result *result)
{
	struct holder holder = { .cache = rig->cache };
	struct change_client client = { get, put, sweep ? progress : NULL, &holder };

	return change_run(change, &rig->wire, &client, result);
}
