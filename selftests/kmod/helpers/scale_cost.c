// SPDX-License-Identifier: GPL-2.0-only
/*
 * How work grows with the number of watches, and what a refusal costs. For ./run vm --icount,
 * where there is one CPU and a nanosecond is one instruction, so load on the host changes nothing.
 */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <sched.h>

#include "support/check.h"
#include "support/module.h"
#include "support/process.h"
#include "support/watcher.h"

#define FEW 100000
#define MANY 1000000
#define LOG_RATIO 1.2 /* log MANY / log FEW */
#define SAMPLES 5000
#define WATCHES_PER_PAGE 16 /* of pinned watches, which need memory */
#define SCATTER 7919 /* a prime, to spread the watches over the tree */

#define NAP_NS 100000
#define LONGEST_STALL 3000000
#define DEAREST_REFUSAL 100000
#define FRAME_CAP (1 << 20)
#define ALIASES 1024
#define MAPPINGS 60000

static uint64_t instructions(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

#define COST(statement)                           \
	({                                        \
		uint64_t start_ = instructions(); \
		statement;                        \
		instructions() - start_;          \
	})

struct table {
	struct watcher watcher;
	char *pages;
	size_t nr_pages;
	size_t per_page;
	size_t count;
};

static void open_table(struct table *table, enum watcher_kind kind, size_t most)
{
	size_t per_page = kind == WATCHER_PINNED ? WATCHES_PER_PAGE : 1;
	int prot = kind == WATCHER_PINNED ? PROT_READ | PROT_WRITE : PROT_READ;

	*table = (struct table){ .nr_pages = most / per_page, .per_page = per_page };
	table->pages = mmap(NULL, table->nr_pages * PAGE, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(table->pages != MAP_FAILED && !watcher_open(&table->watcher, kind));
	/* The kernel frees huge pages in long stretches of its own. */
	REQUIRE(!forbid_thp(table->pages, table->nr_pages * PAGE));
	if (kind == WATCHER_PINNED)
		memset(table->pages, 1, table->nr_pages * PAGE);
}

static int add_next(struct table *table, struct watched *watched)
{
	size_t page = table->count / table->per_page * SCATTER % table->nr_pages;
	int err = watcher_add(&table->watcher, table->pages + page * PAGE, 1, watched);

	table->count += !err;
	return err;
}

static void fill(struct table *table, size_t count)
{
	struct watched watched;

	while (table->count < count)
		REQUIRE(!add_next(table, &watched));
}

struct costs {
	double add;
	double remove;
	double unrelated; /* an event on memory that nobody watches */
	double visit_all; /* one event on all of it: the control, which is linear */
};

static struct costs measure_at(struct table *table, size_t count)
{
	static struct watched sample[SAMPLES];
	char *other = map_anonymous(NULL, PAGE);
	struct costs costs;

	memset(sample, 0, sizeof(sample));
	fill(table, count - SAMPLES);
	costs.add = COST(for (int i = 0; i < SAMPLES; i++) REQUIRE(!add_next(table, &sample[i])));
	costs.unrelated =
		COST(for (int i = 0; i < SAMPLES; i++) madvise(other, PAGE, MADV_DONTNEED));
	costs.visit_all = COST(mprotect(table->pages, table->nr_pages * PAGE,
					PROT_READ | PROT_WRITE | (count == FEW ? PROT_EXEC : 0)));
	costs.remove = COST(for (int i = 0; i < SAMPLES; i++)
				    REQUIRE(!watcher_remove(&table->watcher, &sample[i])));
	table->count -= SAMPLES;
	fill(table, count);

	printf("# at %zu watches: %.0f instructions to add one, %.0f to remove one, %.0f for an unrelated madvise\n",
	       count, costs.add / SAMPLES, costs.remove / SAMPLES, costs.unrelated / SAMPLES);
	return costs;
}

static uint64_t longest_stall;

/* Outranks everything, so it is late only while the kernel will not let go of the CPU. */
static void *note_stalls(void *unused)
{
	REQUIRE(!pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ 1 }));
	for (;;) {
		uint64_t stall = COST(nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL));

		if (stall > __atomic_load_n(&longest_stall, __ATOMIC_RELAXED))
			__atomic_store_n(&longest_stall, stall, __ATOMIC_RELAXED);
	}
	return NULL;
}

static uint64_t take_longest_stall(void)
{
	usleep(1000);
	return __atomic_exchange_n(&longest_stall, 0, __ATOMIC_RELAXED);
}

FIXTURE(growth){};

FIXTURE_VARIANT(growth)
{
	enum watcher_kind kind;
};

