// SPDX-License-Identifier: GPL-2.0-only
/* Traced watches: which pages have changed, and who changed them. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <kselftest_harness.h>

#include "support/check.h"
#include "support/device.h"
#include "support/process.h"
#include "support/wire.h"

/* More than one page table. */
#define PAGES 1100
#define LEN (PAGES * PAGE)

FIXTURE(traced)
{
	struct device dev;
	struct mrwatch_watch watch;
	struct mrwatch_check found;
	char *pages;
};

/* A registration pins them, so that no frame can come back. */
static int trace(FIXTURE_DATA(traced) * self, char *pages)
{
	self->pages = pages;
	CHECK(ibv_reg_mr(loopback_open_pd(), pages, LEN, WIRE_ACCESS));
	return device_watch(&self->dev, pages, LEN, WATCH_PINNED | MRWATCH_WATCH_TRACED,
			    &self->watch);
}

FIXTURE_SETUP(traced)
{
	ASSERT_EQ(0, device_open(&self->dev, 0, 0));
	ASSERT_EQ(0, trace(self, map_alone(LEN)));
}

FIXTURE_TEARDOWN(traced)
{
	device_close(&self->dev);
}

static int check(FIXTURE_DATA(traced) * self, long page, size_t len)
{
	self->found = (struct mrwatch_check){
		.size = sizeof(self->found),
		.id = self->watch.id,
		.addr = (uintptr_t)(self->pages + page * PAGE),
		.length = len,
	};
	return device_ioctl(self->dev.fd, MRWATCH_IOC_CHECK, &self->found);
}

#define EXPECT_CHANGED(from, first, count)                                                  \
	do {                                                                                \
		ASSERT_EQ(0, check(self, from, LEN - (from)*PAGE));                         \
		EXPECT_EQ((count)*PAGE, self->found.length);                                \
		if (count)                                                                  \
			EXPECT_EQ((uintptr_t)self->pages + (first)*PAGE, self->found.addr); \
	} while (0)

TEST_F(traced, outlives_an_unmap_and_finds_each_stretch)
{
	EXPECT_CHANGED(0, 0, 0);
	ASSERT_EQ(0, munmap(self->pages + 600 * PAGE, 3 * PAGE));
	ASSERT_NE(NULL, map_anonymous(self->pages + 601 * PAGE, PAGE));
	self->pages[601 * PAGE] = 1;
	ASSERT_EQ(0, madvise(self->pages + 1099 * PAGE, PAGE, MADV_DONTNEED));

	EXPECT_EQ(-ESTALE, device_revalidate(&self->dev, &self->watch, 0));
	EXPECT_EQ(MRWATCH_WORD_SUSPECT, device_word(&self->dev, &self->watch));
	EXPECT_CHANGED(0, 600, 3);
	EXPECT_EQ(MRWATCH_CHANGE_UNMAP, self->found.change.kind);
	EXPECT_EQ(SYS_munmap, self->found.change.syscall);
	EXPECT_EQ(getpid(), self->found.change.tid);
	EXPECT_CHANGED(603, 1099, 1);
	EXPECT_EQ(MRWATCH_CHANGE_PAGES, self->found.change.kind);
	EXPECT_EQ(SYS_madvise, self->found.change.syscall);
	ASSERT_EQ(0, check(self, 0, 600 * PAGE));
	EXPECT_EQ(0, self->found.length);
}

TEST_F(traced, gets_a_new_token_after_an_apparent_change)
{
	ASSERT_EQ(0, disturb_pages(self->pages, PAGE));
	EXPECT_EQ(MRWATCH_WORD_SUSPECT, device_word(&self->dev, &self->watch));
	EXPECT_CHANGED(0, 0, 0);
	EXPECT_EQ(0, device_revalidate(&self->dev, &self->watch, 0));
	EXPECT_EQ(self->watch.token, device_word(&self->dev, &self->watch));
}

