// SPDX-License-Identifier: MIT
/* Opening and mapping a context, its ioctls, and draining its ring. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cause.h"
#include "base/log.h"
#include "base/safeguard.h"
#include "base/wiped.h"
#include "device/device.h"

#define NEEDED_FEATURES (MRWATCH_FEATURE_PINNED | MRWATCH_FEATURE_LATE)

static int call(int fd, unsigned long command, void *request)
{
	while (ioctl(fd, command, request))
		if (errno != EINTR)
			return -errno;
	return 0;
}

static int open_device(const char *path)
{
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd >= 0)
		return fd;
	switch (errno) {
	case ENOENT:
	case ENOTDIR:
	case ENXIO:
		return -ENODEV;
	case EPERM:
	case EROFS:
		return -EACCES;
	case EISDIR:
		return -EPROTO;
	default:
		return -errno;
	}
}

static int query(int fd, uint64_t *features, uint64_t *context)
{
	struct mrwatch_identity identity = { .size = sizeof(identity) };
	struct mrwatch_query query = { .size = sizeof(query) };
	int err = call(fd, MRWATCH_IOC_QUERY, &query);

	if (!err && query.abi_version != MRWATCH_ABI_VERSION)
		err = -ENOTTY;
	if (!err && (query.features & MRWATCH_FEATURE_IDENTITY))
		err = call(fd, MRWATCH_IOC_IDENTIFY, &identity);
	*features = query.features;
	*context = identity.context;
	return err;
}

/* 0 if the descriptor still leads to our context. */
static int check_descriptor(const struct mrw_device *device)
{
	uint64_t features, context;

	return query(device->fd, &features, &context) ?: context == device->context ? 0 : -EBADF;
}

/*
 * Maps an area in pieces. After mlockall(MCL_FUTURE), mmap() refuses a length above what is left of
 * RLIMIT_MEMLOCK, although the module's mappings are never charged to that limit.
 */
static void *map_in_pieces(int fd, const struct mrwatch_area *area, int prot)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE), piece = area->length, done = 0;
	char *memory = mrw_reserve_addresses(area->length);

	while (memory && done < area->length) {
		if (piece > area->length - done)
			piece = area->length - done;
		if (mmap(memory + done, piece, prot, MAP_SHARED | MAP_FIXED, fd,
			 (off_t)(area->offset + done)) != MAP_FAILED) {
			done += piece;
		} else if (errno == EAGAIN && piece > page) {
			piece = piece / page / 2 * page;
		} else {
			munmap(memory, area->length);
			return NULL;
		}
	}
	return memory;
}

static void *map_area(int fd, const struct mrwatch_area *area, int prot)
{
	void *memory = mmap(NULL, area->length, prot, MAP_SHARED, fd, (off_t)area->offset);

	if (memory != MAP_FAILED)
		return memory;
	return errno == EAGAIN ? map_in_pieces(fd, area, prot) : NULL;
}

static void unmap_area(const void *memory, const struct mrwatch_area *area)
{
	if (memory)
		munmap((void *)memory, area->length);
}

static int start(struct mrw_device *device)
{
	struct mrwatch_setup *setup = &device->setup;
	int fd = device->fd;
	int err;

	if (query(fd, &device->features, &device->context) ||
	    (device->features & NEEDED_FEATURES) != NEEDED_FEATURES)
		return -EPROTO;
	err = call(fd, MRWATCH_IOC_SETUP, setup);
	if (err)
		return err;

	device->words = map_area(fd, &setup->words, PROT_READ);
	device->ring = map_area(fd, &setup->ring, PROT_READ);
	device->consumer = map_area(fd, &setup->consumer, PROT_READ | PROT_WRITE);
	return device->words && device->ring && device->consumer ? 0 : -ENOMEM;
}

static void forget(struct mrw_device *device)
{
	unmap_area(device->words, &device->setup.words);
	unmap_area(device->ring, &device->setup.ring);
	unmap_area(device->consumer, &device->setup.consumer);
	memset(device, 0, sizeof(*device));
}

