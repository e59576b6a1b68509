// SPDX-License-Identifier: GPL-2.0-only
/*
 * Puts a stack's cache through every change of the catalogue, each in a process of its own. It
 * knows nothing of mrwatch. For each change it prints "real" or "apparent", the name, and one of:
 *
 *   kept      the get after the change hit, and its key was right
 *   renewed   it registered again and the key was right, or it failed as plain verbs do
 *   stale     it gave a key of other pages
 *   refused   the stack registers everything for writing, which this memory never allowed
 *   skipped   this machine cannot make the change
 *   broken    a step failed
 */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "support/changes.h"
#include "support/check.h"
#include "support/process.h"
#include "support/registrations.h"
#include "stack.h"

/* Some changes wait for a kernel thread. */
#define TIMEOUT 120

static struct ibv_pd *pd;
static struct ibv_mr *latest;
static unsigned int successes;
static bool rightly_refused;

static void remember(struct ibv_mr *mr)
{
	latest = mr;
}

/* There is only one range, so a hit must give the stack's latest registration. */
static int get(void *ctx, void *addr, size_t len, unsigned int access, struct ibv_mr **mr)
{
	bool held;

	registration_hooks.after_reg = remember;
	held = stack_get(addr, len);
	registration_hooks.after_reg = NULL;
	if (!held) {
		rightly_refused = pd && !ibv_reg_mr(pd, addr, len, WIRE_ACCESS);
		return -EFAULT;
	}
	REQUIRE(latest && stack_has_key(latest->rkey));
	successes++;
	*mr = latest;
	return 0;
}

static void put(void *ctx)
{
	stack_put();
}

static const char *run(const struct change *change)
{
	struct change_client client = { .get = get, .put = put };
	struct change_result result;
	struct ibv_mr *first;
	struct wire wire;

	/* The wire must be in the stack's protection domain, which a first registration reveals. */
	stack_open();
	REQUIRE(!get(NULL, map_anonymous(NULL, PAGE), PAGE, 0, &first));
	pd = first->pd;
	REQUIRE(!wire_open(&wire, pd));
	put(NULL);
	successes = 0;

	if (change_run(change, &wire, &client, &result)) {
		if (!rightly_refused)
			return "broken";
		/* A change may itself leave the memory read-only. */
		return successes ? "renewed" : "refused";
	}
	if (result.skip)
		return "skipped";
	if (result.stale)
		return "stale";
	return result.lost ? "renewed" : "kept";
}

static void report(const struct change *change, const char *verdict)
{
	printf("%s %s %s\n", change_outcome(change) == OUTCOME_APPARENT ? "apparent" : "real",
	       change->name, verdict);
}

static void run_table(const struct change *table)
{
	for (const struct change *change = table; change->name; change++) {
		pid_t child;

		if (!change_is_available(change))
			continue;
		child = fork();
		REQUIRE(child >= 0);
		if (!child) {
			alarm(TIMEOUT);
			report(change, run(change));
			_exit(0);
		}
		if (wait_for_exit(child))
			report(change, "broken");
	}
}

int main(void)
{
	setlinebuf(stdout);
	wire_preload();
	run_table(real_changes);
	run_table(apparent_changes);
	return 0;
}
