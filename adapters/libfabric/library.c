// SPDX-License-Identifier: MIT
/* The exported functions of libmrwatch-libfabric. If the preload is loaded too, they call it. */
#include <dlfcn.h>

#include <mrwatch/libfabric.h>

#include "common/loader.h"
#include "libfabric/libfabric.h"

const enum role library_role = ROLE_LIBFABRIC;

static const struct libfabric_calls *calls(void)
{
	static const struct libfabric_calls own = { attach_on_request, note_fabric };
	const struct libfabric_calls *preload = dlsym(RTLD_DEFAULT, "mrw_preload_libfabric");

	return preload && !mrw_is_switched_off() ? preload : &own;
}

/* RTLD_NEXT misses a libfabric that comes before us, or that a plug-in loaded privately. */
static const void *find_libfabric(void)
{
	return dlsym(RTLD_NEXT, "fi_version") ?: find_loaded("fi_version");
}

int mrw_libfabric_attach(unsigned int flags)
{
	const void *copy = find_libfabric();

	if (flags)
		return -EOPNOTSUPP;
	/*
	 * Initialising libfabric may load our plug-in and so the preload, which calls() must see.
	 */
	if (copy)
		initialise_libfabric(copy);
	return calls()->attach(copy);
}

MRW_API int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	const void *copy = find_libfabric();
	int err = copy ? BESIDE(copy, fi_fabric)(attr, fabric, context) : -FI_ENOSYS;

	if (!err)
		calls()->note_fabric(copy, attr->prov_name ?: "", *fabric);
	return err;
}
