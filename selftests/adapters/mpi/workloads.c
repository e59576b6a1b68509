// SPDX-License-Identifier: GPL-2.0-only
/*
 * What MPI programs do with their buffers, for two ranks. It knows nothing of mrwatch, and frees
 * only in ways that the stacks' own hooks see, so a stock stack is never stale here.
 */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <sys/stat.h>

#include "support/process.h"
#include "buffers.h"
#include "scenarios.h"

#define MIB (1L << 20)
#define BYTES (128 * 1024)
#define ROUNDS 45
#define THREADS 2
#define EMPTY_SENDS 1000000
#define POLL_MS 10

static int rank;

static void print_largest(const char *name, long value)
{
	long largest;

	MPI_Reduce(&value, &largest, 1, MPI_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
	if (rank == 0)
		print_result(name, largest);
}

static void transfer(void *buffer, size_t len, int tag)
{
	if (rank == 0)
		MPI_Send(buffer, len, MPI_BYTE, 1, tag, MPI_COMM_WORLD);
	else
		MPI_Recv(buffer, len, MPI_BYTE, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void checked_transfer(void *buffer, size_t len, int tag)
{
	static _Thread_local uint64_t seed;

	fill_pattern(buffer, len, rank == 0 ? ++seed : seed++);
	transfer(buffer, len, tag);
	need(has_pattern(buffer, len, seed));
}

static long status_mib(const char *key)
{
	return read_number("/proc/self/status", key) / 1024;
}

static void *reuse_one_buffer(void *tag)
{
	void *buffer = new_buffer(BYTES);

	for (int round = 0; round < ROUNDS; round++)
		checked_transfer(buffer, BYTES, (intptr_t)tag);
	return NULL;
}

static void reuse(void)
{
	reuse_one_buffer(NULL);
}

static void threads(void)
{
	pthread_t workers[THREADS];

	for (intptr_t i = 0; i < THREADS; i++)
		need(!pthread_create(&workers[i], NULL, reuse_one_buffer, (void *)(i + 1)));
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i], NULL);
}

/* Parts of large arrays, while scratch space beside them comes and goes. */
static void slices(void)
{
	char *array = memset(malloc(32 * MIB), 0, 32 * MIB), *small = malloc(BYTES);
	char *parts[] = { small, array + 5 * MIB + 40, array + 21 * MIB };

	for (int round = 0; round < ROUNDS; round++) {
		char *scratch = map_anonymous(NULL, 2 * PAGE);

		checked_transfer(parts[round % 3], BYTES, 0);
		*scratch = 1;
		munmap(scratch, 2 * PAGE);
	}
	free(small);
	free(array);
}

static void churn(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		void *buffer = map_anonymous(NULL, 2 * BYTES);

		checked_transfer(buffer, 2 * BYTES, 0);
		munmap(buffer, 2 * BYTES);
	}
}

