// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "buffers.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)
/* Far from other mappings, so that no thread takes the address while it is unmapped. Both sanitizers allow it. */
#define FIRST_ADDRESS 0x550000000000UL
#define SPACING (16UL << 20)

/* Hooks replace libc's wrappers. Like libc's own internal calls, syscall() goes past them. */
static void *map(void *addr, size_t len, int flags)
{
	long mapped = syscall(SYS_mmap, addr, len, READ_WRITE, PRIVATE | flags, -1, 0);

	if (mapped == -1)
		err(2, "mmap");
	return (void *)mapped;
}

void *new_buffer(size_t len)
{
	static atomic_ulong count;

	return map((void *)(FIRST_ADDRESS + count++ * SPACING), len, 0);
}

void replace_pages(void *buffer, size_t len, unsigned int round)
{
	long status = 0;

	if (getenv("THROUGH_LIBC")) {
		munmap(buffer, len);
		map(buffer, len, MAP_FIXED_NOREPLACE);
		return;
	}
	switch (round % 4) {
	case 0:
		status = syscall(SYS_munmap, buffer, len);
		map(buffer, len, MAP_FIXED_NOREPLACE);
		break;
	case 1:
		status = syscall(SYS_madvise, buffer, len, MADV_DONTNEED);
		break;
	case 2:
		map(buffer, len, MAP_FIXED);
		break;
	default:
		status = syscall(SYS_mremap, map(NULL, len, 0), len, len,
				 MREMAP_MAYMOVE | MREMAP_FIXED, buffer);
	}
	if (status == -1)
		err(2, "replacing pages");
}

void disturb_neighbours(void *buffer, size_t len)
{
	pid_t child;

	if (munmap(buffer + len + getpagesize(), getpagesize()))
		err(2, "munmap");
	/* Past the stacks' fork handlers, which may empty a cache by themselves. */
	child = _Fork();
	if (!child)
		_exit(0);
	if (waitpid(child, NULL, 0) != child)
		err(2, "fork");
}

void fill_pattern(void *buffer, size_t len, uint64_t seed)
{
	uint64_t *words = buffer;

	for (size_t i = 0; i < len / sizeof(*words); i++)
		words[i] = (seed << 32) + i;
}

bool has_pattern(const void *buffer, size_t len, uint64_t seed)
{
	const uint64_t *words = buffer;

	for (size_t i = 0; i < len / sizeof(*words); i++)
		if (words[i] != (seed << 32) + i)
			return false;
	return true;
}

static int compare_libc(struct dl_phdr_info *object, size_t size, void *arg)
{
	long *differences = arg;
	int fd;

	if (!strstr(object->dlpi_name, "/libc.so"))
		return 0;
	fd = open(object->dlpi_name, O_RDONLY);
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		const char *code = (const char *)(object->dlpi_addr + segment->p_vaddr), *file;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		file = mmap(NULL, segment->p_offset + segment->p_filesz, PROT_READ, MAP_PRIVATE, fd,
			    0);
		if (file == MAP_FAILED)
			err(2, "%s", object->dlpi_name);
		for (size_t at = 0; at < segment->p_filesz; at++)
			*differences += code[at] != file[segment->p_offset + at];
	}
	close(fd);
	return 1;
}

long patched_libc_bytes(void)
{
	long differences = 0;

	if (!dl_iterate_phdr(compare_libc, &differences))
		errx(2, "libc is not loaded");
	return differences;
}