FIXTURE_VARIANT_ADD(growth, plain){ WATCHER_PLAIN };
FIXTURE_VARIANT_ADD(growth, pinned){ WATCHER_PINNED };
FIXTURE_VARIANT_ADD(growth, kdreg2){ WATCHER_KDREG2 };

FIXTURE_SETUP(growth)
{
	ASSERT_EQ(0, kdreg2_load());
}

FIXTURE_TEARDOWN(growth)
{
}

TEST_F_TIMEOUT(growth, is_logarithmic_and_never_holds_the_cpu, 600)
{
	uint64_t unmap, unmap_stall, close_stall;
	struct costs few, many;
	struct table table;
	pthread_t observer;

	open_table(&table, variant->kind, MANY);
	few = measure_at(&table, FEW);
	many = measure_at(&table, MANY);
	EXPECT_TRUE(many.add <= few.add * LOG_RATIO);
	EXPECT_TRUE(many.remove <= few.remove * LOG_RATIO);
	EXPECT_TRUE(many.unrelated <= few.unrelated * LOG_RATIO);
	EXPECT_FALSE(many.visit_all <= few.visit_all * LOG_RATIO);

	ASSERT_EQ(0, pthread_create(&observer, NULL, note_stalls, NULL));
	take_longest_stall();
	unmap = COST(munmap(table.pages, table.nr_pages * PAGE));
	unmap_stall = take_longest_stall();
	EXPECT_EQ(MANY, device_fdinfo(table.watcher.fd, "events"));
	watcher_close(&table.watcher);
	close_stall = take_longest_stall();

	printf("# munmap of all: %lu instructions a watch; longest stall %lu, and %lu in close\n",
	       unmap / MANY, unmap_stall, close_stall);
	EXPECT_GT(unmap, 10 * LONGEST_STALL);
	EXPECT_LE(unmap_stall, LONGEST_STALL);
	EXPECT_LE(close_stall, LONGEST_STALL);
}

static uint64_t cost_of_changing(char *page)
{
	uint64_t least = UINT64_MAX;

	/* The cheapest of some, since a timer's interrupt counts too. */
	for (int try = 0; try < 20; try++) {
		uint64_t cost = COST(*page = 1; madvise(page, PAGE, MADV_DONTNEED));

		least = cost < least ? cost : least;
	}
	return least;
}

TEST(an_unrelated_change_costs_no_more_with_many_contexts)
{
	char *watched_page = map_alone(PAGE), *other = map_alone(PAGE);
	uint64_t unrelated = 0, related = 0, many;
	struct mrwatch_watch watch;

	for (long i = 0; i < device_parameter("max_contexts"); i++) {
		/* Nothing is mapped, since the kernel's own cost grows with the number of mappings. */
		struct device dev = { open(MRWATCH_DEVICE_PATH, O_RDWR), { sizeof(dev.setup) } };

		ASSERT_EQ(0, device_ioctl(dev.fd, MRWATCH_IOC_SETUP, &dev.setup));
		ASSERT_EQ(0, device_watch(&dev, watched_page, PAGE, WATCH_PINNED, &watch));
		if (!i) {
			unrelated = cost_of_changing(other);
			related = cost_of_changing(watched_page);
		}
	}
	many = cost_of_changing(other);
	printf("# %lu instructions with one context, and %lu with all\n", unrelated, many);
	EXPECT_TRUE(many <= unrelated * 1.05);
	/* The control: a change that reaches a watch of each does cost more. */
	EXPECT_FALSE(cost_of_changing(watched_page) <= related * 1.05);
}

/* Each is a mapping of its own, and checking a plain watch looks at every one. */
TEST(a_watch_over_many_mappings_never_holds_the_cpu)
{
	char *pages = map_anonymous(NULL, MAPPINGS * PAGE);
	struct watched watched;
	struct watcher watcher;
	uint64_t cost, stall;
	pthread_t observer;

	for (size_t i = 0; i < MAPPINGS; i += 2)
		ASSERT_EQ(0, mprotect(pages + i * PAGE, PAGE, PROT_READ));
	ASSERT_EQ(0, watcher_open(&watcher, WATCHER_PLAIN));
	ASSERT_EQ(0, pthread_create(&observer, NULL, note_stalls, NULL));
	take_longest_stall();
	cost = COST(ASSERT_EQ(0, watcher_add(&watcher, pages, MAPPINGS * PAGE, &watched)));
	stall = take_longest_stall();
	printf("# %lu instructions, with a longest stall of %lu\n", cost, stall);
	EXPECT_GT(cost, 2 * LONGEST_STALL);
	EXPECT_LE(stall, LONGEST_STALL);
}

FIXTURE(caps){};

FIXTURE_SETUP(caps)
{
}

FIXTURE_TEARDOWN(caps)
{
}

