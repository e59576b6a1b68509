// SPDX-License-Identifier: GPL-2.0-only
/* Whatever a user takes counts for max_user_bytes, comes back, and never refuses another user. */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/wait.h>

#include <kselftest_harness.h>
#include <mrwatch/monitor.h>

#include "support/hoard.h"
#include "support/job.h"
#include "support/ledger.h"
#include "support/module.h"
#include "support/watcher.h"

#define CAP (1 * MIB)
#define HOARDER 60001
#define NEIGHBOUR 60002
/* What a user namespace maps, as /etc/subuid might allow. */
#define FIRST_SUBORDINATE 100000

static long usual_cap;

static void expect_served(void)
{
	struct watcher watcher;

	for (enum watcher_kind kind = WATCHER_PLAIN; kind <= WATCHER_KDREG2; kind++) {
		REQUIRE(!watcher_open(&watcher, kind));
		REQUIRE(!watcher_check(&watcher));
	}
}

static int run_as(uid_t user, void (*job)(void))
{
	pid_t child = fork();

	if (child)
		return wait_for_exit(child);
	REQUIRE(!become_user(user, 64 * MIB));
	job();
	_exit(0);
}

/* A process that keeps what it took until it is killed. */
struct holder {
	pid_t pid;
	long got;
};

static struct holder hold(long (*hoard)(long most), long most)
{
	struct holder holder;
	int result[2];

	REQUIRE(!pipe(result));
	holder.pid = fork();
	if (!holder.pid) {
		REQUIRE(!become_user(HOARDER, 64 * MIB));
		holder.got = hoard(most);
		REQUIRE(write(result[1], &holder.got, sizeof(holder.got)) > 0);
		pause();
	}
	close(result[1]);
	REQUIRE(read(result[0], &holder.got, sizeof(holder.got)) > 0);
	close(result[0]);
	return holder;
}

static void let_go(struct holder holder)
{
	kill(holder.pid, SIGKILL);
	wait_for_exit(holder.pid);
}

/* The kernel frees a part after a grace period. The harness ends a wait that is in vain. */
static void wait_until_all_is_back(void)
{
	int fd = open(MRWATCH_DEVICE_PATH, O_RDWR), second;
	long one_file;

	do {
		long before = device_fdinfo(fd, "user-bytes");

		second = open(MRWATCH_DEVICE_PATH, O_RDWR);
		one_file = device_fdinfo(fd, "user-bytes") - before;
		REQUIRE(fd >= 0 && second >= 0 && !close(second));
		usleep(1000);
	} while (device_fdinfo(fd, "user-bytes") != one_file);
}

static void expect_refused(void)
{
	struct device dev;

	REQUIRE(device_open(&dev, 8192, 0) == -EDQUOT);
}

FIXTURE(hoard){};

FIXTURE_VARIANT(hoard)
{
	long (*hoard)(long most);
	size_t least_bytes; /* that each really takes */
};

FIXTURE_VARIANT_ADD(hoard, watches){ hoard_watches, 184 };
FIXTURE_VARIANT_ADD(hoard, traced_watches){ hoard_traced_watches, 184 + 392 };
FIXTURE_VARIANT_ADD(hoard, frame_records){ hoard_frame_records, 184 + 64 * 16 };
FIXTURE_VARIANT_ADD(hoard, regions){ hoard_regions, 180 + 56 };
FIXTURE_VARIANT_ADD(hoard, unread_events){ hoard_unread_events, 56 };
FIXTURE_VARIANT_ADD(hoard, rings){ hoard_rings, 4096 * sizeof(struct mrwatch_event) };
FIXTURE_VARIANT_ADD(hoard, open_files){ hoard_open_files, 1024 };
FIXTURE_VARIANT_ADD(hoard, open_kdreg2_files){ hoard_open_kdreg2_files, 2 * 4096 };
FIXTURE_VARIANT_ADD(hoard, word_pages){ hoard_word_pages, 4096 };
FIXTURE_VARIANT_ADD(hoard, kdreg2_word_pages){ hoard_kdreg2_word_pages, 4096 };

FIXTURE_SETUP(hoard)
{
	ASSERT_EQ(0, module_set_parameter("max_user_bytes", CAP));
}

FIXTURE_TEARDOWN(hoard)
{
}

TEST_F_TIMEOUT(hoard, ends_at_the_cap_and_spares_a_neighbour, 200)
{
	struct holder holder;
	long got;

	ASSERT_EQ(0, run_as(HOARDER, wait_until_all_is_back));
	holder = hold(variant->hoard, 2 * CAP / variant->least_bytes);
	got = holder.got;
	EXPECT_LT(0, got);
	EXPECT_LE(got * variant->least_bytes, CAP);
	EXPECT_EQ(0, run_as(HOARDER, expect_refused));
	EXPECT_EQ(0, run_as(NEIGHBOUR, expect_served));
	let_go(holder);
	ASSERT_EQ(0, run_as(HOARDER, wait_until_all_is_back));

	/* The control: nothing but the cap was in the way. */
	ASSERT_EQ(0, module_set_parameter("max_user_bytes", usual_cap));
	holder = hold(variant->hoard, got + got / 4 + 1);
	EXPECT_EQ(got + got / 4 + 1, holder.got);
	let_go(holder);
}

FIXTURE(cap){};

FIXTURE_SETUP(cap)
{
	ASSERT_EQ(0, module_set_parameter("max_user_bytes", CAP));
	ASSERT_EQ(0, run_as(HOARDER, wait_until_all_is_back));
}

