// SPDX-License-Identifier: GPL-2.0-only
#include <stddef.h>

#include "safeguards.h"

static unsigned int removed;

static struct {
	enum mrw_race_point point;
	void (*fn)(void *arg);
	void *arg;
} trap;

void remove_safeguard(enum mrw_safeguard safeguard)
{
	removed |= 1U << safeguard;
}

bool mrw_safeguard(enum mrw_safeguard safeguard)
{
	return !(removed & 1U << safeguard);
}

void at_race_point(enum mrw_race_point point, void (*fn)(void *arg), void *arg)
{
	trap.point = point;
	trap.fn = fn;
	trap.arg = arg;
}

void mrw_race_point(enum mrw_race_point point)
{
	void (*fn)(void *arg) = trap.fn;

	if (!fn || point != trap.point)
		return;
	trap.fn = NULL;
	fn(trap.arg);
}
