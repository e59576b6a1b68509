// SPDX-License-Identifier: GPL-2.0-only
/* How a cause is kept and handed out, and the reader of /proc beneath it. */
#include <pthread.h>
#include <sys/mman.h>

#include <kselftest_harness.h>

#include "base/cause.h"
#include "base/proc.h"
#include "support/job.h"

/* More than the library keeps records ready for. */
#define THREADS 40

static pthread_barrier_t all_failed;
static bool malloc_fails;

void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size);

void *__wrap_malloc(size_t size)
{
	return malloc_fails ? NULL : __real_malloc(size);
}

/* Returns whether the details survived; the code and errno always must. */
static void *fail_and_look(void *arg)
{
	int number = (intptr_t)arg;
	struct mrw_cause cause;

	REQUIRE(last_cause().code == MRW_CAUSE_NONE);
	REQUIRE(mrw_fail(MRW_CAUSE_HOLE, number, "%d", number) == -number);
	pthread_barrier_wait(&all_failed);
	cause = last_cause();
	REQUIRE(cause.code == MRW_CAUSE_HOLE && cause.error == number && *cause.text);
	pthread_barrier_wait(&all_failed);
	return (void *)(intptr_t)(atoi(cause.text) == number);
}

static int threads_with_details(void)
{
	pthread_t threads[THREADS];
	int count = 0;

	pthread_barrier_init(&all_failed, NULL, THREADS);
	for (intptr_t i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, fail_and_look, (void *)(i + 1)));
	for (int i = 0; i < THREADS; i++) {
		void *kept;

		pthread_join(threads[i], &kept);
		count += !!kept;
	}
	pthread_barrier_destroy(&all_failed);
	return count;
}

TEST(each_thread_has_its_own_cause)
{
	EXPECT_EQ(THREADS, threads_with_details());
	EXPECT_CAUSE("none", last_cause());
}

TEST(causes_survive_without_malloc)
{
	int first;

	malloc_fails = true;
	first = threads_with_details();
	EXPECT_LT(0, first);
	EXPECT_GT(THREADS, first);
	/* Threads that exit give their records back. */
	EXPECT_EQ(first, threads_with_details());
}

TEST(every_code_has_a_name_in_the_manual)
{
	static char manual[32 * KIB];
	char path[4096], row[64];

	snprintf(path, sizeof(path), "%s/docs/troubleshooting.md", getenv("MRW_TOP"));
	ASSERT_EQ(0, read_text(path, manual, sizeof(manual)));
	for (unsigned int code = 0; code <= MRW_CAUSE_GPU_MEMORY; code++) {
		snprintf(row, sizeof(row), "\n| `%s` |", mrw_cause_name(code));
		EXPECT_CONTAINS(manual, row);
		for (unsigned int other = 0; other < code; other++) {
			EXPECT_STRNE(mrw_cause_name(other), mrw_cause_name(code));
		}
	}
	EXPECT_STREQ("unknown", mrw_cause_name(MRW_CAUSE_GPU_MEMORY + 1));
	EXPECT_STREQ("unknown", mrw_cause_name(UINT32_MAX));
}

TEST(struct_of_any_release)
{
	struct {
		struct mrw_cause cause;
		uint64_t newer;
	} future = { .cause.size = sizeof(future), .newer = 1 };
	struct mrw_cause cause = { .size = sizeof(cause) - 1 };

	EXPECT_EQ(-EINVAL, mrw_last_cause(&cause));
	EXPECT_EQ(-EINVAL, mrw_last_cause(NULL));
	EXPECT_EQ(-EINVAL, mrw_explain(&cause, 1, 0, EIO, &cause));
	EXPECT_EQ(-EOPNOTSUPP, mrw_explain(&cause, 1, 2, EIO, &future.cause));

	errno = EDOM;
	EXPECT_EQ(0, mrw_explain(&cause, 1, 0, -EIO, &future.cause));
	EXPECT_EQ(EDOM, errno);
	EXPECT_EQ(sizeof(future), future.cause.size);
	EXPECT_EQ(0, future.newer);
	EXPECT_EQ(EIO, future.cause.error);
	EXPECT_CAUSE("unknown", future.cause);
	EXPECT_EQ(MRW_CAUSE_UNCERTAIN, future.cause.flags);
}

TEST(advice_to_retry_survives_a_long_sentence)
{
	struct mrw_cause cause;

	mrw_cause_set(&cause, MRW_CAUSE_DEVICE_ENTRIES, ENOSPC, "%1000s", "");
	mrw_cause_add_held(&cause, 3, MIB);
	EXPECT_EQ(MRW_CAUSE_RETRY, cause.flags);
	EXPECT_CONTAINS(cause.text, "hold 3 regions (1 MiB), so put some and retry");
}

TEST(long_lines_are_cut_and_not_split)
{
	for (int len = 1015; len < 3100; len++) {
		int fd = memfd_create("lines", 0);
		struct mrw_lines lines;
		char path[32];

		dprintf(fd, "a\n\n%0*d\nlast", len, 0);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		ASSERT_TRUE(mrw_lines_open(&lines, path));
		ASSERT_STREQ("a", mrw_lines_next(&lines));
		ASSERT_STREQ("", mrw_lines_next(&lines));
		ASSERT_EQ(len < 1023 ? len : 1023, strlen(mrw_lines_next(&lines)));
		ASSERT_STREQ("last", mrw_lines_next(&lines));
		ASSERT_EQ(NULL, mrw_lines_next(&lines));
		mrw_lines_close(&lines);
		close(fd);
	}
}

TEST_HARNESS_MAIN
