// SPDX-License-Identifier: GPL-2.0-only
/* Succeeds where a write after mprotect() leaves a pinned page behind. */
#include "support/kernel.h"

int main(void)
{
	return !write_copies_held_pages();
}
