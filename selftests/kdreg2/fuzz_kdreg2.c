// SPDX-License-Identifier: GPL-2.0-only
/* Random requests, good and bad, to one context of /dev/kdreg2 and its shared pages. */
#include <fcntl.h>
#include <poll.h>

#include "support/cases.h"
#include "support/device.h"
#include "support/fuzz.h"
#include "support/kdreg2.h"
#include "support/module.h"

#define STEPS SIZED(2000, 20000)
#define COOKIES 64 /* shared by all threads; each has one more of its own */
#define MOST_REGIONS (2 * COOKIES)

static struct kdreg2 client;
static struct fuzz_set generations;
/* The last answer for each cookie. Halves of two answers make a good bad request. */
static struct kdreg2_monitoring_params answers[COOKIES];

static void monitor(struct fuzzer *fuzzer)
{
	kdreg2_cookie_t cookie = fuzz_below(fuzzer, COOKIES);
	struct kdreg2_ioctl_monitor request = { .cookie = cookie };
	uint64_t addr, length;

	fuzz_range(fuzzer, &addr, &length);
	request.addr = (void *)addr;
	request.length = length;
	if (fuzz_one_in(fuzzer, 32))
		request.cookie = KDREG2_BAD_COOKIE_VALUE;
	for (int repeats = 1 + fuzz_one_in(fuzzer, 8); repeats--;) {
		if (fuzz_allow(fuzz_ioctl(fuzzer, client.fd, KDREG2_IOCTL_MONITOR, &request,
					  sizeof(request)),
			       EFAULT, EINVAL, EBUSY, ENOSPC, EMEDIUMTYPE, EAGAIN, EDQUOT))
			return;
		REQUIRE(request.cookie == cookie && length && addr + length > addr);
		REQUIRE(request.monitoring_params.location < MOST_REGIONS);
		REQUIRE(request.monitoring_params.generation & 1);
		answers[cookie] = request.monitoring_params;
	}
}

static void unmonitor(struct fuzzer *fuzzer)
{
	kdreg2_cookie_t cookie = fuzz_below(fuzzer, COOKIES);
	struct kdreg2_ioctl_unmonitor request = { cookie, answers[cookie] };

	if (fuzz_one_in(fuzzer, 8))
		request.monitoring_params.location = fuzz_value(fuzzer);
	if (fuzz_one_in(fuzzer, 8))
		request.monitoring_params.generation = fuzz_value(fuzzer);
	fuzz_allow(fuzz_ioctl(fuzzer, client.fd, KDREG2_IOCTL_UNMONITOR, &request, sizeof(request)),
		   EFAULT, EINVAL, EBADSLT);
}

/* Whatever else goes on, a change shows in the word, and no generation comes twice. */
static void check_promise(struct fuzzer *fuzzer)
{
	struct kdreg2_monitoring_params params;

	if (fuzz_allow(kdreg2_monitor(&client, fuzzer->own_page, PAGE, COOKIES + fuzzer->number,
				      &params),
		       ENOSPC))
		return;
	fuzz_set_add(&generations, params.generation);
	REQUIRE(!madvise(fuzzer->own_page, PAGE, MADV_DONTNEED));
	REQUIRE(kdreg2_mapping_changed(client.status, &params));
}

static void read_events(struct fuzzer *fuzzer)
{
	struct kdreg2_event events[8] = { 0 };
	void *copy, *address = fuzz_place(fuzzer, events, sizeof(events), &copy);
	size_t size = fuzz_below(fuzzer, sizeof(events));
	struct pollfd poller = { client.fd, POLLIN };
	ssize_t got = read(client.fd, address, size);

	if (fuzz_allow(got < 0 ? -errno : got, EFAULT, EINVAL, EAGAIN) > 0) {
		REQUIRE((size_t)got <= size && got % sizeof(*events) == 0);
		memcpy(events, copy, got);
		for (size_t i = 0; i < got / sizeof(*events); i++) {
			REQUIRE(events[i].type == KDREG2_EVENT_MAPPING_CHANGE);
			REQUIRE(events[i].u.mapping_change.cookie < COOKIES + FUZZ_THREADS);
			REQUIRE(events[i].u.mapping_change.len);
		}
	}
	poll(&poller, 1, 0);
	REQUIRE(!(poller.revents & ~POLLIN));
}

