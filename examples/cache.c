// SPDX-License-Identifier: MIT
/*
 * Get keys for a buffer from the cache, before and after its pages change.
 *
 *   cc cache.c $(pkg-config --cflags --libs mrwatch-verbs)
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <mrwatch/verbs.h>

#define SIZE ((size_t)1 << 20)

static void fail(const char *what)
{
	struct mrw_cause cause = { .size = sizeof(cause) };

	mrw_last_cause(&cause);
	fprintf(stderr, "%s: %s\n", what, cause.text);
	exit(1);
}

static void transfer(struct mrw_cache *cache, void *buffer, const char *when)
{
	struct mrw_region *region;

	if (mrw_get(cache, buffer, SIZE, IBV_ACCESS_LOCAL_WRITE, &region))
		fail("cannot register");
	/* Post work requests with this key, and wait for their completions. */
	printf("%-14s lkey %#x\n", when, mrw_verbs_mr(region)->lkey);
	mrw_put(region);
}

static void *map(void *where, int flags)
{
	void *buffer = mmap(where, SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	if (buffer == MAP_FAILED) {
		perror("mmap");
		exit(1);
	}
	return buffer;
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	struct mrw_cache_stats stats = { .size = sizeof(stats) };
	struct mrw_cache *cache;
	void *buffer;

	if (!pd) {
		fprintf(stderr, "no usable RDMA device; ask 'mrwatch doctor'\n");
		return 1;
	}
	if (mrw_verbs_cache_create(pd, NULL, &cache))
		fail("cannot create the cache");

	buffer = map(NULL, 0);
	transfer(cache, buffer, "first use");
	transfer(cache, buffer, "second use");
	map(buffer, MAP_FIXED); /* the same address, with other pages */
	transfer(cache, buffer, "after a remap");
	transfer(cache, buffer, "once more");

	mrw_cache_get_stats(cache, &stats);
	printf("%" PRIu64 " hits, %" PRIu64 " misses\n", stats.hits, stats.misses);

	mrw_cache_destroy(cache);
	ibv_dealloc_pd(pd);
	ibv_close_device(context);
	ibv_free_device_list(devices);
	return 0;
}