int mrw_device_open(struct mrw_device *device, const char *path, uint32_t ring_events,
		    uint32_t max_watches, struct mrw_cause *cause)
{
	int fd = open_device(path), err = fd;

	if (fd >= 0) {
		*device = (struct mrw_device){
			.fd = fd,
			.setup = { .size = sizeof(device->setup),
				   .ring_events = ring_events,
				   .max_watches = max_watches },
		};
		err = start(device);
		if (!err)
			return 0;
		close(fd);
		forget(device);
	}

	if (err == -EINVAL)
		mrw_cause_set(
			cause, MRW_CAUSE_BAD_ARGUMENT, err,
			"the module refuses a ring of %u events with %u watches; use a power of two, and stay within its caps",
			ring_events, max_watches);
	else if (err == -EDQUOT)
		mrw_cause_set(cause, MRW_CAUSE_MODULE_LIMIT, err,
			      "this user holds as much kernel memory through %.200s as the module "
			      "allows; end a process that has many watches (see 'mrwatch stat'), "
			      "or raise the module's max_user_bytes",
			      path);
	else
		mrw_cause_set_device(cause, path, err);
	return err;
}

void mrw_device_close(struct mrw_device *device)
{
	if (!device->lost && !check_descriptor(device))
		close(device->fd);
	forget(device);
}

int mrw_device_lose(struct mrw_device *device, int err)
{
	if (!__atomic_exchange_n(&device->lost, true, __ATOMIC_RELAXED))
		mrw_log(MRW_LOG_WARN,
			"descriptor %d no longer reaches the module (%s), so new registrations are not cached; "
			"do not close it, and allow ioctl in any seccomp filter",
			device->fd, mrw_error_text(err));
	return -EBADF;
}

const char *mrw_device_cap_text(int err)
{
	switch (err) {
	case -ENOSPC:
		return "this cache or monitor has as many watches as it may; remove some, "
		       "or raise the module's max_watches";
	case -EMLINK:
		return "this process has as many watches on one page as it may; remove some, "
		       "or raise the module's max_page_watches";
	case -EDQUOT:
		return "this user's watches hold as much kernel memory as the module allows; remove "
		       "some (see 'mrwatch stat'), or raise its max_user_bytes or max_frame_bytes";
	default:
		return NULL;
	}
}

static int verify(struct mrw_device *device)
{
	int err = check_descriptor(device);

	return err ? mrw_device_lose(device, err) : 0;
}

/*
 * Is @err an error that the module gives in normal use, and that hardly any other file would give?
 * After any other error, we check that the descriptor is still ours.
 */
static bool is_routine(int err)
{
	return err == -ESTALE || err == -EAGAIN || err == -EFAULT || err == -EMEDIUMTYPE ||
	       err == -EFBIG;
}

int mrw_device_call(struct mrw_device *device, unsigned long command, void *request)
{
	int err;

	if (unlikely(load_relaxed(&device->lost)))
		return -EBADF;
	err = call(device->fd, command, request);
	if (likely(!err) || is_routine(err))
		return err;
	return verify(device) ?: err;
}

int mrw_device_unwatch(struct mrw_device *device, const uint64_t *ids, uint32_t count)
{
	struct mrwatch_unwatch unwatch = {
		.size = sizeof(unwatch),
		.count = count,
		.ids = (uintptr_t)ids,
	};

	return mrw_device_call(device, MRWATCH_IOC_UNWATCH, &unwatch);
}

void mrw_device_drain(struct mrw_device *device, const struct mrw_drain_ops *ops, void *arg)
{
	const struct mrwatch_ring *ring = device->ring;
	struct mrwatch_consumer *consumer = device->consumer;
	/* The kernel stores @changes last, so @head and @lost are at least as new. */
	uint64_t changes = load_acquire(&ring->changes);
	uint64_t head = load_acquire(&ring->head);
	uint64_t lost = load_acquire(&ring->lost);

	for (uint64_t tail = consumer->tail; tail != head; tail++) {
		const struct mrwatch_event *event =
			&ring->events[tail & (device->setup.ring_events - 1)];

		ops->look_at(arg, event->id, event->cookie);
		/* The kernel may now write over the event. */
		store_release(&consumer->tail, tail + 1);
	}
	if (lost != consumer->lost_seen) {
		if (mrw_safeguard(MRW_OVERFLOW_RESCAN))
			ops->look_at_all(arg);
		store_release(&consumer->lost_seen, lost);
	}
	store_release(&device->drained, changes);
}
