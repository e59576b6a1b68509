// SPDX-License-Identifier: MIT
/*
 * Use the cache as middleware does. Send without a copy if the buffer is already registered,
 * withdraw the keys that peers remember, and make room for a registration that bypasses the cache.
 *
 *   cc rendezvous.c $(pkg-config --cflags --libs mrwatch-verbs)
 */
#include <stdio.h>
#include <stdlib.h>

#include <mrwatch/verbs.h>

#define SIZE ((size_t)1 << 20)
#define ACCESS IBV_ACCESS_REMOTE_READ

static void fail(const char *what)
{
	struct mrw_cause cause = { .size = sizeof(cause) };

	mrw_last_cause(&cause);
	fprintf(stderr, "%s: %s\n", what, cause.text);
	exit(1);
}

/*
 * The dereg hook. The key works until this returns, so tell the peers that have it, and wait for
 * their answers.
 */
static void withdraw(void *handle, void *addr, size_t len, void *peers)
{
	const struct ibv_mr *mr = handle;

	(void)peers;
	printf("withdrawing rkey %#x, for %zu bytes at %p\n", mr->rkey, len, addr);
}

static void send_without_copy(struct mrw_region *region, const struct ibv_mr *mr)
{
	printf("zero copy, with rkey %#x\n", mr->rkey);
	mrw_put(region);
}

/* Copying a small message is cheaper than registering it, so use a key only if one is cached. */
static void send_small(struct mrw_cache *cache, void *buffer)
{
	struct mrw_region *region;

	if (mrw_get_cached(cache, buffer, 256, ACCESS, &region))
		puts("copied");
	else
		send_without_copy(region, mrw_verbs_mr(region));
}

static void send_large(struct mrw_cache *cache, void *buffer)
{
	struct mrw_hold hold = mrw_get_handle(cache, buffer, SIZE, ACCESS);

	if (!hold.region)
		fail("cannot register");
	send_without_copy(hold.region, hold.handle);
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	struct mrw_cache *cache;
	size_t released;
	void *buffer;

	if (!pd) {
		fprintf(stderr, "no usable RDMA device; ask 'mrwatch doctor'\n");
		return 1;
	}
	if (mrw_verbs_cache_create(pd, NULL, &cache))
		fail("cannot create the cache");
	mrw_cache_set_dereg_hook(cache, withdraw, NULL);
	buffer = aligned_alloc(SIZE, SIZE);
	if (!buffer) {
		perror("aligned_alloc");
		return 1;
	}

	send_small(cache, buffer);
	send_large(cache, buffer);
	send_small(cache, buffer);

	/* Do this when an ibv_reg_mr() or ibv_create_qp() fails with ENOMEM, and then try again. */
	mrw_cache_trim(cache, SIZE, &released);
	printf("released %zu bytes\n", released);
	send_small(cache, buffer);

	mrw_cache_destroy(cache);
	free(buffer);
	ibv_dealloc_pd(pd);
	ibv_close_device(context);
	ibv_free_device_list(devices);
	return 0;
}
