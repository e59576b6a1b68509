// SPDX-License-Identifier: GPL-2.0-only
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "check.h"
#include "fuzz.h"
#include "process.h"
#include "watcher.h"

/* Far from where the kernel puts mappings, so that none lands in a hole of ours. */
#define ARENA ((char *)0x200000000000)
#define ARENA_PAGES 128
#define LONGEST_PAGES 16
#define MEMLOCK_PAGES 64
#define SIGNAL_EVERY_US 5000
#define SET_SIZE (1 << 20)
#define ERRNOS 256

static struct fuzzer fuzzers[FUZZ_THREADS];
static pthread_rwlock_t turn = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static unsigned long results[ERRNOS];
static int arena_file;

static struct {
	const struct fuzz_step *steps;
	unsigned int total_weight;
	unsigned long length;
} plan;

static char *map_at(char *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	REQUIRE(mmap(addr, len, prot, flags | MAP_FIXED, fd, offset) == addr);
	return addr;
}

void fuzz_init(uint64_t seed)
{
	char *next = ARENA + 2 * ARENA_PAGES * PAGE;
	int rw = PROT_READ | PROT_WRITE, buffers;

	REQUIRE(!become_unprivileged(MEMLOCK_PAGES * PAGE));
	arena_file = memfd_create("arena", 0);
	buffers = memfd_create("buffers", 0);
	REQUIRE(!ftruncate(arena_file, ARENA_PAGES * PAGE));
	REQUIRE(!ftruncate(buffers, FUZZ_THREADS * PAGE));
	REQUIRE(map_anonymous(ARENA, ARENA_PAGES * PAGE));

	for (unsigned int i = 0; i < FUZZ_THREADS; i++, next += 6 * PAGE)
		fuzzers[i] = (struct fuzzer){
			.rng = rng_next(&seed),
			.number = i,
			.own_page = map_anonymous(next, PAGE),
			.buffer = map_at(next + 2 * PAGE, PAGE, rw, MAP_SHARED, buffers, i * PAGE),
			.flickering =
				map_at(next + 4 * PAGE, PAGE, rw, MAP_SHARED, buffers, i * PAGE),
		};
}

static void *run_thread(void *fuzzer)
{
	for (unsigned long i = 0; i < plan.length; i++) {
		const struct fuzz_step *step = plan.steps;
		unsigned int draw = fuzz_below(fuzzer, plan.total_weight);

		for (; draw >= step->weight; step++)
			draw -= step->weight;
		if (step->alone)
			pthread_rwlock_wrlock(&turn);
		else
			pthread_rwlock_rdlock(&turn);
		step->run(fuzzer);
		pthread_rwlock_unlock(&turn);
	}
	return NULL;
}

static void ignore(int signal)
{
}

static void signal_every(long microseconds)
{
	struct itimerval timer = { .it_interval.tv_usec = microseconds,
				   .it_value.tv_usec = microseconds };

	REQUIRE(!sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = ignore }, NULL));
	REQUIRE(!setitimer(ITIMER_VIRTUAL, &timer, NULL));
}

void fuzz_run(const struct fuzz_step *steps, size_t count, unsigned long default_steps)
{
	const char *given = getenv("MRW_FUZZ_STEPS");
	pthread_t threads[FUZZ_THREADS];

	plan.steps = steps;
	plan.length = given ? strtoul(given, NULL, 0) : default_steps;
	for (size_t i = 0; i < count; i++)
		plan.total_weight += steps[i].weight;

	signal_every(SIGNAL_EVERY_US);
	for (int i = 0; i < FUZZ_THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, run_thread, &fuzzers[i]));
	for (int i = 0; i < FUZZ_THREADS; i++)
		pthread_join(threads[i], NULL);
	signal_every(0);
}

uint64_t fuzz_value(struct fuzzer *fuzzer)
{
	uint64_t near = fuzz_below(fuzzer, 5) - 2;

	switch (fuzz_below(fuzzer, 4)) {
	case 0:
		return near;
	case 1:
		return rng_next(&fuzzer->rng);
	case 2:
		return -PAGE + near;
	default:
		return (1ULL << fuzz_below(fuzzer, 64)) + near;
	}
}

