// SPDX-License-Identifier: GPL-2.0-only
/* Random requests, good and bad, to one context of /dev/mrwatch and its shared pages. */
#include <fcntl.h>
#include <poll.h>

#include "support/cases.h"
#include "support/device.h"
#include "support/fuzz.h"
#include "support/kdreg2.h"
#include "support/module.h"

#define STEPS SIZED(2000, 20000)
#define CELLS 64
#define KNOWN_FLAGS \
	(MRWATCH_WATCH_PINNED | MRWATCH_WATCH_WRITE | MRWATCH_WATCH_LATE | MRWATCH_WATCH_TRACED)
/* What any ioctl may say of a request's place and size. */
#define MALFORMED EFAULT, EINVAL, E2BIG

static struct device dev;
static struct fuzz_set tokens, ids;
/* Live ids. Whoever swaps one out is the only one to unwatch it; anyone may revalidate it. */
static uint64_t cells[CELLS];

static uint64_t load(const void *shared)
{
	return __atomic_load_n((const uint64_t *)shared, __ATOMIC_ACQUIRE);
}

static uint64_t swap_cell(struct fuzzer *fuzzer, uint64_t id)
{
	return __atomic_exchange_n(&cells[fuzz_below(fuzzer, CELLS)], id, __ATOMIC_ACQ_REL);
}

static uint64_t cookie_of(uint64_t addr, uint64_t length)
{
	uint64_t state = addr + 3 * length;

	return rng_next(&state);
}

static uint32_t fuzz_flags(struct fuzzer *fuzzer, uint32_t usual)
{
	return fuzz_one_in(fuzzer, 16) ? fuzz_value(fuzzer) : usual;
}

/* Every request starts with its size. */
static int call(struct fuzzer *fuzzer, int fd, unsigned long number, void *request, size_t size)
{
	uint32_t claimed = size;
	int err;

	if (fuzz_one_in(fuzzer, 8))
		claimed = fuzz_one_in(fuzzer, 2) ? fuzz_value(fuzzer) :
						   fuzz_below(fuzzer, 2 * size);
	memcpy(request, &claimed, sizeof(claimed));
	err = fuzz_ioctl(fuzzer, fd, number, request, size);
	REQUIRE(err || (claimed >= size && claimed <= PAGE));
	return err;
}

static void unwatch(uint64_t id)
{
	if (id)
		REQUIRE(!device_unwatch(&dev, &(struct mrwatch_watch){ .id = id }));
}

static void check_token(uint64_t token)
{
	REQUIRE(token > MRWATCH_WORD_SUSPECT && token != UINT64_MAX);
}

static void note_watch(const struct mrwatch_watch *watch)
{
	REQUIRE(MRWATCH_WATCH_SLOT(watch->id) < dev.setup.max_watches);
	check_token(watch->token);
	fuzz_set_add(&tokens, watch->token);
	fuzz_set_add(&ids, watch->id);
}

static void watch(struct fuzzer *fuzzer)
{
	static const uint32_t usual[] = { WATCH_PLAIN, MRWATCH_WATCH_LATE, MRWATCH_WATCH_PINNED,
					  WATCH_PINNED, WATCH_PINNED | MRWATCH_WATCH_TRACED };
	struct mrwatch_footprint whole = {
		.watch.flags = fuzz_flags(fuzzer, usual[fuzz_below(fuzzer, ARRAY_SIZE(usual))]),
		.watch.id = fuzz_value(fuzzer),
		.watch.token = fuzz_value(fuzzer),
	};
	struct mrwatch_watch *request = &whole.watch;
	uint64_t addr, length;
	int err;

	fuzz_range(fuzzer, &addr, &length);
	request->addr = addr;
	request->length = length;
	request->cookie = cookie_of(addr, length);
	if (fuzz_one_in(fuzzer, 2))
		err = call(fuzzer, dev.fd, MRWATCH_IOC_WATCH, request, sizeof(*request));
	else
		err = call(fuzzer, dev.fd, MRWATCH_IOC_FOOTPRINT, &whole, sizeof(whole));
	if (fuzz_allow(err, MALFORMED, EOPNOTSUPP, EMEDIUMTYPE, EAGAIN, EFBIG, ENOSPC, EDQUOT))
		return;
	REQUIRE(!(request->flags & ~KNOWN_FLAGS) && length && addr + length > addr);
	REQUIRE(request->addr == addr && request->length == length);
	note_watch(request);
	unwatch(swap_cell(fuzzer, request->id));
}

static void find_mapping(struct fuzzer *fuzzer)
{
	struct mrwatch_mapping request = { .flags = fuzz_flags(fuzzer, 0) };
	uint64_t addr, length;

	fuzz_range(fuzzer, &addr, &length);
	request.addr = addr;
	request.length = length;
	if (!fuzz_allow(call(fuzzer, dev.fd, MRWATCH_IOC_MAPPING, &request, sizeof(request)),
			MALFORMED, EOPNOTSUPP))
		REQUIRE(request.length && request.addr <= addr + length - 1 &&
			request.addr + request.length > addr);
}

