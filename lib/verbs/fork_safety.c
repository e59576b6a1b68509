// SPDX-License-Identifier: MIT
/* Detecting the fork-safe mode of libibverbs by its effect on a scratch mapping. */
#include <errno.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "verbs/fork_safety.h"

/*
 * On a kernel that does not need the mode, no call says whether it is on. So have libibverbs count
 * one page of a two-page mapping, and see whether that splits the mapping: mremap() cannot grow a
 * range that spans two mappings.
 */
int mrw_fork_mode_is_on(void)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char *scratch = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t size = 2 * page;
	bool split = false;

	if (scratch == MAP_FAILED)
		return -ENOMEM;
	if (ibv_dontfork_range(scratch, page)) {
		munmap(scratch, size);
		return -ENOMEM;
	}
	if (mremap(scratch, size, size + page, 0) == MAP_FAILED)
		split = errno == EFAULT;
	else
		size += page;
	ibv_dofork_range(scratch, page);
	munmap(scratch, size);
	return split;
}
