// SPDX-License-Identifier: MIT
/*
 * Puts a watch on each region of UCX's registration caches.
 *
 * A cache asks libucm for unmap events, and with the hooks off it is refused and UCX does
 * without. We let it listen all the same, and send it the events ourselves, but only if it
 * was made by a ucp_init() that came through us. That shows that its user's other calls
 * will too.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>

#include "ucx.h"

#define OLDEST_MINOR 12
#define NEWEST_MINOR 22
#define LAST_WITH_ALIGNMENT 16

const struct stack stack = {
	.name = "ucx",
	.library = "libucp",
	.fingerprint = "ucp_rcache",
	.hooks_off = UCX_HOOKS_OFF,
};

/* <ucs/memory/rcache.h> describes one release. These describe all that we know. */
struct region {
	uintptr_t start;
	uintptr_t end;
};

struct rcache_ops {
	ucs_status_t (*mem_reg)(void *context, void *rcache, void *arg, struct region *region,
				uint16_t flags);
	void (*mem_dereg)(void *context, void *rcache, struct region *region);
	/* One more or two, which are only passed on. */
	void (*others[2])(void *context, void *rcache, void *a, void *b, void *c);
};

struct rcache_settings {
	int ucm_events;
	int ucm_event_priority;
	const struct rcache_ops *ops;
	void *context;
	int flags;
	unsigned long max_regions;
	size_t max_size;
	size_t max_unreleased;
};

struct rcache_params {
	size_t region_size;
	union {
		struct rcache_settings settings;
		struct {
			size_t alignment;
			size_t max_alignment;
			struct rcache_settings settings;
		} aligned;
	};
};

ucs_status_t ucs_rcache_create(const struct rcache_params *params, const char *name, void *stats,
			       void **rcache);
void ucs_rcache_destroy(void *rcache);

struct cache {
	LIST_ENTRY(cache) link;
	void *rcache;
	const struct rcache_ops *ops;
	void *context;
	size_t watch_offset; /* each region is made longer, to hold its watch */
};

static pthread_mutex_t caches_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, cache) caches;

static typeof(ucm_vm_munmap) *_Atomic report_unmap;

_Thread_local bool mapping_on_demand;

/* What this thread's ucp_init() found, while it runs. */
static _Thread_local enum {
	NOT_IN_INIT,
	DECLINED,
	ALIGNED_LAYOUT,
	PLAIN_LAYOUT
} init_state;

/*
 * A suspect watch is not revalidated. UCP may pin a region long after it made it, and
 * only pages that were pinned throughout can be told from new ones in the same frames.
 */
static void invalidate(const struct mrw_event *event, void *arg)
{
	counts.invalidated += !mrw_watch_remove(monitor, event->watch);
	report_unmap(event->addr, event->len);
}

static void invalidate_everything(void)
{
	report_unmap(NULL, SIZE_MAX);
}

void deliver_changes(void)
{
	static pthread_once_t emptied = PTHREAD_ONCE_INIT;

	/* A forked child caches nothing new, so once is enough. */
	if (mrw_monitor_drain(monitor, invalidate, NULL) == -EBADF)
		pthread_once(&emptied, invalidate_everything);
}

static uint64_t *watch_of(const struct cache *cache, struct region *region)
{
	return (uint64_t *)((char *)region + cache->watch_offset);
}

static ucs_status_t register_region(void *context, void *rcache, void *arg, struct region *region,
				    uint16_t flags)
{
	const struct cache *cache = context;
	size_t len = region->end - region->start;
	void *addr = (void *)region->start;
	ucs_status_t status;
	int err = -ECANCELED;
	uint64_t watch = 0;

	/* A watch would fault in all of a range that may be far larger than memory. */
	if (!mapping_on_demand)
		watch = adapter_watch_begin(addr, len, 0, &err);
	status = cache->ops->mem_reg(cache->context, rcache, arg, region, flags);
	if (status != UCS_OK) {
		adapter_unwatch(watch);
		return status;
	}

	watch = adapter_watch_end(watch, addr, len, err);
	*watch_of(cache, region) = watch;
	/* The cache is locked, so it queues this, and takes no hit until it has acted on it. */
	if (!watch)
		report_unmap(addr, len);
	return UCS_OK;
}

static void deregister_region(void *context, void *rcache, struct region *region)
{
	const struct cache *cache = context;

	adapter_unwatch(*watch_of(cache, region));
	cache->ops->mem_dereg(cache->context, rcache, region);
}

static void pass_first(void *context, void *rcache, void *a, void *b, void *c)
{
	const struct cache *cache = context;

	cache->ops->others[0](cache->context, rcache, a, b, c);
}

