// SPDX-License-Identifier: MIT
/* Mapping memory that fork() wipes, without letting it count against RLIMIT_MEMLOCK. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/wiped.h"

static void *map_inaccessible(size_t size)
{
	void *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	/*
	 * Undo mlockall(MCL_FUTURE). Use the system call, because sanitizers make munlock() do
	 * nothing.
	 */
	syscall(SYS_munlock, memory, size);
	return memory;
}

void *mrw_reserve_addresses(size_t size)
{
	void *memory = map_inaccessible(size), *page;

	if (memory || errno != EAGAIN)
		return memory;
	/*
	 * After mlockall(MCL_FUTURE), a mapping of this size would exceed RLIMIT_MEMLOCK. So map
	 * one page, unlock it, and grow it: the limit does not apply to an unlocked mapping.
	 */
	page = map_inaccessible(1);
	if (!page)
		return NULL;
	memory = mremap(page, 1, size, MREMAP_MAYMOVE);
	if (memory != MAP_FAILED)
		return memory;
	munmap(page, 1);
	return NULL;
}

void *mrw_wiped_alloc(size_t size)
{
	/*
	 * The mapping starts inaccessible so that the kernel does not merge it with an adjacent
	 * buffer of the program's. madvise() would split it off again, which would make that
	 * buffer's watch suspect.
	 */
	void *memory = mrw_reserve_addresses(size);

	if (!memory)
		return NULL;
	if (madvise(memory, size, MADV_WIPEONFORK) ||
	    mprotect(memory, size, PROT_READ | PROT_WRITE)) {
		munmap(memory, size);
		return NULL;
	}
	return memory;
}

void mrw_wiped_free(void *memory, size_t size)
{
	munmap(memory, size);
}
