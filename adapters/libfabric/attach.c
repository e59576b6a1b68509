// SPDX-License-Identifier: MIT
/* Deciding whether libfabric may have our monitor, and offering it before the first domain. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mrwatch/libfabric.h>

#include "base/cause.h"
#include "base/text.h"
#include "common/loader.h"
#include "libfabric/late.h"
#include "libfabric/libfabric.h"
#include "preload.h"

/* From this one on, libfabric asks about the entry's range at every hit. */
#define OLDEST_VERSION FI_VERSION(1, 15)
#define NEWEST_KNOWN FI_VERSION(2, 6)
#define FIRST_TO_UNSUBSCRIBE FI_VERSION(2, 1)
/* The earliest whose ofi_mr_cache_find(), which cxi uses, is known to ask too. */
#define FIRST_TO_ASK_IN_FIND FI_VERSION(2, 1)
#define FIRST_TO_RACE_WITH_PURGES FI_VERSION(2, 6)

static pthread_mutex_t attach_lock;
static uint32_t version;
static bool attached, has_fabric;

bool has_verbless_provider;

static void unlock_attaching(void)
{
	attach_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
ON_FORK(unlock_attaching);

bool version_is_known(void)
{
	return version <= NEWEST_KNOWN;
}

bool races_with_purges(void)
{
	return version >= FIRST_TO_RACE_WITH_PURGES;
}

static bool has_device(const char *pattern)
{
	glob_t matches;
	int err = glob(pattern, GLOB_NOSORT, NULL, &matches);

	globfree(&matches);
	return err != GLOB_NOMATCH;
}

/* An import cannot be undone, and serves all providers. So the hardware is reason enough. */
static const char *objection(void)
{
	if (version < OLDEST_VERSION)
		return "this version is too old to ask its monitor at each hit";
	if (has_device("/dev/hfi1_*"))
		return "the Omni-Path provider takes hits without asking its monitor";
	if (version < FIRST_TO_ASK_IN_FIND && has_device("/dev/cxi[0-9]*"))
		return "this Slingshot provider may take hits without asking its monitor";
	return NULL;
}

/* The first release set this variable itself, and its settings preload us by other names. */
static bool user_wants_no_monitor(void)
{
	return mrw_is_one_of(secure_getenv("FI_MR_CACHE_MONITOR") ?: "", "disabled") &&
	       !strcmp(file_holding(&libfabric), PRELOAD_FILE);
}

static int try_to_attach(bool implicit)
{
	typeof(fi_version) *get_version = find_real("fi_version");
	const struct process *process = this_process();
	const char *reason;
	char text[24];
	int err;

	if (!get_version) {
		stack_left_alone(&libfabric, "no shared libfabric is loaded");
		return -ENOENT;
	}
	version = get_version();
	snprintf(text, sizeof(text), "%u.%u", FI_MAJOR(version), FI_MINOR(version));
	stack_set_version(&libfabric, text);
	reason = objection();
	if (reason) {
		stack_left_alone(&libfabric, "%s", reason);
		return -EPROTONOSUPPORT;
	}
	if (implicit && user_wants_no_monitor()) {
		stack_uncached(&libfabric, "FI_MR_CACHE_MONITOR is 'disabled'; unset it");
		return -ECANCELED;
	}
	/* A monitor that refuses every entry turns the cache off, and no provider minds. */
	if (!stack_has_monitor(&libfabric) && !(process->settings.uncached && implicit))
		return process->settings.uncached ? -ECANCELED :
						    -(process->no_monitor.error ?: ENOMEM);

	late_init(version >= FIRST_TO_UNSUBSCRIBE);
	err = import_monitor();
	if (err == -EBUSY)
		stack_left_alone(&libfabric, "another monitor came first");
	else if (err)
		stack_left_alone(&libfabric, "the monitor cannot be imported: %s",
				 mrw_error_text(err));
	return err;
}

/* @implicit: the program has not asked for it by mrw_libfabric_attach(). */
static int attach_once(bool implicit)
{
	int err;

	this_process();
	pthread_mutex_lock(&attach_lock);
	err = attached ? 0 : try_to_attach(implicit);
	attached = !err;
	pthread_mutex_unlock(&attach_lock);
	return err;
}

int attach(void)
{
	return attach_once(true);
}

int mrw_libfabric_attach(unsigned int flags)
{
	if (defers_to_preload())
		return ((typeof(mrw_libfabric_attach) *)find_beside(&mrw_preload,
								    "mrw_libfabric_attach"))(flags);
	return flags ? -EOPNOTSUPP : attach_once(false);
}

/* A layered provider has a name such as "verbs;ofi_rxm". */
static bool registers_with_verbs(const char *provider)
{
	return provider && (strstr(provider, "verbs") || strstr(provider, "efa"));
}

/* Every domain needs a fabric first. */
MRW_API int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	typeof(fi_fabric) *real = find_real("fi_fabric");
	int err = real ? real(attr, fabric, context) : -ENOSYS;

	if (err || defers_to_preload())
		return err;
	store_relaxed(&has_fabric, true);
	if (!registers_with_verbs(attr->prov_name))
		store_relaxed(&has_verbless_provider, true);
	/* Such a provider has its own copy of the cache and of the monitors. */
	if (!same_library((*fabric)->ops, REAL(fi_getparams)))
		stack_left_alone(&libfabric, "the provider %s is a library of its own",
				 attr->prov_name);
	else if (!attach())
		stand_before_domains(*fabric, attr->prov_name);
	return 0;
}

static bool can_replace(void)
{
	return !attach() && version_is_known();
}

static bool is_probing(void)
{
	return !load_relaxed(&has_fabric);
}

static void registered_unannounced(void)
{
	if (!load_relaxed(&has_fabric) && !attached)
		stack_left_alone(&libfabric, "it is called through dlsym");
}

static void reap(void *bait)
{
	if (this_process()->settings.reaper)
		reap_domains(bait);
	else
		purge();
}

static const char *const switches[] = { "FI_MR_CACHE_MONITOR", NULL };
static const char *const limits[] = { "FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MAX_SIZE", NULL };

struct stack libfabric = {
	.id = MRW_STACK_LIBFABRIC,
	.library = "libfabric.",
	.registrar = "libfabric",
	.fingerprint = "mr_cache_max_count",
	.evicts_on_failure = true,
	.drop = doubt_range,
	.can_replace = can_replace,
	.before_registering = purge,
	.registered_unannounced = registered_unannounced,
	.is_probing = is_probing,
	.reap = reap,
	.switches = switches,
	.limits = limits,
};
REGISTER_STACK(libfabric);