/* Whatever else goes on, a change revokes the word, and an unmap is final. */
static void check_promise(struct fuzzer *fuzzer)
{
	struct mrwatch_watch request = {
		.size = sizeof(request),
		.flags = fuzz_one_in(fuzzer, 2) ? WATCH_PINNED : WATCH_PLAIN,
		.addr = (uintptr_t)fuzzer->own_page,
		.length = PAGE,
		.cookie = cookie_of((uintptr_t)fuzzer->own_page, PAGE),
	};
	uint64_t changes = load(&dev.ring->changes);

	if (fuzz_allow(device_ioctl(dev.fd, MRWATCH_IOC_WATCH, &request), ENOSPC))
		return;
	note_watch(&request);
	REQUIRE(device_word(&dev, &request) == request.token);

	REQUIRE(!madvise(fuzzer->own_page, PAGE, MADV_DONTNEED));
	REQUIRE(device_word(&dev, &request) <= MRWATCH_WORD_SUSPECT);
	REQUIRE(load(&dev.ring->changes) > changes);
	REQUIRE(map_anonymous(fuzzer->own_page, PAGE));
	REQUIRE(device_word(&dev, &request) == MRWATCH_WORD_DEAD);
	REQUIRE(device_revalidate(&dev, &request, 0) == -ESTALE);

	unwatch(request.id);
	REQUIRE(device_revalidate(&dev, &request, 0) == -ENOENT);
}

static void revalidate(struct fuzzer *fuzzer)
{
	struct mrwatch_revalidate request = {
		.flags = fuzz_flags(fuzzer, fuzz_below(fuzzer, 2)),
		.id = load(&cells[fuzz_below(fuzzer, CELLS)]),
	};
	uint64_t before = load(&dev.words[MRWATCH_WATCH_SLOT(request.id)]);
	bool made_up = fuzz_one_in(fuzzer, 16);

	if (made_up)
		request.id = fuzz_value(fuzzer);
	if (fuzz_allow(call(fuzzer, dev.fd, MRWATCH_IOC_REVALIDATE, &request, sizeof(request)),
		       MALFORMED, EOPNOTSUPP, ENOENT, ESTALE, EAGAIN))
		return;
	REQUIRE(!(request.flags & ~MRWATCH_REVALIDATE_NOFAULT));
	REQUIRE(made_up || before != MRWATCH_WORD_DEAD);
	check_token(request.token);
}

static void check(struct fuzzer *fuzzer)
{
	struct mrwatch_check request = {
		.flags = fuzz_flags(fuzzer, 0),
		.id = load(&cells[fuzz_below(fuzzer, CELLS)]),
	};
	uint64_t addr, length;

	fuzz_range(fuzzer, &addr, &length);
	request.addr = addr;
	request.length = length;
	if (!fuzz_allow(call(fuzzer, dev.fd, MRWATCH_IOC_CHECK, &request, sizeof(request)),
			MALFORMED, EOPNOTSUPP, ENOENT, EAGAIN))
		REQUIRE(request.length < length + 2 * PAGE && request.length % PAGE == 0);
}

/* All or none: after a failure every id must still be there to unwatch. */
static void unwatch_list(struct fuzzer *fuzzer)
{
	uint64_t list[MRWATCH_UNWATCH_MAX + 1] = { 0 };
	struct mrwatch_unwatch request = { .ids = (uintptr_t)list };
	size_t draws = 1 + fuzz_below(fuzzer, fuzz_one_in(fuzzer, 8) ? 2 * CELLS : 4), count = 0;
	bool bad = true;
	int err;

	while (draws--)
		count += !!(list[count] = swap_cell(fuzzer, 0));
	request.count = count;
	switch (fuzz_below(fuzzer, 8)) {
	case 0:
		list[request.count++] = list[0];
		break;
	case 1:
		list[request.count++] = list[0] ^ 1ULL << 63;
		break;
	case 2:
		request.count = fuzz_value(fuzzer) | (MRWATCH_UNWATCH_MAX - 1);
		break;
	case 3:
		request.ids = (uintptr_t)fuzzer->buffer + PAGE - 1;
		break;
	default:
		bad = !count;
	}
	err = fuzz_allow(call(fuzzer, dev.fd, MRWATCH_IOC_UNWATCH, &request, sizeof(request)),
			 MALFORMED, ENOENT);
	REQUIRE(err || !bad);
	for (size_t i = 0; i < count; i++)
		REQUIRE(device_unwatch(&dev, &(struct mrwatch_watch){ .id = list[i] }) ==
			(err ? 0 : -ENOENT));
}

