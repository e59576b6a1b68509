/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the fuzzers of the two devices share: unprivileged threads that draw steps from a table,
 * memory whose mappings keep changing, and awkward values and places for requests.
 *
 * MRW_SEED fixes what each thread draws, but not how the threads interleave.
 * MRW_FUZZ_STEPS sets the steps of each thread. A broken invariant ends the process.
 */
#ifndef SUPPORT_FUZZ_H
#define SUPPORT_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "rng.h"

#define FUZZ_THREADS 4
/* A value of max_user_bytes that is quick to reach. A fuzzer that is started as root sets it. */
#define FUZZ_USER_BYTES (8 << 20)

struct fuzzer {
	uint64_t rng;
	unsigned int number;
	char *own_page; /* no other thread changes it */
	char *buffer; /* one page, with a hole after it */
	char *flickering; /* the same page again, at times read-only or inaccessible */
};

struct fuzz_step {
	void (*run)(struct fuzzer *fuzzer);
	unsigned int weight;
	bool alone; /* no other step runs meanwhile */
};

/* Becomes unprivileged, and maps the memory. */
void fuzz_init(uint64_t seed);
void fuzz_run(const struct fuzz_step *steps, size_t count, unsigned long default_steps);

static inline uint64_t fuzz_below(struct fuzzer *fuzzer, uint64_t bound)
{
	return rng_below(&fuzzer->rng, bound);
}

static inline bool fuzz_one_in(struct fuzzer *fuzzer, unsigned int n)
{
	return !fuzz_below(fuzzer, n);
}

/* Near a power of two, near the top, or any. */
uint64_t fuzz_value(struct fuzzer *fuzzer);
/* Mostly inside the changing memory. */
void fuzz_range(struct fuzzer *fuzzer, uint64_t *addr, uint64_t *length);

/*
 * Copies @data to the thread's buffer, and returns an address for the kernel: mostly that of
 * the copy, at times one that is bad or may turn bad. *@copy is where an answer can be read.
 */
void *fuzz_place(struct fuzzer *fuzzer, const void *data, size_t size, void **copy);
/* An ioctl on such a copy, which is copied back after a success. 0 or -errno. */
int fuzz_ioctl(struct fuzzer *fuzzer, int fd, unsigned long number, void *request, size_t size);

/* Counts a result, which must be at least 0 or one of the errnos that follow. */
#define fuzz_allow(result, ...) fuzz_note(result, (const int[]){ __VA_ARGS__, 0 }, __func__)
long fuzz_note(long result, const int *allowed, const char *step);
/* Prints how often each errno was seen. False if one in the list, ended by 0, never was. */
bool fuzz_report(const int *expected);

/* Ends the process if @value has been added to @set before. Any thread. */
struct fuzz_set {
	uint64_t *cells;
	size_t size;
};

void fuzz_set_add(struct fuzz_set *set, uint64_t value);
/* Makes it empty. It holds a million values. */
void fuzz_set_reset(struct fuzz_set *set);

/* No advice or protection change may make this mapping of a device writable or larger. */
void fuzz_poke_read_only(struct fuzzer *fuzzer, void *addr, size_t length);

/* Steps for any table. */
void fuzz_change_memory(struct fuzzer *fuzzer);
void fuzz_flicker(struct fuzzer *fuzzer);
/* Opens another context of either device, watches the changing memory, and just closes it. */
void fuzz_open_sibling(struct fuzzer *fuzzer);

/* For a step that runs alone: takes @step a few times while the user's cap is reached. */
void fuzz_at_the_cap(struct fuzzer *fuzzer, void (*step)(struct fuzzer *fuzzer));

#endif /* SUPPORT_FUZZ_H */
