// SPDX-License-Identifier: MIT
/*
 * Sends the same messages by RDMA in three ways, and counts the registrations that each needs and
 * the messages that arrive wrong. Exits 0 if mrwatch has hits and delivers every message intact.
 */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <mrwatch/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../tools/common/loopback.h"

#define STEPS 50
#define SENDS_PER_BUFFER 3
#define BUFFER_BYTES (128 * 1024)

struct way {
	const char *name;
	enum mrw_mode mode;
	struct mrw_cache *cache;
	struct mrw_cache_stats stats;
	unsigned int transfers, corrupt;
};

static struct loopback loop;
static struct ibv_mr *receiver;

static void check(int result, const char *what)
{
	if (result)
		errx(1, "%s: %s", what, strerror(-result));
}

static char *allocate(void)
{
	char *buffer = malloc(BUFFER_BYTES);

	check(buffer ? 0 : -ENOMEM, "malloc");
	return buffer;
}

static void send_message(struct way *way, char *buffer)
{
	struct mrw_region *region;

	memset(buffer, 1 + way->transfers % 255, BUFFER_BYTES);

	check(mrw_get(way->cache, buffer, BUFFER_BYTES, 0, &region), "mrw_get");
	check(loopback_transfer(&loop, IBV_WR_RDMA_WRITE, buffer, mrw_verbs_mr(region)->lkey,
				receiver->addr, receiver->rkey, BUFFER_BYTES),
	      "RDMA write");
	mrw_put(region);

	way->transfers++;
	way->corrupt += memcmp(receiver->addr, buffer, BUFFER_BYTES) != 0;
}

/* Like a simulation: one buffer lasts, and each step allocates and frees another. */
static void run(struct way *way)
{
	struct mrw_cache_opts opts = { .size = sizeof(opts), .mode = way->mode };
	char *lasting = allocate();

	check(mrw_verbs_cache_create(loop.pd, &opts, &way->cache), "mrw_verbs_cache_create");
	for (int step = 0; step < STEPS; step++) {
		char *temporary = allocate();

		for (int i = 0; i < SENDS_PER_BUFFER; i++) {
			send_message(way, lasting);
			send_message(way, temporary);
		}
		free(temporary);
	}
	way->stats.size = sizeof(way->stats);
	check(mrw_cache_get_stats(way->cache, &way->stats), "mrw_cache_get_stats");
	check(mrw_cache_destroy(way->cache), "mrw_cache_destroy");
	free(lasting);
}

int main(void)
{
	struct way ways[] = {
		{ .name = "no cache", .mode = MRW_MODE_UNCACHED },
		/* Manual mode waits to be told of changes, and here nobody tells it. */
		{ .name = "cache without a monitor", .mode = MRW_MODE_MANUAL },
		{ .name = "mrwatch", .mode = MRW_MODE_KERNEL },
	};
	const struct way *unmonitored = &ways[1], *mrwatch = &ways[2];
	struct ibv_pd *pd = loopback_open_pd();

	/* Let free() unmap these small buffers, as it always does large ones. */
	mallopt(M_MMAP_THRESHOLD, BUFFER_BYTES / 2);
	mallopt(M_TOP_PAD, 0);
	malloc_trim(0);

	check(pd ? loopback_open(&loop, pd) : -ENODEV, "RDMA device");
	receiver = ibv_reg_mr(pd, allocate(), BUFFER_BYTES,
			      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	check(receiver ? 0 : -errno, "ibv_reg_mr");

	printf("\nRDMA writes of %d KiB over %s, from one buffer that lasts and one that is\n"
	       "freed and allocated again %d times. Each is compared with what arrived.\n\n",
	       BUFFER_BYTES / 1024, ibv_get_device_name(pd->context->device), STEPS);
	printf("%-24s %10s %14s %6s %8s\n", "", "transfers", "registrations", "hits", "corrupt");
	for (struct way *way = ways; way <= mrwatch; way++) {
		run(way);
		printf("%-24s %10u %14" PRIu64 " %6" PRIu64 " %8u\n", way->name, way->transfers,
		       way->stats.registrations, way->stats.hits, way->corrupt);
	}

	if (!unmonitored->corrupt)
		errx(1, "no address came back with new pages, so this run shows nothing");
	if (mrwatch->corrupt || !mrwatch->stats.hits)
		errx(1, "mrwatch should have had hits and no corrupt transfer");
	puts("\nfree() returns pages to the kernel, and malloc() gets new ones at the same address.\n"
	     "A cache that misses this sends the old pages, and no call reports an error.\n"
	     "mrwatch hears of it from the kernel, and registers again only then.");
	return 0;
}
