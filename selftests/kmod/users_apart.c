// SPDX-License-Identifier: GPL-2.0-only
/* The modules share no page between users, and tell one user nothing about another. */
#include <fcntl.h>
#include <sys/wait.h>

#include <kselftest_harness.h>

#include "support/check.h"
#include "support/process.h"
#include "support/watcher.h"

/* As in kmod/core/pages.c. */
#define MAX_PAGE_REFS 65536
#define OTHER_USER 60001

static const volatile char *open_words(void)
{
	struct watcher watcher;

	REQUIRE(!watcher_open(&watcher, WATCHER_KDREG2));
	return (const void *)watcher.client.status->monitoring_state_base;
}

/* Before 5.11 the module must map bare frames. They take no reference, and pagemap hides them. */
static bool maps_bare_frames(void)
{
	const volatile char *words = open_words();
	uint64_t frame;

	REQUIRE(!*words && !read_frames((const void *)words, 1, &frame));
	return !frame;
}

/* The frame that a forked child finds in place of its parent's words. */
static uint64_t frame_in_a_child(const volatile char *words)
{
	uint64_t frame = 0;
	int result[2];

	REQUIRE(!pipe(result));
	if (!fork()) {
		REQUIRE(!*words && !read_frames((const void *)words, 1, &frame));
		_exit(write(result[1], &frame, sizeof(frame)) < 0);
	}
	close(result[1]);
	REQUIRE(read(result[0], &frame, sizeof(frame)) > 0 && wait(NULL) > 0 && frame);
	return frame;
}

TEST(the_children_of_two_clients_share_no_page)
{
	const volatile char *first = open_words(), *second = open_words();

	if (maps_bare_frames())
		SKIP(return, "the module maps bare frames");
	EXPECT_NE(frame_in_a_child(first), frame_in_a_child(second));
	/* The control: a page that is shared shows as that. */
	EXPECT_EQ(frame_in_a_child(first), frame_in_a_child(first + PAGE));
}

/* Returns whether the child could map all of them. If so it keeps them until it is killed. */
static bool map_in_a_child(const volatile char *words, long pages, pid_t *child)
{
	int status;

	*child = fork();
	if (!*child) {
		for (long i = 0; i < pages; i++)
			REQUIRE(!words[i * PAGE]);
		raise(SIGSTOP);
	}
	REQUIRE(waitpid(*child, &status, WUNTRACED) == *child);
	REQUIRE(WIFSTOPPED(status) || (WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS));
	return WIFSTOPPED(status);
}

FIXTURE(references){};

FIXTURE_SETUP(references)
{
}

FIXTURE_TEARDOWN(references)
{
}

TEST_F_TIMEOUT(references, to_a_page_are_bounded, 250)
{
	long pages = device_parameter("max_watches") * sizeof(uint32_t) / PAGE;
	long most = MAX_PAGE_REFS / pages + 1, count = 0;
	const volatile char *words = open_words();
	pid_t children[most], other;

	if (maps_bare_frames())
		SKIP(return, "the module maps bare frames");
	while (count < most && map_in_a_child(words, pages, &children[count]))
		count++;
	EXPECT_EQ((MAX_PAGE_REFS - 1) / pages, count);
	/* Another client's children are not affected. */
	ASSERT_EQ(true, map_in_a_child(open_words(), pages, &other));
	kill(other, SIGKILL);
	while (count)
		kill(children[--count], SIGKILL);
	while (wait(NULL) > 0)
		;
}

static long open_and_identify(void)
{
	int fd = open(MRWATCH_DEVICE_PATH, O_RDWR);
	long number = device_fdinfo(fd, "context");

	REQUIRE(number > 0 && !close(fd));
	return number;
}

TEST(the_number_of_a_context_does_not_count_others)
{
	long before = open_and_identify();

	usleep(20000);
	/* Nobody has opened a million contexts meanwhile. */
	EXPECT_LT(1000000, open_and_identify() - before);
}

TEST(a_descriptor_shows_no_other_user_its_owners_total)
{
	int fd = open(MRWATCH_DEVICE_PATH, O_RDWR);

	EXPECT_LT(0, device_fdinfo(fd, "user-bytes"));
	ASSERT_EQ(0, become_user(OTHER_USER, 0));
	EXPECT_EQ(0, device_fdinfo(fd, "watches"));
	EXPECT_GT(0, device_fdinfo(fd, "user-bytes"));
	EXPECT_LT(0, device_fdinfo(open(MRWATCH_DEVICE_PATH, O_RDWR), "user-bytes"));
}

/* Discards @page, and returns whether its frame then turns up in other memory. */
static bool hand_frame_on(char *page)
{
	uint64_t frame, frames[256];
	char *other = map_alone(ARRAY_SIZE(frames) * PAGE);

	REQUIRE(!read_frames(page, 1, &frame) && !madvise(page, PAGE, MADV_DONTNEED));
	memset(other, 1, ARRAY_SIZE(frames) * PAGE);
	REQUIRE(!read_frames(other, ARRAY_SIZE(frames), frames));
	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		if (frames[i] == frame)
			return true;
	return false;
}

/* EAGAIN here would tell the caller that somebody has mapped the frame which it used to have. */
TEST(revalidating_says_nothing_of_a_frames_next_owner)
{
	char *page = map_alone(PAGE);
	struct mrwatch_watch watch;
	struct device dev;

	ASSERT_EQ(0, device_open(&dev, 0, 0));
	do {
		/* Written first, so that the frame comes from the same free list as the others. */
		*page = 1;
		ASSERT_EQ(0, device_watch(&dev, page, PAGE, WATCH_PINNED, &watch));
	} while (!hand_frame_on(page));
	EXPECT_EQ(-ESTALE, device_revalidate(&dev, &watch, MRWATCH_REVALIDATE_NOFAULT));
}

int main(int argc, char **argv)
{
	if (geteuid() || kdreg2_load())
		ksft_exit_skip("needs root and both modules\n");
	return test_harness_run(argc, argv);
}