TEST_F(traced, keeps_the_first_unmaps_and_raises_events_for_all)
{
	for (int i = 0; i < 20; i++) {
		uint64_t before = self->dev.ring->changes;

		ASSERT_EQ(0, munmap(self->pages + 2 * i * PAGE, PAGE));
		EXPECT_GT(self->dev.ring->changes, before);
	}
	EXPECT_CHANGED(0, 0, 1);
	EXPECT_EQ(MRWATCH_CHANGE_UNMAP, self->found.change.kind);
	EXPECT_CHANGED(37, 38, 1);
	EXPECT_EQ(MRWATCH_CHANGE_UNKNOWN, self->found.change.kind);
}

static int become_stranger(void)
{
	return become_unprivileged(0);
}

static int join_another_group(void)
{
	return setresgid(1, 1, 1) || prctl(PR_SET_DUMPABLE, 1);
}

static int become_undumpable(void)
{
	return prctl(PR_SET_DUMPABLE, 0);
}

static pid_t punch_in_child(int fd, long page, int (*prepare)(void))
{
	pid_t child = fork();

	if (!child)
		_exit((prepare && prepare()) ||
		      fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, page * PAGE, PAGE));
	return wait_for_exit(child) ? -1 : child;
}

TEST_F(traced, names_another_process_unless_it_is_a_strangers)
{
	int fd = memfd_create("shared", 0);
	pid_t child;

	ASSERT_EQ(0, ftruncate(fd, LEN));
	ASSERT_EQ(0, trace(self, mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)));
	child = punch_in_child(fd, 5, NULL);
	ASSERT_LT(0, punch_in_child(fd, 9, become_stranger));
	ASSERT_LT(0, punch_in_child(fd, 11, join_another_group));
	ASSERT_LT(0, punch_in_child(fd, 13, become_undumpable));

	EXPECT_CHANGED(0, 5, 1);
	EXPECT_EQ(child, self->found.change.pid);
	EXPECT_EQ(SYS_fallocate, self->found.change.syscall);
	for (long page = 9; page <= 13; page += 2) {
		EXPECT_CHANGED(page - 1, page, 1);
		EXPECT_EQ(MRWATCH_CHANGE_PAGES, self->found.change.kind);
		EXPECT_EQ(0, self->found.change.pid);
		EXPECT_EQ(-1, self->found.change.syscall);
	}
}

/* An old kernel lets a child keep its parent's pages without noting that they are the child's. */
TEST_F(traced, finds_inherited_pages_behind_prot_none)
{
	char *pages = map_alone(LEN);
	pid_t child;

	memset(pages, 1, LEN);
	child = fork();
	if (!child) {
		raise(SIGSTOP);
		memset(pages, 2, LEN);
		REQUIRE(!device_open(&self->dev, 0, 0) && !trace(self, pages));
		REQUIRE(!mprotect(pages, LEN, PROT_NONE) && !check(self, 0, LEN));
		REQUIRE(!self->found.length);
		/* The control: a page that has really gone is found there too. */
		REQUIRE(!madvise(pages, PAGE, MADV_DONTNEED) && !check(self, 0, LEN));
		_exit(self->found.length != PAGE);
	}
	ASSERT_EQ(child, waitpid(child, NULL, WUNTRACED));
	EXPECT_EQ(0, munmap(pages, LEN));
	kill(child, SIGCONT);
	EXPECT_EQ(0, wait_for_exit(child));
}

TEST_F(traced, refuses_what_it_cannot_answer)
{
	struct mrwatch_watch other;

	EXPECT_EQ(-EINVAL, check(self, 0, 0));
	EXPECT_EQ(-EINVAL, check(self, -1, 2 * PAGE));
	EXPECT_EQ(-EINVAL, check(self, 1, LEN));
	EXPECT_EQ(-EINVAL, check(self, 1, SIZE_MAX));
	EXPECT_EQ(-EINVAL, device_watch(&self->dev, self->pages, 1, MRWATCH_WATCH_TRACED, &other));
	ASSERT_EQ(0, device_unwatch(&self->dev, &self->watch));
	EXPECT_EQ(-ENOENT, check(self, 0, 1));
	ASSERT_EQ(0, device_watch(&self->dev, self->pages, LEN, WATCH_PINNED, &self->watch));
	EXPECT_EQ(-EINVAL, check(self, 0, 1));
}

int main(int argc, char **argv)
{
	wire_preload();
	return test_harness_run(argc, argv);
}
