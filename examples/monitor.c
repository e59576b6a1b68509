// SPDX-License-Identifier: MIT
/*
 * Watch a buffer as middleware with a cache of its own would.
 *
 *   cc monitor.c $(pkg-config --cflags --libs mrwatch)
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <mrwatch/cause.h>
#include <mrwatch/monitor.h>

#define SIZE ((size_t)1 << 20)

static void on_change(const struct mrw_event *event, void *monitor)
{
	if ((event->flags & MRW_EVENT_SUSPECT) && !mrw_watch_revalidate(monitor, event->watch, 0))
		return;
	/* Drop the registration here; event->cookie says which one it is. */
	printf("changed: %zu bytes at %p\n", event->len, event->addr);
	mrw_watch_remove(monitor, event->watch);
}

static int watch_then_unmap(struct mrw_monitor *monitor, void *buffer)
{
	uint64_t watch;
	int err;

	err = mrw_watch_add(monitor, buffer, SIZE, MRW_WATCH_PINNED | MRW_WATCH_WRITE, 0, &watch);
	if (err)
		return err;
	/* Register the buffer here, and cache the key only if this succeeds. */
	err = mrw_watch_confirm(monitor, watch);
	if (err)
		return err;

	printf("before munmap: %s\n", mrw_watch_valid(monitor, watch) ? "valid" : "not valid");
	munmap(buffer, SIZE);
	printf("after munmap: %s\n", mrw_watch_valid(monitor, watch) ? "valid" : "not valid");
	return mrw_monitor_drain(monitor, on_change, monitor);
}

int main(void)
{
	void *buffer = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct mrw_cause cause = { .size = sizeof(cause) };
	struct mrw_monitor *monitor;
	int err;

	if (buffer == MAP_FAILED) {
		perror("mmap");
		return 1;
	}
	if (mrw_monitor_open(NULL, &monitor)) {
		mrw_last_cause(&cause);
		fprintf(stderr, "no monitor: %s\n", cause.text);
		return 1;
	}
	err = watch_then_unmap(monitor, buffer);
	if (err)
		fprintf(stderr, "cannot watch: %s\n", strerror(-err));
	mrw_monitor_close(monitor);
	return err ? 1 : 0;
}
