// SPDX-License-Identifier: GPL-2.0-only
/* The contexts of one process share a notifier, a tree and a lock, and must not notice that. */
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

#include "support/cases.h"
#include "support/watcher.h"

#define PAGES 600 /* more watches than a callback visits without a pause */
#define CONTEXTS 6
#define CLOSINGS 30

static char *pages;

static void watch_each_page(struct watcher *watcher, enum watcher_kind kind, struct watched *last)
{
	REQUIRE(!watcher_open(watcher, kind));
	for (int i = 0; i < PAGES; i++) {
		int err = watcher_add(watcher, pages + i * PAGE, PAGE, last);

		REQUIRE(!err || err == -EAGAIN);
	}
}

FIXTURE(space){};

FIXTURE_SETUP(space)
{
	ASSERT_EQ(0, kdreg2_load());
	pages = map_alone(PAGES * PAGE);
}

FIXTURE_TEARDOWN(space)
{
}

TEST_F(space, a_change_wakes_each_context_that_it_reaches)
{
	struct epoll_event events[CONTEXTS + 1];
	struct watcher watchers[CONTEXTS], idle;
	int poller = epoll_create1(0);
	struct watched last;

	ASSERT_EQ(0, watcher_open(&idle, WATCHER_PLAIN));
	ASSERT_EQ(0, epoll_ctl(poller, EPOLL_CTL_ADD, idle.fd, &(struct epoll_event){ EPOLLIN }));
	for (int i = 0; i < CONTEXTS; i++) {
		watch_each_page(&watchers[i], i % 3, &last);
		ASSERT_EQ(0, epoll_ctl(poller, EPOLL_CTL_ADD, watchers[i].fd,
				       &(struct epoll_event){ EPOLLIN }));
	}
	ASSERT_EQ(0, munmap(pages, PAGES * PAGE));
	/* epoll looks only at the files whose queues were woken. */
	EXPECT_EQ(CONTEXTS, epoll_wait(poller, events, ARRAY_SIZE(events), 0));
	for (int i = 0; i < CONTEXTS; i++)
		EXPECT_EQ(0, device_fdinfo(watchers[i].fd, "watched-bytes"));
	EXPECT_EQ(0, device_fdinfo(idle.fd, "events"));
}

TEST_F(space, outlives_the_context_that_made_it)
{
	struct watcher first, second;
	struct watched watched;

	watch_each_page(&first, WATCHER_PLAIN, &watched);
	watch_each_page(&second, WATCHER_PINNED, &watched);
	watcher_close(&first);
	EXPECT_EQ(PAGES * PAGE, device_fdinfo(second.fd, "watched-bytes"));
	ASSERT_EQ(0, munmap(pages, PAGES * PAGE));
	EXPECT_FALSE(watcher_valid(&second, &watched));
	EXPECT_EQ(0, watcher_check(&second));
}

TEST_F(space, caps_the_watches_of_a_page_over_all_contexts)
{
	struct watcher first, second;
	struct watched watched;

	ASSERT_EQ(0, watcher_open(&first, WATCHER_PLAIN));
	ASSERT_EQ(0, watcher_open(&second, WATCHER_KDREG2));
	for (long i = device_parameter("max_page_watches"); i > 0; i--)
		ASSERT_EQ(0, watcher_add(&first, pages, 1, &watched));
	EXPECT_EQ(-EMLINK, watcher_add(&second, pages, 1, &watched));
	watcher_close(&first);
	EXPECT_EQ(0, watcher_add(&second, pages, 1, &watched));
}

static void discard_pages(void *unused)
{
	REQUIRE(!madvise(pages, PAGES * PAGE, MADV_DONTNEED));
	usleep(500);
}

/* The last context goes again and again too. The debug kernel sees any use after a free. */
static void open_watch_and_close(void *closings)
{
	struct watched watched;
	struct watcher watcher;

	watch_each_page(&watcher, atomic_fetch_add((atomic_int *)closings, 1) % 3, &watched);
	REQUIRE(!watcher_check(&watcher));
	watcher_close(&watcher);
}

TEST_F_TIMEOUT(space, contexts_close_while_changes_reach_them, LONG_TIMEOUT)
{
	struct crowd changers, closers;
	atomic_int closings = 0;

	crowd_start(&changers, 1, discard_pages, NULL);
	crowd_start(&closers, 2, open_watch_and_close, &closings);
	while (closings < CLOSINGS)
		usleep(10000);
	crowd_stop(&closers);
	crowd_stop(&changers);
}

TEST_F(space, kdreg2_has_none_before_its_first_request)
{
	struct pollfd poller = { open(KDREG2_DEVICE_NAME, O_RDWR | O_NONBLOCK), POLLIN };
	struct kdreg2_event event;

	EXPECT_EQ(0, poll(&poller, 1, 0));
	EXPECT_EQ(-EAGAIN, device_read(poller.fd, &event, sizeof(event)));
	EXPECT_EQ(0, device_fdinfo(poller.fd, "watches"));
	EXPECT_EQ(0, device_ioctl(poller.fd, KDREG2_IOCTL_FLUSH, NULL));
	EXPECT_EQ(0, close(poller.fd));
}

TEST_HARNESS_MAIN
