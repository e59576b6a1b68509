// SPDX-License-Identifier: GPL-2.0-only
/* What an administrator can set: the caps, each with its range, and how page tables are read. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/sizes.h>

#include "compat.h"
#include "params.h"

/* mrw_params_init() fills in @user_bytes, which depends on the size of the node. */
struct mrw_limits mrw_limits = {
	.watches = SZ_2M,
	.page_watches = 1024,
	.contexts = 256,
	.frame_bytes = SZ_1G,
	.ring_events = SZ_1M,
	.wait_ms = 1000,
};

struct limit_param {
	unsigned int *value;
	unsigned int min;
	unsigned int max;
};

static int limit_set(const char *text, const struct kernel_param *param)
{
	const struct limit_param *limit = param->arg;
	unsigned int value;

	if (kstrtouint(text, 0, &value) || value < limit->min || value > limit->max) {
		pr_err("%s takes a number from %u to %u\n", param->name, limit->min, limit->max);
		return -EINVAL;
	}
	WRITE_ONCE(*limit->value, value);
	return 0;
}

static int limit_get(char *text, const struct kernel_param *param)
{
	const struct limit_param *limit = param->arg;

	return scnprintf(text, PAGE_SIZE, "%u\n", READ_ONCE(*limit->value));
}

static const struct kernel_param_ops limit_ops = {
	.set = limit_set,
	.get = limit_get,
};

#define LIMIT_PARAM(name, min, max, description)                                 \
	static struct limit_param name##_param = { &mrw_limits.name, min, max }; \
	module_param_cb(max_##name, &limit_ops, &name##_param, 0644);            \
	MODULE_PARM_DESC(max_##name, description)

LIMIT_PARAM(watches, 1, SZ_1G, "Watches of one context");
LIMIT_PARAM(page_watches, 1, SZ_64K, "Live watches of one address space on one page");
LIMIT_PARAM(contexts, 1, SZ_64K, "Contexts of one address space");
LIMIT_PARAM(frame_bytes, 0, UINT_MAX, "Bytes of frame records of one context");
LIMIT_PARAM(ring_events, 1, SZ_16M, "Events in one ring");
LIMIT_PARAM(wait_ms, 0, 600000, "Milliseconds to wait for a mapping change to finish");

static int user_bytes_set(const char *text, const struct kernel_param *param)
{
	char *end;
	unsigned long long bytes = memparse(text, &end);

	if (!bytes || bytes > LONG_MAX || *skip_spaces(end)) {
		pr_err("%s takes a size such as 512M\n", param->name);
		return -EINVAL;
	}
	WRITE_ONCE(mrw_limits.user_bytes, bytes);
	return 0;
}

static const struct kernel_param_ops user_bytes_ops = {
	.set = user_bytes_set,
	.get = param_get_ulong,
};

module_param_cb(max_user_bytes, &user_bytes_ops, &mrw_limits.user_bytes, 0644);
MODULE_PARM_DESC(max_user_bytes, "Bytes of kernel memory of one user");

bool mrw_direct_walk = MRW_KNOWN_PAGE_TABLES;

static int direct_walk_set(const char *text, const struct kernel_param *param)
{
	bool wanted;

	if (kstrtobool(text, &wanted))
		return -EINVAL;
	if (wanted && !MRW_KNOWN_PAGE_TABLES) {
		pr_err("%s is not available: this kernel's page tables are not known\n",
		       param->name);
		return -EINVAL;
	}
	WRITE_ONCE(mrw_direct_walk, wanted);
	return 0;
}

static const struct kernel_param_ops direct_walk_ops = {
	.set = direct_walk_set,
	.get = param_get_bool,
};

module_param_cb(direct_walk, &direct_walk_ops, &mrw_direct_walk, 0644);
MODULE_PARM_DESC(direct_walk, "Read page tables directly, which is faster than through GUP");

/*
 * Unless the cap was set at load time, a user gets 1/32 of the node. On a small node
 * that would not hold a million watches, so there it gets up to a tenth.
 */
void __init mrw_params_init(void)
{
	unsigned long node = totalram_pages() << PAGE_SHIFT;

	if (!mrw_limits.user_bytes)
		mrw_limits.user_bytes = clamp_t(unsigned long, SZ_1G, node / 32, node / 10);
}

u32 mrw_max_watches(void)
{
	return READ_ONCE(mrw_limits.watches);
}
MRW_EXPORT(mrw_max_watches);
