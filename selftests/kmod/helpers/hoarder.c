// SPDX-License-Identifier: GPL-2.0-only
/* Takes each kind of kernel memory until its user's cap refuses, and is killed holding it. */
#include <limits.h>
#include <signal.h>

#include "support/check.h"
#include "support/hoard.h"
#include "support/process.h"

static long (*const hoards[])(long most) = {
	hoard_rings,
	hoard_watches,
	hoard_word_pages,
	hoard_regions,
	hoard_open_files,
	hoard_traced_watches,
	hoard_frame_records,
	hoard_unread_events,
	hoard_open_kdreg2_files,
	hoard_kdreg2_word_pages,
};

#define KINDS (sizeof(hoards) / sizeof(*hoards))

int main(void)
{
	for (size_t first = 0; first < KINDS; first++) {
		pid_t child = fork();

		/* The first kind fills the cap, and all the others then meet it. */
		if (!child) {
			REQUIRE(hoards[first](LONG_MAX) > 0);
			for (size_t i = 0; i < KINDS; i++)
				hoards[i](LONG_MAX);
			raise(SIGKILL);
		}
		REQUIRE(wait_for_exit(child) == 128 + SIGKILL);
	}
	return 0;
}
