// SPDX-License-Identifier: MIT
/*
 * The adapter for UCX. UCX's cache checks nothing on a hit. So we call catch_up() before each UCP
 * function that takes a buffer, and report changes with the same events that UCX's own hooks send.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>

#include "entries/entries.h"
#include "registrations/reaper.h"
#include "registrations/registrations.h"
#include "registrations/room.h"
#include "registrations/telling.h"
#include "verbs/failures.h"

/* From this minor release on, a hit of UCP's does not go through ucs_rcache_get(). */
#define FIRST_WITH_INLINE_HITS 14
/*
 * In these minor releases an event changes the cache at once, while UCP may be reading it without
 * the cache's lock. So no other thread, such as the reaper, may send events.
 */
#define FIRST_TO_RACE_WITH_EVENTS 14
#define LAST_TO_RACE_WITH_EVENTS 16

/* The most caches in a context. UCP has one, and before about 1.15 each device has another. */
#define MAX_RCACHES 16

/* A context of UCP's with all its caches of host memory, or a cache that belongs to none. */
struct context {
	struct cache cache;
	void *rcaches[MAX_RCACHES];
	const void *libucp; /* an address in its copy of the library */
};

/* Those of UCP's calls that can be given a buffer. UCP names all its transfers in these ways. */
static bool takes_a_buffer(const char *name)
{
	static const char *const beginnings[] = { "tag_",  "am_",     "stream_", "put",
						  "get_n", "atomic_", "mem_map", "mem_advise" };

	if (strncmp(name, "ucp_", strlen("ucp_")) != 0)
		return false;
	name += strlen("ucp_");
	for (size_t i = 0; i < ARRAY_SIZE(beginnings); i++)
		if (!strncmp(name, beginnings[i], strlen(beginnings[i])))
			return !strstr(name, "probe");
	return !strcmp(name, "get") || strstr(name, "_nbx");
}
CATCH_UP_BEFORE(ucp, takes_a_buffer, NULL);

/* UCX also registers memory of its own, and may be given an address that was just released. */
static ucs_status_t allocate_memory(WORDS)
{
	ucs_status_t status = REAL(THIS_ENTRY, allocate_memory)(PASS_WORDS);

	catch_up();
	return status;
}
WRAP(uct_mem_alloc, allocate_memory);

/* Announces the stack. Returns the minor release of the UCP beside @libucp, or of any; or 0. */
static unsigned int announce(const void *libucp)
{
	typeof(ucp_get_version_string) *get_version =
		find_beside(libucp, "ucp_get_version_string") ?:
								find_loaded("ucp_get_version_string");
	const char *version = get_version ? get_version() : "";

	stack_announce(UCX, version);
	return strncmp(version, "1.", 2) ? 0 : strtoul(version + 2, NULL, 10);
}

static struct context *find_context(const void *handle)
{
	for_each_cache(cache)
		if (cache->stack == MRW_STACK_UCX && load_relaxed(&cache->handle) == handle)
			return (struct context *)cache;
	return NULL;
}

/* The place in some context that holds @rcache, or NULL. */
static inline void **find_rcache(const void *rcache, struct cache **owner)
{
	for_each_cache(cache) {
		void **rcaches = ((struct context *)cache)->rcaches;

		for (int i = 0; cache->stack == MRW_STACK_UCX && i < MAX_RCACHES; i++) {
			if (load_relaxed(&rcaches[i]) == rcache) {
				*owner = cache;
				return &rcaches[i];
			}
		}
	}
	return NULL;
}

static void flush(struct cache *cache, void *bait)
{
	const void *libucp = ((struct context *)cache)->libucp;
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
			      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
		.address = bait,
		.length = getpagesize(),
		.memory_type = UCS_MEMORY_TYPE_HOST,
	};
	ucp_mem_h memory;

	/* Drop the bait from the cache first, so that mapping it is a miss every time. */
	tell_ucx(bait, params.length);
	if (BESIDE(libucp, ucp_mem_map)(cache->handle, &params, &memory) == UCS_OK)
		BESIDE(libucp, ucp_mem_unmap)(cache->handle, memory);
}

/* ucp_params_t, with room for newer releases. Each has added one word and one field_mask bit. */
struct shared_params {
	ucp_params_t params;
	uint64_t newer[8];
};