/* The cheapest of three, since a timer's interrupt counts too. */
#define EXPECT_REFUSAL(error, call)                                     \
	do {                                                            \
		uint64_t least = UINT64_MAX;                            \
		for (int try = 0, err; try < 3; try++) {                \
			uint64_t cost = COST(err = (call));             \
			EXPECT_EQ(-(error), err);                       \
			least = cost < least ? cost : least;            \
		}                                                       \
		printf("# %s after %lu instructions\n", #error, least); \
		EXPECT_LE(least, DEAREST_REFUSAL);                      \
	} while (0)

TEST_F_TIMEOUT(caps, watches, 600)
{
	long cap = device_parameter("max_watches");
	struct watched last, extra;
	struct table table;

	ASSERT_EQ(0, become_unprivileged(0));
	open_table(&table, WATCHER_PLAIN, cap);
	fill(&table, cap - 1);
	ASSERT_EQ(0, add_next(&table, &last));
	EXPECT_REFUSAL(ENOSPC, add_next(&table, &extra));
	EXPECT_EQ(cap, device_fdinfo(table.watcher.fd, "watches"));
	ASSERT_EQ(0, watcher_remove(&table.watcher, &last));
	EXPECT_EQ(0, add_next(&table, &extra));
}

TEST_F(caps, watches_of_one_page)
{
	char *pages = map_anonymous(NULL, 2 * PAGE);
	struct watched last, extra;
	struct watcher watcher;

	ASSERT_EQ(0, become_unprivileged(0));
	ASSERT_EQ(0, watcher_open(&watcher, WATCHER_PLAIN));
	for (long i = device_parameter("max_page_watches"); i > 0; i--)
		ASSERT_EQ(0, watcher_add(&watcher, pages, 1, &last));
	EXPECT_REFUSAL(EMLINK, watcher_add(&watcher, pages, 2 * PAGE, &extra));
	EXPECT_EQ(0, watcher_add(&watcher, pages + PAGE, 1, &extra));
	ASSERT_EQ(0, watcher_remove(&watcher, &last));
	EXPECT_EQ(0, watcher_add(&watcher, pages, 1, &extra));
}

TEST_F_TIMEOUT(caps, contexts, 600)
{
	struct mrwatch_setup largest = { sizeof(largest), 0, device_parameter("max_ring_events") };
	int fd = open(MRWATCH_DEVICE_PATH, O_RDWR);
	struct device last;

	ASSERT_EQ(0, become_unprivileged(0));
	for (long i = device_parameter("max_contexts"); i > 0; i--)
		ASSERT_EQ(0, device_open(&last, 1, 1));
	EXPECT_REFUSAL(EUSERS, device_ioctl(fd, MRWATCH_IOC_SETUP, &largest));
	device_close(&last);
	EXPECT_EQ(0, device_ioctl(fd, MRWATCH_IOC_SETUP, &largest));
}

TEST_F_TIMEOUT(caps, memory_of_a_user, 600)
{
	struct mrwatch_setup largest = { sizeof(largest), 0, device_parameter("max_ring_events") };
	struct watched extra;
	struct table table;
	struct device ring;
	int fd;

	ASSERT_EQ(0, become_unprivileged(0));
	fd = open(MRWATCH_DEVICE_PATH, O_RDWR);
	open_table(&table, WATCHER_PLAIN, MANY);
	while (!device_open(&ring, largest.ring_events, 0))
		;
	EXPECT_REFUSAL(EDQUOT, device_ioctl(fd, MRWATCH_IOC_SETUP, &largest));
	while (!add_next(&table, &extra))
		;
	EXPECT_REFUSAL(EDQUOT, add_next(&table, &extra));
}

/* Under a lower cap: the default takes 64 million scattered pages to reach. */
TEST_F(caps, frame_records)
{
	long usual = device_parameter("max_frame_bytes");
	char *pages = map_aliases(ALIASES);
	struct watched last, extra;
	struct watcher watcher;

	ASSERT_EQ(0, module_set_parameter("max_frame_bytes", FRAME_CAP));
	EXPECT_EQ(0, watcher_open(&watcher, WATCHER_PINNED));
	ASSERT_EQ(0, module_set_parameter("max_frame_bytes", usual));
	ASSERT_EQ(0, become_unprivileged(ALIASES * PAGE));
	while (!watcher_add(&watcher, pages, ALIASES * PAGE, &extra))
		last = extra;
	EXPECT_REFUSAL(EDQUOT, watcher_add(&watcher, pages, ALIASES * PAGE, &extra));
	ASSERT_EQ(0, watcher_remove(&watcher, &last));
	EXPECT_EQ(0, watcher_add(&watcher, pages, ALIASES * PAGE, &extra));
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	return test_harness_run(argc, argv);
}
