// SPDX-License-Identifier: MIT
/* Offers mrwatch to libfabric as its imported memory monitor. */
#include <errno.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_ext.h>

#include <mrwatch/libfabric.h>

#include "../common/adapter.h"
#include "../common/loader.h"
#include "ranges.h"

/* These call us under one lock, and ask about the entry's range on every hit. */
#define OLDEST_VERSION FI_VERSION(1, 15)
#define NEWEST_VERSION FI_VERSION(2, 6)
#define FIRST_TO_UNSUBSCRIBE FI_VERSION(2, 1)
/* The earliest whose ofi_mr_cache_find(), which cxi uses, is known to ask too. */
#define FIRST_TO_ASK_IN_FIND FI_VERSION(2, 1)
/* It takes a tree node off a list without its lock, while a purge may put one back. */
#define FIRST_TO_RACE_WITH_PURGES FI_VERSION(2, 6)
#define DEFAULT_MAX_ENTRIES 1024

const struct stack stack = {
	.name = "libfabric",
	.library = "libfabric.",
	.fingerprint = "mr_cache_max_count",
	.hooks_off = LIBFABRIC_HOOKS_OFF,
};

static pthread_mutex_t attach_lock = PTHREAD_MUTEX_INITIALIZER;
static bool attached;
static atomic_bool started;

static int start(struct fid_mem_monitor *self)
{
	int err = ranges_start();

	if (err) {
		adapter_decline("%s", err == -EBADF ? "this is a forked child" :
						      "a thread cannot be started");
		return err;
	}
	started = true;
	adapter_activate();
	return 0;
}

static void stop(struct fid_mem_monitor *self)
{
	if (atomic_exchange(&started, false))
		ranges_stop();
}

static int subscribe(struct fid_mem_monitor *self, const void *addr, size_t len)
{
	return ranges_subscribe(addr, len);
}

static void unsubscribe(struct fid_mem_monitor *self, const void *addr, size_t len)
{
	ranges_unsubscribe(addr, len);
}

static bool valid(struct fid_mem_monitor *self, const void *addr, size_t len)
{
	return ranges_valid(addr, len);
}

static struct fi_ops_mem_monitor operations = {
	.size = sizeof(operations),
	.start = start,
	.stop = stop,
	.subscribe = subscribe,
	.unsubscribe = unsubscribe,
	.valid = valid,
};

static struct fid_mem_monitor import = {
	.fid.fclass = FI_CLASS_MEM_MONITOR,
	.export_ops = &operations,
};

static void notify(const void *addr, size_t len)
{
	import.import_ops->notify(&import, addr, len);
}

static bool has_device(const char *pattern)
{
	glob_t matches;
	int err = glob(pattern, GLOB_NOSORT, NULL, &matches);

	globfree(&matches);
	return err != GLOB_NOMATCH;
}

static int check_version(uint32_t version)
{
	char text[16];

	snprintf(text, sizeof(text), "%u.%u", FI_MAJOR(version), FI_MINOR(version));
	adapter_set_version(text);
	if (version < OLDEST_VERSION || version > NEWEST_VERSION) {
		adapter_decline("this version is not known to the adapter");
		return -EPROTONOSUPPORT;
	}
	/* One monitor serves all providers, so the hardware is reason enough. */
	if (has_device("/dev/hfi1_*")) {
		adapter_decline("the Omni-Path provider takes hits without asking its monitor");
		return -EPROTONOSUPPORT;
	}
	if (version < FIRST_TO_ASK_IN_FIND && has_device("/dev/cxi[0-9]*")) {
		adapter_decline("this Slingshot provider may take hits without asking its monitor");
		return -EPROTONOSUPPORT;
	}
	return 0;
}

/*
 * libfabric picks a monitor from FI_MR_CACHE_MONITOR when it initialises, and the last
 * choice wins. Listing its parameters makes it initialise now.
 */
static int initialise_libfabric(void)
{
	struct fi_param *params;
	int count, err = REAL(fi_getparams)(&params, &count);

	if (!err)
		REAL(fi_freeparams)(params);
	return err;
}

static int import_monitor(void)
{
	struct fid *cache;
	int err = initialise_libfabric();

	if (!err)
		err = REAL(fi_open)(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL);
	if (err)
		return err;
	err = fi_import_fid(cache, &import.fid, 0);
	fi_close(cache);
	return err;
}

static int attach(void)
{
	typeof(fi_version) *get_version = find_real("fi_version");
	const char *max_entries = getenv("FI_MR_CACHE_MAX_COUNT");
	int err;

	if (!get_version) {
		adapter_decline("no shared libfabric is loaded");
		return -ENOENT;
	}
	err = check_version(get_version());
	if (!err)
		err = adapter_open();
	if (err)
		return err;

	err = ranges_init(get_version() < FIRST_TO_RACE_WITH_PURGES ? notify : NULL,
			  get_version() >= FIRST_TO_UNSUBSCRIBE,
			  max_entries ? strtoul(max_entries, NULL, 0) : DEFAULT_MAX_ENTRIES);
	if (!err)
		err = import_monitor();
	if (err == -EBUSY)
		adapter_yield("another monitor came first");
	else if (err)
		adapter_decline("the monitor cannot be imported: %s", strerror(-err));
	return err;
}

int mrw_libfabric_attach(unsigned int flags)
{
	int err;

	if (flags)
		return -EOPNOTSUPP;
	pthread_mutex_lock(&attach_lock);
	err = attached ? 0 : attach();
	attached = !err;
	pthread_mutex_unlock(&attach_lock);
	return err;
}

/* For preloading: every domain needs a fabric first. */
MRW_API int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	typeof(fi_fabric) *real = find_real("fi_fabric");
	int err;

	if (!real)
		return -ENOSYS;
	err = real(attr, fabric, context);
	if (err || mrw_libfabric_attach(0))
		return err;
	/* Such a provider has its own copy of the cache and of the monitors. */
	if (!same_library((*fabric)->ops, real))
		adapter_decline("the provider %s is a library of its own", attr->prov_name);
	return 0;
}

/* A debug build of libfabric asserts at exit that the import was closed. */
__attribute__((destructor)) static void detach(void)
{
	if (attached && !started)
		fi_close(&import.fid);
}
