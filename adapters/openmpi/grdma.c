// SPDX-License-Identifier: MIT
/*
 * Puts a watch on each registration of grdma, Open MPI's own cache.
 *
 * grdma keeps idle registrations only if "leave pinned" is set when a cache is made, which
 * Open MPI allows only with its hooks on. We set it for the moment of that call. To claim
 * that the hooks work instead would make other components trust them.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "../common/adapter.h"
#include "../common/loader.h"
#include "layouts.h"

#define MAX_CACHES 64

const struct stack stack = {
	.name = "openmpi",
	.library = "libopen-pal",
	.fingerprint = "leave pinned failed",
	.hooks_off = OPENMPI_HOOKS_OFF,
};

struct cache {
	struct module *_Atomic module; /* NULL while the slot is free */
	struct module real;
	struct resources resources;
	size_t watch_offset;
};

struct opal {
	int *leave_pinned; /* -1 unless the user chose */
	const bool *leave_pinned_pipeline;
	int *hooks_checked;
	const void *modules;
	const struct object_class *list_class;
};

/* Slots are never freed, so that a look-up needs no lock. */
static struct cache caches[MAX_CACHES];
static pthread_mutex_t create_lock = PTHREAD_MUTEX_INITIALIZER;
/* Keeps a module alive while a change is delivered to it. */
static pthread_mutex_t delivery_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_size_t known_modules;

static _Thread_local struct registration *just_registered;

static struct cache *cache_of(const struct module *module)
{
	for (struct cache *cache = caches; cache < caches + MAX_CACHES; cache++)
		if (atomic_load_explicit(&cache->module, memory_order_acquire) == module)
			return cache;
	return NULL;
}

static uint64_t *watch_of(const struct cache *cache, struct registration *reg)
{
	return (uint64_t *)((char *)reg + cache->watch_offset);
}

/*
 * Drops the registrations that hold @addr. grdma refuses a range that starts where a busy
 * registration does, which an odd address never can.
 */
static void invalidate(struct cache *cache, void *addr)
{
	cache->real.invalidate_range(cache->module, (void *)((uintptr_t)addr | 1), 1);
}

static void deliver(const struct mrw_event *event, void *arg)
{
	struct cache *cache = &caches[event->cookie];

	if (event->flags & MRW_EVENT_SUSPECT &&
	    !mrw_watch_revalidate(monitor, event->watch, MRW_REVALIDATE_NOFAULT))
		return;
	counts.invalidated += !mrw_watch_remove(monitor, event->watch);
	pthread_mutex_lock(&delivery_lock);
	if (cache->module)
		invalidate(cache, event->addr);
	pthread_mutex_unlock(&delivery_lock);
}

static void catch_up(void)
{
	if (mrw_monitor_pending(monitor))
		mrw_monitor_drain(monitor, deliver, NULL);
}

static int register_mem(void *reg_data, void *base, size_t size, struct registration *reg)
{
	struct cache *cache = reg_data;
	int status, err;
	uint64_t watch = adapter_watch_begin(base, size, cache - caches, &err);

	status = cache->resources.register_mem(cache->resources.reg_data, base, size, reg);
	if (status) {
		adapter_unwatch(watch);
		return status;
	}
	*watch_of(cache, reg) = adapter_watch_end(watch, base, size, err);
	just_registered = reg;
	return 0;
}

static int deregister_mem(void *reg_data, struct registration *reg)
{
	struct cache *cache = reg_data;

	adapter_unwatch(*watch_of(cache, reg));
	return cache->resources.deregister_mem(cache->resources.reg_data, reg);
}

/*
 * Events release idle registrations, but the watch has the last word: an event misses a
 * registration that is not in grdma's tree yet, and some have no watch at all.
 */
static bool keep(struct cache *cache, struct registration *reg, void *addr)
{
	if (mrw_watch_valid(monitor, *watch_of(cache, reg)))
		return true;
	invalidate(cache, addr);
	return false;
}

static int get(struct module *module, void *addr, size_t size, uint32_t flags, int32_t access,
	       struct registration **reg)
{
	struct cache *cache = cache_of(module);

