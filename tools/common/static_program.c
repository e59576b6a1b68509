// SPDX-License-Identifier: MIT
/* Recognises a statically linked verbs program by reading its ELF file. */
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/programs.h"
#include "common/static_program.h"

/* Every copy of libibverbs contains this string: the sysfs class in which it looks for devices. */
#define FINGERPRINT "infiniband_verbs"
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

static bool is_static_elf(int fd)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) segment;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(segment))
		return false;
	for (int i = 0; i < header.e_phnum; i++)
		if (pread(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)) !=
			    sizeof(segment) ||
		    segment.p_type == PT_INTERP)
			return false;
	return true;
}

bool is_static_rdma_program(const char *command)
{
	char path[PATH_MAX];
	int fd = find_program(command, path) ? open(path, OPEN_FLAGS) : -1;
	void *image = MAP_FAILED;
	struct stat status;
	bool found;

	if (fd < 0)
		return false;
	if (is_static_elf(fd) && !fstat(fd, &status))
		image = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (image == MAP_FAILED)
		return false;
	found = memmem(image, status.st_size, FINGERPRINT, strlen(FINGERPRINT));
	munmap(image, status.st_size);
	return found;
}
