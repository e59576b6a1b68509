// SPDX-License-Identifier: MIT
/*
 * A backend for the cache: copy files to standard output through io_uring's fixed buffers.
 *
 *   cc io_uring.c $(pkg-config --cflags --libs mrwatch liburing)
 *   ./a.out [--no-cache] FILE...
 *
 * The buffer's pages go back to the kernel after each file, as they do after free(). With
 * --no-cache the buffer is registered just once, so later files land in the old pages, and the
 * program prints zeros. It needs Linux 5.19.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <mrwatch/backend.h>

#define SLOTS 64
#define BUFFER_BYTES ((size_t)1 << 20)
/* io_uring pins every buffer for writing, so there is one kind of access. */
#define ACCESS_WRITE 1U

/* A ring and its table of fixed buffers. A registration's handle points to its slot's flag. */
struct table {
	struct io_uring ring;
	atomic_bool taken[SLOTS];
};

static int slot_of(struct table *table, void *handle)
{
	return (atomic_bool *)handle - table->taken;
}

static int set_slot(struct table *table, int slot, void *addr, size_t len)
{
	struct iovec buffer = { addr, len };
	int ret = io_uring_register_buffers_update_tag(&table->ring, slot, &buffer, NULL, 1);

	return ret < 0 ? ret : 0;
}

static int table_reg(void *ctx, void *addr, size_t len, unsigned int access, void **handle)
{
	struct table *table = ctx;

	for (int slot = 0; slot < SLOTS; slot++) {
		int ret;

		if (atomic_exchange(&table->taken[slot], true))
			continue;
		ret = set_slot(table, slot, addr, len);
		if (ret)
			table->taken[slot] = false;
		*handle = &table->taken[slot];
		return ret;
	}
	return -ENOSPC; /* the cache evicts a region, and calls again */
}

static int table_dereg(void *ctx, void *handle)
{
	struct table *table = ctx;
	int slot = slot_of(table, handle), ret = set_slot(table, slot, NULL, 0);

	if (!ret)
		table->taken[slot] = false;
	return ret;
}

static void __attribute__((noreturn)) fail(const char *what)
{
	struct mrw_cause cause = { .size = sizeof(cause) };

	mrw_last_cause(&cause);
	errx(1, "%s: %s", what, cause.text);
}

static struct mrw_cache *open_cache(struct table *table)
{
	static const struct mrw_backend backend = {
		.size = sizeof(backend),
		.reg = table_reg,
		.dereg = table_dereg,
		.max_regions = SLOTS,
		.max_region_bytes = 1 << 30, /* the kernel's limit for one buffer */
		.permission_access = ACCESS_WRITE,
		.write_access = ACCESS_WRITE,
	};
	int ret = io_uring_queue_init(1, &table->ring, 0);
	struct mrw_cache *cache;

	if (!ret)
		ret = io_uring_register_buffers_sparse(&table->ring, SLOTS);
	if (ret)
		errx(1, "cannot make a ring with a table of buffers: %s", strerror(-ret));
	if (mrw_cache_create(&backend, table, NULL, &cache))
		fail("cannot create the cache");
	return cache;
}

/* Submit the one request that has been prepared. Returns the bytes that it moved, or -errno. */
static int complete(struct io_uring *ring)
{
	struct io_uring_cqe *cqe;
	int ret = io_uring_submit_and_wait(ring, 1);

	if (ret >= 0)
		ret = io_uring_wait_cqe(ring, &cqe);
	if (ret < 0)
		return ret;
	ret = cqe->res;
	io_uring_cqe_seen(ring, cqe);
	return ret;
}

static int read_fixed(struct table *table, void *handle, int fd, void *buffer, size_t len,
		      off_t offset)
{
	io_uring_prep_read_fixed(io_uring_get_sqe(&table->ring), fd, buffer, len, offset,
				 slot_of(table, handle));
	return complete(&table->ring);
}

static int read_cached(struct table *table, struct mrw_cache *cache, int fd, void *buffer,
		       size_t len, off_t offset)
{
	struct mrw_region *region;
	int ret;

	if (mrw_get(cache, buffer, len, ACCESS_WRITE, &region))
		fail("cannot register");
	ret = read_fixed(table, mrw_region_handle(region), fd, buffer, len, offset);
	mrw_put(region);
	return ret;
}

int main(int argc, char **argv)
{
	static struct table table;
	struct mrw_cache *cache = open_cache(&table);
	bool no_cache = argc > 1 && !strcmp(argv[1], "--no-cache");
	void *once = NULL, *buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (argc < 2 + no_cache)
		errx(2, "usage: io_uring [--no-cache] FILE...");
	if (buffer == MAP_FAILED ||
	    (no_cache && table_reg(&table, buffer, BUFFER_BYTES, ACCESS_WRITE, &once)))
		errx(1, "cannot make a buffer");

	for (int i = 1 + no_cache; i < argc; i++) {
		int got, fd = open(argv[i], O_RDONLY);
		off_t offset = 0;

		if (fd < 0)
			err(1, "%s", argv[i]);
		do {
			got = once ? read_fixed(&table, once, fd, buffer, BUFFER_BYTES, offset) :
				     read_cached(&table, cache, fd, buffer, BUFFER_BYTES, offset);
			if (got < 0)
				errx(1, "%s: %s", argv[i], strerror(-got));
			offset += fwrite(buffer, 1, got, stdout);
		} while (got && !ferror(stdout));
		close(fd);
		/* The pages go; the cache is not told. */
		madvise(buffer, BUFFER_BYTES, MADV_DONTNEED);
	}
	if (fflush(stdout) || ferror(stdout))
		errx(1, "cannot write the output");
	mrw_cache_destroy(cache);
	io_uring_queue_exit(&table.ring);
	return 0;
}