static void check_event(const struct mrwatch_event *event)
{
	REQUIRE(event->type <= MRWATCH_EVENT_OVERFLOW && !event->reserved);
	REQUIRE(MRWATCH_WATCH_SLOT(event->id) < dev.setup.max_watches);
}

static void read_events(struct fuzzer *fuzzer)
{
	struct mrwatch_event events[8] = { 0 };
	void *copy, *address = fuzz_place(fuzzer, events, sizeof(events), &copy);
	size_t size = fuzz_below(fuzzer, sizeof(events));
	struct pollfd poller = { dev.fd, POLLIN };
	ssize_t got = read(dev.fd, address, size);

	if (fuzz_allow(got < 0 ? -errno : got, EFAULT, EINVAL, EAGAIN) > 0) {
		REQUIRE((size_t)got <= size && got % sizeof(*events) == 0);
		memcpy(events, copy, got);
		for (size_t i = 0; i < got / sizeof(*events); i++)
			check_event(&events[i]);
	}
	poll(&poller, 1, 0);
	REQUIRE(!(poller.revents & ~POLLIN));
}

static void scribble_on_consumer(struct fuzzer *fuzzer)
{
	uint64_t changes = load(&dev.ring->changes), head = load(&dev.ring->head);
	uint64_t *fields = (uint64_t *)dev.consumer;

	REQUIRE(changes <= head + load(&dev.ring->lost));
	__atomic_store_n(&fields[fuzz_below(fuzzer, 3)],
			 fuzz_value(fuzzer) + (fuzz_one_in(fuzzer, 2) ? head : 0),
			 __ATOMIC_RELAXED);
}

static bool lies_in(const struct mrwatch_area *area, uint64_t offset, uint64_t length)
{
	return offset >= area->offset && length <= area->length &&
	       offset - area->offset <= area->length - length;
}

static void map_device(struct fuzzer *fuzzer)
{
	uint64_t offset =
		(fuzz_one_in(fuzzer, 8) ? fuzz_value(fuzzer) : fuzz_below(fuzzer, 5)) * PAGE;
	size_t length = (1 + fuzz_one_in(fuzzer, 4)) * PAGE;
	int prot = PROT_READ | (fuzz_one_in(fuzzer, 4) ? PROT_WRITE : 0);
	int type = fuzz_one_in(fuzzer, 8) ? MAP_PRIVATE : MAP_SHARED;
	char *addr = mmap(NULL, length, prot, type, dev.fd, (off_t)offset);

	if (fuzz_allow(addr == MAP_FAILED ? -errno : 0, EINVAL, EACCES, EOVERFLOW))
		return;
	REQUIRE(type == MAP_SHARED);
	if (!lies_in(&dev.setup.consumer, offset, length)) {
		REQUIRE(lies_in(&dev.setup.ring, offset, length) ||
			lies_in(&dev.setup.words, offset, length));
		REQUIRE(prot == PROT_READ);
		fuzz_poke_read_only(fuzzer, addr, length);
	}
	load(addr + length - sizeof(uint64_t));
	REQUIRE(!munmap(addr, length));
}

static void query_or_unknown(struct fuzzer *fuzzer)
{
	unsigned int number = fuzz_one_in(fuzzer, 2) ? 0x80 : fuzz_below(fuzzer, 0x100);
	unsigned long command = _IOC(fuzz_below(fuzzer, 2), MRWATCH_IOC_TYPE, number, 0);
	struct mrwatch_query request = { .features = fuzz_value(fuzzer) };

	if (command > MRWATCH_IOC_QUERY && command <= MRWATCH_IOC_CHECK)
		return;
	if (!fuzz_allow(call(fuzzer, dev.fd, command, &request, sizeof(request)), MALFORMED,
			ENOTTY))
		REQUIRE(command == MRWATCH_IOC_QUERY && request.abi_version == MRWATCH_ABI_VERSION);
}

static void set_up(struct fuzzer *fuzzer)
{
	bool fresh = fuzz_one_in(fuzzer, 4);
	int fd = fresh ? open(MRWATCH_DEVICE_PATH, O_RDWR) : dup(dev.fd);
	struct mrwatch_setup request = {
		.flags = fuzz_flags(fuzzer, 0),
		.ring_events = fuzz_one_in(fuzzer, 2) ? fuzz_value(fuzzer) & ~0x1fc000 : 4,
		.max_watches = fuzz_one_in(fuzzer, 2) ? fuzz_value(fuzzer) : 0,
	};

	if (!fuzz_allow(call(fuzzer, fd, MRWATCH_IOC_SETUP, &request, sizeof(request)), MALFORMED,
			EOPNOTSUPP, EBADFD)) {
		REQUIRE(fresh && !request.flags && __builtin_popcount(request.ring_events) == 1);
		REQUIRE(request.words.length >= request.max_watches * sizeof(uint64_t));
	}
	REQUIRE(!close(fd));
}

