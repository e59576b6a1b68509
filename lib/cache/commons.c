// SPDX-License-Identifier: MIT
/* Allocating the process's one struct mrw_commons at its first use. */
#include "base/wiped.h"
#include "cache/commons.h"

struct mrw_commons *mrw_commons(void)
{
	static struct mrw_commons *the_commons;
	struct mrw_commons *commons = load_acquire(&the_commons), *fresh;

	if (commons)
		return commons;
	fresh = mrw_wiped_alloc(sizeof(*fresh));
	if (!fresh || compare_swap(&the_commons, &commons, fresh))
		return fresh;
	mrw_wiped_free(fresh, sizeof(*fresh));
	return commons;
}
