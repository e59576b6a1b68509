// SPDX-License-Identifier: GPL-2.0-only
/* Like reuse.c, in OpenSHMEM: each PE puts to the next one and gets from it, from a private buffer. */
#include <shmem.h>
#include <stdio.h>

#include "buffers.h"

#define BYTES (128 * 1024)
#define ROUNDS 5
#define REPEATS 16

static int corrupt;

int main(void)
{
	void *local = new_buffer(BYTES), *symmetric;
	int self, next, before;

	shmem_init();
	self = shmem_my_pe();
	next = (self + 1) % shmem_n_pes();
	before = (self + shmem_n_pes() - 1) % shmem_n_pes();
	symmetric = shmem_malloc(BYTES);

	for (int round = 0; round < ROUNDS + REPEATS; round++) {
		uint64_t seed = 100 * (round + 1);

		fill_pattern(local, BYTES, seed + self);
		(round % 2 ? shmem_putmem_nbi : shmem_putmem)(symmetric, local, BYTES, next);
		shmem_barrier_all();
		if (!has_pattern(symmetric, BYTES, seed + before))
			shmem_int_atomic_inc(&corrupt, 0);
		if (round < ROUNDS)
			replace_pages(local, BYTES, round);

		shmem_getmem(local, symmetric, BYTES, next);
		if (!has_pattern(local, BYTES, seed + self))
			shmem_int_atomic_inc(&corrupt, 0);
		shmem_barrier_all();
	}
	if (!self)
		printf("corrupt=%d\ntransfers=%d\n", corrupt,
		       2 * shmem_n_pes() * (ROUNDS + REPEATS));
	fflush(stdout);
	shmem_finalize();
	return 0;
}
