/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A backend that pins nothing and keeps books, for testing the cache's own logic. A booking
 * is freed at deregistration, so a sanitizer sees a holder that outlives it.
 */
#ifndef SUPPORT_LEDGER_H
#define SUPPORT_LEDGER_H

#include <stdatomic.h>

#include <mrwatch/backend.h>

#define LEDGER_WRITE 1U
#define LEDGER_REMOTE 2U
#define LEDGER_EXACT 4U /* must be equal */
#define LEDGER_UNKNOWN 8U /* is never cached */

struct booking {
	uintptr_t start;
	uintptr_t end;
	unsigned int access;
	uint64_t time;
};

struct ledger {
	atomic_long live;
	atomic_long live_bytes;
	atomic_long made;
	atomic_ulong clock;
	int released;

	long capacity; /* if not 0, reg fails with @full_error beyond it */
	int full_error;
	int dereg_error;
	/* Runs inside each reg, after the booking's time is taken. */
	void (*during_reg)(struct ledger *ledger);
	struct mrw_cache *cache;
};

extern const struct mrw_backend ledger_backend;

/* Sets ledger->cache. Fills in opts.size, and insists on the module in kernel mode. */
int ledger_open(struct ledger *ledger, struct mrw_cache_opts opts);
/* Fails unless the cache is destroyed and leaves no booking. */
int ledger_close(struct ledger *ledger);

enum {
	LEDGER_HIT,
	LEDGER_MISS
};

/* Get and put. Returns one of the above, or -errno. */
int ledger_use(struct ledger *ledger, void *addr, size_t len, unsigned int access);

struct mrw_cache_stats ledger_stats(struct ledger *ledger);

/* An address for manual mode, where nothing needs to be mapped. */
char *fake_page(size_t number);

#endif /* SUPPORT_LEDGER_H */
