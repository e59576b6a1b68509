// SPDX-License-Identifier: GPL-2.0-only
/*
 * An MPI program for pairs of ranks that frees and reuses its buffers. It knows nothing of
 * mrwatch. Rank 0 prints how many transfers of each kind arrived wrong.
 *
 * Usage: reuse [p2p] [nonblocking] [collective] [one_sided] [origin] [threads]
 */
#include <err.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "support/registrations.h"
#include "buffers.h"

#define BYTES (128 * 1024)
#define ROUNDS 5
#define THREADS 2
#define STEADY_ROUND_TRIPS 8

/* The build called "plain" lacks the counter, which stands before libibverbs as no real program does. */
#pragma weak registrations

static int rank, peer, size;
static atomic_long transfers, corrupt;

static void expect(const void *buffer, size_t len, uint64_t seed)
{
	transfers++;
	corrupt += !has_pattern(buffer, len, seed);
}

static void round_trip(void *buffer, int tag, uint64_t seed)
{
	for (int sender = 0; sender < 2; sender++) {
		if (rank % 2 == sender) {
			fill_pattern(buffer, BYTES, 2 * seed + sender);
			MPI_Send(buffer, BYTES, MPI_BYTE, peer, tag, MPI_COMM_WORLD);
		} else {
			MPI_Recv(buffer, BYTES, MPI_BYTE, peer, tag, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
			expect(buffer, BYTES, 2 * seed + sender);
		}
	}
}

static void *exchange(void *tag)
{
	void *buffer = new_buffer(BYTES);

	for (int round = 0; round < ROUNDS; round++) {
		round_trip(buffer, (intptr_t)tag, 100 * ((intptr_t)tag + 1) + round);
		replace_pages(buffer, BYTES, round);
	}
	return NULL;
}

static void p2p(void)
{
	exchange(NULL);
}

static void nonblocking(void)
{
	char *out = new_buffer(BYTES), *in = new_buffer(BYTES);
	MPI_Request requests[2];

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t seed = 4000 + 10 * round;

		fill_pattern(out, BYTES, seed + rank);
		MPI_Irecv(in, BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[0]);
		MPI_Isend(out, BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[1]);
		MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
		MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
		expect(in, BYTES, seed + peer);
		replace_pages(out, BYTES, round);
		replace_pages(in, BYTES, round);
	}
}

static void threads(void)
{
	pthread_t workers[THREADS];

	for (intptr_t i = 0; i < THREADS; i++)
		if (pthread_create(&workers[i], NULL, exchange, (void *)(i + 1)))
			errx(2, "cannot start a thread");
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i], NULL);
}

static void collective(void)
{
	char *out = new_buffer(BYTES), *in = new_buffer(size * BYTES);

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t seed = 1000 + 100 * round;

		fill_pattern(out, BYTES, seed + rank);
		MPI_Allgather(out, BYTES, MPI_BYTE, in, BYTES, MPI_BYTE, MPI_COMM_WORLD);
		expect(in + peer * BYTES, BYTES, seed + peer);

		fill_pattern(out, BYTES, seed + size + rank);
		MPI_Bcast(out, BYTES, MPI_BYTE, round % 2, MPI_COMM_WORLD);
		if (rank != round % 2)
			expect(out, BYTES, seed + size + round % 2);
		replace_pages(out, BYTES, round);
		replace_pages(in, size * BYTES, round);
	}
}

static void one_sided(void)
{
	char *local = new_buffer(BYTES), *exposed = new_buffer(BYTES);
	MPI_Win window;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t seed = 2000 + 10 * round;

		fill_pattern(exposed, BYTES, seed + rank);
		MPI_Win_create(exposed, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
		MPI_Win_fence(0, window);
		MPI_Get(local, BYTES, MPI_BYTE, peer, 0, BYTES, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		expect(local, BYTES, seed + peer);

		fill_pattern(local, BYTES, seed + 2 + rank);
		MPI_Put(local, BYTES, MPI_BYTE, peer, 0, BYTES, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		expect(exposed, BYTES, seed + 2 + peer);
		MPI_Win_free(&window);
		replace_pages(local, BYTES, round);
		replace_pages(exposed, BYTES, round);
	}
}

/* One window serves all rounds, and only the origin's buffer changes. */
static void origin(void)
{
	char *local = new_buffer(BYTES), *exposed = new_buffer(BYTES);
	MPI_Win window;

	MPI_Win_create(exposed, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t seed = 5000 + 10 * round;

		fill_pattern(local, BYTES, seed + rank);
		MPI_Win_fence(0, window);
		MPI_Put(local, BYTES, MPI_BYTE, peer, 0, BYTES, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		expect(exposed, BYTES, seed + peer);
		replace_pages(local, BYTES, round);

		MPI_Get(local, BYTES, MPI_BYTE, peer, 0, BYTES, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		expect(local, BYTES, seed + rank);
	}
	MPI_Win_free(&window);
}

static void print_sum(const char *prefix, const char *name, long value)
{
	long sum;

	MPI_Reduce(&value, &sum, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%s%s=%ld\n", prefix, name, sum);
}

/* Without a cache, each transfer costs at least one registration. */
static void steady(void)
{
	void *buffer = new_buffer(BYTES);
	unsigned long before;

	round_trip(buffer, 0, 3000);
	before = registrations ? registrations() : 0;
	for (int trip = 1; trip <= STEADY_ROUND_TRIPS; trip++)
		round_trip(buffer, 0, 3000 + trip);
	if (registrations)
		print_sum("steady_", "registrations", registrations() - before);
	print_sum("steady_", "transfers", STEADY_ROUND_TRIPS);
}

static const struct part {
	const char *name;
	void (*run)(void);
} parts[] = {
	{ "p2p", p2p },
	{ "nonblocking", nonblocking },
	{ "collective", collective },
	{ "one_sided", one_sided },
	{ "origin", origin },
	{ "threads", threads },
	{ NULL, NULL },
};

static const struct part *find_part(const char *name)
{
	for (const struct part *part = parts; part->name; part++)
		if (!strcmp(name, part->name))
			return part;
	errx(2, "no part is called %s", name);
}

int main(int argc, char **argv)
{
	int wanted = MPI_THREAD_SINGLE, provided;

	for (int i = 1; i < argc; i++)
		if (find_part(argv[i])->run == threads)
			wanted = MPI_THREAD_MULTIPLE;
	MPI_Init_thread(&argc, &argv, wanted, &provided);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (size % 2 || provided < wanted)
		errx(2, "this needs pairs of ranks, and thread level %d", wanted);
	peer = rank ^ 1;

	for (int i = 1; i < argc; i++) {
		long before = corrupt;

		find_part(argv[i])->run();
		print_sum("corrupt_", argv[i], corrupt - before);
	}
	steady();
	print_sum("", "corrupt", corrupt);
	print_sum("", "transfers", transfers);
	print_sum("", "patched", patched_libc_bytes());
	fflush(stdout);
	MPI_Finalize();
	return 0;
}