void fuzz_range(struct fuzzer *fuzzer, uint64_t *addr, uint64_t *length)
{
	*addr = (uintptr_t)ARENA + fuzz_below(fuzzer, ARENA_PAGES * PAGE);
	*length = 1 + fuzz_below(fuzzer, (fuzz_one_in(fuzzer, 2) ? 1 : LONGEST_PAGES) * PAGE);
	if (fuzz_one_in(fuzzer, 16))
		*addr = fuzz_value(fuzzer);
	if (fuzz_one_in(fuzzer, 16))
		*length = fuzz_value(fuzzer);
}

void *fuzz_place(struct fuzzer *fuzzer, const void *data, size_t size, void **copy)
{
	size_t offset = fuzz_one_in(fuzzer, 2) ? PAGE - size : fuzz_below(fuzzer, 64);
	static const uintptr_t bad[] = { 0, 1, -1UL, 1UL << 63, -1UL << 31 };

	memset(fuzzer->buffer, fuzz_one_in(fuzzer, 4), PAGE);
	*copy = memcpy(fuzzer->buffer + offset, data, size);
	switch (fuzz_below(fuzzer, 32)) {
	case 0:
		return (void *)bad[fuzz_below(fuzzer, sizeof(bad) / sizeof(*bad))];
	case 1:
		/* All but the last byte. */
		*copy = memcpy(fuzzer->buffer + PAGE - (size - 1), data, size - 1);
		return *copy;
	case 2 ... 7:
		return fuzzer->flickering + offset;
	default:
		return *copy;
	}
}

int fuzz_ioctl(struct fuzzer *fuzzer, int fd, unsigned long number, void *request, size_t size)
{
	void *copy, *address = fuzz_place(fuzzer, request, size, &copy);

	if (ioctl(fd, number, address))
		return -errno;
	memcpy(request, copy, size);
	return 0;
}

long fuzz_note(long result, const int *allowed, const char *step)
{
	int error = result < 0 ? -result : 0;

	while (error && *allowed != error) {
		if (*allowed++)
			continue;
		dprintf(STDERR_FILENO, "# %s: %s is not documented\n", step,
			strerrorname_np(error));
		_exit(1);
	}
	__atomic_add_fetch(&results[error], 1, __ATOMIC_RELAXED);
	return result;
}

bool fuzz_report(const int *expected)
{
	bool complete = true;

	printf("# %lu steps; %lu calls succeeded; failed:", FUZZ_THREADS * plan.length, results[0]);
	for (int error = 1; error < ERRNOS; error++)
		if (results[error])
			printf(" %s %lu", strerrorname_np(error), results[error]);
	printf("\n");
	for (; *expected; expected++) {
		if (!results[*expected]) {
			printf("# never reached: %s\n", strerrorname_np(*expected));
			complete = false;
		}
	}
	return complete && results[0];
}

void fuzz_set_reset(struct fuzz_set *set)
{
	set->size = SET_SIZE;
	set->cells = map_anonymous(set->cells, set->size * sizeof(*set->cells));
	REQUIRE(set->cells);
}

void fuzz_set_add(struct fuzz_set *set, uint64_t value)
{
	REQUIRE(value);
	/* Values mostly count up, in one half or the other, so this touches few pages. */
	for (size_t i = value + (value >> 32), end = i + set->size; i != end; i++) {
		uint64_t found = 0;

		if (__atomic_compare_exchange_n(&set->cells[i % set->size], &found, value, false,
						__ATOMIC_RELAXED, __ATOMIC_RELAXED))
			return;
		REQUIRE(found != value);
	}
	REQUIRE(!"the set is full");
}

void fuzz_poke_read_only(struct fuzzer *fuzzer, void *addr, size_t length)
{
	static const int advice[] = { MADV_DONTNEED, MADV_FREE,	   MADV_REMOVE,	   MADV_DOFORK,
				      MADV_WILLNEED, MADV_PAGEOUT, MADV_MERGEABLE, MADV_DODUMP };
	char *page = (char *)addr + fuzz_below(fuzzer, length / PAGE) * PAGE;

	switch (fuzz_below(fuzzer, 4)) {
	case 0:
		REQUIRE(mprotect(page, PAGE, PROT_READ | PROT_WRITE));
		break;
	case 1:
		REQUIRE(mremap(page, PAGE, 2 * PAGE, MREMAP_MAYMOVE) == MAP_FAILED);
		break;
	case 2:
		REQUIRE(pread(arena_file, page, 1, 0) < 0);
		break;
	default:
		madvise(page, PAGE, advice[fuzz_below(fuzzer, sizeof(advice) / sizeof(*advice))]);
	}
}

