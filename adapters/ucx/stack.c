// SPDX-License-Identifier: MIT
/* Deciding, for each context of UCP's, whether we replace UCX's hooks or add to them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>

#include "common/reaper.h"
#include "ucx/ucx.h"

#define OLDEST_MINOR 12
#define NEWEST_MINOR 22
/* In these an event changes the cache at once, while UCP reads it without that lock. */
#define FIRST_TO_RACE_WITH_EVENTS 14
#define LAST_TO_RACE_WITH_EVENTS 16
#define MAX_REAPED_CONTEXTS 16

THREAD_LOCAL bool replacing;
THREAD_LOCAL bool in_ucp_init;

static typeof(ucm_vm_munmap) *report_unmap;

static struct {
	pthread_mutex_t lock;
	ucp_context_h contexts[MAX_REAPED_CONTEXTS];
} reaped;

static void drop(const void *addr, size_t len)
{
	typeof(ucm_vm_munmap) *report = load_acquire(&report_unmap);

	report((void *)addr, len);
}

static void drop_inherited(void)
{
	reaped = (typeof(reaped)){ .lock = PTHREAD_MUTEX_INITIALIZER };
	new_region.region = NULL;
	if (ucx.served)
		drop(NULL, SIZE_MAX);
}
ON_FORK(drop_inherited);

void prepare_delivery(void)
{
	store_release(&report_unmap, REAL(ucm_vm_munmap));
}

/* UCT and UCC can run without UCP, which alone tells the version. */
static const char *version_text(void)
{
	typeof(ucp_get_version_string) *get_version = find_loaded("ucp_get_version_string");

	return get_version ? get_version() : "";
}

unsigned int known_release(void)
{
	unsigned int major, minor;

	if (sscanf(version_text(), "%u.%u", &major, &minor) != 2 || major != 1)
		return 0;
	return minor >= OLDEST_MINOR && minor <= NEWEST_MINOR ? minor : 0;
}

void note_version(void)
{
	stack_set_version(&ucx, version_text());
}

/* False, and why, if some cache or some look-up could be out of our sight. */
static bool is_in_full_view(char *reason, size_t size)
{
	const char *uncovered;

	if (this_process()->settings.keep_hooks)
		snprintf(reason, size, "--keep-hooks asks for it");
	else if (!known_release())
		snprintf(reason, size, "this version is not known to the adapter");
	else if ((uncovered = find_symbol_name(find_loaded("ucp_get_version_string"),
					       is_uncovered_entry_point)))
		snprintf(reason, size, "the adapter does not cover %s", uncovered);
	else if (!access("/dev/knem", R_OK | W_OK))
		snprintf(reason, size, "KNEM pins memory without libibverbs");
	else
		return true;
	return false;
}

static bool can_replace(void)
{
	char reason[128];

	return this_process()->monitor && is_in_full_view(reason, sizeof(reason));
}

static bool is_probing(void)
{
	return in_ucp_init;
}

/* UCX releases what it has dropped only at its next miss, so this makes one. */
static void reap(void *bait)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
			      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
		.address = bait,
		.length = 1,
		.memory_type = UCS_MEMORY_TYPE_HOST,
	};
	ucp_mem_h memory;

	pthread_mutex_lock(&reaped.lock);
	drop(bait, 1);
	for (size_t i = 0; i < MAX_REAPED_CONTEXTS; i++)
		if (reaped.contexts[i] &&
		    ucp_mem_map(reaped.contexts[i], &params, &memory) == UCS_OK)
			REAL(ucp_mem_unmap)(reaped.contexts[i], memory);
	pthread_mutex_unlock(&reaped.lock);
}

static void replace_reaped(ucp_context_h old, ucp_context_h new)
{
	this_process();
	pthread_mutex_lock(&reaped.lock);
	for (size_t i = 0; i < MAX_REAPED_CONTEXTS; i++) {
		if (reaped.contexts[i] == old) {
			reaped.contexts[i] = new;
			break;
		}
	}
	pthread_mutex_unlock(&reaped.lock);
}

static void let_reaper_in(ucp_context_h context)
{
	ucp_context_attr_t attr = { .field_mask = UCP_ATTR_FIELD_THREAD_MODE };

	if (REAL(ucp_context_query)(context, &attr) == UCS_OK &&
	    attr.thread_mode == UCS_THREAD_MODE_MULTI)
		replace_reaped(NULL, context);
	else
		stack_warn_node(&ucx, "MRWATCH_REAPER has no effect here: this UCX is built "
				      "without support for threads");
}

static const char *const switches[] = { "UCX_RCACHE_ENABLE", "UCX_MEM_EVENTS", "UCX_IB_REG_METHODS",
					NULL };
static const char *const limits[] = { "UCX_RCACHE_MAX_SIZE", "UCX_RCACHE_MAX_REGIONS",
				      "UCX_IB_RCACHE_MAX_SIZE", "UCX_IB_RCACHE_MAX_REGIONS", NULL };

struct stack ucx = {
	.id = MRW_STACK_UCX,
	.library = "libucp",
	.registrar = "libuct",
	.fingerprint = "ucp_rcache",
	.drop = drop,
	.can_replace = can_replace,
	.is_probing = is_probing,
	.switches = switches,
	.limits = limits,
};
REGISTER_STACK(ucx);

/* Returns whether the hooks can stay off. */
static bool decide(void)
{
	unsigned int minor = known_release();
	char reason[128];

	note_version();
	if (!stack_has_monitor(&ucx))
		return false;
	/* Calls within one library need not come through us. */
	if (same_library(REAL(ucp_get_version_string), find_loaded("ucs_rcache_create"))) {
		stack_left_alone(&ucx, "it is statically linked");
		return false;
	}
	if (minor >= FIRST_TO_RACE_WITH_EVENTS && minor <= LAST_TO_RACE_WITH_EVENTS)
		reaper_forbid();
	else if (minor)
		ucx.reap = reap;

	prepare_delivery();
	if (is_in_full_view(reason, sizeof(reason)))
		return true;
	stack_added(&ucx, "%s", reason);
	return false;
}

MRW_API ucs_status_t ucp_init_version(unsigned int api_major, unsigned int api_minor,
				      const ucp_params_t *params, const ucp_config_t *config,
				      ucp_context_h *context)
{
	typeof(ucp_init_version) *real = find_real("ucp_init_version");
	ucs_status_t status;
	/* With room for the fields of every release that we know. */
	struct {
		ucp_params_t params;
		uint64_t newer[2];
	} shared;
	bool reaping;

	if (!real)
		return UCS_ERR_UNSUPPORTED;
	replacing = decide();
	if (!replacing && !this_process()->settings.uncached)
		release_hooks();

	reaping = this_process()->settings.reaper && ucx.reap && params;
	if (reaping) {
		/* So that the context has a lock for our thread to take. */
		memcpy(&shared, params, sizeof(shared));
		shared.params.field_mask |= UCP_PARAM_FIELD_MT_WORKERS_SHARED;
		shared.params.mt_workers_shared = 1;
		params = &shared.params;
	}

	in_ucp_init = true;
	enter_ucx();
	status = real(api_major, api_minor, params, config, context);
	leave_ucx();
	in_ucp_init = replacing = false;
	if (status == UCS_OK && reaping)
		let_reaper_in(*context);
	return status;
}

MRW_API void ucp_cleanup(ucp_context_h context)
{
	replace_reaped(context, NULL);
	REAL(ucp_cleanup)(context);
}
