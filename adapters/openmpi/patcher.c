// SPDX-License-Identifier: MIT
/*
 * Open MPI's hooks, which it calls the patcher. Any of its parts may open it, for UCX, for
 * libfabric or for its own cache. We refuse the parts whose needs we meet, and they all go on
 * without it. Where it is on, we send it the changes that it misses.
 */
#include <string.h>

#include "common/loader.h"
#include "openmpi/layouts.h"
#include "openmpi/openmpi.h"
#include "verbs/registrations.h"
#include "verbs/room.h"

#define OPAL_ERR_NOT_AVAILABLE (-16)
#define LIBRARY_SYMBOL "opal_mem_hooks_release_hook"

MRW_API int mca_base_framework_open(void *framework, int flags);
MRW_API int mca_rcache_base_vma_iterate(void *tree, void *addr, size_t len, bool partial_ok,
					void *callback, void *arg);
MRW_API int mca_rcache_base_vma_insert(WORDS);

void opal_mem_hooks_release_hook(void *addr, size_t len, bool from_alloc);
int opal_mem_hooks_support_level(void);
int opal_mem_hooks_register_release(void *callback, void *arg);

static typeof(opal_mem_hooks_release_hook) *report_release;

static typeof(mca_rcache_base_vma_iterate) *real_iterate(void)
{
	return REAL(mca_rcache_base_vma_iterate);
}

/* grdma ends the job at a range that starts where a busy registration does. An odd one never can. */
static void drop(const void *addr, size_t len)
{
	void *odd = (void *)((uintptr_t)addr | 1);
	size_t rest = len > 1 ? len - 1 : 1;

	drop_from_watched_caches(odd, rest);
	if (load_acquire(&report_release))
		report_release(odd, rest, false);
}

static void drop_inherited(void)
{
	if (openmpi.served)
		drop(NULL, SIZE_MAX);
}
ON_FORK(drop_inherited);

static const char *const switches[] = { "OMPI_MCA_mpi_leave_pinned", "OMPI_MCA_opal_leave_pinned",
					"OMPI_MCA_memory", NULL };

struct stack openmpi = {
	.id = MRW_STACK_OPENMPI,
	.library = "libopen-pal",
	.fingerprint = "leave pinned failed",
	.drop = drop,
	.switches = switches,
};
REGISTER_STACK(openmpi);

static const char *opal_version(void)
{
	return find_beside(find_loaded(LIBRARY_SYMBOL), "opal_version_string");
}

static bool is_tested(const char *version)
{
	static const char *const tested[] = { TESTED_VERSIONS };

	for (size_t i = 0; version && i < ARRAY_SIZE(tested); i++)
		if (!strcmp(version, tested[i]))
			return true;
	return false;
}

bool patcher_is_on(void)
{
	return REAL(opal_mem_hooks_support_level)();
}

bool may_replace_patcher(const char **reason)
{
	const char *version = opal_version();

	if (version)
		stack_set_version(&openmpi, version);
	if (this_process()->settings.keep_hooks)
		*reason = "--keep-hooks asks for it";
	else if (!is_tested(version))
		*reason = "this version is not known to the adapter";
	else if (patcher_is_on())
		*reason = "another part of Open MPI needs the patcher";
	else
		return true;
	return false;
}

void add_to_patcher(const char *reason)
{
	store_release(&report_release, REAL(opal_mem_hooks_release_hook));
	stack_added(&openmpi, "%s", reason);
}

bool start_patcher(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static int started = -1;
	typeof(mca_base_framework_open) *open_framework = REAL(mca_base_framework_open);
	typeof(opal_mem_hooks_register_release) *listen = REAL(opal_mem_hooks_register_release);
	const void *library = find_loaded(LIBRARY_SYMBOL);

	pthread_mutex_lock(&lock);
	if (started < 0) {
		open_framework(find_beside(library, "opal_memory_base_framework"), 0);
		started = patcher_is_on();
		if (started)
			listen(find_beside(library, "mca_rcache_base_mem_cb"), NULL);
		/* So that Open MPI takes it out again at the end. */
		*(int *)find_beside(library, "mca_rcache_base_used_mem_hooks") |= started;
	}
	pthread_mutex_unlock(&lock);
	return started;
}

static bool can_replace_hooks_of(enum mrw_stack_id id)
{
	for_each_stack(stack)
		if (stack->id == id)
			return stack->can_replace();
	return false;
}

static bool caller_can_do_without(const void *caller)
{
	const char *reason;

	if (is_in_function(caller, "opal_common_ucx_mca_register"))
		return may_replace_patcher(&reason) && can_replace_hooks_of(MRW_STACK_UCX);
	if (is_in_function(caller, "opal_common_ofi_export_memory_monitor"))
		return may_replace_patcher(&reason) && can_replace_hooks_of(MRW_STACK_LIBFABRIC);
	return false;
}

int mca_base_framework_open(void *framework, int flags)
{
	typeof(mca_base_framework_open) *real = REAL(mca_base_framework_open);
	const void *caller = CALLER;
	int status;

	/* Found now, since its first call may come from inside free(). */
	if (find_beside(real, "mca_rcache_base_vma_iterate"))
		real_iterate();
	if (framework != find_beside(real, "opal_memory_base_framework"))
		return real(framework, flags);
	if (caller_can_do_without(caller))
		return OPAL_ERR_NOT_AVAILABLE;

	status = real(framework, flags);
	if (openmpi.state.hooks == MRW_HOOKS_REPLACED && patcher_is_on())
		add_to_patcher("another part of Open MPI needs the patcher");
	else if (is_in_function(caller, "mca_rcache_base_module_create") && patcher_is_on() &&
		 this_process()->monitor && !call_depth[MRW_STACK_OPENMPI])
		add_to_patcher("a cache was made by a call that the adapter does not see");
	return status;
}

/*
 * grdma walks its tree with this at each look-up. With @partial_ok it is dropping a range, and
 * may be inside free().
 */
int mca_rcache_base_vma_iterate(void *tree, void *addr, size_t len, bool partial_ok, void *callback,
				void *arg)
{
	if (!partial_ok && !call_depth[MRW_STACK_OPENMPI]) {
		catch_up();
		if (room_is_short(len))
			make_room(&openmpi, addr, len);
	}
	return real_iterate()(tree, addr, len, partial_ok, callback, arg);
}

/* A change that was delivered before the registration was in the tree has dropped nothing. */
int mca_rcache_base_vma_insert(WORDS)
{
	int status = REAL(mca_rcache_base_vma_insert)(PASS_WORDS);

	if (call_depth[MRW_STACK_OPENMPI] || !load_acquire(&openmpi.served) || !latest.mr ||
	    latest.stack == &openmpi)
		return status;
	claim_latest(&openmpi);
	if (latest.coverage != FOREIGN &&
	    !(latest.registration && registration_is_watched(latest.registration, latest.mr)))
		drop(latest.addr, latest.len);
	return status;
}
