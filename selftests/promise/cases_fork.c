// SPDX-License-Identifier: GPL-2.0-only
/* Children of a process that has a cache. */
#include <spawn.h>
#include <sys/syscall.h>
#include <urcu/urcu-bp.h>

#include "support/cases.h"

#define LEN (4 * PAGE)

FIXTURE(safety)
{
	struct rig rig;
};

FIXTURE_VARIANT(safety)
{
	bool fork_safe;
};

FIXTURE_VARIANT_ADD(safety, by_default){ false };
FIXTURE_VARIANT_ADD(safety, after_ibv_fork_init){ true };

FIXTURE_SETUP(safety)
{
	if (variant->fork_safe)
		ASSERT_EQ(0, ibv_fork_init());
	ASSERT_EQ(0, rig_open(&self->rig, NULL));
}

FIXTURE_TEARDOWN(safety)
{
	EXPECT_EQ(0, rig_close(&self->rig));
}

TEST_F(safety, child_reads_a_half_registered_page)
{
	char *page = map_anonymous(NULL, PAGE), *copy = malloc(PAGE);
	pid_t child;

	fill_fresh(page, PAGE);
	ASSERT_EQ(USE_MISS, rig_use(&self->rig, page, PAGE / 2));
	memcpy(copy, page, PAGE);
	child = fork();
	if (!child)
		_exit(memcmp(copy, page, PAGE) != 0);
	fill_fresh(page, PAGE);
	require_fresh(self->rig.cache, &self->rig.wire, page, PAGE / 2);
	EXPECT_EQ(0, wait_for_exit(child));
	free(copy);
}

TEST_F(safety, whole_pages_are_cached)
{
	char *buffer = (char *)map_anonymous(NULL, 8 << 20) + (4 << 20);

	EXPECT_EQ(USE_MISS, rig_use(&self->rig, buffer, LEN));
	EXPECT_EQ(USE_HIT, rig_use(&self->rig, buffer, LEN));
}

static void get_odd_sizes(struct mrw_cache *cache, char *area, int count)
{
	for (int i = 0; i < count; i++)
		get_and_put(cache, area + 3 * PAGE * i + 37 * i % PAGE, 1 + 997 * i % PAGE);
}

TEST_F(safety, flush_restores_the_mapping_count)
{
	const int count = 200;
	char *area = map_anonymous(NULL, 3 * PAGE * count);
	long baseline;

	/* With 64 KiB pages these regions would start a reaper, whose stack is two more mappings. */
	ASSERT_LE(0, mrw_cache_fd(self->rig.cache));
	/* The parts of a mapping merge again only if it had a page before it was split. */
	*area = 1;
	get_odd_sizes(self->rig.cache, area, 1);
	ASSERT_EQ(0, mrw_cache_flush(self->rig.cache));
	baseline = count_mappings();
	get_odd_sizes(self->rig.cache, area, count);
	ASSERT_EQ(0, mrw_cache_flush(self->rig.cache));
	EXPECT_EQ(baseline, count_mappings());
}

/* When another user of liburcu, such as a tracer, installs the fork handlers of its own. */
enum other_user {
	NOBODY,
	BEFORE_THE_CACHE,
	AFTER_THE_CACHE
};

FIXTURE(busy)
{
	struct rig rig;
	struct crowd users, readers;
	struct mrw_region *held;
	char *buffer;
};

typedef FIXTURE_DATA(busy) busy_data;

FIXTURE_VARIANT(busy)
{
	enum other_user other_user;
};

FIXTURE_VARIANT_ADD(busy, alone){ NOBODY };
FIXTURE_VARIANT_ADD(busy, urcu_handlers_first){ BEFORE_THE_CACHE };
FIXTURE_VARIANT_ADD(busy, urcu_handlers_last){ AFTER_THE_CACHE };

static void install_urcu_handlers(void)
{
	REQUIRE(!pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent,
				urcu_bp_after_fork_child));
}

static void use_urcu(void *unused)
{
	urcu_bp_read_lock();
	usleep(200);
	urcu_bp_read_unlock();
	urcu_bp_synchronize_rcu();
}

/* Mostly hits, so that a fork often finds a thread inside a read section. */
static void use_cache(void *arg)
{
	busy_data *self = arg;

	churn_cache(self->rig.cache);
	for (int i = 0; i < 500; i++)
		get_and_put(self->rig.cache, self->buffer + LEN + i % PAGE, 1);
}

FIXTURE_SETUP(busy)
{
	if (variant->other_user == BEFORE_THE_CACHE)
		install_urcu_handlers();
	ASSERT_EQ(0, rig_open(&self->rig, NULL));
	if (variant->other_user == AFTER_THE_CACHE)
		install_urcu_handlers();
	self->buffer = map_anonymous(NULL, 2 * LEN);
	ASSERT_EQ(0, mrw_get(self->rig.cache, self->buffer + LEN, LEN, WIRE_ACCESS, &self->held));
	crowd_start(&self->users, 2, use_cache, self);
	crowd_start(&self->readers, variant->other_user != NOBODY, use_urcu, NULL);
}