	for (;;) {
		int status;

		catch_up();
		just_registered = NULL;
		status = cache->real.get(module, addr, size, flags, access, reg);
		if (status || keep(cache, *reg, addr) || *reg == just_registered)
			return status;
		module->put(module, *reg);
	}
}

static int find(struct module *module, void *addr, size_t size, struct registration **reg)
{
	/* grdma's find returns invalidated registrations too. It has no caller, so always miss. */
	*reg = NULL;
	return 0;
}

static void finalize(struct module *module)
{
	struct cache *cache = cache_of(module);

	pthread_mutex_lock(&delivery_lock);
	cache->real.finalize(module);
	cache->module = NULL;
	known_modules--;
	pthread_mutex_unlock(&delivery_lock);
}

static bool is_tested(const char *version)
{
	static const char *const tested[] = { TESTED_VERSIONS };

	for (size_t i = 0; i < ARRAY_SIZE(tested); i++)
		if (!strcmp(version, tested[i]))
			return true;
	return false;
}

/* Returns false after declining. */
static bool inspect_opal(const void *library, struct opal *opal)
{
	const char *version = find_beside(library, "opal_version_string");

	opal->leave_pinned = find_beside(library, "opal_leave_pinned");
	opal->leave_pinned_pipeline = find_beside(library, "opal_leave_pinned_pipeline");
	opal->hooks_checked = find_beside(library, "mca_rcache_base_used_mem_hooks");
	opal->modules = find_beside(library, "mca_rcache_base_modules");
	opal->list_class = find_beside(library, "opal_list_t_class");

	if (version)
		adapter_set_version(version);
	if (!version || !is_tested(version) || !opal->leave_pinned ||
	    !opal->leave_pinned_pipeline || !opal->hooks_checked || !opal->modules ||
	    !opal->list_class) {
		adapter_decline("this version is not known to the adapter");
		return false;
	}
	/* All caches share one "leave pinned", so the other would begin to cache unwatched. */
	if (list_length(opal->modules, opal->list_class) > known_modules) {
		adapter_decline("a cache was made through a call that the adapter does not see");
		return false;
	}
	if (!cache_of(NULL)) {
		adapter_decline("it has more than %d caches", MAX_CACHES);
		return false;
	}
	return !adapter_open();
}

struct module *mca_rcache_base_module_create(const char *name, void *user_data,
					     struct resources *resources);

static struct module *create_watched(const struct opal *opal, void *user_data,
				     const struct resources *given)
{
	int leave_pinned = *opal->leave_pinned, hooks_checked = *opal->hooks_checked;
	struct resources resources = *given;
	struct cache *cache = cache_of(NULL);
	struct module *module;

	cache->resources = *given;
	cache->watch_offset = watch_offset_after(given->sizeof_reg);
	resources.sizeof_reg = cache->watch_offset + sizeof(uint64_t);
	resources.reg_data = cache;
	resources.register_mem = register_mem;
	resources.deregister_mem = deregister_mem;

	if (leave_pinned == -1)
		*opal->leave_pinned = !*opal->leave_pinned_pipeline;
	*opal->hooks_checked = 1;
	module = REAL(mca_rcache_base_module_create)("grdma", user_data, &resources);
	*opal->leave_pinned = leave_pinned;
	*opal->hooks_checked = hooks_checked;
	if (!module)
		return NULL;

	cache->real = *module;
	module->get = get;
	module->find = find;
	module->finalize = finalize;
	cache->module = module;
	known_modules++;
	adapter_activate();
	return module;
}

MRW_API struct module *mca_rcache_base_module_create(const char *name, void *user_data,
						     struct resources *resources)
{
	typeof(mca_rcache_base_module_create) *real = REAL(mca_rcache_base_module_create);
	bool is_grdma = !strcmp(name, "grdma");
	struct module *module;
	struct opal opal;

	pthread_mutex_lock(&create_lock);
	if (is_grdma && inspect_opal(real, &opal)) {
		module = create_watched(&opal, user_data, resources);
	} else {
		module = real(name, user_data, resources);
		known_modules += module && !is_grdma;
	}
	pthread_mutex_unlock(&create_lock);
	return module;
}
