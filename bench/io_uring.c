// SPDX-License-Identifier: MIT
/*
 * What a direct read costs through the backend of examples/io_uring.c, beside plain reads.
 *
 * Usage: io_uring FOLDER, whose file system must allow O_DIRECT. The figures are the process's CPU
 * time in nanoseconds, which are instructions in a guest that counts them.
 */
#include <stdlib.h>
#include <time.h>

/* The example itself is measured, so that no copy of it can drift. */
int example_main(int argc, char **argv);
#define main example_main
#include "../examples/io_uring.c"
#undef main

#define ROUNDS 15
#define READS_PER_ROUND 16

enum way {
	PREAD,
	RING,
	FIXED,
	HIT,
	MISS,
	WAYS
};

struct rig {
	struct table table;
	struct mrw_cache *cache;
	void *registered; /* the handle of the whole buffer, outside the cache */
	char *buffer;
	int fd;
};

static int read_by(struct rig *rig, enum way way, size_t len)
{
	switch (way) {
	case PREAD:
		return pread(rig->fd, rig->buffer, len, 0);
	case RING:
		io_uring_prep_read(io_uring_get_sqe(&rig->table.ring), rig->fd, rig->buffer, len,
				   0);
		return complete(&rig->table.ring);
	case FIXED:
		return read_fixed(&rig->table, rig->registered, rig->fd, rig->buffer, len, 0);
	default:
		if (way == MISS)
			mrw_cache_invalidate(rig->cache, rig->buffer, len);
		return read_cached(&rig->table, rig->cache, rig->fd, rig->buffer, len, 0);
	}
}

static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static uint64_t registrations(struct rig *rig)
{
	struct mrw_cache_stats stats = { .size = sizeof(stats) };

	mrw_cache_get_stats(rig->cache, &stats);
	return stats.registrations;
}

static double time_round(struct rig *rig, enum way way, size_t len)
{
	uint64_t before;
	double start, ns;

	read_by(rig, way, len); /* so that the first hit has something to find */
	rig->buffer[len - 1] = 0;
	before = registrations(rig);
	start = cpu_ns();
	for (int i = 0; i < READS_PER_ROUND; i++)
		if (read_by(rig, way, len) != (int)len)
			errx(1, "a read failed");
	ns = (cpu_ns() - start) / READS_PER_ROUND;
	if (!rig->buffer[len - 1])
		errx(1, "the bytes did not arrive");
	if (registrations(rig) - before != (way == MISS ? READS_PER_ROUND : 0))
		errx(1, "a hit registered, or a miss did not; is the module loaded?");
	return ns;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void print_row(struct rig *rig, size_t len)
{
	double samples[WAYS][ROUNDS];

	for (int round = 0; round < ROUNDS; round++)
		for (enum way way = 0; way < WAYS; way++)
			samples[way][round] = time_round(rig, way, len);
	printf("%4zu KiB", len >> 10);
	for (enum way way = 0; way < WAYS; way++) {
		qsort(samples[way], ROUNDS, sizeof(double), compare);
		printf(" %9.0f (%.2f)", samples[way][ROUNDS / 2],
		       samples[way][ROUNDS / 2] / samples[PREAD][ROUNDS / 2]);
	}
	putchar('\n');
}

int main(int argc, char **argv)
{
	static struct rig rig;

	if (argc != 2)
		errx(2, "usage: io_uring FOLDER");
	rig.cache = open_cache(&rig.table);
	rig.buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);
	rig.fd = open(argv[1], O_TMPFILE | O_RDWR | O_DIRECT, 0600);
	if (rig.buffer == MAP_FAILED || rig.fd < 0)
		err(1, "cannot make a buffer, and a file in %s", argv[1]);
	memset(rig.buffer, 1, BUFFER_BYTES);
	if (write(rig.fd, rig.buffer, BUFFER_BYTES) != BUFFER_BYTES || fsync(rig.fd))
		err(1, "cannot fill the file");
	if (table_reg(&rig.table, rig.buffer, BUFFER_BYTES, ACCESS_WRITE, &rig.registered))
		errx(1, "cannot register the buffer");

	printf("%8s %16s %16s %16s %16s %16s\n", "Read", "pread", "io_uring", "registered once",
	       "cache, hit", "cache, miss");
	for (size_t len = BUFFER_BYTES >> 8; len <= BUFFER_BYTES; len <<= 4)
		print_row(&rig, len);
	return 0;
}