static void pass_second(void *context, void *rcache, void *a, void *b, void *c)
{
	const struct cache *cache = context;

	cache->ops->others[1](cache->context, rcache, a, b, c);
}

static const struct rcache_ops watching_ops = {
	.mem_reg = register_region,
	.mem_dereg = deregister_region,
	.others = { pass_first, pass_second },
};

static ucs_status_t create_watched(const struct rcache_params *given, const char *name, void *stats,
				   void **rcache)
{
	bool aligned = init_state == ALIGNED_LAYOUT;
	struct rcache_params params;
	struct rcache_settings *settings = aligned ? &params.aligned.settings : &params.settings;
	struct cache *cache;
	ucs_status_t status;

	memcpy(&params, given, (char *)(settings + 1) - (char *)&params);
	/* Such a cache holds another process's memory. */
	if (!(settings->ucm_events & UCM_EVENT_VM_UNMAPPED))
		return REAL(ucs_rcache_create)(given, name, stats, rcache);

	cache = malloc(sizeof(*cache));
	if (!cache)
		return UCS_ERR_NO_MEMORY;
	cache->ops = settings->ops;
	cache->context = settings->context;
	cache->watch_offset = watch_offset_after(params.region_size);
	params.region_size = cache->watch_offset + sizeof(uint64_t);
	settings->ops = &watching_ops;
	settings->context = cache;
	settings->ucm_events |= UCM_EVENT_FLAG_NO_INSTALL;

	status = REAL(ucs_rcache_create)(&params, name, stats, rcache);
	if (status != UCS_OK) {
		free(cache);
		return status;
	}
	cache->rcache = *rcache;
	pthread_mutex_lock(&caches_lock);
	LIST_INSERT_HEAD(&caches, cache, link);
	pthread_mutex_unlock(&caches_lock);
	adapter_activate();
	return UCS_OK;
}

MRW_API ucs_status_t ucs_rcache_create(const struct rcache_params *params, const char *name,
				       void *stats, void **rcache)
{
	ucs_status_t status;

	if (init_state == ALIGNED_LAYOUT || init_state == PLAIN_LAYOUT)
		return create_watched(params, name, stats, rcache);

	status = REAL(ucs_rcache_create)(params, name, stats, rcache);
	if (status == UCS_ERR_UNSUPPORTED && init_state == NOT_IN_INIT)
		adapter_decline("a cache is used through calls that the adapter does not see");
	return status;
}

MRW_API void ucs_rcache_destroy(void *rcache)
{
	struct cache *cache;

	pthread_mutex_lock(&caches_lock);
	cache = LIST_FIRST(&caches);
	while (cache && cache->rcache != rcache)
		cache = LIST_NEXT(cache, link);
	if (cache)
		LIST_REMOVE(cache, link);
	pthread_mutex_unlock(&caches_lock);

	REAL(ucs_rcache_destroy)(rcache);
	free(cache);
}

/* Returns the minor version, or 0 after declining. */
static unsigned int inspect_ucx(void)
{
	typeof(ucp_get_version_string) *get_version = REAL(ucp_get_version_string);
	unsigned int major = 0, minor = 0;
	const char *uncovered;

	adapter_set_version(get_version());
	if (sscanf(get_version(), "%u.%u", &major, &minor) != 2 || major != 1 ||
	    minor < OLDEST_MINOR || minor > NEWEST_MINOR) {
		adapter_decline("this version is not known to the adapter");
		return 0;
	}
	/* Calls within one library need not come through us. */
	if (same_library(get_version, REAL(ucs_rcache_create))) {
		adapter_decline("it is statically linked");
		return 0;
	}
	uncovered = find_symbol_name(get_version, is_uncovered_entry_point);
	if (uncovered) {
		adapter_decline("the adapter does not cover %s", uncovered);
		return 0;
	}
	report_unmap = REAL(ucm_vm_munmap);
	return adapter_open() ? 0 : minor;
}

MRW_API ucs_status_t ucp_init_version(unsigned int api_major, unsigned int api_minor,
				      const ucp_params_t *params, const ucp_config_t *config,
				      ucp_context_h *context)
{
	typeof(ucp_init_version) *real = find_real("ucp_init_version");
	ucs_status_t status;
	unsigned int minor;

	if (!real)
		return UCS_ERR_UNSUPPORTED;
	minor = inspect_ucx();
	if (!minor)
		init_state = DECLINED;
	else
		init_state = minor <= LAST_WITH_ALIGNMENT ? ALIGNED_LAYOUT : PLAIN_LAYOUT;
	status = real(api_major, api_minor, params, config, context);
	init_state = NOT_IN_INIT;
	return status;
}