static void configure(struct fuzzer *fuzzer)
{
	struct kdreg2_config_data request = { 1 + fuzz_below(fuzzer, MOST_REGIONS) };

	if (fuzz_one_in(fuzzer, 4))
		request.max_regions = fuzz_value(fuzzer) | 1UL << 31;
	/* Only an empty context takes another size. */
	if (fuzz_one_in(fuzzer, 4)) {
		REQUIRE(!ioctl(client.fd, KDREG2_IOCTL_UNMONITOR_ALL));
		REQUIRE(!ioctl(client.fd, KDREG2_IOCTL_FLUSH));
	}
	if (!fuzz_allow(fuzz_ioctl(fuzzer, client.fd, KDREG2_IOCTL_CONFIG_DATA, &request,
				   sizeof(request)),
			EFAULT, EINVAL, EBUSY, ENOSPC))
		REQUIRE(request.status_data == client.status &&
			request.max_regions <= MOST_REGIONS);
}

static void use_wrongly(struct fuzzer *fuzzer)
{
	unsigned long unknown = _IOC(fuzz_below(fuzzer, 4), 'k', fuzz_below(fuzzer, 8),
				     1 + 2 * fuzz_below(fuzzer, 32));

	REQUIRE(fuzz_allow(device_ioctl(client.fd, unknown, fuzzer->buffer), ENOTTY));
	REQUIRE(write(client.fd, fuzzer->buffer, 1) < 0 && errno == EOPNOTSUPP);
	REQUIRE(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, client.fd, 0) == MAP_FAILED);
	fuzz_poke_read_only(fuzzer, (void *)client.status, 2 * PAGE);
}

static long count_valid_words(void)
{
	long count = 0;

	for (size_t i = 0; i <= MOST_REGIONS; i++)
		count += !!client.status->monitoring_state_base[i].u.raw;
	return count;
}

static void use_from_a_child(struct fuzzer *fuzzer)
{
	pid_t child = fork();

	if (!child) {
		REQUIRE(device_ioctl(client.fd, KDREG2_IOCTL_FLUSH, NULL) == -EBADF);
		REQUIRE(!count_valid_words());
		_exit(0);
	}
	REQUIRE(!wait_for_exit(child));
}

/* With nothing else running, the counters, the words and the queue must agree. */
static void audit(void)
{
	const struct kdreg2_status_data *status = client.status;
	long active = kdreg2_read_counter(&status->num_active_regions);
	uint64_t pending = kdreg2_read_counter(&status->pending_events);
	struct kdreg2_event event;

	REQUIRE(active == count_valid_words() && active == device_fdinfo(client.fd, "watches"));
	REQUIRE(active <= (long)status->max_regions &&
		pending <= kdreg2_read_counter(&status->total_events));
	while (pending--)
		REQUIRE(read(client.fd, &event, sizeof(event)) == sizeof(event));
	REQUIRE(read(client.fd, &event, sizeof(event)) < 0 && errno == EAGAIN);
}

static void start_context(size_t max_regions)
{
	fuzz_set_reset(&generations);
	REQUIRE(!kdreg2_open(&client, max_regions));
	REQUIRE(!fcntl(client.fd, F_SETFL, O_NONBLOCK));
}

static void reopen(struct fuzzer *fuzzer)
{
	audit();
	REQUIRE(!close(client.fd));
	REQUIRE(!count_valid_words());
	start_context(1 + fuzz_below(fuzzer, MOST_REGIONS));
}

static void monitor_at_the_cap(struct fuzzer *fuzzer)
{
	fuzz_at_the_cap(fuzzer, monitor);
}

static const struct fuzz_step steps[] = {
	{ monitor, 350 },
	{ unmonitor, 150 },
	{ check_promise, 40 },
	{ read_events, 100 },
	{ configure, 20 },
	{ use_wrongly, 30 },
	{ fuzz_change_memory, 150 },
	{ fuzz_flicker, 60 },
	{ use_from_a_child, 1 },
	{ reopen, 2, .alone = true },
	{ fuzz_open_sibling, 10 },
	{ monitor_at_the_cap, 2, .alone = true },
};

FIXTURE(fuzz)
{
	long usual_cap;
};

FIXTURE_SETUP(fuzz)
{
	self->usual_cap = device_parameter("max_user_bytes");
	module_set_parameter("max_user_bytes", FUZZ_USER_BYTES);
	ASSERT_EQ(0, kdreg2_load());
	fuzz_init(rng_seed());
	start_context(COOKIES / 4);
}

FIXTURE_TEARDOWN_PARENT(fuzz)
{
	module_set_parameter("max_user_bytes", self->usual_cap);
}

TEST_F_TIMEOUT(fuzz, invariants_hold, LONG_TIMEOUT)
{
	fuzz_run(steps, ARRAY_SIZE(steps), STEPS);
	audit();
	EXPECT_TRUE(fuzz_report((const int[]){ EFAULT, EINVAL, EBUSY, ENOTTY, EDQUOT, 0 }));
}

TEST_HARNESS_MAIN
