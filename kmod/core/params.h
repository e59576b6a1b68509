/* SPDX-License-Identifier: GPL-2.0-only */
/* The module parameters. */
#ifndef MRW_PARAMS_H
#define MRW_PARAMS_H

#include <linux/types.h>

/*
 * The module's caps. An administrator can change them at any time, so read them with READ_ONCE().
 */
struct mrw_limits {
	unsigned int watches;
	unsigned int page_watches;
	unsigned int contexts;
	unsigned int frame_bytes;
	unsigned int ring_events;
	unsigned int wait_ms;
	unsigned long user_bytes;
};

extern struct mrw_limits mrw_limits;
extern bool mrw_direct_walk;

void mrw_params_init(void);
u32 mrw_max_watches(void);

#endif /* MRW_PARAMS_H */
