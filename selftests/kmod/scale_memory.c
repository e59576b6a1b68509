// SPDX-License-Identifier: GPL-2.0-only
/*
 * What an unprivileged user's watches cost the node, and whether its memory cgroup and its
 * account pay for it. The cost is the fall in the node's free pages, so nothing escapes the count.
 */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/wait.h>

#include "support/cases.h"
#include "support/footprint.h"
#include "support/hoard.h"
#include "support/watcher.h"

#define WATCHES SIZED(40000, 1000000)
#define WATCHES_PER_PAGE 32
#define MAX_BYTES_PER_WATCH 256
#define ALIASES 1024
#define PROCESSES 8
#define RANKS 256
#define RANK_WATCHES 1024

/* A CPU takes charges 64 pages at a time, and the kernel is never quite idle. */
#define NOISE_BYTES (192 * (long)PAGE)

struct usage {
	long node;
	long charged;
	long accounted; /* for max_user_bytes */
};

static struct footprint footprint;
static enum watcher_kind kind;
static int account_fd;

/* Adds up the numbers after @key in each line that has it; with @by_order, as blocks of 2^n. */
static long sum_pages(const char *path, const char *key, int skipped_words, bool by_order)
{
	FILE *file = fopen(path, "re");
	char line[256];
	long sum = 0;

	REQUIRE(file);
	while (fgets(line, sizeof(line), file)) {
		char *word = strstr(line, key) ? strtok(line, " ") : NULL;

		for (int i = -skipped_words; word; i++, word = strtok(NULL, " "))
			if (i >= 0)
				sum += strtol(word, NULL, 10) << (by_order ? i : 0);
	}
	fclose(file);
	return sum;
}

static struct usage usage_now(void)
{
	/* Unlike MemFree, this is exact, and has the pages that each CPU keeps at hand. */
	long free_pages = sum_pages("/proc/buddyinfo", "zone", 4, true) +
			  sum_pages("/proc/zoneinfo", " count:", 1, false);

	return (struct usage){ -free_pages * PAGE, footprint_read(&footprint, "memory.current", ""),
			       device_fdinfo(account_fd, "user-bytes") };
}

static struct usage start_measuring(void)
{
	cpu_set_t cpu;

	account_fd = open(MRWATCH_DEVICE_PATH, O_RDWR);
	CPU_ZERO(&cpu);
	CPU_SET(sched_getcpu(), &cpu);
	REQUIRE(!sched_setaffinity(0, sizeof(cpu), &cpu));
	return usage_now();
}

static struct usage growth_since(struct usage before, const char *unit, long count)
{
	struct usage now = usage_now();
	struct usage growth = { now.node - before.node, now.charged - before.charged,
				now.accounted - before.accounted };

	printf("# %ld x %s: each cost the node %.1f bytes, the cgroup %.1f, and the user %.1f\n",
	       count, unit, (double)growth.node / count, (double)growth.charged / count,
	       (double)growth.accounted / count);
	fflush(stdout);
	return growth;
}

static bool is_charged(struct usage growth)
{
	/* Too little growth would prove nothing. */
	REQUIRE(growth.node > 4 * NOISE_BYTES);
	REQUIRE(growth.node - growth.accounted <= NOISE_BYTES + growth.node / 100);
	return growth.node - growth.charged <= NOISE_BYTES + growth.node / 100;
}

static void open_unprivileged(struct watcher *watcher)
{
	REQUIRE(!become_unprivileged(ALIASES * PAGE));
	REQUIRE(!watcher_open(watcher, kind));
	REQUIRE(!watcher_check(watcher));
}

static int many_watches(void *unused)
{
	size_t len = WATCHES / WATCHES_PER_PAGE * PAGE, step = PAGE / WATCHES_PER_PAGE;
	char *pages = map_anonymous(NULL, len);
	struct watched watched;
	struct watcher watcher;
	struct usage usage;

	memset(pages, 1, len);
	open_unprivileged(&watcher);
	usage = start_measuring();
	for (size_t i = 0; i < WATCHES; i++) {
		CHECK(!watcher_add(&watcher, pages + i * step, step, &watched));
		CHECK(watcher_valid(&watcher, &watched));
	}
	usage = growth_since(usage, "watch", WATCHES);
	CHECK(usage.node <= (long)WATCHES * MAX_BYTES_PER_WATCH);
	CHECK(is_charged(usage));

	/* The guest fails the run if this causes a soft lockup. */
	CHECK(!munmap(pages, len));
	CHECK(!watcher_valid(&watcher, &watched));
	CHECK(device_fdinfo(watcher.fd, "events") == WATCHES + 1);
	CHECK(!device_fdinfo(watcher.fd, "watched-bytes"));
	return 0;
}

static int frame_records(void *unused)
{
	char *pages = map_aliases(ALIASES);
	long count = SIZED(250, 1000);
	struct watched watched;
	struct watcher watcher;
	struct usage usage;

	open_unprivileged(&watcher);
	usage = start_measuring();
	for (long i = 0; i < count; i++)
		CHECK(!watcher_add(&watcher, pages, ALIASES * PAGE, &watched));
	CHECK(is_charged(growth_since(usage, "scattered page", count * ALIASES)));
	return 0;
}

static struct usage measure_ring(void)
{
	long events = SIZED(1 << 17, device_parameter("max_ring_events"));
	struct usage usage;
	struct device dev;

