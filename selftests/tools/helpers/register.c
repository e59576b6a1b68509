// SPDX-License-Identifier: GPL-2.0-only
/*
 * Registers a mapping that has no access, as GPU memory has, and prints why that fails.
 *
 * Usage: register KIB [FILE]
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "support/job.h"

int main(int argc, char **argv)
{
	size_t len = strtoul(argv[1], NULL, 10) * KIB;
	int fd = argv[2] ? open(argv[2], O_RDONLY) : -1;
	/* The pages at each end keep it from merging with a neighbour. */
	char *addr = map_anonymous(NULL, len + 2 * PAGE) + PAGE;
	struct mrw_cause cause;
	struct rig rig;

	REQUIRE(mmap(addr, len, PROT_NONE, MAP_FIXED | MAP_PRIVATE | (argv[2] ? 0 : MAP_ANONYMOUS),
		     fd, 0) == addr);
	REQUIRE(!rig_open(&rig, NULL) && touch(rig.cache, addr, len) == -EFAULT);
	cause = last_cause();
	printf("%s: %s\n", mrw_cause_name(cause.code), cause.text);
	return rig_close(&rig);
}
