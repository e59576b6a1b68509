// SPDX-License-Identifier: MIT
/* The mapping changes that "mrwatch doctor --verify" makes to a cached buffer. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "changes.h"

#define BUFFER_PAGES 3
#define WRITABLE (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

bool buffer_map(struct buffer *buffer, bool shared)
{
	*buffer = (struct buffer){ .len = BUFFER_PAGES * (size_t)getpagesize(), .fd = -1 };
	if (shared) {
		buffer->fd = memfd_create("mrwatch-verify", MFD_CLOEXEC);
		if (buffer->fd < 0)
			return false;
	}
	buffer->addr = MAP_FAILED;
	if (!shared || !ftruncate(buffer->fd, (off_t)buffer->len))
		buffer->addr = mmap(NULL, buffer->len, WRITABLE, shared ? MAP_SHARED : PRIVATE,
				    buffer->fd, 0);
	if (buffer->addr == MAP_FAILED) {
		if (shared)
			close(buffer->fd);
		return false;
	}
	memset(buffer->addr, 1, buffer->len);
	return true;
}

void buffer_unmap(const struct buffer *buffer)
{
	munmap(buffer->addr, buffer->len);
	if (buffer->fd >= 0)
		close(buffer->fd);
}

static bool map_fresh(void *addr, size_t len)
{
	return mmap(addr, len, WRITABLE, PRIVATE | MAP_FIXED, -1, 0) != MAP_FAILED;
}

static bool unmap_and_map(const struct buffer *buffer)
{
	return !munmap(buffer->addr, buffer->len) && map_fresh(buffer->addr, buffer->len);
}

/* This uses a raw system call, which a hook in libc would not see. */
static bool unmap_one_page(const struct buffer *buffer)
{
	size_t page = getpagesize();

	return !syscall(SYS_munmap, buffer->addr + page, page) &&
	       map_fresh(buffer->addr + page, page);
}

static bool map_over(const struct buffer *buffer)
{
	return map_fresh(buffer->addr, buffer->len);
}

static bool move_onto(const struct buffer *buffer)
{
	struct buffer other;

	if (!buffer_map(&other, false))
		return false;
	if (mremap(other.addr, other.len, buffer->len, MREMAP_MAYMOVE | MREMAP_FIXED,
		   buffer->addr) != MAP_FAILED)
		return true;
	buffer_unmap(&other);
	return false;
}

static bool discard(const struct buffer *buffer)
{
	return !madvise(buffer->addr, buffer->len, MADV_DONTNEED);
}

static bool remove_pages(const struct buffer *buffer)
{
	return !madvise(buffer->addr, buffer->len, MADV_REMOVE);
}

static bool truncate_file(const struct buffer *buffer)
{
	return !ftruncate(buffer->fd, 0) && !ftruncate(buffer->fd, (off_t)buffer->len);
}

static bool punch_hole_from_child(const struct buffer *buffer)
{
	pid_t child = fork();
	int status = 0;

	if (child < 0)
		return false;
	if (!child) {
		int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

		_exit(fallocate(buffer->fd, mode, 0, (off_t)buffer->len) ? errno : 0);
	}
	waitpid(child, &status, 0);
	errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
	return !errno;
}

/* Write to the buffer while the child is alive, so that any page still shared with it is copied. */
static bool fork_and_write(const struct buffer *buffer)
{
	int written[2];
	pid_t child;
	char byte;

	if (pipe2(written, O_CLOEXEC))
		return false;
	child = fork();
	if (!child) {
		close(written[1]);
		_exit(read(written[0], &byte, 1) != 0);
	}
	memset(buffer->addr, 2, buffer->len);
	close(written[0]);
	close(written[1]);
	if (child < 0)
		return false;
	waitpid(child, NULL, 0);
	return true;
}

static bool protect_and_allow(const struct buffer *buffer)
{
	return !mprotect(buffer->addr, buffer->len, PROT_NONE) &&
	       !mprotect(buffer->addr, buffer->len, WRITABLE);
}

const struct change changes[] = {
	{ "munmap", false, unmap_and_map },
	{ "raw munmap of one page", false, unmap_one_page },
	{ "mmap over it", false, map_over },
	{ "mremap onto it", false, move_onto },
	{ "MADV_DONTNEED", false, discard },
	{ "MADV_REMOVE", true, remove_pages },
	{ "ftruncate", true, truncate_file },
	{ "a hole punched by another process", true, punch_hole_from_child },
	{ "fork", false, fork_and_write },
	{ "mprotect", false, protect_and_allow },
	{ NULL, false, NULL },
};
