/* SPDX-License-Identifier: MIT */
/*
 * The interface of /dev/kdreg2, as mrwatch_kdreg2.ko offers it on 64-bit Linux.
 * Names, layouts and numbers are those that programs built for kdreg2 expect.
 */
#ifndef MRWATCH_KDREG2_H
#define MRWATCH_KDREG2_H

#include <linux/ioctl.h>

#ifdef __KERNEL__
#include <linux/types.h>
#define KDREG2_USER __user
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>
#define KDREG2_USER
#endif

#define KDREG2_DEVICE_NAME "/dev/kdreg2"

/* The caller's name for a region. */
typedef uint64_t kdreg2_cookie_t;

#define KDREG2_BAD_COOKIE_VALUE (~(kdreg2_cookie_t)0)

struct kdreg2_counter {
	uint64_t val;
};

/*
 * The module keeps one such word for each region, and changes it before the region's pages change.
 */
struct kdreg2_monitoring_state {
	union {
		uint32_t raw;
		struct {
			uint32_t val;
		} state;
		struct {
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
			uint32_t data : 31;
			uint32_t in_use : 1;
#else
			uint32_t in_use : 1;
			uint32_t data : 31;
#endif
		} bits;
	} u;
};

/*
 * @location is the index of a region's word. The word holds @generation for as long as the region's
 * pages have not changed.
 */
struct kdreg2_monitoring_params {
	size_t location;
	uint32_t generation;
};

/* Mapped read-only by the module, and still readable after close() and fork(). */
struct kdreg2_status_data {
	uint64_t version;
	size_t max_regions;
	struct kdreg2_counter pending_events;
	struct kdreg2_counter total_events;
	struct kdreg2_counter num_active_regions;
	const struct kdreg2_monitoring_state KDREG2_USER *monitoring_state_base;
};

struct kdreg2_config_data {
	size_t max_regions;
	const struct kdreg2_status_data KDREG2_USER *status_data; /* out */
};

struct kdreg2_ioctl_monitor {
	const void KDREG2_USER *addr;
	size_t length;
	kdreg2_cookie_t cookie;
	struct kdreg2_monitoring_params monitoring_params; /* out */
};

struct kdreg2_ioctl_unmonitor {
	kdreg2_cookie_t cookie;
	struct kdreg2_monitoring_params monitoring_params;
};

#define KDREG2_EVENT_MAPPING_CHANGE 1

/*
 * What read() returns. It describes the region as MONITOR was given it. The module no longer
 * monitors that region.
 */
struct kdreg2_event {
	uint32_t type;
	union {
		struct {
			void KDREG2_USER *addr;
			size_t len;
			kdreg2_cookie_t cookie;
		} mapping_change;
	} u;
};

#define KDREG2_IOCTL_CONFIG_DATA _IOWR('k', 1, struct kdreg2_config_data)
#define KDREG2_IOCTL_MONITOR _IOWR('k', 2, struct kdreg2_ioctl_monitor)
#define KDREG2_IOCTL_UNMONITOR _IOW('k', 3, struct kdreg2_ioctl_unmonitor)
#define KDREG2_IOCTL_UNMONITOR_ALL _IO('k', 4)
#define KDREG2_IOCTL_FLUSH _IO('k', 5)
#define KDREG2_IOCTL_DUMP_STATS _IO('k', 6)

#ifndef __KERNEL__
static inline uint64_t kdreg2_read_counter(const struct kdreg2_counter *counter)
{
	return __atomic_load_n(&counter->val, __ATOMIC_ACQUIRE);
}

static inline bool kdreg2_mapping_changed(const struct kdreg2_status_data *status,
					  const struct kdreg2_monitoring_params *params)
{
	return params->location >= status->max_regions ||
	       __atomic_load_n(&status->monitoring_state_base[params->location].u.raw,
			       __ATOMIC_ACQUIRE) != params->generation;
}
#endif

#endif /* MRWATCH_KDREG2_H */
