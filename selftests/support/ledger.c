// SPDX-License-Identifier: GPL-2.0-only
#include <stdlib.h>

#include "check.h"
#include "ledger.h"
#include "process.h"

static int book(void *ctx, void *addr, size_t len, unsigned int access, void **handle)
{
	struct ledger *ledger = ctx;
	struct booking *booking;

	if (ledger->capacity && ledger->live >= ledger->capacity)
		return ledger->full_error;
	booking = malloc(sizeof(*booking));
	if (!booking)
		return -ENOMEM;
	/* Relaxed throughout: the books must not hide a race from ThreadSanitizer. */
	*booking = (struct booking){
		.start = (uintptr_t)addr,
		.end = (uintptr_t)addr + len,
		.access = access,
		.time = atomic_fetch_add_explicit(&ledger->clock, 1, memory_order_relaxed) + 1,
	};
	atomic_fetch_add_explicit(&ledger->live, 1, memory_order_relaxed);
	atomic_fetch_add_explicit(&ledger->live_bytes, len, memory_order_relaxed);
	atomic_fetch_add_explicit(&ledger->made, 1, memory_order_relaxed);
	if (ledger->during_reg)
		ledger->during_reg(ledger);
	*handle = booking;
	return 0;
}

static int cancel(void *ctx, void *handle)
{
	struct booking *booking = handle;
	struct ledger *ledger = ctx;

	if (ledger->dereg_error)
		return ledger->dereg_error;
	atomic_fetch_sub_explicit(&ledger->live, 1, memory_order_relaxed);
	atomic_fetch_sub_explicit(&ledger->live_bytes, booking->end - booking->start,
				  memory_order_relaxed);
	free(booking);
	return 0;
}

static void release(void *ctx)
{
	((struct ledger *)ctx)->released++;
}

const struct mrw_backend ledger_backend = {
	.size = sizeof(ledger_backend),
	.reg = book,
	.dereg = cancel,
	.release = release,
	.permission_access = LEDGER_WRITE | LEDGER_REMOTE,
	.exact_access = LEDGER_EXACT,
	.write_access = LEDGER_WRITE,
};

int ledger_open(struct ledger *ledger, struct mrw_cache_opts opts)
{
	*ledger = (struct ledger){ .full_error = -ENOSPC };
	opts.size = sizeof(opts);
	opts.flags |= MRW_CACHE_STRICT;
	/* The default would follow this machine's RLIMIT_MEMLOCK. */
	if (!opts.budget && !opts.max_bytes)
		opts.max_bytes = MRW_UNLIMITED;
	return mrw_cache_create(&ledger_backend, ledger, &opts, &ledger->cache);
}

int ledger_close(struct ledger *ledger)
{
	CHECK(mrw_cache_destroy(ledger->cache) == 0);
	CHECK(ledger->live == 0);
	CHECK(ledger->released == 1);
	return 0;
}

int ledger_use(struct ledger *ledger, void *addr, size_t len, unsigned int access)
{
	long before = ledger->made;
	struct mrw_region *region;
	int err = mrw_get(ledger->cache, addr, len, access, &region);

	if (err)
		return err;
	mrw_put(region);
	return ledger->made == before ? LEDGER_HIT : LEDGER_MISS;
}

struct mrw_cache_stats ledger_stats(struct ledger *ledger)
{
	struct mrw_cache_stats stats = { .size = sizeof(stats) };

	REQUIRE(!mrw_cache_get_stats(ledger->cache, &stats));
	return stats;
}

char *fake_page(size_t number)
{
	return (char *)(0x10000000 + number * PAGE);
}
