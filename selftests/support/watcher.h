/* SPDX-License-Identifier: GPL-2.0-only */
/* One face for both devices, for tests of what they share. Functions return 0 or -errno. */
#ifndef SUPPORT_WATCHER_H
#define SUPPORT_WATCHER_H

#include "device.h"
#include "kdreg2.h"

enum watcher_kind {
	WATCHER_PLAIN,
	WATCHER_PINNED,
	WATCHER_KDREG2,
};

struct watcher {
	enum watcher_kind kind;
	int fd;
	struct device dev;
	struct kdreg2 client;
	uint64_t last_cookie; /* atomic */
};

struct watched {
	struct mrwatch_watch watch;
	struct kdreg2_monitoring_params params;
};

/* With room for as many watches as the module allows. */
int watcher_open(struct watcher *watcher, enum watcher_kind kind);
/* What /dev/kdreg2 has mapped stays, as it does in its clients. */
void watcher_close(struct watcher *watcher);

int watcher_add(struct watcher *watcher, const void *addr, size_t len, struct watched *watched);
int watcher_remove(struct watcher *watcher, const struct watched *watched);
bool watcher_valid(const struct watcher *watcher, const struct watched *watched);

/* Maps a page and watches it; then replaces it, and fails unless that is reported. */
int watcher_check(struct watcher *watcher);

/* One page of shared memory, mapped @count times, so that no two frames in a row adjoin. */
char *map_aliases(size_t count);

#endif /* SUPPORT_WATCHER_H */