/* Returns a copy of @given that asks for a thread-safe context, which the reaper can then use. */
static const ucp_params_t *share(const ucp_params_t *given, struct shared_params *copy)
{
	size_t size = offsetof(ucp_params_t, name);

	for (uint64_t fields = given->field_mask / UCP_PARAM_FIELD_NAME; fields; fields /= 2)
		size += sizeof(uint64_t);
	if (size > sizeof(*copy))
		return given;
	memcpy(copy, given, size);
	copy->params.field_mask |= UCP_PARAM_FIELD_MT_WORKERS_SHARED;
	copy->params.mt_workers_shared = 1;
	return &copy->params;
}

static void finish_context(struct context *context, ucp_context_h handle, bool bears_threads)
{
	ucp_context_attr_t attr = { .field_mask = UCP_ATTR_FIELD_THREAD_MODE };
	bool thread_safe = bears_threads &&
			   BESIDE(context->libucp, ucp_context_query)(handle, &attr) == UCS_OK &&
			   attr.thread_mode == UCS_THREAD_MODE_MULTI;

	lock_process();
	store_relaxed(&context->cache.handle, (void *)handle);
	context->cache.thread_safe = thread_safe;
	context->cache.flush = flush;
	unlock_process();
	reaper_serve(UCX, thread_safe);
}

static ucs_status_t init(unsigned int api_major, unsigned int api_minor, const ucp_params_t *params,
			 const ucp_config_t *config, ucp_context_h *handle)
{
	typeof(ucp_init_version) *real = THIS_ENTRY->real;
	struct cache *outer = this_thread.ucx.context;
	unsigned int minor = announce(real);
	bool bears_threads = minor < FIRST_TO_RACE_WITH_EVENTS || minor > LAST_TO_RACE_WITH_EVENTS;
	struct shared_params shared = { 0 };
	struct context *context = NULL;
	ucs_status_t status;

	if (stack_has_module(UCX) && BESIDE(real, ucp_mem_map))
		context = (struct context *)cache_open(MRW_STACK_UCX, sizeof(*context));
	if (!bears_threads)
		reaper_forbid();
	else if (context && params && the_process->settings.reaper)
		params = share(params, &shared);

	this_thread.ucx.context = context ? &context->cache :
					    &the_process->records.other_caches[MRW_STACK_UCX];
	status = real(api_major, api_minor, params, config, handle);
	this_thread.ucx.context = outer;
	if (context && status == UCS_OK) {
		context->libucp = real;
		finish_context(context, *handle, bears_threads);
	} else if (context) {
		cache_close(&context->cache);
	}
	return status;
}
WRAP(ucp_init_version, init);

static void cleanup(ucp_context_h handle)
{
	typeof(ucp_cleanup) *real = THIS_ENTRY->real;
	struct context *context = find_context(handle);

	if (context)
		cache_stop_flushing(&context->cache);
	real(handle);
	if (context)
		cache_close(&context->cache);
}
WRAP(ucp_cleanup, cleanup);

/* A worker in the single mode belongs to the thread that makes it. Any other may change hands. */
static ucs_status_t create_worker(ucp_context_h handle, const ucp_worker_params_t *params,
				  ucp_worker_h *worker)
{
	typeof(ucp_worker_create) *real = THIS_ENTRY->real;
	struct context *context = find_context(handle);

	lock_process();
	if (context && (context->cache.only_thread != &this_thread ||
			(params && params->field_mask & UCP_WORKER_PARAM_FIELD_THREAD_MODE &&
			 params->thread_mode != UCS_THREAD_MODE_SINGLE)))
		context->cache.only_thread = NULL;
	unlock_process();
	return real(handle, params, worker);
}
WRAP(ucp_worker_create, create_worker);

static void hear_of_unmap(ucm_event_type_t type, ucm_event_t *event, void *unused)
{
	note_heard(MRW_STACK_UCX, event->vm_unmapped.address, event->vm_unmapped.size);
}

/*
 * A new cache asks for unmap events only if it holds host memory. When one does, we note which copy
 * of UCM it asked, so that we can send our events through the same copy.
 */
static ucs_status_t set_event_handler(int events, int priority, ucm_event_callback_t callback,
				      void *arg)
{
	typeof(ucm_set_event_handler) *real = THIS_ENTRY->real;
	tell_fn *report_unmap;
	int err;

	if (!this_thread.ucx.making_cache || !(events & UCM_EVENT_VM_UNMAPPED))
		return real(events, priority, callback, arg);
	/* To run uncached, refuse the events. UCX then goes on without the cache. */
	if (this_process()->settings.uncached)
		return UCS_ERR_UNSUPPORTED;
	report_unmap = BESIDE(real, ucm_vm_munmap);
	if (report_unmap && has_module()) {
		keep_loaded(report_unmap);
		err = tell_ucx_by(report_unmap);
		this_thread.ucx.asked_for_unmaps = err != -ENOSPC;
		/* Listen to UCX's own events too, only so that rescues can be counted. */
		if (!err && real(UCM_EVENT_VM_UNMAPPED | UCM_EVENT_FLAG_NO_INSTALL, priority,
				 hear_of_unmap, NULL) == UCS_OK)
			stack_counts_rescues(UCX);
	}
	return real(events, priority, callback, arg);
}
WRAP(ucm_set_event_handler, set_event_handler);