FIXTURE_TEARDOWN(busy)
{
	crowd_stop(&self->users);
	crowd_stop(&self->readers);
	EXPECT_EQ(0,
		  wire_check(&self->rig.wire, mrw_verbs_mr(self->held), self->buffer + LEN, LEN));
	mrw_put(self->held);
	EXPECT_EQ(0, rig_close(&self->rig));
	EXPECT_EQ(0, pinned_bytes());
}

static void require_dead_handles(busy_data *self)
{
	struct mrw_cache *cache = self->rig.cache;
	struct mrw_region *region;

	REQUIRE(mrw_get(cache, self->buffer, LEN, WIRE_ACCESS, &region) == -EBADF);
	REQUIRE(mrw_get_uncached(cache, self->buffer, LEN, WIRE_ACCESS, &region) == -EBADF);
	REQUIRE(!mrw_verbs_mr(self->held));
	mrw_put(self->held);
	REQUIRE(mrw_cache_invalidate(cache, self->buffer, LEN) == -EBADF);
	REQUIRE(mrw_cache_progress(cache) == -EBADF);
	REQUIRE(mrw_cache_flush(cache) == -EBADF);
	REQUIRE(mrw_cache_destroy(cache) == -EBADF);
}

static pid_t fork_and_exit(busy_data *self)
{
	pid_t child = fork();

	if (child)
		return child;
	require_dead_handles(self);
	REQUIRE(!munmap(self->buffer, 2 * LEN));
	exit(0);
}

/* No fork handler runs. */
static pid_t clone_and_exit(busy_data *self)
{
	pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	if (child)
		return child;
	require_dead_handles(self);
	_exit(0);
}

static pid_t fork_and_exec(busy_data *self)
{
	pid_t child = fork();

	if (child)
		return child;
	execl("/bin/true", "true", NULL);
	_exit(1);
}

static pid_t vfork_and_exec(busy_data *self)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (!child) {
		execl("/bin/true", "true", NULL);
		_exit(1);
	}
	return child;
}

static pid_t spawn(busy_data *self)
{
	char *arguments[] = { "true", NULL };
	pid_t child;

	return posix_spawn(&child, "/bin/true", NULL, NULL, arguments, environ) ? -1 : child;
}

static pid_t fork_and_make_a_cache(busy_data *self)
{
	pid_t child = fork();
	struct rig rig;

	if (child)
		return child;
	REQUIRE(!rig_open(&rig, NULL));
	for (int round = 0; round < 2; round++) {
		REQUIRE(rig_use(&rig, self->buffer, LEN) == USE_MISS);
		REQUIRE(rig_use(&rig, self->buffer, LEN) == USE_HIT);
		/* The new cache's words may lie where the parent's were, with equal tokens. */
		require_dead_handles(self);
		REQUIRE(map_anonymous(self->buffer, LEN));
	}
	crowd_run(1, churn_cache, rig.cache);
	REQUIRE(!mrw_cache_flush(rig.cache));
	REQUIRE(!rig_close(&rig));
	exit(0);
}

/* The parent must see the change that it makes while each child lives. */
static int have_children(busy_data *self, pid_t (*start)(busy_data *self), int count)
{
	for (int i = 0; i < count; i++) {
		pid_t child;

		require_fresh(self->rig.cache, &self->rig.wire, self->buffer, LEN);
		child = start(self);
		CHECK(!madvise(self->buffer, PAGE, MADV_DONTNEED));
		require_fresh(self->rig.cache, &self->rig.wire, self->buffer, LEN);
		CHECK(!wait_for_exit(child));
	}
	return 0;
}

TEST_F_TIMEOUT(busy, child_finds_dead_handles, LONG_TIMEOUT)
{
	EXPECT_EQ(0, have_children(self, fork_and_exit, SIZED(5, 50)));
	EXPECT_EQ(0, have_children(self, clone_and_exit, SIZED(5, 50)));
}

TEST_F_TIMEOUT(busy, child_execs, LONG_TIMEOUT)
{
	EXPECT_EQ(0, have_children(self, fork_and_exec, SIZED(2, 20)));
	EXPECT_EQ(0, have_children(self, vfork_and_exec, SIZED(2, 20)));
	EXPECT_EQ(0, have_children(self, spawn, SIZED(2, 20)));
}

TEST_F_TIMEOUT(busy, child_makes_its_own_cache, LONG_TIMEOUT)
{
	EXPECT_EQ(0, have_children(self, fork_and_make_a_cache, SIZED(12, 50)));
}

TEST_HARNESS_MAIN