/* These may fail, since other threads change the same pages. Nothing reads them directly. */
void fuzz_change_memory(struct fuzzer *fuzzer)
{
	size_t len = (1 + fuzz_below(fuzzer, LONGEST_PAGES)) * PAGE;
	size_t starts = ARENA_PAGES - LONGEST_PAGES;
	char *addr = ARENA + fuzz_below(fuzzer, starts) * PAGE;
	off_t offset = fuzz_below(fuzzer, starts) * PAGE;
	int rw = PROT_READ | PROT_WRITE;

	switch (fuzz_below(fuzzer, 16)) {
	case 0:
		munmap(addr, PAGE);
		break;
	case 1:
		mprotect(addr, PAGE, fuzz_one_in(fuzzer, 2) ? PROT_NONE : PROT_READ);
		break;
	case 2:
		mremap(addr, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, ARENA + offset);
		break;
	case 3:
		map_at(addr, len, rw, MAP_PRIVATE, arena_file, offset);
		break;
	case 4 ... 5:
		map_at(addr, len, rw, MAP_SHARED, arena_file, offset);
		break;
	case 6 ... 7:
		REQUIRE(map_anonymous(addr, len));
		break;
	case 8:
		madvise(addr, len, MADV_REMOVE);
		break;
	case 9 ... 11:
		madvise(addr, len, MADV_FREE);
		break;
	default:
		madvise(addr, len, MADV_DONTNEED);
	}
}

void fuzz_flicker(struct fuzzer *fuzzer)
{
	char *page = fuzzers[fuzz_below(fuzzer, FUZZ_THREADS)].flickering;

	mprotect(page, PAGE, fuzz_one_in(fuzzer, 4) ? PROT_NONE : PROT_READ);
	if (!fuzz_one_in(fuzzer, 4))
		mprotect(page, PAGE, PROT_READ | PROT_WRITE);
}

void fuzz_open_sibling(struct fuzzer *fuzzer)
{
	enum watcher_kind kind = fuzz_below(fuzzer, WATCHER_KDREG2 + 1);
	struct watched watched;
	struct watcher sibling;

	if (fuzz_allow(watcher_open(&sibling, kind), EDQUOT))
		return;
	for (int i = fuzz_below(fuzzer, 40); i > 0; i--) {
		uint64_t addr, length;

		fuzz_range(fuzzer, &addr, &length);
		fuzz_allow(watcher_add(&sibling, (void *)addr, length, &watched), EFAULT, EINVAL,
			   EMEDIUMTYPE, EAGAIN, EFBIG, EDQUOT);
	}
	watcher_close(&sibling);
	if (kind == WATCHER_KDREG2)
		munmap((void *)sibling.client.status,
		       PAGE + (device_parameter("max_watches") + 1) * sizeof(uint32_t));
}

void fuzz_at_the_cap(struct fuzzer *fuzzer, void (*step)(struct fuzzer *fuzzer))
{
	struct device ballast[64];
	struct mrwatch_watch watch;
	size_t count = 0;

	/* Rings of falling sizes take most of the room, and watches the rest. */
	for (uint32_t events = device_parameter("max_ring_events"); events; events /= 2)
		while (count < 64 && !fuzz_allow(device_open(&ballast[count], events, 0), EDQUOT))
			count++;
	REQUIRE(count);
	while (!fuzz_allow(device_watch(ballast, fuzzer->own_page, 1, WATCH_PLAIN, &watch), EDQUOT,
			   EMLINK))
		;
	for (int i = 0; i < 20; i++) {
		step(fuzzer);
		fuzz_open_sibling(fuzzer);
	}
	while (count)
		device_close(&ballast[--count]);
}