static void explain_refusal(void)
{
	const char *variable = first_variable_set((const char *const[]){
		"UCX_MEM_EVENTS", "UCX_MEM_MMAP_HOOK_MODE", "UCX_MEM_MALLOC_HOOKS", NULL });

	if (variable)
		stack_uncached(UCX, "%s is '%.40s', which denies it memory events; unset it",
			       variable, secure_getenv(variable));
	else
		stack_uncached(UCX, "it gets no memory events; see the UCX_MEM_ settings");
}

static void add_rcache(void *rcache, const char *name)
{
	struct cache *cache = this_thread.ucx.context;
	void **place;

	if (cache) {
		stack_added(UCX, "");
	} else if (announce(NULL) >= FIRST_WITH_INLINE_HITS && !strcmp(name, "ucp_rcache") &&
		   !load_relaxed(&calls_mpi)) {
		stack_added(UCX, "");
		stack_left_alone(UCX, "it is called through dlsym; link the program with libucp");
	} else {
		/* UCC has such a cache, and so has UCT when it is used without UCP. */
		stack_added(UCX, "a cache was made outside ucp_init");
	}
	cache = cache ?: cache_open(MRW_STACK_UCX, sizeof(struct context));
	if (!cache || !load_relaxed(&cache->handle))
		return;
	place = ((struct context *)cache)->rcaches;
	for (int i = 0; i < MAX_RCACHES && !compare_swap(&place[i], &(void *){ NULL }, rcache); i++)
		;
}

static ucs_status_t create_rcache(const void *params, const char *name, void *stats, void **rcache)
{
	typeof(create_rcache) *real = THIS_ENTRY->real;
	ucs_status_t status;

	this_thread.ucx.making_cache = true;
	this_thread.ucx.asked_for_unmaps = false;
	status = real(params, name, stats, rcache);
	this_thread.ucx.making_cache = false;
	if (!this_thread.ucx.asked_for_unmaps)
		return status;
	if (status == UCS_OK)
		add_rcache(*rcache, name);
	else if (status == UCS_ERR_UNSUPPORTED)
		explain_refusal();
	return status;
}
WRAP(ucs_rcache_create, create_rcache);

static void destroy_rcache(void *rcache)
{
	typeof(destroy_rcache) *real = THIS_ENTRY->real;
	struct cache *cache;
	void **place = find_rcache(rcache, &cache);

	if (place) {
		store_relaxed(place, NULL);
		/* A context has a handle of its own, and is closed with that. */
		if (load_relaxed(&cache->handle) == cache && !this_thread.ucx.context)
			cache_close(cache);
	}
	real(rcache);
}
WRAP(ucs_rcache_destroy, destroy_rcache);

/*
 * Wraps ucs_rcache_get(), which sees every miss, every hit in old releases, and the look-ups of UCC
 * and UCT. It has six or seven parameters, depending on the release. The first three are the same
 * in all.
 */
static ucs_status_t get(void *rcache, void *addr, size_t len, void *w4, void *w5, void *w6,
			void *w7)
{
	typeof(get) *real = THIS_ENTRY->real;
	bool nested = this_thread.in_look_up;
	struct cache *cache;
	ucs_status_t status;

	if (!find_rcache(rcache, &cache))
		return real(rcache, addr, len, w4, w5, w6, w7);
	catch_up();
	if (room_may_be_short(len))
		make_room(cache, addr, len);
	this_thread.cache = cache;
	this_thread.in_look_up = true;
	status = real(rcache, addr, len, w4, w5, w6, w7);
	if (unlikely(this_thread.failure.pending)) {
		if (status != UCS_OK && failure_was_shortage() && make_room(cache, addr, len))
			status = real(rcache, addr, len, w4, w5, w6, w7);
		settle_failure(status != UCS_OK);
	}
	this_thread.in_look_up = nested;
	return status;
}
WRAP(ucs_rcache_get, get);
