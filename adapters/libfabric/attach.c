// SPDX-License-Identifier: MIT
/* Deciding whether libfabric may have our monitor, and offering it before the first domain. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "common/loader.h"
#include "libfabric/libfabric.h"

/* From this release on, libfabric asks its monitor about the entry's range at every hit. */
#define OLDEST_VERSION FI_VERSION(1, 15)
/* The first release known to ask also in ofi_mr_cache_find(), which the cxi provider uses. */
#define FIRST_TO_ASK_IN_FIND FI_VERSION(2, 1)

/* Providers whose domains have the cache, and register with libibverbs. */
#define VERBS_PROVIDERS "verbs efa"
/* These have no cache of their own. Nor has a layered one, with a name like "verbs;ofi_rxm". */
#define UNCACHING_PROVIDERS "tcp udp net sockets shm sm2 ucx mlx"

#define TURN_IT_OFF "set FI_MR_CACHE_MAX_COUNT=0 to run without its cache"

/* The fi_version() of the copy that has our monitor. There is only one. */
static const void *attached;

static const char came_first[] = "another monitor came first";

static bool has_device(const char *pattern)
{
	glob_t matches;
	int err = glob(pattern, GLOB_NOSORT, NULL, &matches);

	globfree(&matches);
	return err != GLOB_NOMATCH;
}

/*
 * Returns why this libfabric must not get our monitor, or NULL. An import cannot be undone and
 * applies to every provider, so we refuse if the node merely has the hardware of an unsafe one.
 */
static const char *unsafe_because(uint32_t version)
{
	if (version < OLDEST_VERSION)
		return "this version is too old to ask its monitor at each hit";
	if (has_device("/dev/hfi1_*"))
		return "the Omni-Path provider takes hits without asking its monitor";
	if (version < FIRST_TO_ASK_IN_FIND && has_device("/dev/cxi[0-9]*"))
		return "this Slingshot provider may take hits without asking its monitor";
	if (version >= FIRST_TO_RACE_WITH_PURGES && has_device("/dev/cxi[0-9]*"))
		return "this Slingshot provider would keep freed buffers pinned";
	return NULL;
}

static const char *chosen_monitor(void)
{
	const char *name = secure_getenv("FI_MR_CACHE_MONITOR");

	return name && *name ? name : NULL;
}

static uint32_t announce(const void *copy)
{
	uint32_t version = BESIDE(copy, fi_version)();
	char text[24];

	snprintf(text, sizeof(text), "%u.%u", FI_MAJOR(version), FI_MINOR(version));
	stack_announce(LIBFABRIC, text);
	return version;
}

/*
 * Import our monitor if that is safe. Returns 0 or -errno. On failure @refusal gives the reason, or
 * is NULL if a warning has given it already.
 */
static int import(const void *copy, bool on_request, const char **refusal)
{
	const struct process *process = the_process;
	uint32_t version = announce(copy);
	int err;

	if (attached == BESIDE(copy, fi_version))
		return 0;
	*refusal = attached ? "another copy of libfabric has our monitor" : unsafe_because(version);
	if (*refusal)
		return attached ? -EBUSY : -EPROTONOSUPPORT;
	if (!on_request && (chosen_monitor() || process->settings.keep_hooks)) {
		*refusal = chosen_monitor() ? "FI_MR_CACHE_MONITOR chooses its monitor" :
					      "--keep-hooks asks for it";
		return -ECANCELED;
	}
	/*
	 * In uncached mode our monitor refuses every entry, which turns any provider's cache off.
	 */
	if (!stack_has_module(LIBFABRIC) && (on_request || !process->settings.uncached))
		return process->settings.uncached ? -ECANCELED :
						    -(process->no_module.error ?: ENOMEM);

	err = import_monitor(copy, version);
	if (err)
		*refusal = err == -EBUSY ? came_first : "our monitor cannot be imported";
	else
		attached = BESIDE(copy, fi_version);
	return err;
}

static int attach(const void *copy, bool on_request, const char **refusal)
{
	struct process *process = this_process();
	int err;

	*refusal = NULL;
	pthread_mutex_lock(&process->libfabric.attaching);
	err = import(copy, on_request, refusal);
	pthread_mutex_unlock(&process->libfabric.attaching);
	return err;
}

int attach_on_request(const void *copy)
{
	const char *refusal = "no shared libfabric is loaded";
	int err = copy ? attach(copy, true, &refusal) : -ENOENT;

	if (refusal)
		stack_left_alone(LIBFABRIC, copy ? "%s; " TURN_IT_OFF : "%s", refusal);
	return err;
}

bool attach_if_possible(const void *copy)
{
	const char *refusal;

	return !attach(copy, false, &refusal);
}

static bool can_tell_through_hooks(const char *refusal, bool has_verbs)
{
	/* Of the monitors that others import, only Open MPI's is known to listen to hooks. */
	if (refusal == came_first && !find_loaded(OPEN_MPI_IMPORTS))
		return false;
	/* The verbs layer must see the registrations, to watch them. */
	return has_verbs && library_role == ROLE_PRELOAD;
}

void note_fabric(const void *copy, const char *provider, struct fid_fabric *fabric)
{
	const char *refusal = "its provider is a library of its own";
	bool has_verbs = mrw_is_one_of(provider, VERBS_PROVIDERS);
	uint32_t version = announce(copy);

	if (!has_verbs && !strstr(provider, "verbs;"))
		monitor_expect_late_entries();
	/* A provider in another library has its own copy of the cache and of the monitors. */
	if (same_library(copy, fabric->ops) && attach(copy, false, &refusal) && !refusal)
		return;
	if (strchr(provider, ';') || mrw_is_one_of(provider, UNCACHING_PROVIDERS))
		return;

	if (refusal && mrw_is_one_of(chosen_monitor() ?: "", "disabled"))
		stack_uncached(LIBFABRIC, "FI_MR_CACHE_MONITOR is 'disabled'; unset it");
	else if (!strcmp(provider, "psm3"))
		stack_left_alone(LIBFABRIC, "PSM3 has a cache of its own, which cannot be told of "
					    "changes; set PSM3_MR_CACHE_MODE=0");
	else if (refusal && !can_tell_through_hooks(refusal, has_verbs))
		stack_left_alone(LIBFABRIC, "%s; " TURN_IT_OFF, refusal);
	else if (has_verbs || !strcmp(provider, "cxi"))
		stand_before_domains(fabric, provider, version, refusal);
}
