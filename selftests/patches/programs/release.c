// SPDX-License-Identifier: GPL-2.0-only
/* Shows when a stack unpins a buffer that has been freed: by the next hit on another, or later. */
#include <sys/mman.h>

#include "support/check.h"
#include "support/process.h"
#include "stack.h"

#define BYTES (1UL << 20)

static void *new_cached_buffer(void)
{
	void *buffer = map_anonymous(NULL, BYTES + PAGE);

	REQUIRE(buffer && stack_get(buffer, BYTES));
	stack_put();
	return buffer;
}

int main(void)
{
	void *kept, *freed;
	long before;

	stack_open();
	kept = new_cached_buffer();
	freed = new_cached_buffer();
	before = pinned_bytes();
	REQUIRE(!munmap(freed, BYTES) && stack_get(kept, BYTES));
	printf("released_kib=%ld\n", (before - (long)pinned_bytes()) / 1024);
	return 0;
}