FIXTURE_TEARDOWN(cap)
{
}

TEST_F(cap, scales_with_the_node_by_default)
{
	long node = sysconf(_SC_PHYS_PAGES) * (long)PAGE;

	EXPECT_LT(usual_cap, node / 8);
	EXPECT_GT(usual_cap, node / 33);
}

TEST_F(cap, takes_sizes_with_units)
{
	const char *path = "/sys/module/mrwatch/parameters/max_user_bytes";

	EXPECT_EQ(0, write_text(path, "6G\n"));
	EXPECT_EQ(-EINVAL, write_text(path, "0"));
	EXPECT_EQ(-EINVAL, write_text(path, "-1"));
	EXPECT_EQ(-EINVAL, write_text(path, "1 or so"));
	EXPECT_EQ(6L << 30, device_parameter("max_user_bytes"));
}

/* Whether the last id of a namespace that @owner has made is refused a large ring. */
static bool is_refused_in_namespace_of(uid_t owner)
{
	pid_t child = fork();
	struct device dev;
	char path[64];

	if (!child) {
		REQUIRE(!owner || !become_user(owner, 0));
		REQUIRE(!unshare(CLONE_NEWUSER));
		raise(SIGSTOP);
		REQUIRE(!setresuid(1, 1, 1));
		_exit(-device_open(&dev, 8192, 0));
	}
	REQUIRE(waitpid(child, NULL, WUNTRACED) == child);
	snprintf(path, sizeof(path), "/proc/%d/uid_map", child);
	REQUIRE(!write_text(path, "0 %d 2", FIRST_SUBORDINATE));
	kill(child, SIGCONT);
	return wait_for_exit(child);
}

TEST_F(cap, covers_the_ids_of_a_users_namespace)
{
	struct holder holder = hold(hoard_rings, LONG_MAX);

	EXPECT_EQ(true, is_refused_in_namespace_of(HOARDER));
	EXPECT_EQ(false, is_refused_in_namespace_of(NEIGHBOUR));
	let_go(holder);
}

TEST_F(cap, keeps_apart_the_users_of_roots_namespaces)
{
	hoard_rings(LONG_MAX);
	expect_refused();
	EXPECT_EQ(false, is_refused_in_namespace_of(0));
}

TEST_F(cap, is_explained_by_a_monitor)
{
	char *pages = map_spaced_pages(64);
	struct mrw_monitor *monitor;
	uint64_t watch;
	int err = 0;

	ASSERT_EQ(0, become_user(HOARDER, 0));
	ASSERT_EQ(0, mrw_monitor_open(NULL, &monitor));
	for (size_t i = 0; !err; i++)
		err = mrw_watch_add(monitor, spaced_page(pages, i % 64), 1, 0, 0, &watch);
	EXPECT_EQ(-EDQUOT, err);
	EXPECT_CAUSE("module-limit", last_cause());
	EXPECT_CONTAINS(last_cause().text, "max_user_bytes");
	ASSERT_EQ(0, mrw_watch_remove(monitor, watch));
	EXPECT_EQ(0, mrw_watch_add(monitor, pages, 1, 0, 0, &watch));

	EXPECT_EQ(-EDQUOT, mrw_monitor_open(NULL, &monitor));
	EXPECT_CAUSE("module-limit", last_cause());
	EXPECT_CONTAINS(last_cause().text, "end a process");
}

TEST_F(cap, leaves_a_cache_working_uncached)
{
	char *page = map_spaced_pages(1);
	struct ledger ledger;

	ASSERT_EQ(0, become_user(HOARDER, MIB));
	capture_warnings();
	ASSERT_EQ(0, ledger_open(&ledger, (struct mrw_cache_opts){}));
	hoard_watches(LONG_MAX);
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(LEDGER_MISS, ledger_use(&ledger, page, PAGE, 0));
	EXPECT_EQ(1, warning_count());
	EXPECT_CONTAINS(last_warning(), "max_user_bytes");
	EXPECT_EQ(0, ledger_close(&ledger));
}

TEST_F_TIMEOUT(cap, makes_a_full_cache_evict, 200)
{
	const size_t count = CAP / 176;
	char *pages = map_spaced_pages(count);
	struct ledger ledger;

	ASSERT_EQ(0, become_user(HOARDER, MIB));
	capture_warnings();
	ASSERT_EQ(0, ledger_open(&ledger, (struct mrw_cache_opts){ .max_bytes = MRW_UNLIMITED }));
	for (size_t i = 0; i < count; i++) {
		ASSERT_EQ(LEDGER_MISS, ledger_use(&ledger, spaced_page(pages, i), PAGE, 0));
		ASSERT_EQ(LEDGER_HIT, ledger_use(&ledger, spaced_page(pages, i), PAGE, 0));
	}
	EXPECT_LT(0, ledger_stats(&ledger).evictions_regions);
	EXPECT_EQ(0, ledger_close(&ledger));
}

int main(int argc, char **argv)
{
	pid_t child;
	int status;

	usual_cap = device_parameter("max_user_bytes");
	if (geteuid() || kdreg2_load())
		ksft_exit_skip("needs root and both modules\n");
	child = fork();
	if (!child)
		return test_harness_run(argc, argv);
	status = wait_for_exit(child);
	module_set_parameter("max_user_bytes", usual_cap);
	return status;
}