static void one_sided(void)
{
	char *local = new_buffer(BYTES), *exposed = new_buffer(BYTES);
	MPI_Win window;

	MPI_Win_create(exposed, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	for (int round = 0; round < ROUNDS / 3; round++) {
		fill_pattern(local, BYTES, 2 * round + rank);
		MPI_Win_fence(0, window);
		MPI_Put(local, BYTES, MPI_BYTE, !rank, 0, BYTES, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		need(has_pattern(exposed, BYTES, 2 * round + !rank));
	}
	MPI_Win_free(&window);
}

static void untouched_window(void)
{
	long before = status_mib("RssAnon:");
	MPI_Win window;

	MPI_Win_create(map_anonymous(NULL, 256 * MIB), 256 * MIB, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
		       &window);
	print_largest("mib", status_mib("RssAnon:") - before);
	MPI_Win_free(&window);
}

static void sparse_file(void)
{
	int fd = open("/run/scratch", O_TMPFILE | O_RDWR, 0600);
	struct stat status;
	void *file;

	need(fd >= 0 && !ftruncate(fd, 8 * MIB));
	file = mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	transfer(rank == 0 ? file : new_buffer(8 * MIB), 8 * MIB, 0);
	need(!fsync(fd) && !fstat(fd, &status));
	print_largest("mib", status.st_blocks * 512 / MIB);
}

/* No address comes back, so only the news of a change can release a registration. */
static void freed(void)
{
	long before = status_mib("VmPin:");

	for (int round = 0; round < 12; round++) {
		void *buffer = new_buffer(2 * MIB);

		transfer(buffer, 2 * MIB, 0);
		munmap(buffer, 2 * MIB);
	}
	print_largest("mib", status_mib("VmPin:") - before);
}

/* All stay allocated, and one is in use at a time. */
static void use_in_turn(int count, size_t len)
{
	long before = status_mib("VmPin:");

	while (count--)
		checked_transfer(new_buffer(len), len, 0);
	print_largest("mib", status_mib("VmPin:") - before);
}

static void many_12(void)
{
	use_in_turn(12, MIB);
}

static void many_96(void)
{
	use_in_turn(96, MIB);
}

/* Twice through more than seven eighths of a limit of 32 MiB. The stack's pools can grow. */
static void near_limit(void)
{
	void *buffers[32];
	int count = 30 - status_mib("VmPin:");

	for (int i = 0; i < count; i++)
		buffers[i] = new_buffer(MIB);
	MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
	for (int i = 0; i < 2 * count; i++)
		transfer(buffers[i % count], MIB, 0);
	print_largest("mib", status_mib("VmPin:"));
}

static void many_small(void)
{
	use_in_turn(120, BYTES / 4);
}

static void hole(void)
{
	char *buffer = new_buffer(2 * BYTES);

	if (rank == 0)
		munmap(buffer + BYTES, PAGE);
	transfer(buffer, 2 * BYTES, 0);
}

static void read_only(void)
{
	void *buffer = new_buffer(MIB);

	if (rank == 0 && mprotect(buffer, MIB, PROT_READ))
		err(2, "mprotect");
	transfer(buffer, MIB, 0);
}

/* Frees a buffer and makes no call of MPI's, until its pins are gone or @patience_ms are over. */
static void compute_after_free(int patience_ms)
{
	void *buffer = new_buffer(8 * MIB);
	int waited = 0;
	long pinned;

	transfer(buffer, 8 * MIB, 0);
	MPI_Barrier(MPI_COMM_WORLD);
	pinned = status_mib("VmPin:");
	munmap(buffer, 8 * MIB);
	for (; waited < patience_ms && status_mib("VmPin:") > pinned - 7; waited += POLL_MS)
		usleep(POLL_MS * 1000);
	print_largest("kept", waited >= patience_ms);
	print_largest("ms", waited);
}

static void compute(void)
{
	compute_after_free(20000);
}

static void compute_briefly(void)
{
	compute_after_free(1000);
}

/* For the benchmark, in whose guest a nanosecond is an instruction. */
static void empty_sends(void)
{
	struct timespec began, ended;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
	for (int i = 0; i < EMPTY_SENDS; i++)
		MPI_Send(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ended);
	print_largest("nanoseconds",
		      (ended.tv_sec - began.tv_sec) * 1000000000L + ended.tv_nsec - began.tv_nsec);
}

static void hang(void)
{
	print_largest("ready", 1);
	pause();
}

/* A stack registers more buffers of its own at its first large message, and its first early one. */
static void warm_up(void)
{
	MPI_Request request;

	checked_transfer(new_buffer(BYTES), BYTES, 0);
	MPI_Isend(NULL, 0, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &request);
	MPI_Probe(!rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Recv(NULL, 0, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "reuse", reuse },
		{ "threads", threads },
		{ "slices", slices },
		{ "churn", churn },
		{ "one_sided", one_sided },
		{ "window", untouched_window },
		{ "sparse", sparse_file },
		{ "freed", freed },
		{ "many_12", many_12 },
		{ "many_96", many_96 },
		{ "near_limit", near_limit },
		{ "many_small", many_small },
		{ "hole", hole },
		{ "read_only", read_only },
		{ "compute", compute },
		{ "compute_briefly", compute_briefly },
		{ "hang", hang },
		{ "empty_sends", empty_sends },
		{ NULL, NULL },
	};
	int wanted = argv[1] && !strcmp(argv[1], "threads") ? MPI_THREAD_MULTIPLE :
							      MPI_THREAD_SINGLE;
	int provided;

	MPI_Init_thread(&argc, &argv, wanted, &provided);
	need(provided >= wanted);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	warm_up();
	run_scenarios(scenarios, argv + 1);
	MPI_Barrier(MPI_COMM_WORLD);
	return MPI_Finalize();
}
