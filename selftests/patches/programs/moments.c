// SPDX-License-Identifier: GPL-2.0-only
/* What a stack does at two moments that the catalogue does not look at. */
#include <sys/mman.h>

#include "support/check.h"
#include "support/process.h"
#include "support/registrations.h"
#include "stack.h"

#define BYTES (1UL << 20)

/* Returns the registrations that it took. */
static unsigned long use(void *buffer)
{
	unsigned long before = registrations();

	REQUIRE(stack_get(buffer, BYTES));
	stack_put();
	return registrations() - before;
}

static void *new_cached_buffer(void)
{
	void *buffer = map_anonymous(NULL, BYTES + PAGE);

	REQUIRE(buffer && use(buffer));
	return buffer;
}

/* A buffer is freed, and then another one hits. */
static void after_a_free(void)
{
	void *kept = new_cached_buffer(), *freed = new_cached_buffer();
	long before = pinned_bytes();

	REQUIRE(!munmap(freed, BYTES) && !use(kept));
	printf("released_kib=%ld\n", (before - (long)pinned_bytes()) / 1024);
}

static void discard_pages(struct ibv_mr *mr)
{
	REQUIRE(!madvise(mr->addr, mr->length, MADV_DONTNEED));
}

/* The pages go when they have been pinned, but before the stack has made its entry. */
static void during_a_registration(void)
{
	void *buffer;

	registration_hooks.after_reg = discard_pages;
	buffer = new_cached_buffer();
	registration_hooks.after_reg = NULL;
	printf("raced_registrations=%lu\n", use(buffer) + use(buffer));
}

int main(void)
{
	stack_open();
	after_a_free();
	during_a_registration();
	return 0;
}
