// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <poll.h>

#include "check.h"
#include "device.h"
#include "kdreg2.h"
#include "module.h"

int kdreg2_load(void)
{
	return access(KDREG2_DEVICE_NAME, F_OK) ? module_load("mrwatch_kdreg2") : 0;
}

int kdreg2_open(struct kdreg2 *client, size_t max_regions)
{
	*client = (struct kdreg2){ .fd = open(KDREG2_DEVICE_NAME, O_RDWR) };
	return client->fd < 0 ? -errno : kdreg2_configure(client, max_regions);
}

int kdreg2_configure(struct kdreg2 *client, size_t max_regions)
{
	struct kdreg2_config_data config = { .max_regions = max_regions };
	int err = device_ioctl(client->fd, KDREG2_IOCTL_CONFIG_DATA, &config);

	if (!err)
		client->status = config.status_data;
	return err;
}

int kdreg2_monitor(struct kdreg2 *client, const void *addr, size_t len, kdreg2_cookie_t cookie,
		   struct kdreg2_monitoring_params *params)
{
	struct kdreg2_ioctl_monitor request = { .addr = addr, .length = len, .cookie = cookie };
	int err = device_ioctl(client->fd, KDREG2_IOCTL_MONITOR, &request);

	if (!err)
		*params = request.monitoring_params;
	return err;
}

int kdreg2_unmonitor(struct kdreg2 *client, kdreg2_cookie_t cookie,
		     const struct kdreg2_monitoring_params *params)
{
	struct kdreg2_ioctl_unmonitor request = { cookie, *params };

	return device_ioctl(client->fd, KDREG2_IOCTL_UNMONITOR, &request);
}

static void *read_events(void *arg)
{
	struct kdreg2 *client = arg;
	struct pollfd poller = { client->fd, POLLIN };
	struct kdreg2_event event;

	for (;;) {
		pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
		REQUIRE(TEMP_FAILURE_RETRY(poll(&poller, 1, -1)) == 1);
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);

		while (kdreg2_read_counter(&client->status->pending_events)) {
			REQUIRE(read(client->fd, &event, sizeof(event)) == sizeof(event));
			REQUIRE(event.type == KDREG2_EVENT_MAPPING_CHANGE);
			client->notify(client->ctx, &event);
		}
	}
	return NULL;
}

int kdreg2_start_reader(struct kdreg2 *client,
			void (*notify)(void *ctx, const struct kdreg2_event *event), void *ctx)
{
	client->notify = notify;
	client->ctx = ctx;
	return -pthread_create(&client->reader, NULL, read_events, client);
}

void kdreg2_stop_reader(struct kdreg2 *client)
{
	pthread_cancel(client->reader);
	pthread_join(client->reader, NULL);
}
