/* SPDX-License-Identifier: MIT */
/*
 * A worker is the workloads compiled with one contender. Each contender has a
 * process to itself, because the peers patch munmap() for the whole process.
 */
#ifndef BENCH_H
#define BENCH_H

#include <err.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

#define require(condition, ...)                        \
	do {                                           \
		if (__builtin_expect(!(condition), 0)) \
			errx(1, __VA_ARGS__);          \
	} while (0)

/* How the frames of resident memory lie. */
enum layout {
	SCATTERED_PAGES,
	CONTIGUOUS_PAGES,
	HUGE_PAGES,
};

struct workload {
	const char *name;
	void (*set_up)(const struct workload *workload);
	/* Nanoseconds per operation, bytes per region, or hits in 100 gets. */
	struct sample (*round)(const struct workload *workload, size_t operations);
	size_t regions;
	size_t region_bytes;
	size_t threads;
	size_t budget; /* regions that a cache may keep, or 0 for no limit */
	size_t (*sequence)(const struct workload *workload, size_t step); /* the region to use */
	enum layout layout;
	bool scattered; /* regions lie at random, not evenly spaced */
	bool subranges; /* gets ask for a page's worth at any offset */
	bool keyed; /* a hit reads its key */
	bool hit_once; /* a miss is followed by a hit */
	bool touched; /* a miss finds its pages there */
};

struct sample {
	double total; /* NAN if the round was disturbed */
	double loop; /* the part of it that is the benchmark's own */
};

extern const struct workload workloads[];
const char *worker_version(void);

/* sequences.c */
size_t sequence_loop(const struct workload *workload, size_t step);
size_t sequence_skewed(const struct workload *workload, size_t step);
size_t sequence_jumping(const struct workload *workload, size_t step);
size_t sequence_sliding(const struct workload *workload, size_t step);
size_t sequence_scans(const struct workload *workload, size_t step);

/*
 * device.c. Without an adapter, registering only counts. Either way the counts
 * come from below the contender, and owe nothing to its own statistics.
 */
extern bool use_adapter;
extern _Atomic unsigned long registrations, deregistrations;

struct ibv_pd *device_open(void);
struct ibv_mr *device_register(struct ibv_pd *pd, void *addr, size_t len);
struct ibv_mr *device_register_bystander(void);
int device_deregister(struct ibv_mr *mr);

#endif /* BENCH_H */
