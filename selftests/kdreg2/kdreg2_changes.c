// SPDX-License-Identifier: GPL-2.0-only
/* The catalogue of mapping changes, with a cache that uses /dev/kdreg2 as libfabric does. */
#include <kselftest_harness.h>

#include "support/kdreg2.h"
#include "support/kernel.h"
#include "support/module.h"
#include "support/scene.h"

/* A cache of one registration. */
struct cache {
	struct kdreg2 client;
	struct wire wire;
	pthread_mutex_t lock;
	struct ibv_mr *mr;
	bool monitored;
	kdreg2_cookie_t cookie;
	struct kdreg2_monitoring_params params;
	/* The reader has had the event for @cookie. */
	bool notified;
	/* Hits that an event prevented and the word would not have. */
	int late_words;
};

static void notify(void *ctx, const struct kdreg2_event *event)
{
	struct cache *cache = ctx;

	pthread_mutex_lock(&cache->lock);
	cache->notified |= event->u.mapping_change.cookie == cache->cookie;
	pthread_mutex_unlock(&cache->lock);
}

static int register_then_monitor(struct cache *cache, void *addr, size_t len, unsigned int access)
{
	int err;

	if (cache->monitored)
		kdreg2_unmonitor(&cache->client, cache->cookie, &cache->params);
	cache->monitored = false;
	if (cache->mr)
		ibv_dereg_mr(cache->mr);
	cache->mr = ibv_reg_mr(cache->wire.pd, addr, len, access);
	if (!cache->mr)
		return -errno;
	cache->notified = false;
	err = kdreg2_monitor(&cache->client, addr, len, ++cache->cookie, &cache->params);
	cache->monitored = !err;
	/* A scanner such as ksmd may be at the range again. libfabric then uses the key once. */
	return err == -EAGAIN ? 0 : err;
}

static int get(void *ctx, void *addr, size_t len, unsigned int access, struct ibv_mr **mr)
{
	struct cache *cache = ctx;
	bool changed;
	int err = 0;

	pthread_mutex_lock(&cache->lock);
	changed = !cache->monitored || kdreg2_mapping_changed(cache->client.status, &cache->params);
	cache->late_words += cache->notified && !changed;
	if (changed || cache->notified)
		err = register_then_monitor(cache, addr, len, access);
	*mr = cache->mr;
	pthread_mutex_unlock(&cache->lock);
	return err;
}

static void put(void *ctx)
{
}

static void run(struct __test_metadata *_metadata, const struct change *change,
		struct change_result *result)
{
	struct cache cache = { .lock = PTHREAD_MUTEX_INITIALIZER };
	struct change_client client = { .get = get, .put = put, .ctx = &cache };

	ASSERT_EQ(0, wire_open(&cache.wire, NULL));
	ASSERT_EQ(0, kdreg2_open(&cache.client, 1024));
	ASSERT_EQ(0, kdreg2_start_reader(&cache.client, notify, &cache));
	EXPECT_EQ(0, change_run(change, &cache.wire, &client, result));
	kdreg2_stop_reader(&cache.client);
	EXPECT_EQ(0, cache.late_words);
}

/* These raise only events that are ignored. Any other may end a plain watch. */
static bool must_keep(const struct change *change)
{
	static const char *const names[] = {
		"fork",	      "fork_then_write", "posix_spawn",	 "mprotect_whole_mapping",
		"clear_refs", "userfaultfd_wp",	 "pagemap_scan",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(change->name, names[i]))
			return true;
	return false;
}

static bool must_lose(const struct change *change)
{
	if (change->protects)
		return !pins_survive_protection();
	return change_outcome(change) != OUTCOME_APPARENT;
}

FIXTURE(change){};

FIXTURE_VARIANT(change)
{
	const struct change *change;
};

FIXTURE_SETUP(change)
{
}

FIXTURE_TEARDOWN(change)
{
}

TEST_F(change, never_stale)
{
	const struct change *change = variant->change;
	struct change_result result;

	run(_metadata, change, &result);
	if (result.skip)
		SKIP(return, "%s", result.skip);
	EXPECT_FALSE(result.stale);
	if (must_lose(change) || must_keep(change))
		EXPECT_EQ(must_lose(change), result.lost);
}

TEST(muted_module_gives_a_stale_hit)
{
	const struct change *change = real_changes;
	struct change_result result;

	if (module_use_test_build() == -ENOENT)
		SKIP(return, "needs MRW_TEST_MODULE_DIR");
	while (change_outcome(change) != OUTCOME_REAL)
		change++;
	ASSERT_EQ(0, kdreg2_load());
	ASSERT_EQ(0, module_mute(true));
	run(_metadata, change, &result);
	EXPECT_EQ(0, module_mute(false));
	EXPECT_TRUE(result.stale);
}

/* MONITOR refuses shared mappings of ordinary files, so those are never cached. */
static const struct change *cacheable(const struct change *table)
{
	size_t rows = 0, kept = 0;
	struct change *copy;

	while (table[rows].name)
		rows++;
	copy = calloc(rows + 1, sizeof(*copy));
	REQUIRE(copy);
	for (size_t i = 0; i < rows; i++)
		if (table[i].set_up != set_up_file)
			copy[kept++] = table[i];
	return copy;
}

int main(int argc, char **argv)
{
	if (kdreg2_load())
		ksft_exit_fail_msg("cannot load mrwatch_kdreg2\n");
	ADD_CHANGE_VARIANTS(change, cacheable(real_changes));
	ADD_CHANGE_VARIANTS(change, cacheable(apparent_changes));
	wire_preload();
	return test_harness_run(argc, argv);
}
