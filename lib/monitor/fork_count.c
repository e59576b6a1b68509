// SPDX-License-Identifier: MIT
/* Detecting the fork-safe mode of libibverbs, and taking and dropping fork counts. */
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "monitor/fork_count.h"

#define FROM_LIBIBVERBS __attribute__((weak, visibility("default")))
#define IBV_FORK_ENABLED 1

FROM_LIBIBVERBS int ibv_fork_init(void);
FROM_LIBIBVERBS int ibv_is_fork_initialized(void);
FROM_LIBIBVERBS int ibv_dontfork_range(void *base, size_t size);
FROM_LIBIBVERBS int ibv_dofork_range(void *base, size_t size);

enum {
	NOT_KNOWN,
	OFF,
	ON
};

static int mode;
/* @drop is stored before @take, so a thread that finds @take set may use both. */
static mrw_fork_range_fn *take = ibv_dontfork_range, *drop = ibv_dofork_range;

/*
 * Older libibverbs also turns the mode on for "0". mrw_fork_count_suspect_mode() catches that case.
 */
static bool asks_for_mode(const char *variable)
{
	const char *value = getenv(variable);

	return value && strcmp(value, "0") != 0;
}

/*
 * Is the mode on? This says yes only on evidence, because taking a count while the mode is off
 * would make a later ibv_fork_init() fail. It checks the variables too, because on a kernel that
 * does not need the mode, ibv_is_fork_initialized() does not say whether it is on.
 */
static int find_out(void)
{
	if (asks_for_mode("RDMAV_FORK_SAFE") || asks_for_mode("IBV_FORK_SAFE"))
		return ibv_fork_init() ? OFF : ON;
	return ibv_is_fork_initialized && ibv_is_fork_initialized() == IBV_FORK_ENABLED ? ON : OFF;
}

bool mrw_fork_count_take(const void *addr, size_t len)
{
	mrw_fork_range_fn *dontfork = load_acquire(&take);
	int known = load_relaxed(&mode);

	if (!dontfork)
		return false;
	if (known == NOT_KNOWN) {
		known = find_out();
		store_relaxed(&mode, known);
	}
	return known == ON && !dontfork((void *)addr, len);
}

void mrw_fork_count_drop(const void *addr, size_t len)
{
	mrw_fork_range_fn *dofork = load_relaxed(&drop);

	dofork((void *)addr, len);
}

void mrw_fork_count_suspect_mode(void)
{
	store_relaxed(&mode, ON);
}

void mrw_fork_count_use(mrw_fork_range_fn *dontfork, mrw_fork_range_fn *dofork)
{
	/*
	 * Set the mode before @take, so that find_out() is never called: it needs a libibverbs that
	 * was linked.
	 */
	store_relaxed(&mode, ON);
	store_relaxed(&drop, dofork);
	store_release(&take, dontfork);
}
