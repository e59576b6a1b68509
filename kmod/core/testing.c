// SPDX-License-Identifier: GPL-2.0-only
/*
 * The extra module parameters of a test build, with which tests force races.
 *
 * A switch turns one safeguard off. A gate stops a task at one point of the protocol. It is set to
 * an address, or to 0 for open. A task that reaches the gate with a range that covers the address
 * sleeps until the gate is given another value.
 *
 * The production code knows nothing of the switches. This file stands between the kernel and the
 * real notifier, and withholds calls or undoes their effects.
 */
#include <linux/module.h>
#include <linux/wait.h>

#include "notifier.h"
#include "testing.h"

#define SWITCH_PARAM(name, description) \
	static bool name;               \
	module_param(name, bool, 0644); \
	MODULE_PARM_DESC(name, description)

SWITCH_PARAM(mute, "Ignore every mapping change");
SWITCH_PARAM(revoke_at_end, "Revoke words only after the pages have changed");
SWITCH_PARAM(skip_inflight_wait, "Issue tokens while an invalidation is in flight");
SWITCH_PARAM(skip_spill, "Forget invalidations that do not fit the in-flight table");
SWITCH_PARAM(skip_sequence_check, "Issue tokens although the range changed meanwhile");

static unsigned long gates[MRW_GATE_COUNT];
static DECLARE_WAIT_QUEUE_HEAD(gate_queue);
static atomic_t held, waiting;

static int gate_set(const char *text, const struct kernel_param *param)
{
	int err = param_set_ulong(text, param);

	wake_up_all(&gate_queue);
	return err;
}

static const struct kernel_param_ops gate_ops = {
	.set = gate_set,
	.get = param_get_ulong,
};

module_param_cb(gate_start, &gate_ops, &gates[MRW_GATE_START], 0644);
module_param_cb(gate_end, &gate_ops, &gates[MRW_GATE_END], 0644);
module_param_cb(gate_arm, &gate_ops, &gates[MRW_GATE_ARM], 0644);
module_param_cb(gate_revalidate, &gate_ops, &gates[MRW_GATE_REVALIDATE], 0644);

module_param_named(held, held.counter, int, 0444);
MODULE_PARM_DESC(held, "Tasks asleep at a gate");
module_param_named(waiting, waiting.counter, int, 0444);
MODULE_PARM_DESC(waiting, "Tasks that wait for an invalidation to end");

static void pass_gate(enum mrw_gate gate, unsigned long start, unsigned long last)
{
	unsigned long addr = READ_ONCE(gates[gate]);

	if (!addr || addr < start || addr > last)
		return;
	atomic_inc(&held);
	wait_event_killable(gate_queue, READ_ONCE(gates[gate]) != addr);
	atomic_dec(&held);
}

int mrw_invalidate_start_wrapped(struct mmu_notifier *notifier,
				 const struct mmu_notifier_range *range)
{
	struct mrw_span span = { range->start, range->end - 1 };
	struct mrw_space *space = mrw_notifier_space(notifier);
	bool withheld = READ_ONCE(mute) || READ_ONCE(revoke_at_end);

	if (mrw_classify(range) == MRW_CHANGE_HARMLESS)
		return mrw_invalidate_start(notifier, range);
	if (!withheld)
		mrw_invalidate_start(notifier, range);

	spin_lock(&space->lock);
	if (withheld)
		mrw_inflight_add(&space->inflight, range, span);
	if (READ_ONCE(skip_inflight_wait))
		mrw_inflight_remove(&space->inflight, range);
	if (READ_ONCE(skip_spill))
		space->inflight.spilled = 0;
	spin_unlock(&space->lock);

	if (mmu_notifier_range_blockable(range))
		pass_gate(MRW_GATE_START, span.start, span.last);
	return 0;
}

void mrw_invalidate_end_wrapped(struct mmu_notifier *notifier,
				const struct mmu_notifier_range *range)
{
	if (mrw_classify(range) != MRW_CHANGE_HARMLESS && mmu_notifier_range_blockable(range))
		pass_gate(MRW_GATE_END, range->start, range->end - 1);
	if (READ_ONCE(revoke_at_end)) {
		mrw_invalidate_start(notifier, range);
		mrw_invalidate_end(notifier, range);
	}
	mrw_invalidate_end(notifier, range);
}

/*
 * Called after @watch was inspected without the lock. @changes is the watch's count from before the
 * inspection, so putting it back hides any change that came meanwhile.
 */
void mrw_testing_inspected(struct mrw_context *ctx, struct mrw_watch *watch, unsigned long changes,
			   enum mrw_gate gate)
{
	pass_gate(gate, watch->start, watch->last);
	if (READ_ONCE(skip_sequence_check)) {
		spin_lock(&ctx->space->lock);
		watch->changes = changes;
		spin_unlock(&ctx->space->lock);
	}
}

void mrw_testing_count_waiter(int change)
{
	atomic_add(change, &waiting);
}

MODULE_INFO(mrwatch_test, "Y");
