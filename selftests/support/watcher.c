// SPDX-License-Identifier: GPL-2.0-only
#include <sys/mman.h>

#include "check.h"
#include "process.h"
#include "watcher.h"

int watcher_open(struct watcher *watcher, enum watcher_kind kind)
{
	int err;

	*watcher = (struct watcher){ .kind = kind };
	if (kind != WATCHER_KDREG2) {
		err = device_open(&watcher->dev, 0, 0);
		watcher->fd = watcher->dev.fd;
		return err;
	}
	err = kdreg2_open(&watcher->client, device_parameter("max_watches"));
	watcher->fd = watcher->client.fd;
	if (err && watcher->fd >= 0)
		close(watcher->fd);
	return err;
}

void watcher_close(struct watcher *watcher)
{
	if (watcher->kind == WATCHER_KDREG2)
		close(watcher->fd);
	else
		device_close(&watcher->dev);
}

int watcher_add(struct watcher *watcher, const void *addr, size_t len, struct watched *watched)
{
	uint32_t flags = watcher->kind == WATCHER_PINNED ? WATCH_PINNED : WATCH_PLAIN;

	if (watcher->kind != WATCHER_KDREG2)
		return device_watch(&watcher->dev, addr, len, flags, &watched->watch);
	watched->watch.cookie = __atomic_add_fetch(&watcher->last_cookie, 1, __ATOMIC_RELAXED);
	return kdreg2_monitor(&watcher->client, addr, len, watched->watch.cookie, &watched->params);
}

int watcher_remove(struct watcher *watcher, const struct watched *watched)
{
	if (watcher->kind == WATCHER_KDREG2)
		return kdreg2_unmonitor(&watcher->client, watched->watch.cookie, &watched->params);
	return device_unwatch(&watcher->dev, &watched->watch);
}

bool watcher_valid(const struct watcher *watcher, const struct watched *watched)
{
	if (watcher->kind == WATCHER_KDREG2)
		return !kdreg2_mapping_changed(watcher->client.status, &watched->params);
	return device_word(&watcher->dev, &watched->watch) == watched->watch.token;
}

int watcher_check(struct watcher *watcher)
{
	char *page = map_anonymous(NULL, PAGE);
	struct watched watched;

	CHECK(page);
	CHECK(!watcher_add(watcher, page, PAGE, &watched));
	CHECK(watcher_valid(watcher, &watched));
	CHECK(!munmap(page, PAGE));
	CHECK(!watcher_valid(watcher, &watched));
	return watcher_remove(watcher, &watched);
}

char *map_aliases(size_t count)
{
	char *pages = map_anonymous(NULL, count * PAGE);
	int fd = memfd_create("aliases", MFD_CLOEXEC);

	REQUIRE(pages && fd >= 0 && !ftruncate(fd, PAGE));
	for (char *page = pages; page < pages + count * PAGE; page += PAGE)
		REQUIRE(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) ==
			page);
	close(fd);
	return pages;
}