static void use_from_a_child(struct fuzzer *fuzzer)
{
	unsigned long command = MRWATCH_IOC_QUERY + fuzz_below(fuzzer, 8);
	pid_t child = fork();

	if (!child) {
		REQUIRE(device_ioctl(dev.fd, command, fuzzer->buffer) == -EBADF);
		REQUIRE(msync((void *)dev.words, PAGE, MS_ASYNC) && errno == ENOMEM);
		_exit(0);
	}
	REQUIRE(!wait_for_exit(child));
}

/* With nothing else running, the module's books must agree with ours. */
static void audit(void)
{
	long live = 0, valid = 0, tokens_in_words = 0;

	for (int i = 0; i < CELLS; i++) {
		live += !!cells[i];
		valid += cells[i] && dev.words[MRWATCH_WATCH_SLOT(cells[i])] != MRWATCH_WORD_DEAD;
	}
	for (size_t i = 0; i < dev.setup.words.length / sizeof(*dev.words); i++)
		tokens_in_words += dev.words[i] != MRWATCH_WORD_DEAD;
	REQUIRE(device_fdinfo(dev.fd, "watches") == live && tokens_in_words == valid);
	REQUIRE(dev.ring->changes == dev.ring->head + dev.ring->lost);
	REQUIRE(device_fdinfo(dev.fd, "events") == (long)dev.ring->changes);

	for (size_t i = 0; i < dev.setup.ring_events && i < dev.ring->head; i++) {
		const struct mrwatch_event *event = &dev.ring->events[i];

		check_event(event);
		REQUIRE(event->cookie == cookie_of(event->addr, event->length));
	}
}

static void start_context(uint32_t ring_events, uint32_t max_watches)
{
	memset(cells, 0, sizeof(cells));
	fuzz_set_reset(&tokens);
	fuzz_set_reset(&ids);
	REQUIRE(!device_open(&dev, ring_events, max_watches));
}

static void reopen(struct fuzzer *fuzzer)
{
	audit();
	device_close(&dev);
	start_context(1 << fuzz_below(fuzzer, 8), 1 + fuzz_below(fuzzer, 2 * CELLS));
}

static void watch_at_the_cap(struct fuzzer *fuzzer)
{
	fuzz_at_the_cap(fuzzer, watch);
}

static const struct fuzz_step steps[] = {
	{ watch, 300 },
	{ revalidate, 200 },
	{ unwatch_list, 40 },
	{ check_promise, 30 },
	{ read_events, 60 },
	{ scribble_on_consumer, 40 },
	{ map_device, 40 },
	{ find_mapping, 20 },
	{ query_or_unknown, 20 },
	{ set_up, 15 },
	{ fuzz_change_memory, 150 },
	{ fuzz_flicker, 60 },
	{ check, 200 },
	{ use_from_a_child, 1 },
	{ reopen, 2, .alone = true },
	{ fuzz_open_sibling, 10 },
	{ watch_at_the_cap, 2, .alone = true },
};

static uint64_t seed;

#ifdef FULL_SIZE
TEST(control_a_muted_module_is_caught)
{
	pid_t child;

	ASSERT_EQ(0, module_use_test_build());
	ASSERT_EQ(0, kdreg2_load());
	ASSERT_EQ(0, module_mute(true));
	child = fork();
	if (!child) {
		close(STDERR_FILENO);
		unsetenv("MRW_FUZZ_STEPS");
		fuzz_init(seed);
		start_context(8, CELLS);
		fuzz_run(steps, ARRAY_SIZE(steps), STEPS);
		_exit(0);
	}
	EXPECT_EQ(1, wait_for_exit(child));
	ASSERT_EQ(0, module_use_plain_build());
}
#endif

FIXTURE(fuzz)
{
	long usual_cap;
};

FIXTURE_SETUP(fuzz)
{
	self->usual_cap = device_parameter("max_user_bytes");
	module_set_parameter("max_user_bytes", FUZZ_USER_BYTES);
	ASSERT_EQ(0, kdreg2_load());
	fuzz_init(seed);
	start_context(8, CELLS / 4);
}

FIXTURE_TEARDOWN_PARENT(fuzz)
{
	module_set_parameter("max_user_bytes", self->usual_cap);
}

TEST_F_TIMEOUT(fuzz, invariants_hold, LONG_TIMEOUT)
{
	fuzz_run(steps, ARRAY_SIZE(steps), STEPS);
	audit();
	EXPECT_TRUE(fuzz_report(
		(const int[]){ MALFORMED, EOPNOTSUPP, ENOENT, ESTALE, ENOTTY, EDQUOT, 0 }));
}

int main(int argc, char **argv)
{
	seed = rng_seed();
	return test_harness_run(argc, argv);
}
