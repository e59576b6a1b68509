/* SPDX-License-Identifier: GPL-2.0-only */
/* /dev/kdreg2, used as libfabric uses it. Functions return 0 or -errno. */
#ifndef SUPPORT_KDREG2_H
#define SUPPORT_KDREG2_H

#include <kdreg2/kdreg2.h>
#include <pthread.h>

struct kdreg2 {
	int fd;
	const struct kdreg2_status_data *status;
	pthread_t reader;
	void (*notify)(void *ctx, const struct kdreg2_event *event);
	void *ctx;
};

/* Loads the module if the device is missing. */
int kdreg2_load(void);

int kdreg2_open(struct kdreg2 *client, size_t max_regions);
int kdreg2_configure(struct kdreg2 *client, size_t max_regions);
int kdreg2_monitor(struct kdreg2 *client, const void *addr, size_t len, kdreg2_cookie_t cookie,
		   struct kdreg2_monitoring_params *params);
int kdreg2_unmonitor(struct kdreg2 *client, kdreg2_cookie_t cookie,
		     const struct kdreg2_monitoring_params *params);

/* A thread that polls, and reads while events are pending. Any error ends the process. */
int kdreg2_start_reader(struct kdreg2 *client,
			void (*notify)(void *ctx, const struct kdreg2_event *event), void *ctx);
void kdreg2_stop_reader(struct kdreg2 *client);

#endif /* SUPPORT_KDREG2_H */
