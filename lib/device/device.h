/* SPDX-License-Identifier: MIT */
/* One context of /dev/mrwatch: its ioctls and its shared pages. */
#ifndef MRW_DEVICE_H
#define MRW_DEVICE_H

#include <errno.h>
#include <linux/mrwatch.h>
#include <mrwatch/cause.h>

#include "base/compiler.h"

struct mrw_device {
	const struct mrwatch_ring *ring; /* NULL unless open */
	uint64_t drained; /* the value of ring->changes that the last drain reached */
	const uint64_t *words;
	struct mrwatch_consumer *consumer;
	struct mrwatch_setup setup;
	uint64_t features;
	uint64_t context; /* the context's number, or 0 if the module lacks IDENTIFY */
	uint64_t newest_token; /* kept only if the module lacks FOOTPRINT; see check_token() */
	int fd;
	bool lost; /* the program has closed @fd, whose number may now be another file's */
};

/*
 * The callbacks of mrw_device_drain(): one for each event, and one after the ring has overflowed.
 * An event only says which watch to look at. The watch's word says what state it is in.
 */
struct mrw_drain_ops {
	void (*look_at)(void *arg, uint64_t id, uint64_t cookie);
	void (*look_at_all)(void *arg);
};

/* On failure @cause says why, and nothing is recorded or logged. */
int mrw_device_open(struct mrw_device *device, const char *path, uint32_t ring_events,
		    uint32_t max_watches, struct mrw_cause *cause);
void mrw_device_close(struct mrw_device *device);

/*
 * Stops using the descriptor, and warns. The mappings keep the context alive, so its words and its
 * ring stay right. Returns -EBADF.
 */
int mrw_device_lose(struct mrw_device *device, int err);

/* The descriptor, or -EBADF once it is lost. */
static inline int mrw_device_fd(const struct mrw_device *device)
{
	return load_relaxed(&device->lost) ? -EBADF : device->fd;
}

/*
 * If @err means that the module refused a watch at one of its caps, returns a sentence that
 * explains it. Otherwise returns NULL.
 */
const char *mrw_device_cap_text(int err);

/* An ioctl: 0 or -errno. It may log, so hold no lock. */
int mrw_device_call(struct mrw_device *device, unsigned long command, void *request);
int mrw_device_unwatch(struct mrw_device *device, const uint64_t *ids, uint32_t count);

/* One caller at a time. */
void mrw_device_drain(struct mrw_device *device, const struct mrw_drain_ops *ops, void *arg);

static inline const uint64_t *mrw_device_word(const struct mrw_device *device, uint64_t id)
{
	return &device->words[MRWATCH_WATCH_SLOT(id)];
}

static inline bool mrw_device_pending(const struct mrw_device *device)
{
	/* Pairs with the store that ends mrw_device_drain(). */
	return load_acquire(&device->ring->changes) != load_acquire(&device->drained);
}

#endif /* MRW_DEVICE_H */