	REQUIRE(!become_unprivileged(0));
	usage = start_measuring();
	REQUIRE(!device_open(&dev, events, 0));
	return growth_since(usage, "event of a ring", events);
}

static int large_ring(void *unused)
{
	CHECK(is_charged(measure_ring()));
	return 0;
}

static int ring_outside_the_cgroup(void *unused)
{
	CHECK(!write_text("/sys/fs/cgroup/cgroup.procs", "0"));
	CHECK(!is_charged(measure_ring()));
	return 0;
}

/* Reading a word that no watch has used yet makes the kernel allocate its page. */
static int unused_words(void *unused)
{
	long pages = SIZED(1024, device_parameter("max_watches") * sizeof(uint32_t) / PAGE);
	const volatile char *words;
	struct watcher watcher;
	struct usage usage;

	open_unprivileged(&watcher);
	words = kind == WATCHER_KDREG2 ?
			(const void *)watcher.client.status->monitoring_state_base :
			(const void *)watcher.dev.words;
	usage = start_measuring();
	for (long i = 0; i < pages; i++)
		CHECK(!words[i * PAGE]);
	CHECK(is_charged(growth_since(usage, "page of words", pages)));
	return 0;
}

#ifdef FULL_SIZE
static void hold_contexts(long count)
{
	struct watcher watcher;

	while (count--)
		REQUIRE(!watcher_open(&watcher, kind));
	raise(SIGSTOP);
	_exit(0);
}

static int many_contexts(void *unused)
{
	long each = device_parameter("max_contexts");
	pid_t holders[PROCESSES];
	struct usage usage;

	REQUIRE(!become_unprivileged(0));
	usage = start_measuring();
	for (int i = 0; i < PROCESSES; i++) {
		holders[i] = fork();
		if (!holders[i])
			hold_contexts(each);
		CHECK(waitpid(holders[i], NULL, WUNTRACED) == holders[i]);
	}
	usage = growth_since(usage, "context", PROCESSES * each);
	for (int i = 0; i < PROCESSES; i++)
		kill(holders[i], SIGCONT);
	CHECK(is_charged(usage));
	return 0;
}

/* Under the default cap, and outside any memory cgroup. */
static int runaway(void *unused)
{
	struct usage usage;
	long watches;

	CHECK(!write_text("/sys/fs/cgroup/cgroup.procs", "0"));
	REQUIRE(!become_unprivileged(0));
	usage = start_measuring();
	watches = hoard_watches(LONG_MAX);
	CHECK(watches > 1000000);
	CHECK(growth_since(usage, "leaked watch", watches).node <
	      sysconf(_SC_PHYS_PAGES) * (long)PAGE / 8);
	return 0;
}

/* Under the default cap: each rank has a cache of its own and a region table in libfabric. */
static int many_ranks(void *unused)
{
	pid_t ranks[RANKS];

	REQUIRE(!become_unprivileged(0));
	for (int i = 0; i < RANKS; i++) {
		int status;

		ranks[i] = fork();
		if (!ranks[i]) {
			REQUIRE(hoard_watches(RANK_WATCHES) == RANK_WATCHES);
			REQUIRE(hoard_regions(RANK_WATCHES) == RANK_WATCHES);
			raise(SIGSTOP);
			_exit(0);
		}
		CHECK(waitpid(ranks[i], &status, WUNTRACED) == ranks[i] && WIFSTOPPED(status));
	}
	for (int i = 0; i < RANKS; i++)
		kill(ranks[i], SIGCONT);
	return 0;
}
#endif

FIXTURE(memory){};

FIXTURE_VARIANT(memory)
{
	enum watcher_kind kind;
	int (*scenario)(void *unused);
};

FIXTURE_VARIANT_ADD(memory, control){ WATCHER_PLAIN, ring_outside_the_cgroup };
FIXTURE_VARIANT_ADD(memory, watches){ WATCHER_PINNED, many_watches };
FIXTURE_VARIANT_ADD(memory, frame_records){ WATCHER_PINNED, frame_records };
FIXTURE_VARIANT_ADD(memory, ring){ WATCHER_PLAIN, large_ring };
FIXTURE_VARIANT_ADD(memory, words){ WATCHER_PLAIN, unused_words };
#ifdef FULL_SIZE
FIXTURE_VARIANT_ADD(memory, contexts){ WATCHER_PLAIN, many_contexts };
FIXTURE_VARIANT_ADD(memory, runaway){ WATCHER_PLAIN, runaway };
FIXTURE_VARIANT_ADD(memory, ranks){ WATCHER_PLAIN, many_ranks };
FIXTURE_VARIANT_ADD(memory, kdreg2_watches){ WATCHER_KDREG2, many_watches };
FIXTURE_VARIANT_ADD(memory, kdreg2_words){ WATCHER_KDREG2, unused_words };
FIXTURE_VARIANT_ADD(memory, kdreg2_contexts){ WATCHER_KDREG2, many_contexts };
#endif

FIXTURE_SETUP(memory)
{
	kind = variant->kind;
	ASSERT_EQ(0, kdreg2_load());
	ASSERT_EQ(0, footprint_open(&footprint));
}

FIXTURE_TEARDOWN(memory)
{
	footprint_close(&footprint);
}

TEST_F_TIMEOUT(memory, is_charged_and_returned, LONG_TIMEOUT)
{
	EXPECT_EQ(0, footprint_run(&footprint, variant->scenario, NULL));
	EXPECT_EQ(0, footprint_wait_gone(&footprint));
}

TEST_HARNESS_MAIN
